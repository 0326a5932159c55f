"""Bursts between GM and UB. A load writes whole 32-byte blocks; a store writes exact bytes.

No guard band around a GM buffer can see what a load does to UB, so these cases read UB back.
a3 has no micro-ops, so there a tile load or store makes each burst.
"""

import itertools

import numpy as np

from cases import _transfers
from cases._data import block, pasted, round_up
from cases._matrices import needs_a5
from cases._ops import UB_BYTES, Source, Window, apply
from harness import InOut, Launch, Out, case, edge_sizes, positions
from kernels import bursts

TAGS = ["burst"]
DTYPES = ["int8", "float16", "int32"]
PAD = 77
LENGTHS = [
    {"dtype": dtype, "length": length}
    for dtype in DTYPES
    for length in sorted(
        {*edge_sizes(dtype, 9 * block(dtype)), *edge_sizes(dtype, 2 * block(dtype))}
    )
]
ROWS = {"dtype": DTYPES, "rows": [2, 17], "length": [1, 31, 32], "gap": [0, 5]}
LOOPS = [
    {"dtype": dtype, "counts": counts}
    for dtype in DTYPES
    for counts in [(2,), (3, 2), (1, 3), (2, 3, 2)]
    if (dtype, len(counts)) != ("int8", 3)
]


def ones_into_zeros(arch, count, pad=None):
    x, ub = np.ones(64, "int32"), np.zeros(64, "int32")
    if arch == "a3":
        options = {"shape": (1, 64), "around": 0, "pad": "Zero" if pad else "Null"}
        tile = Source(ub[None, :count], role="result", defined=True, **options)
        ones = Window(x[None], (0, 0), (1, count))
        return apply(arch, "load", ones, tile, reference=lambda: ones.data)
    arguments = (x, InOut("ub", ub), ub.nbytes, 0, 4 * count, 1, 0, 0)
    return Launch(bursts.load("int32", pad), *arguments, reference=lambda: pasted(ub, x[:count]))


@case(
    params={"count": [18, 19]},
    tags=[*TAGS, "founding"],
    known=(
        ("mismatch", "uninitialised-read"),
        "with no pad, a burst of 72 or 76 bytes writes 96: 24 lanes change",
    ),
)
def unpadded_burst(arch, count):
    return ones_into_zeros(arch, count)


@case(params={"count": [8, 24, 64]}, tags=[*TAGS, "founding"])
def unpadded_burst_of_whole_blocks(arch, count):
    return ones_into_zeros(arch, count)


@case(params={"count": [18, 19, 24]}, tags=[*TAGS, "founding"])
def burst_padded_with_zeros(arch, count):
    return ones_into_zeros(arch, count, pad=(0, 0, 0))


class Rows:
    """Rows of `length` elements, `gap` apart in GM and a block apart in UB, in outer loops."""

    def __init__(self, dtype, length, rows=1, gap=0, counts=(), sides=(0, 0)):
        self.dtype, self.length, self.sides = dtype, length, sides
        self.counts = (rows, *counts)
        self.width = round_up(length + sum(sides), block(dtype))
        self.gm_steps, self.ub_steps = [length + gap], [self.width + block(dtype)]
        for count in self.counts:
            self.gm_steps.append(self.gm_steps[-1] * count + 3)
            self.ub_steps.append(self.ub_steps[-1] * count + block(dtype))
        self.start = gap  # GM takes any address
        self.gm = positions(self.start + self.gm_steps[-1], dtype)
        self.ub = -positions(self.ub_steps[-1], dtype)

    def places(self):
        """Where each row starts, in GM and in UB."""
        for index in itertools.product(*map(range, self.counts)):
            yield self.start + np.dot(index, self.gm_steps[:-1]), np.dot(index, self.ub_steps[:-1])

    def levels(self):
        """The count, GM step and UB step of the rows and of each loop, in bytes."""
        size, levels = (
            self.gm.itemsize,
            zip(self.counts, self.gm_steps, self.ub_steps, strict=False),
        )
        return [(count, gm * size, ub * size) for count, gm, ub in levels]

    def scalars(self):
        return self.ub.nbytes, self.start, self.length * self.gm.itemsize, *self.levels()[0]

    def as_window(self):
        """The arguments of a tile load or store of the same rows."""
        counts, width = self.counts[::-1], round_up(self.length, 10 * block(self.dtype))
        if len(counts) > 1:  # outer axes need a static shape
            return self.dtype, "nd", (*counts, self.length), (*counts, self.gm_steps[0]), "static"
        return self.dtype, "nd", (*counts, self.length), (*counts, width + self.start), "dynamic"


