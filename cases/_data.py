"""Element types and data for the vector cases."""

import ml_dtypes
import numpy as np

from harness import Close, hostile

FLOATS = ["float32", "float16"]
SIGNED = ["int32", "int16", "int8"]
UNSIGNED = ["uint32", "uint16", "uint8"]
NUMBERS = [*FLOATS, "bfloat16", *SIGNED, *UNSIGNED]
INFINITE_PADS = {"dtype": [*FLOATS, "bfloat16"], "pad": ["Max", "Min"]}
EACH_SIZE = ["float32", "float16", "int8"]

_HELD_AS = {"si8": "int8", "si16": "int16", "si32": "int32", "si64": "int64"}
_HELD_AS |= dict.fromkeys(["hif8", "f4e1m2", "f4e2m1"], "uint8")


def numpy_type(dtype):
    return np.dtype(_HELD_AS.get(dtype, dtype))


def is_float(dtype):
    return "float" in str(dtype)


def block(dtype):
    """Elements in 32 bytes, the unit of UB."""
    return 32 // numpy_type(dtype).itemsize


def lanes(dtype):
    """Elements in a vector register."""
    return 8 * block(dtype)


def round_up(size, unit):
    return -(-size // unit) * unit


def limits(dtype):
    return (ml_dtypes.finfo if is_float(dtype) else np.iinfo)(numpy_type(dtype))


def pad_value(dtype, pad):
    if is_float(dtype):
        return {"Zero": 0, "Max": np.inf, "Min": -np.inf}[pad]
    return finite_pad_value(dtype, pad)


def finite_pad_value(dtype, pad):
    return {"Zero": 0, "Max": limits(dtype).max, "Min": limits(dtype).min}[pad]


def approximate(dtype, steps=1):
    """The core's exp, log, sqrt and division are each good to an ulp, and flush subnormals."""
    if not is_float(dtype):
        return None
    if dtype == "bfloat16":  # divided as float32, whose error is too small to move the rounding
        steps = 0
    return Close(rtol=steps * float(limits(dtype).eps), atol=float(limits(dtype).tiny))


def values(rng, shape, dtype, kind="plain"):
    """Any integers, or floats between -8 and 8; or those of another `kind`."""
    held = numpy_type(dtype)
    if kind == "hostile":
        return hostile(rng, shape, held)
    if kind == "bits":
        return rng.randint(0, 256, (*shape[:-1], shape[-1] * held.itemsize), "uint8").view(held)
    if is_float(dtype):
        low, high = {"plain": (-8, 8), "negative": (-9, -1), "positive": (0.25, 8.25)}[kind]
        return rng.uniform(low, high, shape).astype(held)
    low = 1 if kind == "positive" else limits(dtype).min
    return rng.randint(low, -1 if kind == "negative" else limits(dtype).max, shape, held)


def divisors(rng, shape, dtype):
    """Of either sign where the type has one, and small enough to leave integers a quotient."""
    sizes = values(rng, shape, dtype, "positive") if is_float(dtype) else rng.randint(1, 40, shape)
    signs = rng.choice([1] if "uint" in dtype else [1, -1], shape)
    return (sizes * signs).astype(dtype)


def divide(a, b):
    """Integers round towards zero."""
    return a / b if is_float(a.dtype) else np.trunc(a / b).astype(np.int64)


def exact(x):
    """In a type that is wide enough to compute a reference in, and to round it once."""
    return x.astype(np.float64 if is_float(x.dtype) else np.int64)


def pasted(before, part, at=None):
    """A copy of `before` with `part` at a corner."""
    after = before.copy()
    corner = zip(at or [0] * part.ndim, part.shape, strict=True)
    after[tuple(slice(start, start + size) for start, size in corner)] = part
    return after
