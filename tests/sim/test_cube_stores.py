"""The accumulator's way out, against NumPy. The catalog covers what the tile templates emit."""

import numpy as np
import pytest
from cube_programs import L1_B, L1_SPARE, NOTHING, cube, multiply, small, times, to_gm
from ptodsl import pto
from support import kinds, out, run, run_clean

from harness.sim import Buffer
from kernels.cube_explicit import barrier, copy_in, pointer


def stored(values, store, result="float32", *, c=None, d=NOTHING, **options):
    """Brings float32 `values` into the accumulator unchanged, and hands it to `store`."""
    m, n = values.shape

    def body(a, b, c, d, *_):
        store(multiply(a, b, "float32", m, n, n, sat="nosat"), c, d)

    c = c or out(values.shape, result)
    eye = np.eye(n, dtype=np.float32)
    outcome = run(cube(body, "float32", c=result), values, eye, c, d, 0, 0, 0, **options)
    return kinds(outcome), c.data


def converted(values, result, **options):
    """`values` stand in a column, as an infinity would spread along its row."""
    column = np.array(values, np.float32)[:, None]

    def store(acc, c, d):
        made = {name: value() if callable(value) else value for name, value in options.items()}
        to_gm(acc, c, len(column), 1, **made)

    found, c = stored(column, store, result)
    assert found == []
    return c[:, 0].astype(np.float32)


@pytest.mark.parametrize(
    ("sat", "expected"),
    [("sat", [65504, -65504, 0, 2048]), ("nosat", [np.inf, -np.inf, np.nan, 2048])],
)
def test_overflow_of_float16(sat, expected):
    c = converted([1e6, -np.inf, np.nan, 2049], "float16", sat=sat)
    np.testing.assert_array_equal(c, expected)


def test_a_scale_keeps_ten_bits_of_mantissa():
    c = converted([1024], "float32", pre_quant=lambda: (pto.f32(1.9999), "qf322f32_pre_scalar"))
    assert c == [2047]


def test_scale_then_slope_then_clip():
    c = converted(
        [-8, 1, 100],
        "float16",
        pre_quant=lambda: (pto.f32(2.0), "qf322f16_pre_scalar"),
        pre_relu=lambda: ("scalar_relu", pto.f32(0.25), pto.f16(6.0)),
    )
    np.testing.assert_array_equal(c, [-4, 2, 6])


def test_plain_relu():
    c = converted([-8, 3], "float32", pre_relu=("normal_relu", None, None))
    np.testing.assert_array_equal(c, [0, 3])


def test_bytes_round_to_even_and_saturate():
    scale = lambda: (pto.f32(0.5), "qf322b8_pre_scalar")  # noqa: E731
    c = converted([-9, 1, 3, 5, 1000], "uint8", pre_quant=scale)
    np.testing.assert_array_equal(c, [0, 0, 2, 2, 255])


def test_a_slope_for_each_channel():
    def store(acc, c, d):
        table = pointer(65536 + 64, "float32", "scaling")
        pto.mte_l1_fb(copy_in(d, L1_SPARE, "float32", 128), table, 2, nburst=(1, 0, 0))
        barrier()
        to_gm(acc, c, 5, 32, pre_relu=("vector_relu", table, None))

    values, slopes = small(0, (5, 32), "float32"), np.arange(32, dtype=np.float32) / 8
    found, c = stored(values, store, d=slopes)
    assert found == []
    np.testing.assert_array_equal(c, np.where(values < 0, values * slopes, values))


def test_a_mode_with_no_published_arithmetic_is_unsupported():
    def store(acc, c, d):
        to_gm(acc, c, 1, 1, pre_quant=(pto.f32(1.0), "qf162b8_pre_scalar"))

    assert stored(np.ones((1, 1), np.float32), store, "int8")[0] == ["unsupported"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("add", lambda old, new: old + 3 * new), ("max", np.maximum), ("min", np.minimum)],
)
def test_atomic_stores_of_several_cores_do_not_race(name, expected):
    values, old = small(0, (5, 20), "float32"), small(1, (5, 20), "float32")
    store = lambda acc, c, d: to_gm(acc, c, 5, 20, atomic=("f32", name))  # noqa: E731
    found, c = stored(values, store, c=Buffer("c", old.copy(), "inout"), grid=3)
    assert found == []
    np.testing.assert_array_equal(c, expected(old, values))


