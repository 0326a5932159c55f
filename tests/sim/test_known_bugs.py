"""Bugs from public reports, each beside a sound twin. All of it goes through the real ptoas."""

import numpy as np
import pytest
from micro import Kernel
from ptodsl import pto
from support import kinds, out, run, run_clean

F32 = pto.ptr(pto.f32, "gm")
X = np.arange(1, 1025, dtype=np.int32)


def only(outcome, kind):
    assert kinds(outcome) == [kind]
    return outcome.findings[0]


def window(pointer, shape, at, size, pitch=None):
    view = pto.make_tensor_view(pointer, shape=shape, strides=[pitch or shape[1], 1])
    return pto.partition_view(view, offsets=at, sizes=size)


def heads(rows):
    """Stores `rows` rows of each head of a tile [1, 128, 8, 64] into [1, 128, 2, 64]."""

    @pto.jit(target="a5")
    def heads(y: F32, s: pto.i32):
        tile = pto.alloc_tile(shape=[1024, 32], dtype=pto.f32, valid_shape=[128 * rows, 32])
        pto.tile.expands(1.0, tile)
        view = pto.make_tensor_view(y, shape=[1, 128, s, 32], strides=[8192, 64, 32, 1])
        pto.tile.store(tile, view, offsets=[0, 0, 0, 0], sizes=[1, 128, rows, 32])

    return heads


def test_tail_tile_stored_whole():
    run_clean(heads(2), out((1, 128, 2, 32), "f4"), 2)
    outcome = run(heads(8), out((1, 128, 2, 32), "f4"), 2)
    finding = outcome.findings[0]
    assert (finding.kind, finding.buffer, outcome.completed) == ("out-of-bounds", "y", False)
    assert "axis 2 the transfer's extent is 8 from index 0" in finding.message
    assert "the buffer's extent is 2" in finding.message
    assert outcome.overrun == (0, 6 * 32)
    # With more of the buffer behind it, the store only lands in the following heads.
    finding = only(run(heads(8), out((2, 128, 2, 32), "f4"), 2), "race")
    assert "axis 2 the transfer's extent is 8" in finding.message


def burst(length, pad):
    k = Kernel("zeros", "ones", "y")
    k.copy_in("zeros", 0, 0, 64)
    k.barrier()
    k.copy_in("ones", 0, 0, length, pad=pad)
    k.order("MTE2", "MTE3")
    k.copy_out(0, "y", 0, 64)
    y = out(64, "i4")
    return run(k.text(), np.zeros(64, "i4"), np.ones(length, "i4"), y), y.data


@pytest.mark.parametrize("length", [18, 19, 24])
def test_unaligned_burst_writes_whole_blocks(length):
    outcome, y = burst(length, pad=None)
    assert y.tolist() == [1] * 24 + [0] * 40
    if length < 24:
        message = only(outcome, "uninitialised-read").message
        assert f"y[{length}] to y[23]" in message
        assert "rounded tail of a burst at pto.copy_gm_to_ubuf" in message
    else:
        assert not outcome.findings
    outcome, y = burst(length, pad=0)
    assert (outcome.findings, y.sum()) == ((), length)


def test_second_store_with_the_stride_of_the_first():
    def stores(second_stride):
        k = Kernel("x", "y", "z")
        k.copy_in("x", 0, 0, 24)
        k.order("MTE2", "MTE3")
        k.copy_out(0, "y", 0, 1, rows=3, strides=(8, 8))
        k.copy_out(0, "z", 0, 1, rows=3, strides=(second_stride, 8))
        z = out((3, 1), "i4", "z")
        return run(k.text(), X, out((3, 8), "i4"), z), z.data

    outcome, z = stores(1)
    assert (outcome.findings, z.ravel().tolist()) == ((), [1, 9, 17])
    assert only(stores(8)[0], "out-of-bounds").buffer == "z"


def in_steps(clamp):
    @pto.jit(target="a5")
    def in_steps(x: F32, y: F32, total: pto.i32):
        # The loop covers 23 steps of 384, which is one more than 8192 needs.
        for at in range(0, total + 384, 384):
            left = pto.min(total - at, 384)
            valid = pto.max(left, 0) if pto.const_expr(clamp) else left
            tile = pto.alloc_tile(shape=[1, 384], dtype=pto.f32, valid_shape=[1, valid])
            pto.tile.load(window(x, [1, total], [0, at], [1, valid], 8192), tile)
            pto.tile.store(tile, window(y, [1, total], [0, at], [1, valid], 8192))

    return in_steps


def test_negative_extent():
    x, y = np.arange(8192, dtype="f4"), out(8192, "f4")
    run_clean(in_steps(clamp=True), x, y, 8192)
    assert (y.data == x).all()
    finding = only(run(in_steps(clamp=False), x, y, 8192), "bad-field")
    assert "negative len_burst: -1024" in finding.message


def test_tile_past_the_end_of_ub():
    def placed(address):
        k = Kernel("x")
        k.copy_in("x", 0, address, 128)
        return k.text()

    run_clean(placed(65536 - 128), X)
    finding = only(run(placed(65536 - 64), X), "out-of-bounds")
    assert "256 bytes past the end of its 256 KiB" in finding.message


