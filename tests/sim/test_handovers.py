"""Fences, flags and atomics between the warps of a SIMT launch."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, out, run

from harness.sim import Buffer

INTS = pto.ptr(pto.i32, "gm")
X = np.arange(1, 65, dtype=np.int32)


def ub():
    return pto.castptr(pto.i64(0), pto.ptr(pto.i32, "ub"))


def found(body):
    """The kinds of finding of `body(x, y, flag, thread)` in two warps, and y."""

    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel(x: INTS, y: INTS, flag: INTS):
        with pto.simt(64, 1, 1):
            body(x, y, flag, pto.get_tid_x())

    y = out(64, "int32")
    return kinds(run(kernel, X, y, Buffer("flag", np.zeros(1, np.int32), "inout"))), y.data


def when(condition, action):
    with pto.if_(condition) as branch, branch.then_:
        action()


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_fence_alone_orders_nothing(position):
    def body(x, y, flag, t):
        steps = [
            lambda: pto.store(pto.load(x, t), ub(), t),
            lambda: pto.store(pto.load(ub(), 63 - t), y, t),
        ]
        steps.insert(position, pto.threadfence_block)
        for step in steps:
            step()

    assert found(body)[0] == ["race"]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("write fence count", []),
        ("write count", ["race"]),
        ("fence write count", ["race"]),
        ("write count fence", ["race"]),
    ],
)
def test_the_last_thread_to_count_reads_what_the_first_wrote(order, expected):
    def body(x, y, flag, t):
        steps = {
            "write": lambda: pto.store(pto.load(x, t), ub(), t),
            "fence": pto.threadfence,
            "count": lambda: pto.atomic_add(flag, pto.i32(1)),
        }
        results = {name: steps[name]() for name in order.split()}
        when(results["count"] == 63, lambda: pto.store(pto.load(ub(), 0), y, 0))

    found_kinds, y = found(body)
    assert (found_kinds, y[0]) == (expected, 1)


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(("fenced", "tested"), [(True, True), (False, True), (True, False)])
def test_one_warp_raises_a_flag_for_the_other(atomic, fenced, tested):
    def body(x, y, flag, t):
        def produce():
            pto.store(pto.load(x, t), ub(), t)
            if fenced:
                pto.threadfence_block()
            if atomic:
                pto.atomic_exch(flag, pto.i32(1))
            else:
                pto.store(pto.i32(1), flag, 0)

        def consume():
            raised = pto.load(flag, 0)
            if tested:
                when(raised == 1, lambda: pto.store(pto.load(ub(), t - 32), y, t))
            else:
                pto.store(pto.load(ub(), t - 32) * raised, y, t)

        when(t < 32, produce)
        when(t >= 32, consume)

    found_kinds, y = found(body)
    assert found_kinds == ([] if fenced and tested else ["race"])
    assert y[32:].tolist() == X[:32].tolist()


@pytest.mark.parametrize("barrier", [True, False])
def test_a_counter_is_cleared_before_other_warps_add_to_it(barrier):
    def body(x, y, flag, t):
        when(t == 0, lambda: pto.store(pto.i32(0), flag, 0))
        if barrier:
            pto.syncthreads()
        pto.atomic_add(flag, pto.i32(1))

    assert found(body)[0] == ([] if barrier else ["race"])


def test_warps_may_read_back_one_value_but_not_update_it():
    def read_back(x, y, flag, t):
        pto.store(pto.load(x, 3), flag, 0)
        pto.store(pto.load(flag, 0), y, t)

    assert found(read_back)[0] == []
    assert found(lambda x, y, flag, t: pto.store(pto.load(flag, 0) + 1, flag, 0))[0] == ["race"]
