"""Every pair of types that `tile.cvt` converts, in each way of rounding, and past the range."""

from functools import partial

import numpy as np

from cases._data import block, is_float, limits, numpy_type, values
from cases._matrices import needs_a5
from cases._ops import Source, apply, result
from harness import case, skip

TAGS = ["conversion"]
TARGETS = {
    "float32": "float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16",
    "float16": "float32 int32 int16 si8 uint8",
    "bfloat16": "float32 float16 int32",
    "float8_e4m3fn": "float32",
    "float8_e5m2": "float32",
    "int64": "float32 int32",
    "int32": "float32 int64 int16 uint16 uint8",
    "uint32": "int16 uint16 uint8",
    "int16": "float32 float16 int32 uint32 uint8",
    "si8": "float16 si16 int32",
    "uint8": "float16 uint16",
}
PAIRS = [(source, target) for source, targets in TARGETS.items() for target in targets.split()]
ROUNDINGS = {
    "RINT": np.rint,
    "ROUND": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": lambda x: np.where(x == np.floor(x), x, np.floor(x / 2) * 2 + 1),
}
# The a5 templates of these keep the low bits of a value that is too large, whatever the op asks.
WRAPPING = [("float16", "int16"), ("float16", "si8"), ("float16", "uint8")]
WRAPPING += [("int32", "int16"), ("int64", "int32")]
# Registers go in pairs where bytes are widened: these rows end in the second, and in the first.
SHAPES = {"dynamic": (2, 193), "short": (2, 129), "row": (1, 129)}


def span(dtype):
    return float(limits(dtype).min), float(limits(dtype).max)


def rounds(source, target):
    if is_float(source):
        return not is_float(target) or numpy_type(target).itemsize <= numpy_type(source).itemsize
    return is_float(target) and limits(source).bits >= limits(target).bits


def overflows(source, target):
    return span(source)[1] > span(target)[1]


def numbers(rng, shape, source, target, scale=1):
    """Of every magnitude that both types hold, times `scale`; many lie halfway between two."""
    low = max(span(source)[0], span(target)[0] * scale, -(2.0**50))
    high = min(span(source)[1], span(target)[1] * scale, 2.0**50)
    spread = (
        rng.randint(-(2**24), 2**24, shape)
        / 2.0**24
        * 2.0 ** rng.randint(0, int(high).bit_length() + 1, shape)
    )
    x = np.where(rng.rand(*shape) < 0.3, rng.randint(-40, 40, shape) / 2, spread)
    return (np.abs(x) if low == 0 else x).clip(0.98 * low, 0.98 * high).astype(numpy_type(source))


def converted(x, source, target, mode, saturating):
    x, step = x.astype(np.float64), 1.0
    if is_float(target) and source != target:  # float32 to float32 rounds to whole numbers
        exponent = np.maximum(np.frexp(x)[1] - 1, limits(target).minexp)
        step = np.ldexp(1.0, exponent - limits(target).nmant)
    rounded = ROUNDINGS[mode](x / step) * step
    if saturating:
        rounded = rounded.clip(*span(target))
    if is_float(target):
        return rounded
    return np.where(rounded < 2.0**63, rounded.astype(np.int64), limits("int64").max)


