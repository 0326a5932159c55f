"""The accumulator on its way to L1 and UB, and quantised on its way to GM."""

import numpy as np

from cases._matrices import around, needs_a5, placed, result_in, small, strips, times
from harness import InOut, Launch, case, positions
from kernels.cube_explicit import Drain, drained, quantised_store

QUANTISED = [
    (dtype, result)
    for dtype, results in [
        ("float16", ["float16", "bfloat16", "float32", "si8", "uint8"]),
        ("int8", ["float16", "bfloat16", "si8", "uint8"]),
    ]
    for result in results
]
CONVERTED = [
    ("float16", "float32"),
    ("float16", "float16"),
    ("float16", "bfloat16"),
    ("int8", "int32"),
]
MODES = ["single_mode_vec1", "dual_mode_split_m", "dual_mode_split_n"]
TAGS = ["matmul", "fixpipe"]


def numpy_type(result):
    return np.dtype("int8" if result == "si8" else result)


def quantise(rng, c, result):
    """Each channel's parameters, and what they make of `c`."""
    kind, channels = numpy_type(result), c.shape[1]
    scales = rng.choice([0.25, 0.5, 1, 2, -1], channels).astype(np.float32)
    words, scaled = scales.view(np.uint32).astype(np.uint64), c * scales
    if kind.kind in "iu":
        offsets = rng.randint(0, 20, channels)
        words |= offsets.astype(np.uint64) << 37 | np.uint64(kind.kind == "i") << 46
        limits = np.iinfo(kind)
        scaled = (np.rint(scaled).clip(-256, 255) + offsets).clip(limits.min, limits.max)
    return words.view(np.float32), scaled


def parts(c, mode):
    """What each of the two vector cores gets."""
    if mode in MODES[1:]:
        return np.split(c, 2, axis=int(mode.endswith("split_n")))
    return (c[:0], c) if mode == MODES[0] else (c, c[:0])


def launch(rng, arch, known_output=None, **options):
    needs_a5(arch, "micro-ops")
    drain = Drain(**options)
    (m, k, n), kind = drain.sizes, numpy_type(drain.result)
    a, b = small(rng, (m, k), drain.dtype), small(rng, (k, n), drain.dtype)
    c = times(a, b)[: drain.rows]
    scales, quantised = quantise(rng, c, drain.result)
    c, quantised = (np.maximum(each, 0) if drain.relu else each for each in (c, quantised))
    product = quantised if drain.scaled else c
    moved = product[:, : min(drain.valid[1], drain.shape[1])]
    before = positions((2, *drain.shape), kind)

    def in_memory(tiles):
        width = drain.fractal // 16 // kind.itemsize if drain.layout == "nz" else drain.shape[1]
        return np.stack([strips(tile, width) for tile in tiles])

    def reference():
        after, (row, col) = before.copy(), drain.at
        for tile, part in zip(after, parts(moved, drain.mode), strict=True):
            tile[row : row + len(part), col : col + part.shape[1]] = part
        return in_memory(after)

    output = InOut("c", in_memory(before))
    in_blocks = product[:, : drain.moved[1]]
    wrong = known_output and (lambda: known_output(drain, in_blocks, in_memory(before)))
    return Launch(drained(drain), a, b, scales, output, reference=reference, known_output=wrong)


@case(params={"result": ["float16", "bfloat16"], "rows": [48, 5]}, tags=TAGS)
def quantised_store_to_gm(rng, arch, result, rows):
    needs_a5(arch, "micro-ops")
    a, b = small(rng, (48, 16), "float16"), small(rng, (16, 32), "float16")
    scales, c = quantise(rng, times(a, b)[:rows], result)
    target = around((48, 32), margin=(1, 3))
    kernel = quantised_store(result, (48, 16, 32), rows, target)
    output = result_in(target, result)
    return Launch(kernel, a, b, scales, output, reference=lambda: placed(c, target, result))


