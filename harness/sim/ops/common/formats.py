"""The float formats of the vector unit, and conversion between them in every rounding mode.

A value of a narrow format travels as its bits, in an unsigned array. Results depend on no
property of the host: NumPy's own casts are slow for float16 and differ in their NaNs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from harness.sim.machine.values import Array


@dataclass(frozen=True)
class Format:
    """A sign, an exponent and a mantissa. Codes are given without their sign bit."""

    bits: int
    mantissa: int
    min_exponent: int
    largest: int
    infinity: int  # what stands for it where the format has none
    nan: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def storage(self) -> np.dtype[Any]:
        return np.dtype(f"u{max(1, self.bits // 8)}")


F32 = Format(32, 23, -126, largest=0x7F7FFFFF, infinity=0x7F800000, nan=0x7FFFFFFF)
F16 = Format(16, 10, -14, largest=0x7BFF, infinity=0x7C00, nan=0x7FFF)
BF16 = Format(16, 7, -126, largest=0x7F7F, infinity=0x7F80, nan=0x7FFF)
E5M2 = Format(8, 2, -14, largest=0x7B, infinity=0x7C, nan=0x7F)
E4M3 = Format(8, 3, -6, largest=0x7E, infinity=0x7F, nan=0x7F)
E2M1 = Format(4, 1, 0, largest=7, infinity=7, nan=0)
E1M2 = Format(4, 2, 0, largest=7, infinity=7, nan=0)
# HiFloat8's mantissa narrows as its exponent grows, so it has functions of its own below.
HIF8 = Format(8, 3, -22, largest=0x6E, infinity=0x6F, nan=0x80)
BY_ELEMENT = {
    "f32": F32,
    "f16": F16,
    "bf16": BF16,
    "f8E4M3FN": E4M3,
    "f8E4M3": E4M3,
    "f8E5M2": E5M2,
    "hif8": HIF8,
    "f4E2M1x2": E2M1,
    "f4E1M2x2": E1M2,
}

_FEW = 1024  # up to here, one slow cast to float16 beats a dozen quick passes


def _ties_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _to_odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (np.fmod(whole, 2) == 0), whole + np.sign(x), whole)


ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "R": np.rint,
    "A": _ties_away,
    "F": np.floor,
    "C": np.ceil,
    "Z": np.trunc,
    "O": _to_odd,
}


def decode(codes: Array, form: Format) -> Array:
    """The float32 values that `codes` stand for."""
    if form is F32:
        return codes.view(np.float32)
    if form is BF16:
        return (codes.astype(np.uint32) << 16).view(np.float32)
    return values_of(form).take(codes, mode="wrap")


def decode_wide(codes: Array, form: Format) -> Array:
    """As float64."""
    if form is BF16:  # in one pass
        wide: Array = codes.view(ml_dtypes.bfloat16).astype(np.float64)
        return wide
    if codes.ndim > 1 and not codes.flags.c_contiguous and codes.mT.flags.c_contiguous:
        return decode_wide(codes.mT, form).mT  # `take` would first put them in order
    return decode(codes, form).astype(np.float64)


@cache
def values_of(form: Format) -> Array:
    """The value of every code of a format of 16 bits or fewer."""
    if form is HIF8:
        magnitudes = np.array([_hif8_value(code) for code in range(form.sign)])
    else:
        exponent, fraction = np.divmod(np.arange(form.sign), 1 << form.mantissa)
        whole = fraction + (exponent > 0) * (1 << form.mantissa)
        scale = np.maximum(exponent - 1, 0) + form.min_exponent - form.mantissa
        magnitudes = np.ldexp(whole.astype(np.float64), scale)
        magnitudes[form.largest + 1 :] = np.nan
    if form.infinity not in (form.largest, form.nan):
        magnitudes[form.infinity] = np.inf
    values = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    if form is HIF8:
        values[form.nan] = np.nan
    return values


def _hif8_value(code: int) -> float:
    """A prefix gives the exponent's width; the exponent is a sign and a magnitude."""
    if code < 8:
        if code:
            return 2.0 ** (code - 23)
        return 0.0
    width = code // 32 + 1
    if code < 16:
        width = 0
    mantissa = min(3, 5 - width)
    field, fraction = divmod(code, 1 << mantissa)
    exponent = 0
    if width:
        lead = 1 << width - 1
        exponent = (field % lead + lead) * (-1 if field & lead else 1)
    return (1 + fraction / (1 << mantissa)) * 2.0**exponent


def encode(x: Array, form: Format, rounding: str = "R", saturate: bool = False) -> Array:
    """The codes of floats. Saturation turns overflow into the largest value and NaN into 0."""
    if x.dtype == np.float32:
        if form is F32 and not saturate:
            return one_nan(x).view(np.uint32)
        if form.bits <= 8:
            # The 16 high bits, rounded to odd, decide every rounding to so short a mantissa.
            bits = x.view(np.uint32)
            high = (bits | (bits & 0xFFFF) + 0xFFFF) >> 16
            return _codes_of_bf16(form, rounding, saturate).take(high, mode="wrap")
        if rounding == "R" and form.bits == 16:
            return _nearest_16(x, form, saturate)
    if form is F32 and rounding == "R" and not saturate:
        return one_nan(x.astype(np.float32)).view(np.uint32)
    return _encode(x.astype(np.float64), form, rounding, saturate)


@cache
def _codes_of_bf16(form: Format, rounding: str, saturate: bool) -> Array:
    every = decode(np.arange(1 << 16, dtype=np.uint16), BF16)
    return _encode(every.astype(np.float64), form, rounding, saturate)


