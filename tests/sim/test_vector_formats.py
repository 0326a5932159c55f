"""Rounding and saturation, against a search through the values of each format."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from harness.sim.ops.common import formats

FORMATS = {
    "f16": (formats.F16, np.float16),
    "bf16": (formats.BF16, ml_dtypes.bfloat16),
    "e5m2": (formats.E5M2, ml_dtypes.float8_e5m2),
    "e4m3": (formats.E4M3, ml_dtypes.float8_e4m3fn),
    "e2m1": (formats.E2M1, ml_dtypes.float4_e2m1fn),
}


@pytest.fixture(autouse=True)
def _as_in_a_run():
    with np.errstate(all="ignore"):
        yield


def every_value(form, dtype):
    return np.arange(1 << form.bits, dtype=form.storage).view(dtype).astype(np.float32)


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_decodes(name):
    form, dtype = FORMATS[name]
    codes = np.arange(1 << form.bits, dtype=form.storage)
    np.testing.assert_array_equal(formats.decode(codes, form), every_value(form, dtype))


@pytest.mark.parametrize("rounding", "RAFCZO")
@pytest.mark.parametrize("name", FORMATS)
def test_every_gap_rounds_to_the_right_end(name, rounding):
    form, dtype = FORMATS[name]
    values = every_value(form, dtype)[: form.largest + 1].astype(np.float64)
    lower = np.arange(form.largest)
    middle = ((values[:-1] + values[1:]) / 2).astype(np.float32)
    points = {
        "exact": values[:-1].astype(np.float32),
        "below": np.nextafter(middle, np.float32(0)),
        "tie": middle,
        "above": np.nextafter(middle, np.float32(np.inf)),
    }
    for where, x in points.items():
        for negative in (False, True):
            outward = {
                "R": where == "above" or (where == "tie") & (lower % 2 == 1),
                "A": where != "below",
                "F": negative,
                "C": not negative,
                "Z": False,
                "O": lower % 2 == 0,
            }[rounding] & (where != "exact")
            expected = lower + outward + negative * form.sign
            for held in (np.float32, np.float64):
                signed = (-x if negative else x).astype(held)
                np.testing.assert_array_equal(formats.encode(signed, form, rounding), expected)


@pytest.mark.parametrize(
    ("form", "rounding", "saturate", "expected"),
    [
        (formats.F16, "R", False, [0x7C00, 0xFC00, 0x7C00, 0x7FFF]),
        (formats.F16, "R", True, [0x7BFF, 0xFBFF, 0x7BFF, 0]),
        (formats.F16, "F", False, [0x7BFF, 0xFC00, 0x7C00, 0x7FFF]),
        (formats.BF16, "R", False, [0x7F80, 0xFF80, 0x7F80, 0x7FFF]),
        (formats.BF16, "R", True, [0x7F7F, 0xFF7F, 0x7F7F, 0]),
        (formats.E4M3, "R", False, [0x7F, 0xFF, 0x7F, 0x7F]),
        (formats.E4M3, "R", True, [0x7E, 0xFE, 0x7E, 0]),
        (formats.E2M1, "R", False, [7, 15, 7, 0]),
        (formats.HIF8, "A", False, [0x6F, 0xEF, 0x6F, 0x80]),
        (formats.HIF8, "A", True, [0x6E, 0xEE, 0x6E, 0]),
    ],
)
def test_overflow_infinity_and_nan(form, rounding, saturate, expected):
    x = np.array([3.4e38, -3.4e38, np.inf, np.nan], np.float32)
    assert formats.encode(x, form, rounding, saturate).tolist() == expected


def test_hif8_tapers():
    values = formats.decode(np.arange(256, dtype=np.uint8), formats.HIF8)
    np.testing.assert_array_equal(formats.encode(values, formats.HIF8, "A"), np.arange(256))
    exponents = np.frexp(values[np.isfinite(values) & (values > 0)])[1] - 1
    for exponent in range(-22, 15):
        steps = 8 if abs(exponent) < 4 else 4 if abs(exponent) < 8 else 2 if exponent > -16 else 1
        assert np.count_nonzero(exponents == exponent) == steps
    x = np.array([1.0625, -18, 2.0**-23, -(2.0**-24), 40959, 40960], np.float32)
    rounded = formats.decode(formats.encode(x, formats.HIF8, "A"), formats.HIF8)
    assert rounded.tolist() == [1.125, -20, 2.0**-22, 0, 32768, np.inf]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "i8"])
@pytest.mark.parametrize("saturate", [False, True])
def test_floats_become_integers(dtype, saturate):
    limits = np.iinfo(dtype)
    for x in (257.5, -129.5, 2.0**31, -(2.0**31), 2.0**63, -(2.0**63), 2.0**63 + 2.0**50, -1e30):
        whole = math.floor(np.float32(x))
        clamped = min(max(whole, limits.min), limits.max)
        wrapped = (whole - limits.min) % 2**limits.bits + limits.min
        found = formats.to_integer(np.array([x], np.float32), limits.dtype, "F", saturate)
        assert found.tolist() == [clamped if saturate else wrapped]
    special = np.array([np.inf, -np.inf, np.nan], np.float32)
    found = formats.to_integer(special, limits.dtype, "R", saturate)
    assert found.tolist() == [limits.max, limits.min, 0]


@pytest.mark.parametrize(("rounding", "whole"), [("R", round), ("F", math.floor), ("C", math.ceil)])
def test_64_bit_integers_round_once(rounding, whole):
    integers = [
        sign * (2**60 + 2**36 * n + d) for sign in (1, -1) for n in range(4) for d in (0, 1)
    ]
    codes = formats.encode(formats.from_integer(np.array(integers)), formats.F32, rounding)
    assert codes.view(np.float32).tolist() == [whole(Fraction(n, 2**37)) * 2**37 for n in integers]