def test_plain_stores_of_several_cores_do():
    store = lambda acc, c, d: to_gm(acc, c, 5, 20)  # noqa: E731
    assert stored(small(0, (5, 20), "float32"), store, grid=2)[0] == ["race"]


def test_the_outer_loop_stores_several_matrices():
    def store(acc, c, d):
        pto.mte_l0c_gm(acc, c, 16, 32, 16, 32, 0, 0, layout="nz2nd", loop3=(2, 32, 512))

    values = small(0, (16, 64), "float32")
    found, c = stored(values, store, c=out((2, 16, 32), "float32"))
    assert found == []
    np.testing.assert_array_equal(c, np.hsplit(values, 2))


def test_nz2dn_can_take_every_other_row():
    def store(acc, c, d):
        pto.mte_l0c_gm(acc, c, 16, 20, 32, 16, 0, 0, layout=("nz2dn", 2))

    values = small(0, (32, 20), "float32")
    found, c = stored(values, store, c=out((20, 16), "float32"))
    assert found == []
    np.testing.assert_array_equal(c, values[::2].T)


@pytest.mark.parametrize(("result", "split", "width"), [("float32", 0, 16), ("float32", 1, 8)])
def test_nz_strips(result, split, width):
    def store(acc, c, d):
        pto.mte_l0c_gm(acc, c, 16, 32, 16, 16 * width, 0, 0, layout=("nz2nz", split))

    values = small(0, (16, 32), "float32")
    found, c = stored(values, store, result, c=out((32 // width, 16, width), result))
    assert found == []
    np.testing.assert_array_equal(c, np.hsplit(values, 32 // width))


@pytest.mark.parametrize(("cols", "expected"), [(20, []), (24, ["uninitialised-read"])])
def test_the_rest_of_a_partial_strip_in_l1_is_undefined(cols, expected):
    def store(acc, c, d):
        staged, right = pointer(L1_SPARE, "float32"), pointer(0, "float32", "right")
        pto.mte_l0c_l1(acc, staged, 32, 20, 32, 32 * 8, layout=("nz2nz", 1))
        barrier()
        pto.mte_l1_l0b(staged, right, 32, 32, transpose=True)
        pto.mte_l1_l0a(pointer(L1_B, "float32"), left := pointer(0, "float32", "left"), 32, 32)
        barrier()
        pto.mad(left, right, acc, 32, 32, 32, disable_gemv=True)
        barrier()
        to_gm(acc, c, 32, cols)

    values = small(0, (32, 32), "float32")
    found, c = stored(values, store, c=out((32, cols), "float32"))
    assert found == expected
    np.testing.assert_array_equal(c[:, :20], values[:, :20])


def test_int32_is_dequantised():
    def body(a, b, c, d, m, k, n):
        acc = multiply(a, b, "int8", 7, 40, 9)
        to_gm(acc, c, 7, 9, pre_quant=(pto.f32(0.125), "deqf16_scalar"))

    a, b, c = small(0, (7, 40), "int8"), small(1, (9, 40), "int8"), out((7, 9), "float16")
    run_clean(cube(body, "int8", c="float16"), a, b, c, NOTHING, 0, 0, 0)
    np.testing.assert_array_equal(c.data, times(a, b) / 8)


def test_a_negative_extent_is_a_bad_field():
    def body(a, b, c, d, m, k, n):
        pto.mte_l0c_gm(multiply(a, b, "float16", 16, 16, 16), c, m, 16, 16, 16, 0, 0)

    a = small(0, (16, 16))
    outcome = run(cube(body), a, a, out((16, 16), "float32"), NOTHING, -16, 0, 0)
    assert kinds(outcome) == ["bad-field"]
