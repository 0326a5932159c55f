"""Tiles that are only partly valid, on their way between GM and UB."""

import numpy as np

from cases._data import EACH_SIZE, INFINITE_PADS, NUMBERS, is_float, lanes, pasted, round_up
from cases._matrices import needs_a5
from cases._ops import tail_shapes
from cases._transfers import load, store
from harness import InOut, Launch, Out, case, edge_sizes, positions, skip
from kernels import tails

TAGS = ["tail"]
MATRICES = [
    {"dtype": dtype, "layout": layout, "size": size if layout == "nd" else size[::-1]}
    for dtype in EACH_SIZE
    for layout in ("nd", "dn")
    for size in tail_shapes(dtype)
]
SIZES = [(19,), (1, 19), (5, 19), (2, 3, 19), (2, 3, 4, 19), (2, 3, 2, 4, 19), (3, 1, 2, 1, 19)]
TENSORS = [
    *({"dtype": "float16", "layout": "nd", "size": size} for size in SIZES),
    *({"dtype": "float32", "layout": "dn", "size": size} for size in [(5, 3), (11, 1)]),
    {"dtype": "float16", "layout": "dn", "size": (2, 3, 2, 11, 4)},
    {"dtype": "int8", "layout": "nd", "size": (3, 2, 2, 3, 33)},
    {"dtype": "float32", "layout": "nd", "size": (2, 2, 3, 2, 9)},
    {"dtype": "int64", "layout": "nd", "size": (3, 5)},
]


def assembled(arch, batch, length, trimmed):
    x = positions((batch, 128, round_up(length, 8), 64), "float16")
    y = Out("y", (batch, 128, length, 64), "float16")
    kernel = tails.assemble(arch, batch, length, trimmed)
    return Launch(kernel, x, y, length, reference=lambda: x[:, :, :length])


@case(
    params=[{"B": 1, "S": 2}, {"B": 2, "S": 2}],
    tags=[*TAGS, "founding", "sim-only"],
    known=(("out-of-bounds", "race"), "the store takes all 8 rows of the tile, where 2 are valid"),
)
def whole_tile_store(arch, B, S):
    return assembled(arch, B, S, trimmed=False)


@case(params=[{"B": 1, "S": 16}], tags=[*TAGS, "founding"])
def whole_tile_store_that_fits(arch, B, S):
    return assembled(arch, B, S, trimmed=False)


@case(params=[{"B": 2, "S": 2}, {"B": 1, "S": 9}], tags=[*TAGS, "founding"])
def valid_shape_store(arch, B, S):
    return assembled(arch, B, S, trimmed=True)


@case(
    params=[
        {"dtype": dtype, "rows": rows, "cols": cols}
        for dtype in ["float32", "float16", "int16"]
        for rows, cols in zip(
            [1, 3, 4, 5, 8, 9, 2], edge_sizes(dtype, lanes(dtype) + 1), strict=True
        )
    ],
    tags=TAGS,
)
def walk_in_tiles(arch, dtype, rows, cols):
    x = positions((rows + 1, lanes(dtype) + 3), dtype) // 2
    kernel = tails.add_one(arch, dtype, (4, lanes(dtype)), pitch=x.shape[1])
    part = x[:rows, :cols]
    return Launch(kernel, x, InOut("y", -x), rows, cols, reference=lambda: pasted(-x, part + 1))


@case(
    tags=TAGS,
    known=(
        ("unwritten-output", "race"),
        "tload and tstore take a row stride that is not static for 0",
    ),
)
def walk_with_a_run_time_stride(arch):
    x, kernel = positions((5, 70), "float32"), tails.add_one(arch, "float32", (4, 64), pitch=None)
    needs_a5(arch, "TileOps templates")
    return Launch(kernel, x, Out("y", x.shape, x.dtype), *x.shape, reference=lambda: x + 1)


@case(params={"pitches": [(1, 8), (8, 1)]}, tags=TAGS)
def one_tile_stored_at_two_pitches(arch, pitches):
    x = positions((3, 8), "uint32")
    before = {name: np.zeros((3, n), "uint32") for name, n in zip("ab", pitches, strict=True)}
    return Launch(
        tails.two_pitches(arch, pitches),
        x,
        *(InOut(name, zeros) for name, zeros in before.items()),
        reference=lambda: {name: pasted(zeros, x[:, :1]) for name, zeros in before.items()},
    )


def room_for_tails(dtype, layout):
    return (3, 2 * lanes(dtype)) if layout == "nd" else (2 * lanes(dtype), 3)


@case(params=MATRICES, tags=TAGS)
def dynamic_load(arch, dtype, layout, size):
    return load(arch, dtype, layout, size, room_for_tails(dtype, layout), "dynamic")


@case(params=MATRICES, tags=TAGS)
def dynamic_store(arch, dtype, layout, size):
    return store(arch, dtype, layout, size, room_for_tails(dtype, layout), "dynamic")


@case(params=TENSORS, tags=TAGS)
def static_load(arch, dtype, layout, size):
    return load(arch, dtype, layout, size, size, "static")


@case(params=TENSORS, tags=TAGS)
def static_store(arch, dtype, layout, size):
    return store(arch, dtype, layout, size, size, "static")


@case(
    params={"move": [load, store]},
    tags=TAGS,
    known=("compile-error", "with outer axes, tload and tstore take only a static count of rows"),
    known_error="nburst[0] expects an integer-like scalar",
)
def dynamic_rows_under_outer_axes(arch, move):
    needs_a5(arch, "TileOps templates")
    return move(arch, "float16", "nd", (2, 2, 19), (2, 3, 19), "dynamic")


@case(params={"dtype": NUMBERS, "pad": ["Zero", "Max", "Min"]}, tags=[*TAGS, "burst"])
def load_with_a_pad_value(arch, dtype, pad):
    if arch == "a5" and is_float(dtype) and pad != "Zero":
        skip("a known bug on a5: see load_with_an_infinite_pad")
    return load(arch, dtype, "nd", (2, 3), (2, 3), "static", pad)


@case(
    params=INFINITE_PADS,
    tags=[*TAGS, "burst"],
    known=("mismatch", "tload pads floats with the largest finite value, not with infinity"),
)
def load_with_an_infinite_pad(arch, dtype, pad):
    needs_a5(arch, "TileOps templates")
    return load(arch, dtype, "nd", (2, 3), (2, 3), "static", pad, known_finite=True)