def load(arch, rows):
    if any(rows.sides):
        needs_a5(arch, "tile load that pads the start of a row")
    if arch == "a3":
        return _transfers.load(arch, *rows.as_window(), pad="Max")

    def reference():
        ub = rows.ub.copy()
        for source, target in rows.places():
            ub[target:][: rows.width] = PAD
            ub[target + rows.sides[0] :][: rows.length] = rows.gm[source:][: rows.length]
        return ub

    kernel = bursts.load(rows.dtype, (PAD, *rows.sides), tuple(rows.levels()[1:]))
    return Launch(kernel, rows.gm, InOut("ub", rows.ub), *rows.scalars(), reference=reference)


def store(arch, rows):
    if arch == "a3":
        return _transfers.store(arch, *rows.as_window())

    def reference():
        y = rows.gm.copy()
        for target, source in rows.places():
            y[target:][: rows.length] = rows.ub[source:][: rows.length]
        return y

    kernel = bursts.store(rows.dtype, tuple((n, ub, gm) for n, gm, ub in rows.levels()[1:]))
    return Launch(kernel, InOut("y", rows.gm), rows.ub, *rows.scalars(), reference=reference)


@case(params=LENGTHS, tags=TAGS)
def padded_load(arch, dtype, length):
    return load(arch, Rows(dtype, length))


@case(params={"dtype": DTYPES, "sides": [(3, 0), (2, 7)], "length": [5, 30]}, tags=TAGS)
def load_padded_on_both_sides(arch, dtype, sides, length):
    return load(arch, Rows(dtype, length, rows=3, gap=1, sides=sides))


@case(params=ROWS, tags=TAGS)
def load_of_many_rows(arch, dtype, rows, length, gap):
    return load(arch, Rows(dtype, length, rows, gap))


@case(params=LOOPS, tags=TAGS)
def load_in_outer_loops(arch, dtype, counts):
    return load(arch, Rows(dtype, 7, rows=2, gap=2, counts=counts))


@case(params=LENGTHS, tags=TAGS)
def exact_store(arch, dtype, length):
    return store(arch, Rows(dtype, length, gap=1))


@case(params=ROWS, tags=TAGS)
def store_of_many_rows(arch, dtype, rows, length, gap):
    return store(arch, Rows(dtype, length, rows, gap))


@case(params=LOOPS, tags=TAGS)
def store_in_outer_loops(arch, dtype, counts):
    return store(arch, Rows(dtype, 7, rows=2, gap=2, counts=counts))


@case(
    params={"move": [load, store]},
    tags=TAGS,
    known=("compile-error", "a third loop over int8 leaves a cast that ptoas itself rejects"),
    known_error="'pto.castptr' op must be eliminated",
)
def three_loops_over_bytes(arch, move):
    needs_a5(arch, "micro-ops")
    return move(arch, Rows("int8", 7, rows=2, gap=2, counts=(2, 3, 2)))


def round_trip(arch, dtype, length, address=0):
    x, kernel = positions(length, dtype), bursts.round_trip(dtype, address)
    if arch == "a3":
        kernel = bursts.tile_round_trip(dtype, round_up(length, block(dtype)), address)
        return Launch(kernel, x, Out("y", length, dtype), length, reference=lambda: x)
    return Launch(kernel, x, Out("y", length, dtype), x.nbytes, reference=lambda: x)


@case(params={"dtype": [*DTYPES, "int64"], "length": [1, 3, 18, 33]}, tags=TAGS)
def unpadded_tail_stays_in_ub(arch, dtype, length):
    return round_trip(arch, dtype, length)


@case(tags=TAGS)
def burst_into_the_last_block_of_ub(arch):
    return round_trip(arch, "int32", 5, address=UB_BYTES[arch] - 32)


@case(tags=[*TAGS, "sim-only"], known=("out-of-bounds", "the ninth element lies past UB's end"))
def burst_past_the_end_of_ub(arch):
    return round_trip(arch, "int32", 9, address=UB_BYTES[arch] - 32)


@case(tags=[*TAGS, "sim-only"], known=("misaligned", "a burst must start on a 32-byte block of UB"))
def burst_into_the_middle_of_a_block(arch):
    needs_a5(arch, "tile at such an address: ptoas refuses it")
    return round_trip(arch, "int32", 8, address=16)


@case(params={"blocks": [1, 3], "rows": [1, 4], "gaps": [(0, 0), (2, 0), (1, 3)]}, tags=TAGS)
def copy_within_ub(arch, blocks, rows, gaps):
    needs_a5(arch, "micro-ops")
    x, y = positions((24, 32), "uint8"), np.zeros((24, 32), "uint8")
    source, target = (np.arange(rows)[:, None] * (blocks + gap) + range(blocks) for gap in gaps)

    def reference():
        y[target] = x[source]
        return y

    arguments = (x, InOut("y", y), x.nbytes, blocks, rows, *gaps)
    return Launch(bursts.copy_within_ub, *arguments, reference=reference)
