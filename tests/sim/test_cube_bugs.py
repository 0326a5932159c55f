"""Faults that users have met in cube kernels, each beside its sound twin."""

import numpy as np
from cube_programs import L1_A, L1_B, NOTHING, cube, feed, multiply, small, times, to_gm, to_l1
from ptodsl import pto
from support import kinds, out, run, run_clean

from kernels.cube_explicit import barrier, pointer


def test_accumulator_strips_step_by_the_physical_rows():
    """With the valid rows as the stride, every byte read is defined: only the values show it."""

    def body(a, b, c, d, stride, *_):
        acc = multiply(a, b, "float16", 32, 16, 128)
        for row in (0, 16):
            strip, target = pto.addptr(acc, row * 16), pto.addptr(c, row * 128)
            pto.mte_l0c_gm(strip, target, 16, 128, stride, 128, 0, 0, layout="nz2nd")

    kernel, c = cube(body), out((32, 128), "float32")
    a, b = small(0, (32, 16)), small(1, (128, 16))
    run_clean(kernel, a, b, c, NOTHING, 32, 0, 0)
    np.testing.assert_array_equal(c.data, times(a, b))
    run(kernel, a, b, c, NOTHING, 16, 0, 0)
    right = (c.data == times(a, b)).reshape(32, 8, 16).all(axis=(0, 2))
    assert right.tolist() == [True] + [False] * 7


def test_an_nz_gap_must_fit_sixteen_bits():
    def body(a, b, c, d, gap, *_):
        staged = to_l1(a, L1_A, "float16", 16, 32)
        barrier()
        pto.mte_l1_ub(staged, pointer(0, "float16", "vec"), 16, nburst=(1, gap, 0))

    kernel, a = cube(body), small(0, (16, 32))
    run_clean(kernel, a, a, out(1, "float32"), NOTHING, 65535, 0, 0)
    (finding,) = run(kernel, a, a, out(1, "float32"), NOTHING, 65536, 0, 0).findings
    assert finding.kind == "bad-field"
    assert "source gap = 65536" in finding.message


def test_an_nz_stride_that_wraps_in_a_packed_register_makes_strips_overlap():
    def body(a, b, c, d, height, *_):
        to_l1(a, L1_A, "float16", 16, 32, height=height)

    kernel, a = cube(body), small(0, (16, 32))
    run_clean(kernel, a, a, out(1, "float32"), NOTHING, 16, 0, 0)
    (finding,) = run(kernel, a, a, out(1, "float32"), NOTHING, 65536, 0, 0).findings
    assert "overlap in L1" in finding.message


def test_a_load_of_sixteen_rows_from_a_tensor_of_eight():
    def body(a, b, c, d, rows, *_):
        left, right, acc = feed(a, b, "float16", rows, 32, 16)
        pto.mad(left, right, acc, 16, 16, 32)
        barrier()
        to_gm(acc, c, 8, 16)

    kernel, c = cube(body), out((8, 16), "float32")
    a, b = small(0, (8, 32)), small(1, (16, 32))
    run_clean(kernel, a, b, c, NOTHING, 8, 0, 0)
    np.testing.assert_array_equal(c.data, times(a, b))
    (finding,) = run(kernel, a, b, c, NOTHING, 16, 0, 0).findings
    assert (finding.kind, finding.buffer) == ("out-of-bounds", "x0")


def hand_over(source, target):
    pto.set_flag(source, target, event_id=0)
    pto.wait_flag(source, target, event_id=0)


def k_loop(waits_for_the_reader):
    def body(a, b, c, d, *_):
        left, right = pointer(0, "float16", "left"), pointer(0, "float16", "right")
        acc = pointer(0, "float32", "acc")
        for step in range(4):
            tiles = [
                to_l1(pto.addptr(source, step * 32), address, "float16", 16, 32, pitch=128)
                for source, address in ((a, L1_A), (b, L1_B))
            ]
            hand_over("MTE2", "MTE1")
            pto.mte_l1_l0a(tiles[0], left, 16, 32)
            pto.mte_l1_l0b(tiles[1], right, 32, 16)
            if waits_for_the_reader:
                hand_over("MTE1", "MTE2")
            hand_over("MTE1", "M")
            (pto.mad_acc if step else pto.mad)(left, right, acc, 16, 16, 32)
            hand_over("M", "MTE1")
        hand_over("M", "FIX")
        to_gm(acc, c, 16, 16)

    return cube(body)


def test_a_k_loop_that_reloads_an_l1_tile_while_it_is_read():
    a, b, c = small(0, (16, 128)), small(1, (16, 128)), out((16, 16), "float32")
    run_clean(k_loop(True), a, b, c, NOTHING, 0, 0, 0)
    np.testing.assert_array_equal(c.data, times(a, b))
    outcome = run(k_loop(False), a, b, c, NOTHING, 0, 0, 0)
    assert kinds(outcome) == ["race"]
    assert "PIPE_MTE2 writes L1" in outcome.findings[0].message
    assert "PIPE_MTE1 reads" in outcome.findings[0].message
