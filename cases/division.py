"""Quotients and remainders, in hardware and in each software precision."""

import numpy as np

from cases._data import FLOATS, approximate, divide, divisors, exact, is_float, limits, values
from cases._matrices import needs_a5
from cases._ops import apply, result, scratch, usual_shape, variants
from harness import Close, Ulps, case

TAGS = ["elementwise", "division"]
DIVISIBLE = [*FLOATS, "int32", "int16", "uint32", "uint16"]
PRECISE = [
    {"dtype": "float32", "precision": "DiffCompensation"},
    {"dtype": "float32", "precision": "Precision0UlpFtzTrue"},
    {"dtype": "float32", "precision": "Precision0UlpFtzFalse"},
    {"dtype": "float32", "precision": "Precision1UlpFtzTrue"},
    {"dtype": "float32", "precision": "Precision1UlpFtzFalse"},
    {"dtype": "float16", "precision": "Precision1UlpFtzFalse"},
]


def within_floats(arch, a):
    """a3 divides integers as floats of their size. These fit, and no quotient is rounded up."""
    if arch != "a3" or is_float(a.dtype):
        return a
    return np.fmod(a, 2**20 if a.itemsize == 4 else 2**10)


@case(params=variants({"div": DIVISIBLE, "divs": DIVISIBLE}), tags=TAGS)
def quotient(rng, arch, op, dtype, form, kind):
    a = within_floats(arch, values(rng, usual_shape(dtype, form), dtype, kind))
    b = divisors(rng, a.shape, dtype) if op == "div" else np.array(7)
    options = {"form": form, "tolerance": approximate(dtype)}
    operands = a, b if op == "div" else 7, result(a.shape, dtype)
    return apply(arch, op, *operands, reference=lambda: divide(exact(a), exact(b)), **options)


@case(params={"dtype": ["float32", "int32"], "form": ["dynamic", "flat"]}, tags=TAGS)
def scalar_by_tile(rng, arch, dtype, form):
    b, a = divisors(rng, usual_shape(dtype, form), dtype), np.dtype(dtype).type(1000)
    options = {"form": form, "tolerance": approximate(dtype)}
    y = result(b.shape, dtype)
    return apply(arch, "divs", a, b, y, reference=lambda: divide(exact(a), exact(b)), **options)


def promised(dtype, precision):
    ulps = int("1Ulp" in precision)
    if precision.endswith("FtzFalse"):
        return Ulps(ulps)
    return approximate(dtype) if ulps else Close(atol=float(limits(dtype).tiny))


def edge_pairs(dtype):
    """Every pair of the values at which a software division changes course."""
    least, tiny, top = (
        float(getattr(limits(dtype), n)) for n in ("smallest_subnormal", "tiny", "max")
    )
    sizes = np.array(
        [0, least, 3 * least, tiny - least, tiny, 0.5, 1, 1.5, 2, 3, top, np.inf, np.nan]
    )
    return np.array(np.meshgrid(*[[*sizes, *-sizes]] * 2), dtype)


@case(
    params=[row | {"kind": kind} for row in PRECISE for kind in ("plain", "bits", "edges")],
    tags=TAGS,
)
def precise_quotient(rng, arch, dtype, precision, kind):
    needs_a5(arch, "choice of precision")
    a, b = edge_pairs(dtype) if kind == "edges" else values(rng, (2, 26, 42), dtype, kind)
    if not precision.endswith("FtzFalse"):  # keep every step away from subnormals
        with np.errstate(invalid="ignore"):  # signalling NaNs
            a, b = (np.where(np.abs(np.frexp(x)[1]) > 40, np.frexp(x)[0], x) for x in (a, b))
    options = {"precision": precision, "tolerance": promised(dtype, precision)}
    options |= {"form": "dynamic", "room": (26, 42)}
    y = result(a.shape, dtype)
    return apply(arch, "div", a, b, y, reference=lambda: exact(a) / exact(b), **options)


