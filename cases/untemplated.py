"""Tile ops that PTODSL can express for a5, but for which ptoas has no template yet.

A case turns red when ptoas adds a template for its op. Then move it to the file of similar ops.
"""

import numpy as np

from cases._data import values
from cases._matrices import needs_a5
from cases._ops import Source, Window, apply, result, scratch
from harness import case

SHAPE = (8, 64)
missing = {
    "tags": ["untemplated"],
    "known": ("compile-error", "the op has no a5 template"),
    "known_error": "no template registered",
}


def quarters(rng, count):
    """Sums and products of these are exact."""
    return (rng.randint(-32, 32, (count, *SHAPE)) / 4).astype("float32")


def whole(arch, op, *operands, **options):
    needs_a5(arch, "TileOps templates")
    return apply(arch, op, *operands, form="flat", **options)


@case(params={"op": ["addc", "subc", "addsc", "subsc", "axpy"]}, **missing)
def fused(rng, arch, op):
    (a, b, c), y = quarters(rng, 3), result(SHAPE, "float32")
    sources, reference = {
        "addc": ((a, b, c), lambda: a + b + c),
        "subc": ((a, b, c), lambda: a - b + c),
        "addsc": ((a, 5, b), lambda: a + 5 + b),
        "subsc": ((a, 5, b), lambda: a - 5 + b),
        "axpy": ((a, 5), lambda: y.data + a * 5),
    }[op]
    return whole(arch, op, *sources, y, reference=reference)


@case(params={"op": ["pow", "pows"]}, **missing)
def power(rng, arch, op):
    x = rng.randint(-9, 10, SHAPE).astype("int32")
    exponent = rng.randint(0, 6, SHAPE).astype("int32") if op == "pow" else 3
    return whole(arch, op, x, exponent, result(SHAPE, "int32"), reference=lambda: x**exponent)


@case(params={"op": ["interleave", "deinterleave"]}, **missing)
def interleaving(rng, arch, op):
    (a, b), results = quarters(rng, 2), (result(SHAPE, "float32"), result(SHAPE, "float32"))
    halves = tuple(np.hsplit(np.dstack([a, b]).reshape(len(a), -1), 2))
    if op == "interleave":
        return whole(arch, op, a, b, *results, reference=lambda: halves)
    return whole(arch, op, halves[0], *results, src1=halves[1], reference=lambda: (a, b))


@case(**missing)
def concatenate_by_counts(rng, arch):
    (a, b), first = quarters(rng, 2), rng.randint(1, 64, (8, 1)).astype("int32")
    rows = [np.r_[x[:n], y[: 64 - n]] for x, y, [n] in zip(a, b, first, strict=True)]
    operands = a, b, first, 64 - first, result(SHAPE, "float32")
    return whole(arch, "concatidx", *operands, reference=lambda: np.array(rows))


@case(params={"op": ["max", "min"]}, **missing)
def partial_position(rng, arch, op):
    (a, b), (i, j) = values(rng, (2, *SHAPE), "float32"), values(rng, (2, *SHAPE), "int32")
    first = a > b if op == "max" else a < b
    operands = a, b, i, j, result(SHAPE, "float32"), result(SHAPE, "int32")
    expected = np.where(first, a, b), np.where(first, i, j)
    return whole(arch, f"partarg{op}", *operands, reference=lambda: expected)


@case(**missing)
def partial_selection(rng, arch):
    (a, b), bits = quarters(rng, 2), rng.rand(*SHAPE) < 0.5
    mask = np.packbits(bits, axis=1, bitorder="little").view("int8")
    operands, tmp = (mask, a, b, result(SHAPE, "float32")), scratch(SHAPE, "float32")
    return whole(arch, "partsel", *operands, tmp=tmp, reference=lambda: np.where(bits, a, b))


@case(params={"op": ["mgather", "mscatter"]}, **missing)
def indexed_in_global_memory(rng, arch, op):
    table, x = quarters(rng, 2)
    index = rng.permutation(x.size).reshape(SHAPE).astype("int32")
    memory = Window(table, (0, 0), SHAPE, written=op == "mscatter")
    if op == "mgather":
        operands, expected = (memory, index, result(SHAPE, "float32")), table.ravel()[index]
    else:
        operands, expected = (x, index, memory), x.ravel()[index.argsort(None)].reshape(SHAPE)
    return whole(arch, op, *operands, coalesce="elem", reference=lambda: expected)


@case(**missing)
def quantise(rng, arch):
    x, scales = quarters(rng, 1)[0], rng.choice([4, 8], (8, 1)).astype("float32")
    operands = x, Source(scales, shape=(8, 1), layout="dn"), result(SHAPE, "int8"), "INT8_SYM"
    return whole(arch, "quant", *operands, reference=lambda: x * scales)
