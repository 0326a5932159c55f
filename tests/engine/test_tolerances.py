"""What a mismatch says of its errors, and how much of a tolerance a pass uses."""

import collections
import functools
import itertools

import ml_dtypes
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


def in_f32(x):
    return np.cumsum(x, axis=1, dtype="f4")[:, -1].astype(x.dtype)


def in_pairs(x):
    while x.shape[1] > 1:
        x = x[:, ::2] + x[:, 1::2]
    return x[:, 0]


def one_by_one(x):
    return functools.reduce(np.add, x.T)


@pytest.mark.parametrize(("dtype", "longest"), [("float16", 1024), ("bfloat16", 256)])
def test_the_tolerances_that_the_docs_give_for_sums(dtype, longest):
    """`pytest -s` prints the figures of docs/explain.md."""
    eps, random = float(ml_dtypes.finfo(dtype).eps), np.random.RandomState(0)
    worst = collections.Counter()
    for n, low in itertools.product([64, 256, 1024, 8192], [0, -1]):
        x = random.uniform(low, 1, (200, n)).astype(dtype)
        golden = x.astype("f8").sum(axis=1).astype(dtype)
        largest = float(np.abs(golden).max())
        rules = {
            in_f32: Close(rtol=eps, atol=largest * 2**-16),
            in_pairs: Close(atol=2 * eps * largest),
        }
        if n <= longest:
            rules[one_by_one] = Close(atol=n**0.5 * eps * largest)
        for way, tolerance in rules.items():
            good, used = tolerance.measure(way(x), golden)
            assert good.all(), (way, n, low)
            worst[way.__name__] = max(worst[way.__name__], used)
    print(dtype, worst)
    assert min(worst["in_pairs"], worst["one_by_one"]) > 0.25  # or they are needlessly loose