@case(tags=TAGS)
def precise_quotient_at_every_exponent(rng, arch):
    needs_a5(arch, "choice of precision")
    sizes = np.ldexp([[1], [1.75]], np.arange(-24, 16)).ravel()
    a, b = (np.meshgrid(sizes, sizes) * rng.choice([1, -1], (2, 80, 80))).astype("float16")
    options = {"precision": "Precision1UlpFtzFalse", "tolerance": Ulps(1), "form": "flat"}
    y = result(a.shape, "float16")
    return apply(arch, "div", a, b, y, reference=lambda: exact(a) / exact(b), **options)


@case(params={"op": ["divs", "rowexpanddiv", "colexpanddiv"]}, tags=TAGS)
def precision_reaches_every_division(rng, arch, op):
    needs_a5(arch, "choice of precision")
    a = values(rng, (3, 70), "float32") * limits("float32").tiny
    b = {"divs": 3, "rowexpanddiv": np.full((3, 8), 3, a.dtype), "colexpanddiv": a[:1] * 0 + 3}[op]
    y, precision = result(a.shape, "float32"), "Precision0UlpFtzFalse"
    return apply(arch, op, a, b, y, precision=precision, alike=True, reference=lambda: exact(a) / 3)


def whole_quarters(rng, shape, dtype, signed):
    """Dividends and divisors with which no step of a remainder has to round."""
    if not is_float(dtype):
        a, b = (
            values(rng, shape, dtype, "plain" if signed else "positive"),
            divisors(rng, shape, dtype),
        )
        return a, b if signed else np.abs(b)
    a, b = rng.randint(-200, 200, shape) / 4, rng.choice([0.5, -0.5, 1.25, 2, 3, -7], shape)
    return a.astype(dtype), b.astype(dtype)


@case(
    params=variants(dict.fromkeys(["fmod", "fmods", "rem", "rems"], DIVISIBLE), ["plain"]),
    tags=TAGS,
)
def remainder(rng, arch, op, dtype, form, kind):
    """fmod has the dividend's sign, and rem of floats the divisor's."""
    function = np.fmod if "fmod" in op else np.remainder
    a, b = whole_quarters(rng, usual_shape(dtype, form), dtype, signed="fmod" in op)
    a = within_floats(arch, a)
    b = np.array(7) if op.endswith("s") else b
    room = (3, 3 * a.shape[1]) if (arch, form) == ("a3", "flat") else a.shape
    options = {"tmp": scratch(room, dtype)} if "rem" in op else {}
    operands = a, 7 if op.endswith("s") else b, result(a.shape, dtype)
    return apply(
        arch, op, *operands, form=form, reference=lambda: function(exact(a), exact(b)), **options
    )


@case(tags=TAGS)
def remainder_whose_quotient_underflows(rng, arch):
    signs = rng.choice([1, -1], (2, *usual_shape("float32")))
    a, b = (signs[0] * 2.0**-100).astype("float32"), (signs[1] * 2.0**60).astype("float32")
    options = {"form": "dynamic", "tmp": scratch(a.shape, "float32")}
    y = result(a.shape, "float32")
    return apply(
        arch, "rem", a, b, y, reference=lambda: np.remainder(exact(a), exact(b)), **options
    )


@case(
    params={
        "divisor": [3.0, -0.7, 3e20, 7e-37, 2.0**-126, 3e-39, 0.0, np.inf, -np.inf, np.nan],
        "kind": ["bits", "hostile"],
    },
    tags=TAGS,
)
def exact_fmod_of_bfloat16(rng, arch, divisor, kind):
    x = values(rng, usual_shape("bfloat16"), "bfloat16", kind)
    b, y = np.array(divisor).astype("bfloat16"), result(x.shape, "bfloat16")
    return apply(
        arch, "fmods", x, b[()], y, form="dynamic", reference=lambda: np.fmod(exact(x), exact(b))
    )
