"""SIMT functions give the same in a batch of blocks or iterations as one by one."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, out, run

from harness.sim import Buffer

FLOATS, THREADS, ITEMS = pto.ptr(pto.f32, "gm"), 64, 20
SIZE = THREADS * ITEMS
kernel = pto.jit(target="a5", mode="explicit", kernel_kind="vector")


@kernel
def blocks(x: FLOATS, y: FLOATS, count: pto.i32, pitch: pto.i32, mirror: pto.i32, waits: pto.i32):
    """Each block passes its part through UB, and adds it to y."""
    with pto.simt(THREADS, 1, 1):
        t, shared = pto.get_tid_x(), pto.castptr(pto.ui64(0), pto.ptr(pto.f32, "ub"))
        at = pto.cast(pto.get_block_idx(), pto.i32) * pitch + t
        if at < count:
            value = pto.load(x, at)
            for _ in range(t % 3):
                value = pto.exp(value * 0.5)
            pto.store(value, shared, t)
        if waits > 0:
            pto.syncthreads()
        if at < count:
            pto.store(pto.load(shared, t ^ mirror) + pto.load(y, at), y, at)


@kernel
def iterations(x: FLOATS, y: FLOATS, count: pto.i32, pitch: pto.i32, least: pto.f32):
    for start in range(0, count, pitch):
        with pto.simt(THREADS, 1, 1):
            at = start + pto.get_tid_x()
            value = pto.load(x, at)
            if value >= least:
                pto.store(value / 3.0, y, at)


def both_ways(function, *numbers, role="inout", grid=1):
    x, seen = np.random.RandomState(0).uniform(0, 1, SIZE).astype("f4"), []
    for batching in (False, True):
        y = out(SIZE, "f4") if role == "out" else Buffer("y", x[::-1].copy(), role)
        outcome = run(function, x, y, *numbers, grid=grid, batching=batching)
        seen.append((outcome.findings, outcome.cost, y.data.tobytes()))
    assert seen[0] == seen[1]
    return kinds(outcome), outcome.batched >= ITEMS - 2


@pytest.mark.parametrize(
    ("numbers", "role", "found", "batched"),
    [
        ((SIZE, THREADS, 63, 1), "inout", [], True),
        ((SIZE, THREADS, 0, 0), "inout", [], True),
        ((SIZE - 9, THREADS, 0, 1), "inout", [], True),
        ((SIZE - 9, THREADS, 63, 1), "inout", ["uninitialised-read"], True),
        ((SIZE + 9, THREADS + 1, 0, 1), "inout", ["out-of-bounds"], True),
        ((SIZE, THREADS, 63, 0), "inout", ["race"], False),
        ((SIZE, THREADS - 1, 0, 1), "inout", ["race"], False),
        ((SIZE, THREADS, 0, 1), "out", ["uninitialised-read"], False),
    ],
)
def test_blocks(numbers, role, found, batched):
    assert both_ways(blocks, *numbers, role=role, grid=ITEMS) == (found, batched)


@pytest.mark.parametrize(
    ("numbers", "grid", "found", "batched"),
    [
        ((SIZE, THREADS, 0.0), 1, [], True),
        ((SIZE, THREADS, 0.0), 2, ["race"], True),
        ((SIZE + 1, THREADS, 0.0), 1, ["out-of-bounds"], True),
        ((SIZE, THREADS, 0.5), 1, [], False),
        ((SIZE // 2, THREADS // 2, 0.0), 1, [], False),
    ],
)
def test_iterations(numbers, grid, found, batched):
    assert both_ways(iterations, *numbers, grid=grid) == (found, batched)
