"""What a mismatch says of its errors, and how much of a tolerance a pass uses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.catalog.tolerance import Close, Exact, Ulps
from harness.goldens.compare import mismatch


def detail(actual, expected, tolerance):
    wrong = ~tolerance.accepts(actual, expected)
    return mismatch("y", actual, expected, wrong, tolerance).detail.splitlines()


def test_the_worst_errors_are_named():
    expected = np.array([1024, 0.5, 1], "f2")
    lines = detail(np.array([1026, 0.75, 1], "f2"), expected, Exact())
    assert lines[:2] == [
        "worst error: absolute 2 at y[0], relative 0.5 at y[1], 512 ulp at y[1]",
        "would pass with Ulps(512) or Close(atol=2) or Close(rtol=0.51)",
    ]
    assert detail(np.array([1024, np.nan, 1], "f2"), expected, Exact())[0].startswith("no tol")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["float32", "float16", "bfloat16", "float8_e4m3fn", "int32", "uint8"]),
    st.sampled_from([Exact(), Ulps(1), Close(rtol=0.001)]),
    st.integers(0, 2**32 - 1),
)
def test_each_tolerance_that_is_offered_passes_and_is_nearly_used_up(dtype, tolerance, seed):
    random = np.random.RandomState(seed)
    expected, actual = (random.uniform(0, 100, (2, 50))).astype(dtype)
    offers = detail(actual, expected, tolerance)[1].removeprefix("would pass with ").split(" or ")
    for offer in offers:
        good, used = eval(offer, {"Close": Close, "Ulps": Ulps}).measure(actual, expected)
        assert good.all(), offer
        assert 0.9 <= used <= 1, offer


@pytest.mark.parametrize(
    ("tolerance", "used"),
    [(Ulps(8), 0.25), (Close(atol=1.0, rtol=3 / 1024), 0.5), (Ulps(0), 0), (Exact(), 0)],
)
def test_the_share_is_that_of_the_worst_element_that_passes(tolerance, used):
    actual = np.array([1026, 1025, -0.0, np.nan, np.inf], "f2")
    expected = np.array([1024, 1024, 0.0, -np.nan, np.inf], "f2")
    good, share = tolerance.measure(actual, expected)
    assert good[2:].all()
    assert share == used