def convert(arch, x, pair, form, reference, per_byte=1, **options):
    """The templates take only tiles of one physical shape."""
    rows, cols = x.shape
    shape = (rows + 1, cols if form == "flat" else 224 * per_byte)
    source = Source(x, pair[0], shape)
    target = result((rows, cols // per_byte), pair[1], shape=(shape[0], shape[1] // per_byte))
    form = {"short": "dynamic", "row": "static"}.get(form, form)
    return apply(arch, "cvt", source, target, form=form, reference=reference, **options)


def shape_of(pair, form):
    return SHAPES.get(form) or (3, 5 * max(map(block, pair)))


def launch(rng, arch, pair, form, mode="RINT", scale=1, known_wrapping=False, **options):
    x = numbers(rng, shape_of(pair, form), *pair, scale)
    if scale > 1 and pair[0] != "int64":
        x[0, :2] = limits(pair[0]).min, limits(pair[0]).max
    reference = partial(converted, x, *pair, mode, options.get("sat_mode") != "OFF")
    if known_wrapping:
        options["known_output"] = partial(converted, x, *pair, mode, saturating=False)
    return convert(arch, x, pair, form, reference, rmode=mode, **options)


@case(params={"pair": PAIRS, "form": ["dynamic", "short", "flat"]}, tags=TAGS)
def within_range(rng, arch, pair, form):
    return launch(rng, arch, pair, form)


@case(
    params={"pair": [PAIRS[1], ("si8", "int32"), ("int32", "uint8"), ("int64", "int32")]}, tags=TAGS
)
def one_row(rng, arch, pair):
    return launch(rng, arch, pair, "row")


def other_modes(pair):
    """Two for each pair of types; between them the pairs take every mode."""
    if pair in [("float32", "float16"), ("float32", "bfloat16")]:
        return "ROUND", "TRUNC"
    return [("FLOOR", "ROUND"), ("CEIL", "TRUNC")][PAIRS.index(pair) % 2]


@case(
    params=[
        {"pair": pair, "form": form, "mode": mode}
        for pair in PAIRS
        if rounds(*pair) and "float8" not in pair[1]
        for form, mode in zip(["dynamic", "flat"], other_modes(pair), strict=True)
    ],
    tags=TAGS,
)
def rounding(rng, arch, pair, form, mode):
    return launch(rng, arch, pair, form, mode)


@case(
    params={"mode": ["FLOOR", "CEIL", "ODD"]},
    tags=TAGS,
    known=(
        "compile-error",
        "tcvt takes these modes, but the vcvt that its template makes does not",
    ),
    known_error="rnd attr is not valid for this vcvt type pair",
)
def directed_rounding_to_float16(rng, arch, mode):
    needs_a5(arch, "TileOps templates")
    return launch(rng, arch, ("float32", "float16"), "dynamic", mode)


@case(params={"pair": [p for p in PAIRS if overflows(*p)], "form": ["dynamic", "flat"]}, tags=TAGS)
def past_the_range(rng, arch, pair, form):
    if is_float(pair[1]):
        needs_a5(arch, "saturation of floats")
    options = {"sat_mode": "ON"} if arch == "a3" or pair == ("float32", "int16") else {}
    if arch == "a5" and pair in WRAPPING:
        options = {"sat_mode": "OFF"}  # clear of the bug in saturate_to_integers
    return launch(rng, arch, pair, form, scale=4, **options)


@case(
    params={"pair": WRAPPING, "form": ["dynamic", "flat"]},
    tags=TAGS,
    known=("mismatch", "tcvt wraps round for these pairs of types, although saturation is on"),
)
def saturate_to_integers(rng, arch, pair, form):
    needs_a5(arch, "TileOps templates")
    return launch(rng, arch, pair, form, scale=4, known_wrapping=True, sat_mode="ON")


@case(params={"form": ["dynamic", "flat"]}, tags=TAGS)
def without_saturation(rng, arch, form):
    if arch == "a3":
        skip("on a3 it needs a tmp tile, which PTODSL cannot give it")
    pair = "float32", "int16"
    x = rng.randint(-(2**20), 2**20, shape_of(pair, form)).astype("float32")
    return convert(arch, x, pair, form, lambda: x.astype("int64"), rmode="RINT", sat_mode="OFF")


@case(params={"source": ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]}, tags=TAGS)
def widening_keeps_every_value(rng, arch, source):
    x = values(rng, SHAPES["dynamic"], source, "bits")
    return convert(arch, x, (source, "float32"), "dynamic", lambda: x, rmode="RINT")


HIF8_LARGEST, HIF8_INFINITY = 0x6E, 0x6F


def narrowed_to_hif8(rng, arch, source, form, sat_mode):
    """From 1 to 15, hif8 has three bits of mantissa. Ties go away from zero."""
    shape = shape_of((source, "hif8"), form)
    x = (rng.randint(32, 15 * 32, shape) / 32 * rng.choice([1, -1], shape)).astype(source)
    x[0, 0] = 60000

    def encoded(too_large):
        grid = np.concatenate([np.arange(8, 16) / 8 * 2**e for e in range(4)] + [[49152]])
        codes = np.array([*range(8, 24), *range(32, 48), too_large])
        return codes[np.searchsorted((grid[1:] + grid[:-1]) / 2, np.abs(x), "right")] + 128 * (
            x < 0
        )

    pair, overflowing = (source, "hif8"), partial(encoded, HIF8_INFINITY)
    if sat_mode == "OFF":
        return convert(arch, x, pair, form, overflowing, sat_mode=sat_mode)
    clamped = partial(encoded, HIF8_LARGEST)
    return convert(arch, x, pair, form, clamped, known_output=overflowing, sat_mode=sat_mode)


@case(params={"source": ["float32", "float16"], "form": ["dynamic", "short", "flat"]}, tags=TAGS)
def to_hif8(rng, arch, source, form):
    return narrowed_to_hif8(rng, arch, source, form, sat_mode="OFF")


@case(
    params={"source": ["float32", "float16"], "form": ["dynamic", "flat"]},
    tags=TAGS,
    known=("mismatch", "tcvt to hif8 overflows to infinity, although saturation is on"),
)
def saturate_to_hif8(rng, arch, source, form):
    return narrowed_to_hif8(rng, arch, source, form, sat_mode="ON")


@case(params={"target": ["f4e2m1", "f4e1m2"], "form": ["static", "row", "flat"]}, tags=TAGS)
def to_pairs_of_four_bit_floats(rng, arch, target, form):
    grid = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]) if target == "f4e2m1" else np.arange(8) / 4
    shape = {"static": (2, 258), "row": (1, 258), "flat": (3, 320)}[form]
    codes = rng.choice([*range(1, 8), *range(9, 16)], shape)
    x = (grid[codes % 8] * np.where(codes < 8, 1.03, -1.03)).astype("bfloat16")
    pair, options = ("bfloat16", target), {"per_byte": 2, "rmode": "TRUNC"}
    return convert(arch, x, pair, form, lambda: codes[:, ::2] + 16 * codes[:, 1::2], **options)


def dequantised(rng, arch, dtype, valid):
    x, (scale, offset) = values(rng, valid, dtype), values(rng, (2, valid[0], 1), "float32")
    operands = x, scale, offset, result(valid, "float32")
    alike = arch == "a3"  # scale and offset need one tile type
    return apply(arch, "dequant", *operands, alike=alike, reference=lambda: (x - offset) * scale)


@case(params={"dtype": ["int8", "int16"], "valid": [(3, 129), (2, 193)]}, tags=TAGS)
def dequantise(rng, arch, dtype, valid):
    return dequantised(rng, arch, dtype, valid)


@case(
    params={"op": ["cvt", "dequant"]},
    tags=[*TAGS, "tail"],
    known=("mismatch", "under 64 columns, the count of lanes for the second store is negative"),
)
def widen_a_few_bytes(rng, arch, op):
    needs_a5(arch, "TileOps templates")
    if op == "dequant":
        return dequantised(rng, arch, "int8", (1, 5))
    x = values(rng, (1, 5), "int8")
    return convert(arch, x, ("si8", "int32"), "dynamic", lambda: x, rmode="RINT")
