"""A diagnosis is offered when it explains the data, and only then."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import positions
from harness.catalog.arrays import bits
from harness.catalog.tolerance import Exact
from harness.goldens.diagnosis import Evidence, diagnose

RIGHT = positions((19, 64), "float32")
SQUARE = positions((32, 32), "float16")


def said(actual, expected, tile=None, **inputs):
    actual = np.ascontiguousarray(actual).reshape(expected.shape)
    wrong = ~Exact().accepts(actual, expected)
    before = np.full(expected.shape, np.nan if expected.dtype.kind == "f" else 0, expected.dtype)
    changed = bits(actual) != bits(before)
    return diagnose(Evidence(actual, expected, wrong, Exact(), inputs, tile, changed))


def spoilt(array, where):
    array = array.copy()
    array[where] = -7
    return array


def test_the_founding_stride_fault():
    wide = positions((16, 8192), "bfloat16")
    misread = np.stack([wide.ravel()[256 + row * 64 :][:128] for row in range(16)])
    hint = said(misread.astype("float32"), wide[:, 256:384].astype("float32"), x=wide)
    assert hint == "rows of x were read at another pitch: 128 bytes a row, expected 16,384"


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "int8"])
@pytest.mark.parametrize("width", [100, 128, 4096])
@pytest.mark.parametrize("op", [np.positive, lambda x: x + 1, lambda x: x * 2])
def test_a_read_with_another_pitch_shows_through_simple_arithmetic(dtype, width, op):
    noise = np.random.RandomState(0).uniform(-50, 50, (16, width)).astype(dtype)
    for x in (noise, positions((16, width), dtype)):
        hint = said(op(x.ravel()[: 16 * 32]), op(x[:, :32]), x=x)
        pitches = f"{32 * x.itemsize} bytes a row, expected {width * x.itemsize:,}"
        assert hint == f"rows of x were read at another pitch: {pitches}"


def test_rows_read_too_close_are_not_taken_for_rows_stored_too_far_apart():
    x = np.random.RandomState(0).rand(16, 64).astype("float32")
    assert said(np.exp(x.ravel()[: 16 * 32]), np.exp(x[:, :32]), x=x) == ""


def test_a_neighbour_one_ulp_away_is_no_rounding():
    x = positions((17, 64), "float16")
    slipped = np.vstack([x[:16], np.roll(x, 1)[16:]])
    assert said(slipped, x) == "only the tail is wrong: the last 1 row, from 16"


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bfloat16", "float16", "int16"])
def test_positions_tell_all_round_pitches_apart(dtype):
    counted = positions(1 << 21, dtype)
    assert len({int(counted[1 << shift]) for shift in range(21)}) == 21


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
        (
            np.vstack([SQUARE[:16], np.hstack([SQUARE[16:, :16].T, SQUARE[16:, 16:]])]),
            SQUARE,
            "each wrong 16x16",
        ),
        (
            SQUARE.reshape(2, 16, 2, 16).swapaxes(1, 2),
            SQUARE,
            "NZ order, in columns 16 wide and 16 high",
        ),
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
