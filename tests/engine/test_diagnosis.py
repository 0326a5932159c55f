"""A diagnosis is offered when it explains the data, and only then."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import positions
from harness.catalog.tolerance import Exact
from harness.goldens.diagnosis import Evidence, diagnose

RIGHT = positions((19, 64), "float32")
SQUARE = positions((32, 32), "float16")


def said(actual, expected, tile=None, **inputs):
    actual = np.ascontiguousarray(actual).reshape(expected.shape)
    wrong = ~Exact().accepts(actual, expected)
    return diagnose(Evidence(actual, expected, wrong, Exact(), inputs, tile))


def spoilt(array, where):
    array = array.copy()
    array[where] = -7
    return array


def test_the_founding_stride_fault():
    wide = positions((16, 8192), "bfloat16")
    misread = np.stack([wide.ravel()[256 + row * 64 :][:128] for row in range(16)])
    hint = said(misread.astype("float32"), wide[:, 256:384].astype("float32"), x=wide)
    assert hint == "rows of x were read at another pitch: 128 bytes a row, expected 16,384"


def test_a_store_with_another_pitch():
    stored = np.full(RIGHT.size, np.nan, "float32")
    for row, values in enumerate(RIGHT):
        stored[row * 16 : row * 16 + 64] = values
    assert said(stored, RIGHT) == "rows were stored at another pitch: 64 bytes a row, expected 256"


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        (spoilt(RIGHT, np.s_[16:]), RIGHT, "the last 3 rows, from 16"),
        (
            spoilt(RIGHT, np.s_[:, 18:24]),
            RIGHT,
            "from byte 72 of a row up to the 32-byte edge at 96",
        ),
        (np.nextafter(RIGHT, np.float32(0)), RIGHT, "rounding only"),
        (RIGHT.T, RIGHT, "the right values, transposed"),
        (SQUARE.reshape(2, 16, 2, 16).swapaxes(1, 3), SQUARE, "each 16x16 block"),
        (RIGHT.reshape(19, 8, 8).swapaxes(0, 1), RIGHT, "in NZ order, in columns 8 wide"),
    ],
)
def test_the_usual_shapes(actual, expected, words):
    assert words in said(actual, expected)


def test_a_shape_with_one_more_wrong_element_is_not_that_shape():
    assert said(spoilt(spoilt(RIGHT, np.s_[16:]), (3, 3)), RIGHT) == ""
    assert said(spoilt(RIGHT.T.reshape(RIGHT.shape), (3, 3)), RIGHT) == ""
    assert said(spoilt(RIGHT, np.s_[16:]), RIGHT, tile=(32, 64)) == ""


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.integers(1, 20), min_size=0, max_size=3),
    st.sampled_from(["float32", "bfloat16", "int8", "uint16"]),
    st.integers(0, 1000),
)
def test_scattered_damage_gets_no_rearrangement_as_its_cause(shape, dtype, seed):
    rng = np.random.RandomState(seed)
    expected = np.asarray(rng.randint(1, 100, shape)).astype(dtype)
    actual = np.where(rng.random_sample(shape) < 0.3, np.array(120).astype(dtype), expected)
    if (actual != expected).any():
        hint = said(actual, expected, x=expected)
        assert not any(word in hint for word in ("pitch", "transposed", "NZ", "rounding"))
