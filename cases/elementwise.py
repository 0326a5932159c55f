"""Tile ops that make each element from the elements at its own place."""

import numpy as np
from ptoas.mlir.ir import Attribute

from cases._data import EACH_SIZE, FLOATS, SIGNED, approximate, exact, limits, values
from cases._matrices import needs_a5
from cases._ops import Source, apply, result, scratch, tail_shapes, usual_shape, variants
from harness import case

TAGS = ["elementwise"]
MAIN = [*FLOATS, "bfloat16", "int32", "int16", "uint8"]
BITS = ["int32", "uint16", "int8"]
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "bit_shl": np.left_shift,
    "bit_shr": np.right_shift,
}
BINARY_TYPES = {op: BITS if op.startswith("bit") else MAIN for op in BINARY}
BINARY_TYPES |= {"mul": MAIN[:-1]}
SCALAR_TYPES = {f"{op}s": dtypes for op, dtypes in BINARY_TYPES.items()}
SCALAR_TYPES |= {"bit_shls": ["int16"], "bit_shrs": ["int16"], "lrelu": ["float32"]}
UNARY = {
    "abs": (np.abs, [*FLOATS, *SIGNED]),
    "neg": (np.negative, [*FLOATS, "bfloat16", *SIGNED, "uint16", "uint32"]),
    "relu": (lambda x: np.maximum(x, 0), [*FLOATS, "int32"]),
    "bit_not": (np.invert, BITS),
    "mov": (np.positive, MAIN),
}
FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "recip": np.reciprocal,
}


def tiles_after(op, shape, dtype):
    """The result, after the scratch tile that xor asks for."""
    return [scratch(shape, dtype)] * ("xor" in op) + [result(shape, dtype)]


@case(params=variants(BINARY_TYPES), tags=TAGS)
def binary(rng, arch, op, dtype, form, kind):
    shape = usual_shape(dtype, form)
    a, b = values(rng, shape, dtype, kind), values(rng, shape, dtype, kind)
    if op.startswith("bit_sh"):
        b = rng.randint(0, 8 * a.itemsize, shape).astype(dtype)
    tiles = a, b, *tiles_after(op, shape, dtype)
    return apply(arch, op, *tiles, form=form, reference=lambda: BINARY[op](exact(a), exact(b)))


def leaky(x, slope):
    return np.where(x > 0, exact(x), exact(x) * slope)


@case(params={"dtype": FLOATS, "form": ["static", "flat"], "kind": ["plain", "hostile"]}, tags=TAGS)
def relu_with_slopes(rng, arch, dtype, form, kind):
    shape = usual_shape(dtype, form)
    x, slope = values(rng, shape, dtype, kind), values(rng, shape, dtype)
    options = {"form": form, "alike": True, "tmp": scratch(shape, dtype)}
    if arch == "a3":  # a mask, and a row for its address
        options["tmp"] = scratch((shape[0] + 1, shape[1]), "uint8")
    y = result(shape, dtype)
    return apply(arch, "prelu", x, slope, y, reference=lambda: leaky(x, slope), **options)


@case(params=variants(SCALAR_TYPES), tags=TAGS)
def with_scalar(rng, arch, op, dtype, form, kind):
    x = values(rng, usual_shape(dtype, form), dtype, kind)
    function = leaky if op == "lrelu" else BINARY[op.removesuffix("s")]
    tiles = tiles_after(op, x.shape, dtype)
    return apply(arch, op, x, 5, *tiles, form=form, reference=lambda: function(exact(x), 5))


@case(
    tags=TAGS,
    known=(
        "compile-error",
        "PTODSL gives the slope the tile's type, but the op takes only float32",
    ),
    known_error="'pto.tlrelu' op operand #1 must be 32-bit float",
)
def leaky_relu_of_float16(rng, arch):
    needs_a5(arch, "TileOps templates")
    x = values(rng, (3, 5), "float16")
    return apply(arch, "lrelu", x, 5, result(x.shape, "float16"), reference=lambda: leaky(x, 5))


@case(params=variants({op: dtypes for op, (_, dtypes) in UNARY.items()}), tags=TAGS)
def unary(rng, arch, op, dtype, form, kind):
    x = values(rng, usual_shape(dtype, form), dtype, kind)
    y, function = result(x.shape, dtype), UNARY[op][0]
    return apply(arch, op, x, y, form=form, alike=op == "mov", reference=lambda: function(exact(x)))


@case(params=variants(dict.fromkeys(FUNCTIONS, FLOATS), ("positive", "hostile")), tags=TAGS)
def function(rng, arch, op, dtype, form, kind):
    x = values(rng, usual_shape(dtype, form), dtype, kind)
    if op == "rsqrt":
        x[x == np.inf] = 1  # see the next case
    options = {"form": form, "tolerance": approximate(dtype, steps=2 if op == "rsqrt" else 1)}
    if (arch, op) == ("a3", "rsqrt"):  # without it, a3 gives only a rough estimate
        options["tmp"] = scratch(x.shape, dtype)
    y = result(x.shape, dtype)
    return apply(arch, op, x, y, reference=lambda: FUNCTIONS[op](exact(x)), **options)


