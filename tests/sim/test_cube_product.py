"""Loads and products against NumPy. The catalog covers what the tile templates emit."""

from functools import cache

import numpy as np
import pytest
from cube_programs import (
    L1_A,
    L1_B,
    NOTHING,
    cube,
    feed,
    multiply,
    small,
    times,
    to_gm,
    to_l1,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from ptodsl import pto
from support import kinds, out, run, run_clean

from kernels.cube_explicit import barrier, copy_in, pointer

DTYPES = ["float16", "bfloat16", "float32", "int8", "float8_e4m3fn", "float8_e5m2"]


@cache
def product(dtype, **options):
    def body(a, b, c, d, m, k, n):
        to_gm(multiply(a, b, dtype, m, k, n, **options), c, m, n)

    return cube(body, dtype, c="int32" if dtype == "int8" else "float32")


def result_of(kernel, a, b, dtype="float32", d=NOTHING):
    c = out((len(a), len(b)), dtype)
    run_clean(kernel, a, b, c, d, len(a), a.shape[1], len(b))
    return c.data


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(DTYPES), *[st.integers(1, 70)] * 3)
def test_any_shape_matches_numpy_and_its_padding_is_no_fault(dtype, m, k, n):
    a, b = small(m, (m, k), dtype), small(n, (n, k), dtype)
    c = result_of(product(dtype), a, b, "int32" if dtype == "int8" else "float32")
    np.testing.assert_array_equal(c, times(a, b))


def test_saturation_turns_infinity_into_the_largest_value_and_nan_into_zero():
    a = np.array([[np.inf, 1], [np.nan, 1], [3e38, 3e38]], np.float32)
    b, top = np.ones((1, 2), np.float32), np.finfo(np.float32).max
    saturated = result_of(product("float32", sat="sat"), a, b)
    np.testing.assert_array_equal(saturated[:, 0], [top, 1, top])
    for kernel in (product("float32", sat="nosat"), product("float32")):
        np.testing.assert_array_equal(result_of(kernel, a, b)[:, 0], [np.inf, np.nan, np.inf])


