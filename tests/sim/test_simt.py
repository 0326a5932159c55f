"""SIMT functions against NumPy, and their faults beside sound twins."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, out, run, run_clean

from harness.sim import Buffer

INTS, FLOATS = pto.ptr(pto.i32, "gm"), pto.ptr(pto.f32, "gm")
kernel = pto.jit(target="a5", mode="explicit", kernel_kind="vector")


def in_threads(body, dims=(64, 1, 1), x=INTS, y=INTS):
    """A kernel (x, y) whose threads run `body(x, y, thread index)`."""

    @kernel
    def launch(source: x, target: y):
        with pto.simt(*dims):
            body(source, target, pto.get_tid_x())

    return launch


def mapped(function, x, dtype=np.int32, y=INTS):
    """Each thread's `function(its element of x)`."""
    result, held = out(len(x), dtype), FLOATS if x.dtype.kind == "f" else INTS
    body = lambda x, y, t: pto.store(function(pto.load(x, t)), y, t)  # noqa: E731
    run_clean(in_threads(body, (len(x), 1, 1), held, y), x, result)
    return result.data


def shared():
    return pto.castptr(pto.ui64(0), pto.ptr(pto.i32, "ub"))


def test_threads_count_x_first():
    def body(x, y, t):
        row, plane = pto.get_tid_y(), pto.get_tid_z()
        place = t + pto.get_block_dim_x() * (row + pto.get_block_dim_y() * plane)
        pto.store(pto.get_laneid(), y, place)

    y = out(60, "int32")
    run_clean(in_threads(body, (5, 4, 3)), np.zeros(1, np.int32), y)
    np.testing.assert_array_equal(y.data, np.arange(60) % 32)


X = np.random.RandomState(0).randint(-(2**31), 2**31, 64).astype(np.int32)
WARPS, LANES = X.reshape(2, 32), np.arange(64)
INTEGER_OPS = {
    "sum": (pto.redux_add, WARPS.sum(axis=1, dtype=np.int32).repeat(32)),
    "max": (lambda v: pto.redux_max(v, signedness="signed"), WARPS.max(axis=1).repeat(32)),
    "unsigned min": (
        lambda v: pto.redux_min(v, signedness="unsigned"),
        WARPS.view(np.uint32).min(axis=1).repeat(32),
    ),
    "ballot": (
        lambda v: pto.vote_ballot(v < 0),
        np.packbits(WARPS < 0, bitorder="little").view(np.int32).repeat(32),
    ),
    "lane mask": (lambda v: pto.get_lanemask_gt(), -2 << LANES % 32),
    "butterfly": (lambda v: pto.shuffle_bfly(v, 5), X[LANES ^ 5]),
    "index": (lambda v: pto.shuffle_idx(v, 3, width=16), X[LANES // 16 * 16 + 3]),
    "up": (lambda v: pto.shuffle_up(v, 2), X[LANES - 2 * (LANES % 32 >= 2)]),
    "down": (lambda v: pto.shuffle_down(v, 2, bound=9), X[LANES + 2 * (LANES % 32 <= 7)]),
    "high product": (
        lambda v: pto.mulhi(v, v + 1, signedness="signed"),
        X.astype(np.int64) * (X + 1) >> 32,
    ),
    "bytes": (lambda v: pto.prmt(v, v + 1, 0x4567), X.byteswap()),
}


@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_ops(name):
    function, expected = INTEGER_OPS[name]
    np.testing.assert_array_equal(mapped(function, X), expected.astype(np.int32))


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("r", [2, -2, 2**31 - 1]), ("a", [3, -3, 2**31 - 1]), ("f", [2, -3, 2**31 - 1])],
)
def test_rounding_to_integers(rounding, expected):
    cast = lambda v: pto.cast(v, pto.i32, rounding=rounding, saturation="sat")  # noqa: E731
    assert mapped(cast, np.array([2.5, -2.5, 1e20], np.float32)).tolist() == expected


def test_rounding_to_float16():
    cast = lambda v: pto.cast(v, pto.f16, rounding="c", saturation="sat")  # noqa: E731
    x = np.array([2048.5, -2049, 1e20], np.float32)
    assert mapped(cast, x, np.float16, pto.ptr(pto.f16, "gm")).tolist() == [2050, -2048, 65504]


def test_sine_is_expanded_in_software():
    x = np.linspace(-7, 7, 50, dtype=np.float32)
    np.testing.assert_allclose(mapped(pto.sin, x, np.float32, FLOATS), np.sin(x), atol=1e-5)


def test_threads_part_and_meet_again():
    @kernel
    def collatz(x: INTS, y: INTS):
        with pto.simt(50, 1, 1):
            t = pto.get_tid_x()
            n, steps = pto.load(x, t), t * 0
            while n > 1:
                if n % 2 == 0:  # noqa: SIM108 (a branch is the point)
                    n = n // 2
                else:
                    n = 3 * n + 1
                steps = steps + 1
            for _ in range(t):
                steps = steps + 1000
            pto.store(steps, y, t)

    def steps(n):
        return 0 if n <= 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    y = out(50, "int32")
    run_clean(collatz, np.arange(50, dtype=np.int32), y)
    assert y.data.tolist() == [steps(n) + 1000 * n for n in range(50)]


