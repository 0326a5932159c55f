"""Guard bands, poison and tolerances, which are the same on every kind of device."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Close, Launch, Out, Ulps
from harness.catalog.arrays import as_array, as_dtype, bits
from harness.catalog.sequence import last_launch
from harness.catalog.tolerance import Exact
from harness.devices.protocol import Execution
from harness.devices.simulated import SimulatedDevice, sim_arguments
from harness.execute.judge import judge
from harness.execute.launching import guard_all

FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
INTEGERS = ["int8", "uint8", "int16", "int32", "int64", "uint64"]


def findings_of(function, x, expected, tolerance=None):
    """Runs a callable kernel on CPU tensors."""
    launch = Launch(function, x, Out("y", expected.shape, expected.dtype), tolerance=tolerance)
    buffers = guard_all(launch, launch.args, {"y": expected})
    execution = SimulatedDevice().adopt(function).launch(buffers, 1, 1)
    return {f.kind: f for f in judge(execution, buffers, {"y": expected}, launch.tolerances)}


def beyond(tensor, start, count):
    return tensor.as_strided((count,), (1,), tensor.storage_offset() + start)


X = np.arange(12, dtype="float32").reshape(3, 4)


def test_a_sound_kernel_leaves_no_finding():
    assert findings_of(lambda x, y: y.copy_(x), X, X) == {}


def test_a_copy_of_one_guard_band_into_another_is_seen():
    found = findings_of(lambda x, y: beyond(y, -2, 19).copy_(beyond(x, -2, 19)), X, X)
    assert list(found) == ["out-of-bounds"]
    assert "2 elements before the start" in found["out-of-bounds"].message
    assert "5 elements past the end (flat indices 12 to 16)" in found["out-of-bounds"].message


def test_a_changed_input_is_seen():
    found = findings_of(lambda x, y: (y.copy_(x), x[1, 2].add_(1)), X, X)
    assert "first arg0[1, 2]" in found["input-modified"].message


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float8_e5m2", "int8", "int32"]
)
@pytest.mark.parametrize("answer", [0x00, 0xA5, 0xFF])
def test_an_unwritten_element_never_passes_whatever_the_answer(dtype, answer):
    expected = np.full(10 * as_dtype(dtype).itemsize, answer, "uint8").view(dtype)
    found = findings_of(lambda x, y: y[:9].copy_(x[:9]), expected, expected, Close(atol=1))
    assert list(found) == ["unwritten-output"]
    assert "1 of 10 elements" in found["unwritten-output"].message


def test_one_wrong_element_in_a_million_fails():
    expected = np.zeros((1024, 1024), "float32")
    launch = Launch(print, Out("y", expected.shape, "float32"), tolerance=Close(atol=0.5))
    [buffer] = guard_all(launch, launch.args, {"y": expected})
    buffer.data[:] = 0
    buffer.data[1000, 1023] = 1
    [finding] = judge(Execution(), [buffer], {"y": expected}, launch.tolerances)
    assert "y[1000, 1023]: expected 0.0, got 1.0" in finding.message
    assert sum(map(sum, finding.map.wrong)) == finding.map.wrong[31][63] == 1


@pytest.mark.parametrize("tolerance", [Exact(), Ulps(10**30), Close(rtol=1e30, atol=1e300)])
def test_nan_matches_only_nan_and_an_infinity_only_itself(tolerance):
    values = np.array([np.nan, np.inf, -np.inf, np.finfo("float32").max], "float32")
    actual, expected = np.meshgrid(values, values)
    assert (tolerance.accepts(actual, expected) == np.eye(4, dtype=bool)).all()
    assert tolerance.accepts(-values[:1], values[:1]).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(FLOATS), st.floats(-2, 2), st.integers(1, 4))
def test_ulps_count_representable_values(dtype, start, steps):
    first = last = np.array([start]).astype(dtype)
    for _ in range(steps):
        last = np.nextafter(last, np.array([100]).astype(dtype))
    assert Ulps(steps).accepts(first, last).all()
    assert not Ulps(steps - 1).accepts(first, last).any()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_neither_wrap_nor_round(dtype):
    limits = np.iinfo(dtype)
    top, near, bottom = (np.array([n], dtype) for n in (limits.max, limits.max - 2, limits.min))
    assert Ulps(2).accepts(near, top).all()
    assert not Close(atol=1).accepts(near, top).any()
    assert not Ulps(2).accepts(bottom, top).any()


def test_tensors_keep_their_bits_as_inputs():
    import torch

    tensor = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    array = as_array(tensor)
    assert array.dtype.name == "bfloat16"
    assert (bits(array) == tensor.contiguous().view(torch.uint16).numpy()).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: last_launch(Launch(print, X)), "no Out"),
        (lambda: last_launch(Launch(print, Out("y", 0, "int8"))), "nothing is compared"),
        (lambda: Launch(print, [1], Out("y", 1, "int8")), "argument 1 is a list"),
        (lambda: Launch(print, Out("y", 1, "int8"), Out("y", 1, "int8")), "two outputs"),
        (lambda: Launch(print, Out("y", 1, "int8"), grid=0), "grid"),
        (lambda: Launch(print, Out("y", 1, "int8"), reference=X), "lambda"),
        (lambda: Launch(print, Out("y", 1, "int8"), tolerance=0.1), "Ulps"),
        (lambda: Launch(print, Out("y", 1 << 40, "int8")), "limit"),
        (lambda: Close(atol=float("nan")), "finite"),
        (lambda: Out("y", 1, object), "no elements of type"),
    ],
)
def test_a_launch_that_makes_no_sense_says_why(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_the_simulator_gets_an_input_without_a_copy_and_cannot_change_it():
    launch = Launch(None, X, Out("y", X.shape, X.dtype))
    x, y = sim_arguments(guard_all(launch, launch.args, {}))
    assert np.shares_memory(x.data, launch.args[0].data)
    assert not x.data.flags.writeable
    assert y.data.flags.writeable
