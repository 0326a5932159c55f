"""Reductions of rows and of columns, and ops on tiles of unequal valid shapes."""

import numpy as np

from cases._data import FLOATS, NUMBERS, SIGNED, UNSIGNED, exact, is_float, lanes, limits, values
from cases._matrices import needs_a5
from cases._ops import Source, apply, per_column, per_row, result, scratch, usual_shape
from harness import case

TAGS = ["reduction"]
REDUCE = {"max": np.max, "min": np.min, "sum": np.sum, "prod": np.prod}
WIDTHS = ["usual", "one", "register", "even"]
WIDE = [*FLOATS, "int32", "int16", "uint32", "uint16"]
PARTS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def columns(dtype, width):
    widths = {"one": 1, "register": lanes(dtype), "even": lanes(dtype) + 2}
    return widths.get(width, usual_shape(dtype)[1])


def ends(dtype, op):
    """The value that never wins, and the one that always does."""
    both = limits(dtype).min, limits(dtype).max
    return both if "max" in op else both[::-1]


def contest(rng, dtype, op, cols):
    """Rows won at their edges, by a tie, by nothing, by infinity, and on the far side of zero."""
    worst, best = ends(dtype, op)
    x = values(rng, (9, cols), dtype, "negative" if "max" in op and worst else "positive")
    near = float(best) / 2 if is_float(dtype) else best - np.sign(int(best) - 0.5)
    edge = lanes(dtype)
    for row, places in enumerate([[0], [-1], [-2], [edge - 1], [edge], [3, 4, edge + 1, -1]]):
        x[row, np.array(places) % cols] = near
    x[6], x[7] = worst, values(rng, (cols,), dtype)
    if is_float(dtype):
        x[8, cols // 2] = np.copysign(np.inf, float(best))
    return Source(x, around=best)


def room(dtype):
    return {"form": "dynamic", "room": (9, usual_shape(dtype)[1])}


@case(params={"op": ["max", "min"], "dtype": [*WIDE, "int8", "uint8"], "width": WIDTHS}, tags=TAGS)
def row_extreme(rng, arch, op, dtype, width):
    x = contest(rng, dtype, op, columns(dtype, width))
    options = {"tmp": scratch(x.data.shape, dtype), **room(dtype)}
    y = per_row(9, dtype)
    return apply(
        arch, f"row{op}", x, y, reference=lambda: REDUCE[op](x.data, 1)[:, None], **options
    )


@case(
    params={"op": ["max", "min"]},
    tags=TAGS,
    known=("mismatch", "the template starts from the largest finite value, not from infinity"),
)
def row_of_infinities(arch, op):
    needs_a5(arch, "TileOps templates")
    x = np.full((9, 5), -np.inf if op == "max" else np.inf, "float32")
    options = {"tmp": scratch(x.shape, "float32"), **room("float32")}
    return apply(arch, f"row{op}", x, per_row(9, "float32"), reference=lambda: x[:, :1], **options)


def terms(rng, shape, dtype, op):
    """Their sum or product is exact in every order, and each of them counts."""
    if dtype in [*SIGNED, *UNSIGNED]:
        return values(rng, shape, dtype) | 1
    if op == "sum":
        return rng.choice([-3, -1, 1, 2], shape).astype(dtype)
    sizes = np.where(rng.rand(*shape) < 4 / max(shape), rng.choice([0.5, 2], shape), 1)
    return (sizes * rng.choice([1, -1], shape)).astype(dtype)


@case(params={"op": ["sum", "prod"], "dtype": WIDE[:4], "width": WIDTHS}, tags=TAGS)
def row_total(rng, arch, op, dtype, width):
    x = terms(rng, (9, columns(dtype, width)), dtype, op)
    options = {"tmp": scratch(x.shape, dtype), **room(dtype)}
    y = per_row(9, dtype)
    return apply(
        arch, f"row{op}", x, y, reference=lambda: REDUCE[op](exact(x), 1)[:, None], **options
    )


@case(params={"op": ["max", "sum", "prod"]}, tags=TAGS)
def rows_into_one_column(rng, arch, op):
    x = terms(rng, (11, 70), "float32", op)
    y = result((11, 1), "float32", shape=(16, 1), layout="dn")
    tmp = scratch(x.shape, "float32")
    return apply(arch, f"row{op}", x, y, tmp=tmp, reference=lambda: REDUCE[op](x, 1)[:, None])


def positions_of(op, x, axis, with_values):
    """The first of equal values wins."""
    wide = exact(x)
    found = getattr(np, f"arg{op}")(wide, axis, keepdims=True)
    return (found, REDUCE[op](wide, axis, keepdims=True)) if with_values else found


@case(params={"op": ["max", "min"], "dtype": [*WIDE, "bfloat16"], "width": WIDTHS}, tags=TAGS)
def row_position(rng, arch, op, dtype, width):
    x = contest(rng, dtype, op, columns(dtype, width))
    with_values = (op == "max") == (dtype in ["float32", "int16", "uint16", "bfloat16"])
    results = [per_row(9, "uint32" if "uint" in dtype else "int32"), per_row(9, dtype)]
    return apply(
        arch,
        f"rowarg{op}",
        x,
        *results[: 1 + with_values],
        tmp=scratch(x.data.shape, dtype),
        reference=lambda: positions_of(op, x.data, 1, with_values),
        **room(dtype),
    )


COLUMN_TYPES = {
    "max": [*FLOATS, "bfloat16", "int32", "uint16", "int8"],
    "min": [*FLOATS, "bfloat16", "uint32", "int16", "uint8"],
    "sum": [*FLOATS, "bfloat16", *SIGNED],
    "prod": [*FLOATS, "bfloat16", "int32", "uint16"],
}


@case(
    params=[
        {"op": op, "dtype": dtype, "rows": rows}
        for op, dtypes in COLUMN_TYPES.items()
        for dtype in dtypes
        for rows in (1, 5)
    ],
    tags=TAGS,
)
def column_reduction(rng, arch, op, dtype, rows):
    shape = rows, usual_shape(dtype)[1]
    x = values(rng, shape, dtype, "hostile") if op in PARTS else terms(rng, shape, dtype, op)
    y = per_column(shape[1], dtype)
    return apply(
        arch, f"col{op}", x, y, reference=lambda: REDUCE[op](exact(x), 0)[None], **room(dtype)
    )


POSITION_TYPES = [
    *((dtype, "int32") for dtype in NUMBERS if dtype != "bfloat16"),
    *((dtype, "uint32") for dtype in ("float32", "float16", "uint8")),
    ("float32", "int32", "values"),
    ("uint32", "uint32", "values"),
    ("float16", "int16", "values"),
    ("uint16", "uint16", "values"),
]


@case(params={"op": ["max", "min"], "types": POSITION_TYPES, "end": [1, -3]}, tags=TAGS)
def column_position(rng, arch, op, types, end):
    dtype, with_values = types[0], len(types) == 3
    x = rng.choice(values(rng, (6,), dtype), (5, 2 * lanes(dtype) + end))  # with many ties
    if arch == "a3" and not is_float(dtype):  # it compares the bits as those of normal floats
        x = x >> 3 | 1 << (8 * x.itemsize - 3)
    results = [per_column(x.shape[1], types[1]), per_column(x.shape[1], dtype)]
    return apply(
        arch,
        f"colarg{op}",
        Source(x, around=ends(dtype, op)[1]),
        *results[: 1 + with_values],
        tmp=scratch(x.shape, dtype),
        reference=lambda: positions_of(op, x, 0, with_values),
        **room(dtype),
    )


CUTS = {"none": (0, 0), "rows": (2, 0), "columns": (0, 64), "both": (1, 3)}


def partial(arch, op, a, b, valid, start, undefined_from=None):
    target = result(valid, a.dtype.name, undefined_from=undefined_from)

    def reference():
        y = np.full(valid, start, exact(a).dtype)
        for x in (a, b):
            corner = y[: x.shape[0], : x.shape[1]]
            corner[:] = PARTS[op](corner, exact(x))
        if undefined_from is not None:  # not read back
            y[-1, undefined_from:] = target.data[-1, undefined_from:]
        return y

    return apply(
        arch,
        f"part{op}",
        a,
        b,
        target,
        room=valid,
        alike=op in REDUCE,
        reference=reference,
    )


@case(
    params=[
        {"op": op, "dtype": dtype, "cut": cut, "smaller": smaller}
        for op, dtype in [("add", "float32"), ("mul", "int16"), ("add", "uint8")]
        for cut in CUTS
        for smaller in ("second", "first")[: 1 + (cut != "none" and dtype != "uint8")]
    ],
    tags=TAGS,
)
def partial_arithmetic(rng, arch, op, dtype, cut, smaller):
    valid = usual_shape(dtype)
    pair = values(rng, valid, dtype), values(rng, np.subtract(valid, CUTS[cut]), dtype)
    return partial(arch, op, *pair[:: 1 if smaller == "second" else -1], valid, int(op == "mul"))


@case(params={"op": ["max", "min"], "dtype": NUMBERS}, tags=TAGS)
def partial_extreme(rng, arch, op, dtype):
    """One tile is short, the other narrow. What neither covers is undefined."""
    needs_a5(arch, "partial op without one whole operand")
    rows, cols = usual_shape(dtype)
    pair = values(rng, (rows - 1, cols), dtype), values(rng, (rows, cols - lanes(dtype)), dtype)
    a, b = pair[:: 1 if op == "max" else -1]
    start = ends(dtype, op)[0]
    return partial(arch, op, a, b, (rows, cols), start, undefined_from=cols - lanes(dtype))