def _encode(x: Array, form: Format, rounding: str, saturate: bool) -> Array:
    negative = np.signbit(x)
    if form is HIF8:
        codes = _nearest_hif8(np.abs(x))
        negative &= codes != 0  # the code of -0 is its NaN
        if saturate:
            codes[codes == form.infinity] = form.largest
    else:
        finite = np.where(np.isfinite(x), x, 0)
        exponent = np.frexp(np.maximum(np.abs(finite), 2.0**form.min_exponent))[1] - 1
        steps = np.abs(ROUNDINGS[rounding](np.ldexp(finite, form.mantissa - exponent)))
        codes = ((exponent - form.min_exponent) * 2.0**form.mantissa + steps).astype(np.int64)
        outward = {"F": negative, "C": ~negative}.get(rounding, np.array(rounding in "RA"))
        beyond = form.largest if saturate else form.infinity
        codes = np.where(codes > form.largest, np.where(outward, beyond, form.largest), codes)
        codes[np.isinf(x)] = beyond
    codes |= negative * form.sign
    codes[np.isnan(x)] = 0 if saturate else form.nan
    return codes.astype(form.storage)


def _nearest_hif8(magnitudes: Array) -> Array:
    """Ties go away from zero. Infinity sits where its code would put a finite value."""
    values = np.array([_hif8_value(code) for code in range(HIF8.sign)])
    codes = np.argsort(values)
    midpoints = (values[codes[1:]] + values[codes[:-1]]) / 2
    return codes[np.searchsorted(midpoints, magnitudes, side="right")]


def _nearest_16(x: Array, form: Format, saturate: bool) -> Array:
    """The common case of `_encode`, in a few passes over 32-bit integers."""
    bits = x.view(np.uint32)
    magnitude = bits & 0x7FFFFFFF
    limit = form.largest if saturate else form.infinity
    ceiling = _float32_bits(form, limit)
    nan = None
    if magnitude.max(initial=0) > ceiling:
        nan = magnitude > F32.infinity
        magnitude = np.minimum(magnitude, ceiling)
    elif form is BF16 or x.size <= _FEW:
        return x.astype(ml_dtypes.bfloat16 if form is BF16 else np.float16).view(np.uint16)
    if form is BF16:
        codes = (magnitude + 0x7FFF + (magnitude >> 16 & 1)) >> 16
    else:
        # Adding a power of two 2**13 times larger makes the host round off 13 bits, or more
        # below the smallest normal number, and leaves the mantissa in the sum's low bits.
        power = np.maximum(magnitude & F32.infinity, 113 << 23) + (13 << 23)
        total = magnitude.view(np.float32) + power.view(np.float32)
        codes = total.view(np.uint32) - power + (power - (126 << 23) >> 13)
    result: Array = (codes | bits >> 16 & 0x8000).astype(np.uint16)
    if nan is not None:
        result[nan] = 0 if saturate else form.nan
    return result


def _float32_bits(form: Format, code: int) -> int:
    if form is BF16:
        return code << 16
    return (code << 13) + (112 << 23)


def one_nan(x: Array) -> Array:
    """Float32 `x` with every NaN spelt as the core spells it. Hosts disagree on the sign."""
    nan = np.isnan(x)
    if np.count_nonzero(nan):
        return np.where(nan, np.uint32(F32.nan), x.view(np.uint32)).view(np.float32)
    return x


@cache
def _fraction_bits(dtype: np.dtype[Any]) -> int:
    return int(ml_dtypes.finfo(dtype).nmant)


def flushed(x: Array) -> Array:
    """With zeros of the same sign in place of subnormals."""
    codes = x.view(f"u{x.itemsize}")
    sign = 1 << 8 * x.itemsize - 1
    small = codes & (sign - 1) < 1 << _fraction_bits(x.dtype)
    if np.count_nonzero(small):
        return np.where(small, codes & sign, codes).view(x.dtype)
    return x


def to_integer(x: Array, dtype: np.dtype[Any], rounding: str, saturate: bool) -> Array:
    """Floats as integers. Overflow saturates or wraps; infinities saturate and NaN gives 0."""
    whole = ROUNDINGS[rounding](x)
    limits = np.iinfo(dtype)
    if np.abs(whole).max(initial=0) < 2**31:
        return narrow(whole.astype(np.int32), dtype, saturate)
    whole = whole.astype(np.float64)
    low = np.fmod(np.abs(np.where(np.isfinite(whole), whole, 0)), 2.0**64).astype(np.uint64)
    result = np.where(whole < 0, -low, low).astype(dtype)
    clamped = saturate | np.isinf(whole)
    result[clamped & (whole >= float(limits.max))] = limits.max
    result[clamped & (whole <= float(limits.min))] = limits.min
    return result


def narrow(x: Array, dtype: np.dtype[Any], saturate: bool) -> Array:
    """Integers in another integer type."""
    if saturate and not np.can_cast(x.dtype, dtype):
        source, target = np.iinfo(x.dtype), np.iinfo(dtype)
        x = np.minimum(np.maximum(x, max(source.min, target.min)), min(source.max, target.max))
    return x.astype(dtype)


def from_integer(x: Array) -> Array:
    """Integers as floats that round to any narrower format as the integers would."""
    if x.itemsize == 8:
        odd = x & ~0x7FF | (x & 0x7FF != 0) * 0x800
        x = np.where((x > 2**53) | (x < -(2**53)), odd, x)
    return x.astype(np.float32 if x.itemsize <= 2 else np.float64)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """a * b + c of float32s, as a float64 rounded to odd: rounding it again is rounding once."""
    product = a.astype(np.float64) * b
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    inexact = np.abs(error) > 0
    bits = total.view(np.int64) - (inexact & (np.signbit(error) != np.signbit(total)))
    result: Array = (bits | inexact).view(np.float64)
    return result