def test_only_wait_in_a_loop_that_never_runs():
    def kernel(wait_outside):
        k = Kernel("x", "y")
        k.copy_in("x", 0, 0, 64)
        k.set("MTE2", "V")
        if wait_outside:
            k.wait("MTE2", "V")
        else:
            with k.loop(k.arith("subi", k.get("x", 0), 1)):
                k.wait("MTE2", "V")
        k.add(0, 0, 64)
        k.order("V", "MTE3")
        k.copy_out(64, "y", 0, 64)
        return k.text()

    y = out(64, "i4")
    run_clean(kernel(wait_outside=True), X, y)
    run_clean(kernel(wait_outside=False), X + 1, y)
    outcome = run(kernel(wait_outside=False), X, y)
    finding, leftover = outcome.findings
    assert (finding.kind, leftover.kind) == ("race", "leftover-state")
    assert outcome.completed
    assert (y.data == 2 * X[:64]).all()  # the values hide it
    assert (finding.op, finding.buffer, len(finding.ir_lines)) == ("pto.vlds", "UB", 2)
    assert "pto.copy_gm_to_ubuf" in finding.message


def test_tile_reused_while_it_is_stored():
    def kernel(waits):
        k = Kernel("x", "y")
        k.copy_in("x", 0, 0, 128)
        k.order("MTE2", "MTE3")
        k.order("MTE2", "V")
        k.copy_out(0, "y", 0, 64)
        if waits:
            k.order("MTE3", "V")
        k.add(64, 64, 32, lanes=16)
        return k.text()

    run_clean(kernel(waits=True), X, out(64, "i4"))
    finding = only(run(kernel(waits=False), X, out(64, "i4")), "race")
    assert "writes UB bytes 128 to 191" in finding.message


def prefetch(trips, drained_slot):
    """Two slots. After the loop it waits for the tile that the last iteration fetched."""
    k = Kernel("x", "y")
    k.set("MTE3", "MTE2", 1)
    k.copy_in("x", 0, 0, 64)
    k.set("MTE2", "MTE3", 0)
    with k.loop(trips) as index:
        after = k.arith("addi", index, 1)
        slot, other = k.arith("remsi", index, 2), k.arith("remsi", after, 2)
        k.wait("MTE3", "MTE2", other)
        k.copy_in("x", k.arith("muli", after, 64), k.arith("muli", other, 64), 64)
        k.set("MTE2", "MTE3", other)
        k.wait("MTE2", "MTE3", slot)
        k.copy_out(k.arith("muli", slot, 64), "y", k.arith("muli", index, 64), 64)
        k.set("MTE3", "MTE2", slot)
    k.wait("MTE2", "MTE3", drained_slot)
    k.copy_out(64 * drained_slot, "y", 64 * trips, 64)
    k.wait("MTE3", "MTE2", (trips - 1) % 2)
    return k.text()


def test_prefetch_loop_with_an_odd_trip_count():
    y = out(256, "i4")
    run_clean(prefetch(3, drained_slot=1), X, y)
    assert (y.data == X[:256]).all()
    outcome = run(prefetch(3, drained_slot=0), X, y)
    message = only(outcome, "deadlock").message
    assert not outcome.completed
    assert "PIPE_MTE3 waits" in message
    assert "flag 0 from PIPE_MTE2 to PIPE_MTE3, which is never set" in message


def test_event_set_again_while_pending():
    def kernel(second):
        k = Kernel("x")
        k.set("MTE2", "V", 0)
        k.set("MTE2", "V", second)
        k.wait("MTE2", "V", 0)
        k.wait("MTE2", "V", second)
        return k.text()

    run_clean(kernel(1), X)
    assert "still pending" in only(run(kernel(0), X), "deadlock").message


def test_barrier_on_a_pipe_that_the_core_lacks():
    def kernel(pipe):
        k = Kernel("x")
        k.barrier(pipe)
        return k.text()

    run_clean(kernel("MTE2"), X)
    message = only(run(kernel("M"), X), "illegal-op").message
    assert "PIPE_M, which a vector core does not have" in message


def row_sums(rows):
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def row_sums(x: F32, y: F32):
        loaded, summed = (
            pto.alloc_tile(shape=[8, 64], dtype=pto.f32, valid_shape=[n, 64], addr=0)
            for n in (4, rows)
        )
        scratch = pto.alloc_tile(shape=[8, 64], dtype=pto.f32, addr=2048)
        sums = pto.alloc_tile(shape=[8, 8], dtype=pto.f32, valid_shape=[rows, 1], addr=4096)
        pto.tile.load(window(x, [4, 64], [0, 0], [4, 64]), loaded)
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.tile.rowsum(summed, sums, tmp=scratch)
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.tile.store(sums, window(y, [rows, 1], [0, 0], [rows, 1]))

    return row_sums


def test_row_sum_over_rows_that_are_not_valid():
    x = np.ones((4, 64), "f4")
    run_clean(row_sums(4), x, out((4, 1), "f4"))
    message = only(run(row_sums(8), x, out((8, 1), "f4")), "uninitialised-read").message
    assert "4 elements, y[4, 0] to y[7, 0], depends on UB bytes that nothing had written" in message


def test_unwritten_element_keeps_its_poison():
    """The harness reports it, from the poison; the simulator does once the kernel reads it."""

    def kernel(written):
        k = Kernel("x", "y", "z")
        k.copy_in("x", 0, 0, 16)
        k.barrier()
        k.copy_out(0, "y", 0, written)
        k.barrier()
        k.put("z", 0, k.get("y", 9))
        return k.text()

    run_clean(kernel(10), X, out(10, "i4"), out(1, "i4", "z"))
    y = out(10, "i4")
    finding = only(run(kernel(9), X, y, out(1, "i4", "z")), "uninitialised-read")
    assert y.data[9] == out(1, "i4").data[0]
    assert "the output y, read before it was written" in finding.message