@pytest.mark.parametrize(("mode", "tie"), [("round_even", 1), ("round_away", 1 + 2**-10)])
def test_tf32_rounds_its_inputs(mode, tie):
    a = np.array([[1 + 2**-11], [-1 - 2**-11], [1 + 2**-12]], np.float32)
    c = result_of(product("float32", tf32_mode=mode), a, np.ones((1, 1), np.float32))
    np.testing.assert_array_equal(c[:, 0], [tie, -tie, 1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_a_part_of_an_l1_tile_is_loaded_transposed(dtype):
    per_block = 32 // np.dtype(dtype).itemsize

    def body(a, b, c, d, m, k, n):
        left, right, acc = feed(a, b, dtype, 16, 64, 32)
        staged = to_l1(b, L1_B, dtype, 128, 96)
        barrier()
        fields = {"m_start": 2, "m_step": 4, "k_start": 64 // per_block, "k_step": 32 // per_block}
        pto.mte_l1_l0b(staged, right, **fields, src_stride=8, dst_stride=2, transpose=True)
        barrier()
        pto.mad(left, right, acc, 16, 32, 64)
        barrier()
        to_gm(acc, c, 16, 32)

    result = "int32" if dtype == "int8" else "float32"
    a, b, c = small(1, (16, 64), dtype), small(2, (128, 96), dtype), out((16, 32), result)
    run_clean(cube(body, dtype, c=result), a, b, c, NOTHING, 0, 0, 0)
    np.testing.assert_array_equal(c.data, times(a, b[32:96, 64:].T))


def test_fp4_is_transposed_by_nibbles():
    def body(a, b, c, d, m, k, n):
        left, right = pointer(0, "f4e2m1", "left"), pointer(0, "f4e2m1", "right")
        acc, scales = pointer(0, "float32", "acc"), pointer(1 << 18, "f4e2m1")
        fill = {"repeat_times": 1, "block_num_32b": 4, "dst_gap_32b": 0, "fill_word_bits": 16}
        pto.raw_fill_l1(scales, 0, 0x7F7F, **fill)
        pto.mte_l1_l0a(copy_in(a, L1_A, "f4e2m1", 512), left, 16, 64)
        pto.mte_l1_l0b(copy_in(b, L1_B, "f4e2m1", 2048), right, 64, 64, transpose=True)
        pto.mte_l1_l0a_mx(scales, left, 16, 64)
        pto.mte_l1_l0b_mx(scales, right, 64, 64)
        barrier()
        pto.mad_mx(left, right, acc, 16, 64, 64)
        barrier()
        to_gm(acc, c, 16, 64)

    codes = np.random.RandomState(0).randint(16, size=(80, 64)).astype(np.uint8)
    packed, values = codes[:, ::2] | codes[:, 1::2] << 4, codes.view("float4_e2m1fn")
    c = out((16, 64), "float32")
    run_clean(cube(body, "f4e2m1"), packed[:16], packed[16:], c, NOTHING, 0, 0, 0)
    np.testing.assert_array_equal(c.data, times(values[:16], values[16:].T))


def through_l1(load):
    """Multiplies the 16x32 matrix that `load` leaves in L1 by an identity."""

    def body(a, b, c, d, m, k, n):
        left, right, acc = feed(b, b, "float16", 16, 32, 32)
        load(a, pointer(L1_A, "float16"))
        barrier()
        pto.mte_l1_l0a(pointer(L1_A, "float16"), left, 16, 32)
        barrier()
        pto.mad(left, right, acc, 16, 32, 32)
        barrier()
        to_gm(acc, c, 16, 32)

    a, c = np.arange(1024, dtype=np.float16), out((16, 32), "float32")
    outcome = run(cube(body), a, np.eye(32, dtype=np.float16), c, NOTHING, 0, 0, 0)
    return kinds(outcome), c.data


def test_bursts_and_their_loop_place_rows_in_l1():
    found, c = through_l1(
        lambda a, l1: pto.mte_gm_l1(a, l1, 32, nburst=(16, 128, 32), loops=[(2, 32, 512)])
    )
    assert found == []
    np.testing.assert_array_equal(c, np.arange(1024).reshape(16, 64)[:, :32])


def test_the_rounded_tail_of_a_burst_into_l1_is_undefined():
    found, _ = through_l1(lambda a, l1: pto.mte_gm_l1(a, l1, 1022, nburst=(1, 0, 0)))
    assert found == ["uninitialised-read"]


def test_a_fill_leaves_its_gaps():
    fill = {"repeat_times": 2, "block_num_32b": 3, "dst_gap_32b": 13, "fill_word_bits": 16}
    found, c = through_l1(lambda a, l1: pto.raw_fill_l1(l1, 64, 0x4200, **fill))
    expected = np.eye(16, 32)
    expected[2:5] = 3
    assert found == []
    np.testing.assert_array_equal(c, expected)


def test_several_matrices_interleave_and_short_rows_end_in_zeros():
    options = {"shape": (8, 20), "src_layout": (64, 1024), "dst_group": (2, 2, 16, 1)}
    found, c = through_l1(
        lambda a, l1: pto.mte_gm_l1_frac(a, l1, "nd2nz", **options, ctrl=(0, False))
    )
    source = np.arange(1024).reshape(2, 16, 32)[:, :8] * (np.arange(32) < 20)
    assert found == []
    np.testing.assert_array_equal(c, source.swapaxes(0, 1).reshape(16, 32))


def test_small_c0_is_unsupported():
    options = {"shape": (16, 4), "src_layout": (8,), "dst_group": (1, 1, 16, 0), "ctrl": (0, True)}
    found, _ = through_l1(lambda a, l1: pto.mte_gm_l1_frac(a, l1, "nd2nz", **options))
    assert found == ["unsupported"]


@pytest.mark.parametrize(("dtype", "expected"), [("int8", []), ("float16", ["uninitialised-read"])])
def test_zeros_hide_undefined_integers_but_not_floats(dtype, expected):
    def body(a, b, c, d, m, k, n):
        left, right, acc = feed(a, b, dtype, 16, 32, 16)
        zeros = {"repeat_times": 1, "block_num_32b": 32, "dst_gap_32b": 0, "fill_word_bits": 16}
        pto.raw_fill_l1(pointer(512 * np.dtype(dtype).itemsize, "float16"), 0, 0, **zeros)
        barrier()
        pto.mte_l1_l0a(pointer(L1_A, dtype), left, 16, 64)
        barrier()
        pto.mad(left, right, acc, 16, 16, 64)
        barrier()
        to_gm(acc, c, 16, 16)

    result = "int32" if dtype == "int8" else "float32"
    a, c = small(0, (16, 32), dtype), out((16, 16), result)
    assert kinds(run(cube(body, dtype, c=result), a, a, c, NOTHING, 0, 0, 0)) == expected


@pytest.mark.parametrize(("m", "k", "n"), [(-16, 16, 16), (16, 0, 16), (16, 16, 4096 + 16)])
def test_sizes_must_fit_their_fields(m, k, n):
    def body(a, b, c, d, m, k, n):
        pto.mad(*feed(a, b, "float16", 16, 16, 16), m, n, k)

    a = small(0, (16, 16))
    assert kinds(run(cube(body), a, a, out(1, "float32"), NOTHING, m, k, n)) == ["bad-field"]


@pytest.mark.parametrize("flags", [True, False])
def test_unit_flags_order_the_product_and_the_store(flags):
    def body(a, b, c, d, m, k, n):
        left, right, acc = feed(a, b, "float16", 32, 16, 32)
        for target in (c, pto.addptr(c, 1024)):
            pto.mad(left, right, acc, 32, 32, 16, unit_flag="check_only" if flags else None)
            pto.mad_acc(left, right, acc, 32, 32, 16, unit_flag="check_and_set" if flags else None)
            to_gm(acc, target, 32, 32, unit_flag="check_and_clear" if flags else None)

    a, c = small(0, (32, 16)), out((2, 32, 32), "float32")
    assert kinds(run(cube(body), a, a, c, NOTHING, 0, 0, 0)) == ([] if flags else ["race"])
    np.testing.assert_array_equal(c.data, [2 * times(a, a)] * 2)
