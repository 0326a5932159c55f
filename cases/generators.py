"""Tile ops with no source tile: counting, triangles and random numbers."""

import numpy as np

from cases._data import EACH_SIZE, lanes, limits
from cases._matrices import needs_a5
from cases._ops import apply, result, scratch, usual_shape
from harness import case

TAGS = ["generator"]
WORD = 2**32 - 1


@case(
    params={"dtype": ["int32", "int16", "uint32", "uint16"], "descending": [False, True]}, tags=TAGS
)
def count(arch, dtype, descending):
    start = np.dtype(dtype).type(limits(dtype).max // 2)
    if arch == "a3" and descending:  # it gives -(start + i), which is right only from 0
        start = np.dtype(dtype).type(0)
    counted = start + np.arange(37)[None] * (-1 if descending else 1)
    y, options = result(counted.shape, dtype), {}
    if arch == "a3":  # it takes only a tile of one row
        y = result(counted.shape, dtype, shape=(1, 128))
        options = {"tmp": scratch((1, 512), "float32")}
    return apply(arch, "ci", start, y, descending=descending, reference=lambda: counted, **options)


def triangle(arch, side, dtype, diagonal, valid):
    def reference():
        ones = np.ones(valid)
        return np.tril(ones, diagonal) if side == "lower" else np.triu(ones, diagonal)

    return apply(
        arch, "tri", diagonal, result(valid, dtype), upper_or_lower=side, reference=reference
    )


@case(params={"side": ["lower", "upper"], "diagonal": [-2, -1, 0, 1, 2]}, tags=TAGS)
def triangle_near_the_diagonal(arch, side, diagonal):
    return triangle(arch, side, "float32", diagonal, (5, 9))


@case(params={"side": ["lower", "upper"], "dtype": EACH_SIZE, "edge": [1, 2]}, tags=TAGS)
def triangle_across_registers(arch, side, dtype, edge):
    diagonal = edge * lanes(dtype) - (2 if side == "lower" else 1)
    return triangle(arch, side, dtype, diagonal, usual_shape(dtype))


@case(
    params={"side": ["lower", "upper"]},
    tags=[*TAGS, "tail"],
    known=("mismatch", "ttri follows the diagonal past the last valid column"),
)
def triangle_of_a_tall_tile(arch, side):
    needs_a5(arch, "TileOps templates")
    return triangle(arch, side, "float32", 0, (9, 5))


def philox(key, counter, rounds):
    """Philox 4x32: four random words for one 128-bit counter."""
    (k0, k1), (a, b, c, d) = key, (counter >> shift & WORD for shift in (0, 32, 64, 96))
    for _ in range(rounds):
        low, high = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = high >> 32 ^ b ^ k0, high & WORD, low >> 32 ^ d ^ k1, low & WORD
        k0, k1 = k0 + 0x9E3779B9 & WORD, k1 + 0xBB67AE85 & WORD
    return a, b, c, d


@case(
    params={"rounds": [7, 10], "cols": [512, 457, 257], "start": ["random", "carry0", "carry70"]},
    tags=TAGS,
)
def random(rng, arch, rounds, cols, start):
    needs_a5(arch, "trandom")
    words = rng.randint(0, WORD, 6, "uint32")
    if start != "random":  # the count soon carries through every word
        words[2:5] = WORD - 9 - int(start.removeprefix("carry")), WORD, WORD
    key, first = words[:2].tolist(), int.from_bytes(words[2:].astype("<u4").tobytes(), "little")

    def reference():
        # From row to row it counts 64 for each run of 256 words but the last, then the odd lanes.
        step = (cols - 1) // 256 * 64 + (cols - 1) % 64 + 1
        counters = [[first + row * step + n for n in range(128)] for row in range(2)]
        return np.reshape([[philox(key, n, rounds) for n in row] for row in counters], (2, -1))[
            :, :cols
        ]

    y, options = (
        result((2, cols), "uint32"),
        {"rounds": rounds, "form": "dynamic", "room": (2, 512)},
    )
    return apply(arch, "random", *words.view("int32"), y, reference=reference, **options)