@case(params={"dtypes": [CONVERTED[0], CONVERTED[3]], "rows": [48, 9]}, tags=TAGS)
def move_to_ub(rng, arch, dtypes, rows):
    types = {"dtype": dtypes[0], "result": dtypes[1], "sizes": (48, 32, 32), "rows": rows}
    return launch(rng, arch, op="mov", space="vec", layout="nd", shape=(48, 40), **types)


@case(params={"result": ["float16", "bfloat16"], "rows": [48, 9]}, tags=TAGS)
def quantised_move_to_l1(rng, arch, result, rows):
    options = {"result": result, "sizes": (48, 32, 32), "rows": rows, "scaled": True}
    return launch(rng, arch, op="mov", space="mat", layout="nd", shape=(48, 64), **options)


@case(params={"dtypes": QUANTISED}, tags=TAGS)
def quantised_extract_of_one_strip(rng, arch, dtypes):
    types = {"dtype": dtypes[0], "result": dtypes[1], "sizes": (48, 32, 32), "rows": 9}
    target = {"space": "mat", "layout": "nz", "shape": (16, 32 // numpy_type(dtypes[1]).itemsize)}
    return launch(rng, arch, op="extract", scaled=True, **target, **types)


@case(
    params={"op": ["mov", "extract"]},
    tags=TAGS,
    known=("mismatch", "the template writes rows (nz2nd) into an NZ tile"),
)
def quantised_move_to_nz_tile(rng, arch, op):
    target = {"space": "mat", "layout": "nz", "shape": (32, 32), "result": "float16"}
    return launch(rng, arch, op=op, scaled=True, **target)


@case(
    tags=[*TAGS, "sim-only"],
    known=("out-of-bounds", "tmov gives the scales' length in elements, where 64-byte units count"),
)
def quantised_move_of_many_channels(rng, arch):
    target = {"space": "mat", "layout": "nd", "shape": (32, 64), "result": "float16"}
    return launch(rng, arch, op="mov", scaled=True, sizes=(32, 32, 64), **target)


def inserted(rng, arch, dtypes, space, layout, **options):
    options = {"shape": (64, 96), "at": (16, 32), **options}
    types = {"dtype": dtypes[0], "result": dtypes[1]}
    return launch(rng, arch, op="insert", space=space, layout=layout, **types, **options)


@case(params={"dtypes": CONVERTED, "rows": [32, 20]}, tags=TAGS)
def insert_into_ub(rng, arch, dtypes, rows):
    return inserted(rng, arch, dtypes, "vec", "nd", rows=rows, shape=(40, 64), at=(3, 16))


def whole_blocks(drain, moved, before):
    after, (row, col) = before.copy(), drain.at
    after[0, 0, row : row + len(moved), col : col + moved.shape[1]] = moved
    return after


@case(
    params={"scaled": [False, True]},
    tags=[*TAGS, "tail"],
    known=("mismatch", "tinsert writes past the valid columns, to the end of a 32-byte block"),
)
def insert_part_of_a_block_into_ub(rng, arch, scaled):
    options = {"shape": (40, 64), "at": (3, 16), "cols": 20, "scaled": scaled}
    return inserted(rng, arch, CONVERTED[0], "vec", "nd", known_output=whole_blocks, **options)


@case(params={"dtypes": CONVERTED[:3], "scaled": [False, True]}, tags=TAGS)
def insert_more_rows_than_columns_into_ub(rng, arch, dtypes, scaled):
    options = {"shape": (56, 64), "at": (3, 16), "sizes": (48, 32, 32), "rows": 33}
    return inserted(rng, arch, dtypes, "vec", "nd", scaled=scaled, **options)


@case(
    params=[
        *({"space": "vec", "layout": "nd", "result": result} for _, result in CONVERTED[:3]),
        {"space": "vec", "layout": "nz", "result": "float16"},
        {"space": "mat", "layout": "nz", "result": "float32"},
    ],
    tags=TAGS,
)
def insert_with_relu(rng, arch, space, layout, result):
    return inserted(rng, arch, ("float16", result), space, layout, sizes=(32, 32, 16), relu=True)


@case(params={"mode": MODES}, tags=TAGS)
def insert_into_both_ubs(rng, arch, mode):
    return inserted(rng, arch, CONVERTED[0], "vec", "nd", mode=mode, shape=(40, 48), at=(3, 8))


@case(params={"dtypes": [*QUANTISED, ("float16", "float8_e4m3fn")]}, tags=TAGS)
def quantised_insert_into_ub(rng, arch, dtypes):
    return inserted(
        rng, arch, dtypes, "vec", "nd", rows=20, shape=(24, 96), at=(3, 32), scaled=True
    )


@case(params={"result": ["float16", "bfloat16"], "rows": [32, 20]}, tags=TAGS)
def insert_one_strip_into_nz_ub(rng, arch, result, rows):
    return inserted(rng, arch, ("float16", result), "vec", "nz", sizes=(32, 32, 16), rows=rows)


def scattered_strips(drain, moved, memory):
    """Where ptoas 0.80 puts the strips in UB: it counts a block to each row, and steps in bytes."""
    (row, col), height, flat = drain.at, drain.shape[0], memory[0].reshape(-1)
    for number, strip in enumerate(strips(moved, 16)):
        start = height * col + row * 32 // memory.itemsize + number * height * 32
        flat[start : start + strip.size] = strip.ravel()
    return memory


def float32_strip(rng, arch, at, **options):
    options |= {"shape": (64, 48), "at": at, "sizes": (32, 32, 16), "rows": 20, "fractal": 1024}
    return inserted(rng, arch, CONVERTED[0], "vec", "nz", scaled=True, **options)


@case(params={"col": [0, 32]}, tags=TAGS)
def quantised_insert_of_one_strip_into_nz_ub(rng, arch, col):
    return float32_strip(rng, arch, (0, col))


@case(tags=TAGS, known=("mismatch", "tinsert counts 8 float32 to a row of a strip, but writes 16"))
def quantised_insert_lower_into_nz_ub(rng, arch):
    return float32_strip(rng, arch, (16, 0), known_output=scattered_strips)


@case(
    params=[{"result": "float16", "scaled": False}, {"result": "float32", "scaled": True}],
    tags=TAGS,
    known=("mismatch", "tinsert gives the stride between the strips in UB in bytes"),
)
def insert_two_strips_into_nz_ub(rng, arch, result, scaled):
    """The accumulator is four times as high as its valid rows, which makes its stride right."""
    options = {"shape": (48, 96), "at": (16, 16), "sizes": (64, 32, 32), "rows": 9}
    options |= {"scaled": scaled, "fractal": 256 * numpy_type(result).itemsize}
    types = "float16", result
    return inserted(rng, arch, types, "vec", "nz", known_output=scattered_strips, **options)


@case(
    tags=[*TAGS, "sim-only"],
    known=(
        ("uninitialised-read", "mismatch"),
        "tinsert multiplies both NZ strides by the size of an element",
    ),
)
def insert_into_nz_ub(rng, arch):
    return inserted(rng, arch, ("float16", "float16"), "vec", "nz", at=(16, 0))


@case(params={"scaled": [False, True], "rows": [32, 9], "at": [(0, 0), (16, 24)]}, tags=TAGS)
def insert_into_l1(rng, arch, scaled, rows, at):
    options = {"shape": (80, 64), "at": at, "sizes": (48, 32, 32), "rows": rows, "scaled": scaled}
    return inserted(rng, arch, CONVERTED[0], "mat", "nz", **options)


@case(
    params={"scaled": [False, True]},
    tags=TAGS,
    known=("mismatch", "tinsert writes rows (nz2nd) into an NZ tile of any type but float32"),
)
def insert_float16_into_l1(rng, arch, scaled):
    return inserted(rng, arch, ("float16", "float16"), "mat", "nz", scaled=scaled)