def test_a_guard_keeps_the_last_threads_inside_the_buffer():
    @kernel
    def copy(x: INTS, y: INTS, count: pto.i32):
        with pto.simt(64, 1, 1):
            t = pto.get_tid_x()
            if t < count:
                pto.store(pto.redux_add(pto.load(x, t)), y, t)

    x, y = np.ones(40, np.int32), out(40, "int32")
    run_clean(copy, x, y, 40)
    assert y.data.tolist() == [32] * 32 + [8] * 8
    assert kinds(run(copy, x, y, 41)) == ["out-of-bounds"]


def test_atomic_sums_of_floats_follow_the_order_of_the_threads():
    """Half of the threads meet at one address, and the others in pairs."""

    def body(x, y, t):
        found = pto.atomic_add(pto.addptr(y, t % 2 * (t // 4)), pto.load(x, t))
        pto.store(found, y, t + 32)

    x = np.float32(10.0 ** np.random.RandomState(0).uniform(-4, 4, 128))
    y, expected = Buffer("y", np.ones(160, "f4"), "inout"), np.ones(160, "f4")
    run_clean(in_threads(body, (128, 1, 1), FLOATS, FLOATS), x, y)
    for t in range(128):
        expected[t + 32] = expected[t % 2 * (t // 4)]
        expected[t % 2 * (t // 4)] += x[t]
    np.testing.assert_array_equal(y.data, expected)


def test_atomics_of_many_threads_and_cores_make_a_histogram():
    def body(x, y, t):
        pto.atomic_add(pto.addptr(y, pto.load(x, t)), t)

    bins, y = X % 5, Buffer("y", np.zeros(5, np.int32), "inout")
    run_clean(in_threads(body), bins, y, grid=3)
    np.testing.assert_array_equal(y.data, 3 * np.bincount(bins, np.arange(64)))


def test_the_scalar_pipe_has_atomics_too():
    @kernel
    def tickets(counter: INTS, y: INTS):
        pto.st_dev(y, pto.get_block_idx(), pto.atomic_add(counter, pto.i32(1)))

    y = out(4, "int32")
    run_clean(tickets, Buffer("counter", np.zeros(1, np.int32), "inout"), y, grid=4)
    assert sorted(y.data) == [0, 1, 2, 3]


@pytest.mark.parametrize("barrier", [True, False])
def test_warps_need_a_barrier_to_share_ub(barrier):
    def body(x, y, t):
        pto.store(pto.load(x, t), shared(), t)
        if barrier:
            pto.syncthreads()
        pto.store(pto.load(shared(), 63 - t), y, t)

    y = out(64, "int32")
    assert kinds(run(in_threads(body), X, y)) == ([] if barrier else ["race"])
    np.testing.assert_array_equal(y.data, X[::-1])


def test_threads_may_all_store_one_value_but_not_different_ones():
    every = in_threads(lambda x, y, t: pto.store(pto.load(x, t), y, 0))
    run_clean(every, np.full(64, 7, np.int32), out(1, "int32"))
    assert kinds(run(every, X, out(1, "int32"))) == ["race"]


def test_undefined_ub_is_a_fault_only_in_the_threads_that_use_it():
    def chooser(limit):
        def body(x, y, t):
            pto.store(pto.select(t < limit, pto.load(shared(), t), t), y, t)

        return in_threads(body)

    run_clean(chooser(0), X, out(64, "int32"))
    (finding,) = run(chooser(3), X, out(64, "int32")).findings
    assert finding.kind == "uninitialised-read"
    assert "3 elements" in finding.message


def test_private_buffers_vectors_and_values_kept_between_launches():
    @kernel
    def scale(x: FLOATS, y: FLOATS, shift: pto.i32):
        kept = pto.alloc_buffer((2,), pto.f32)
        with pto.simt(4, 1, 1):
            pto.store(pto.load(x, pto.get_tid_x() * 2, contiguous=2), kept, 0)
        with pto.simt(4, 1, 1):
            t, own = pto.get_tid_x(), pto.alloc_buffer((6,), pto.f32)
            for index in range(5):
                pto.store(pto.load(x, index), own, index)
            factor = pto.Vec(pto.f32, 2, init=pto.load(kept, 1))
            pto.store(pto.load(own, t + shift, contiguous=2) * factor, y, t * 2)

    x, y = np.arange(8, dtype=np.float32), out((4, 2), "float32")
    run_clean(scale, x, y, 0)
    np.testing.assert_array_equal(y.data, np.stack([x[:4], x[1:5]], axis=1) * x[1::2, None])
    assert kinds(run(scale, x, y, 1)) == ["uninitialised-read"]
    assert kinds(run(scale, x, y, 2)) == ["out-of-bounds"]


def test_the_clock_is_unsupported_by_name():
    clock = in_threads(lambda x, y, t: pto.store(pto.get_clock32(), y, t))
    (finding,) = run(clock, X, out(64, "int32")).findings
    assert finding.kind == "unsupported"
    assert "pto.get_clock32" in finding.message