@case(tags=TAGS, known=("mismatch", "vrec makes its 1 as 0 * x + 1, which is NaN for infinity"))
def rsqrt_of_infinity(arch):
    needs_a5(arch, "TileOps templates")
    x = np.full((1, 1), np.inf, "float32")
    return apply(
        arch, "rsqrt", x, result(x.shape, "float32"), form="dynamic", reference=lambda: 1 / x
    )


def high_precision():
    # PTODSL has no name for it.
    return Attribute.parse("#pto<log_precision high_precision>")


@case(params={"dtype": FLOATS, "form": ["dynamic", "flat"]}, tags=TAGS)
def precise_log_of_subnormals(rng, arch, dtype, form):
    needs_a5(arch, "choice of precision")
    shape = usual_shape(dtype, form)
    x = (2.0 ** rng.randint(-9, 9, shape) * rng.randint(1, 8, shape) * limits(dtype).tiny).astype(
        dtype
    )
    # It scales them up, and adds a rounded constant to the logarithm.
    options = {"form": form, "precision": high_precision, "tolerance": approximate(dtype, steps=2)}
    return apply(
        arch, "log", x, result(shape, dtype), reference=lambda: np.log(exact(x)), **options
    )


@case(
    params={"dtype": FLOATS},
    tags=TAGS,
    known=("mismatch", "the template scales only what is below the largest subnormal, not that"),
)
def precise_log_of_the_largest_subnormal(arch, dtype):
    needs_a5(arch, "TileOps templates")
    x = np.full((1, 1), limits(dtype).tiny - limits(dtype).smallest_subnormal, dtype)
    options = {"precision": high_precision, "tolerance": approximate(dtype, steps=2)}
    options |= {"form": "dynamic", "known_output": lambda: np.full((1, 1), -np.inf)}
    y = result(x.shape, dtype)
    return apply(arch, "log", x, y, reference=lambda: np.log(exact(x)), **options)


@case(params=variants({"expands": MAIN}, ["plain"]), tags=TAGS)
def fill(arch, op, dtype, form, kind):
    shape = usual_shape(dtype, form)
    return apply(arch, op, 7, result(shape, dtype), form=form, reference=lambda: np.full(shape, 7))


@case(
    params=[
        {"op": op, "dtype": dtype, "valid": valid}
        for op in ("max", "subs", "abs")
        for dtype in EACH_SIZE
        for valid in tail_shapes(dtype)
    ],
    tags=[*TAGS, "tail"],
)
def around_lane_edges(rng, arch, op, dtype, valid):
    a, b = values(rng, valid, dtype), values(rng, valid, dtype)
    sources, reference = {
        "max": ((a, b), lambda: np.maximum(a, b)),
        "subs": ((a, 5), lambda: exact(a) - 5),
        "abs": ((a,), lambda: np.abs(a)),
    }[op]
    return apply(arch, op, *sources, result(valid, dtype), form="dynamic", reference=reference)


@case(params={"dtype": EACH_SIZE, "rows": [1, 3]}, tags=[*TAGS, "tail"])
def static_valid_shape(rng, arch, dtype, rows):
    a, b = values(rng, (2, rows, usual_shape(dtype)[1]), dtype)
    return apply(arch, "sub", a, b, result(a.shape, dtype), reference=lambda: exact(a) - exact(b))


@case(params={"op": ["sub", "subs", "mov"], "wider": ["first", "last"]}, tags=[*TAGS, "tail"])
def only_one_tile_is_wider(rng, arch, op, wider):
    """Then the rows must not be run as one."""
    if op == "mov":
        needs_a5(arch, "move between tiles of two shapes")
    a, b = values(rng, (2, 3, 72), "float32")
    shapes = [(4, 80), None] if wider == "first" else [None, (4, 80)]
    others, y = (
        {"sub": [b], "subs": [5], "mov": []}[op],
        result(a.shape, "float32", shape=shapes[1]),
    )
    operands = Source(a, shape=shapes[0]), *others, y
    return apply(arch, op, *operands, form="flat", reference=lambda: a - sum(others))


@case(params={"valid": [(0, 5), (2, 0)]}, tags=[*TAGS, "tail"])
def empty_valid_shape(arch, valid):
    needs_a5(arch, "store of an empty tile")
    x = np.zeros(valid, "float32")
    return apply(arch, "exp", x, result(valid, "float32"), form="dynamic", reference=lambda: x)


@case(params={"dtype": EACH_SIZE}, tags=TAGS)
def in_place(rng, arch, dtype):
    a, b = values(rng, (2, *usual_shape(dtype, "flat")), dtype)
    same = Source(a, role="shared")
    return apply(arch, "sub", a, b, same, form="flat", reference=lambda: exact(a) - exact(b))
