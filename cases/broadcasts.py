"""One value for each row, or one for each column, spread over a tile or combined with one."""

import numpy as np

from cases._data import (
    EACH_SIZE,
    FLOATS,
    UNSIGNED,
    approximate,
    block,
    divide,
    divisors,
    exact,
    values,
)
from cases._matrices import needs_a5
from cases._ops import Source, apply, result, usual_shape
from harness import case

TAGS = ["broadcast"]
OPS = {
    "add": (np.add, [*FLOATS, "int32"]),
    "sub": (np.subtract, [*FLOATS, "bfloat16", "int16"]),
    "mul": (np.multiply, [*FLOATS, "int32", "int8", "uint8"]),
    "div": (divide, [*FLOATS, "bfloat16", *UNSIGNED]),
    "max": (np.maximum, [*FLOATS, "int8"]),
    "min": (np.minimum, [*FLOATS, "uint16"]),
    "expdif": (lambda a, b: np.exp(a - b), FLOATS),
}
COMBINED = [
    {"axis": axis, "op": op, "dtype": dtype}
    for axis in ("row", "col")
    for op, (_, dtypes) in OPS.items()
    for dtype in dtypes + ["int32", "int16"] * ((axis, op) == ("col", "div"))
]


@case(params={"axis": ["row", "col"], "dtype": [*EACH_SIZE, "bfloat16", "uint32"]}, tags=TAGS)
def spread(rng, arch, axis, dtype):
    rows, cols = shape = usual_shape(dtype)
    x = values(rng, (rows, 1) if axis == "row" else (1, cols), dtype)
    y = result(shape, dtype)
    return apply(arch, f"{axis}expand", x, y, reference=lambda: np.broadcast_to(x, shape))


def operands(rng, axis, op, dtype, valid, kind):
    """A whole tile, and the smaller one: a row, or for each row a block that it repeats."""
    small = (valid[0], block(dtype)) if axis == "row" else (1, valid[1])
    if op == "expdif":  # differences that are exact in the type
        return ((rng.randint(-32, 32, shape) / 8).astype(dtype) for shape in (valid, small))
    b = divisors(rng, small, dtype) if op == "div" else values(rng, small, dtype, kind)
    return values(rng, valid, dtype, kind), b


def blocks(arch, b, shape=None):
    """a3 reads the blocks end to end, so there the tile is one block wide."""
    return Source(b, shape=(4, b.shape[1]) if arch == "a3" else shape)


def repeated(b, valid):
    return exact(np.tile(b, valid)[: valid[0], : valid[1]])


@case(params=[row | {"kind": kind} for row in COMBINED for kind in ("plain", "hostile")], tags=TAGS)
def combine(rng, arch, axis, op, dtype, kind):
    rows, cols = usual_shape(dtype)
    valid = (rows, cols) if kind == "plain" else (rows - 1, cols - 11)
    a, b = operands(rng, axis, op, dtype, valid, kind)
    small = Source(b, single=0) if axis == "col" else blocks(arch, b, (4, 2 * block(dtype)))
    return apply(
        arch,
        f"{axis}expand{op}",
        a,
        small,
        result(valid, dtype),
        form="dynamic",
        alike=axis == "col",
        reference=lambda: OPS[op][0](exact(a), repeated(b, valid)),
        tolerance=approximate(dtype) if op in ("div", "expdif") else None,
    )


@case(tags=TAGS)
def quotient_that_wraps(arch):
    a, b = np.full((2, 4), -(2**15), "int16"), np.array([[-1, -1, 1, 2]], "int16")
    operands, options = (a, Source(b, single=0), result(a.shape, "int16")), {"alike": True}
    return apply(arch, "colexpanddiv", *operands, reference=lambda: divide(a, b), **options)


@case(params={"axis": ["row", "col"], "first": ["whole", "small"], "dtype": FLOATS}, tags=TAGS)
def either_operand_may_be_the_small_one(rng, arch, axis, first, dtype):
    valid = usual_shape(dtype)
    a, b = operands(rng, axis, "sub", dtype, valid, "plain")
    small = blocks(arch, b) if axis == "row" else b
    tiles, sign = ((a, small), 1) if first == "whole" else ((small, a), -1)
    op, y = f"{axis}expandsub", result(valid, dtype)
    return apply(
        arch,
        op,
        *tiles,
        y,
        alike=axis == "col",
        reference=lambda: sign * (exact(a) - repeated(b, valid)),
    )


def by_column_tile(rng, arch, rows):
    a, b = values(rng, (rows, 70), "float32"), values(rng, (rows, 1), "float32")
    column, y = Source(b, shape=(8, 1), layout="dn"), result(a.shape, "float32")
    return apply(arch, "rowexpandsub", a, column, y, reference=lambda: a - b)


@case(tags=TAGS)
def one_row_by_a_column_tile(rng, arch):
    return by_column_tile(rng, arch, rows=1)


@case(
    tags=[*TAGS, "sim-only"],
    known=("misaligned", "the template loads a whole register from each row's 4-byte value"),
)
def rows_by_a_column_tile(rng, arch):
    needs_a5(arch, "TileOps templates")
    return by_column_tile(rng, arch, rows=3)


@case(
    tags=TAGS,
    known=("mismatch", "the kernel gives a row-major operand one valid column, not 32 bytes"),
)
def rows_by_one_valid_column(rng, arch):
    """A misuse of the op, which takes the whole block, and no fault of ptoas."""
    needs_a5(arch, "defined result for this misuse")
    a, b = values(rng, (3, 70), "float32"), values(rng, (3, 8), "float32")
    column = Source(b[:, :1], shape=b.shape, around=b)
    models = {"reference": lambda: a - b[:, :1], "known_output": lambda: a - repeated(b, a.shape)}
    return apply(arch, "rowexpandsub", a, column, result(a.shape, "float32"), **models)
