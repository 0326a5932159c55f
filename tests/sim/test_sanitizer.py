import numpy as np
import pytest
from micro import Kernel
from support import kinds, out, run, run_clean

from harness.explain.transfers import TransferLog
from harness.sim import Buffer

X = np.arange(1, 4097, dtype=np.int32)


def messages(k, *args, **options):
    return [finding.message for finding in run(k.load(), *args, **options).findings]


def test_a_wait_may_come_before_its_set():
    k = Kernel("x", "y")
    k.wait("V", "MTE3")
    k.copy_out(64, "y", 0, 64)
    k.wait("MTE2", "V")
    k.add(0, 0, 64)
    k.set("V", "MTE3")
    k.copy_in("x", 0, 0, 64)
    k.set("MTE2", "V")
    y = out(64, "i4")
    run_clean(k.load(), X, y)
    assert (y.data == 2 * X[:64]).all()


def test_queued_work_keeps_the_registers_of_its_issue():
    k = Kernel("x", "y")
    k.wait("S", "MTE2")
    k.copy_in("x", 0, 0, 1, pad=5)
    k.copy_in("x", 0, 8, 1, pad=6)
    k.set("S", "MTE2")
    k.barrier()
    k.copy_out(0, "y", 0, 16)
    y = out(16, "i4")
    run_clean(k.load(), X, y)
    assert y.data.tolist() == [1, *[5] * 7, 1, *[6] * 7]


def test_a_fault_in_queued_work_names_its_own_op():
    k = Kernel("x")
    k.wait("V", "MTE2")
    k.copy_in("x", 4090, 0, 64)
    k.set("V", "MTE2")
    (finding,) = run(k.load(), X).findings
    assert (finding.kind, finding.op) == ("out-of-bounds", "pto.copy_gm_to_ubuf")
    assert k.text().splitlines()[finding.ir_lines[0] - 1].startswith(finding.op)


def test_two_pipes_that_wait_for_each_other():
    k = Kernel("x")
    k.wait("V", "MTE2")
    k.set("MTE2", "V")
    k.wait("MTE2", "V")
    k.set("V", "MTE2")
    (message,) = messages(k, X)
    assert "PIPE_V waits" in message
    assert "PIPE_MTE2 waits" in message


def test_a_barrier_stalls_the_issue_of_a_later_set():
    k = Kernel("x")
    k.wait("V", "MTE2")
    k.barrier()
    k.set("V", "MTE2")
    assert kinds(run(k.load(), X)) == ["deadlock"]


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (lambda k: k.order("MTE2", "MTE3"), []),
        (lambda k: (k.order("MTE2", "V"), k.order("V", "MTE3")), []),
        (lambda k: k.order("MTE2", "S"), []),
        (lambda k: k.barrier(), []),
        (lambda k: None, ["race"]),
        (lambda k: k.barrier("MTE2"), ["race"]),
        (lambda k: k.order("MTE3", "MTE2"), ["race"]),
        (lambda k: (k.order("V", "MTE3"), k.order("MTE2", "V")), ["race"]),
    ],
)
def test_what_orders_a_store_after_a_load(between, expected):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 64)
    between(k)
    k.copy_out(0, "y", 0, 64)
    assert kinds(run(k.load(), X, out(64, "i4"))) == expected


@pytest.mark.parametrize(
    ("number", "mode", "expected"), [(3, 0, []), (4, 0, ["race"]), (3, 1, ["race"])]
)
def test_buffer_ids(number, mode, expected):
    k = Kernel("x", "y")
    with k.holding("MTE2", 3):
        k.copy_in("x", 0, 0, 64)
    with k.holding("MTE3", number, mode):
        k.copy_out(0, "y", 0, 64)
    assert kinds(run(k.load(), X, out(64, "i4"))) == expected


@pytest.mark.parametrize(
    ("at", "barrier", "racy"), [(8, False, True), (8, True, False), (16, False, False)]
)
def test_two_stores_of_one_pipe(at, barrier, racy):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 64)
    k.barrier()
    k.copy_out(0, "y", 0, 16)
    if barrier:
        k.barrier("MTE3")
    k.copy_out(0, "y", at, 16)
    found = messages(k, X, out((4, 8), "i4"))
    assert ["writes y[1, 0] to y[1, 7]" in message for message in found] == [True] * racy


def test_interleaved_rows_do_not_race():
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 8, rows=4, strides=(8, 16))
    k.barrier()
    k.copy_in("x", 0, 8, 8, rows=4, strides=(8, 16))
    k.copy_out(0, "y", 0, 8, rows=4, strides=(8, 16))
    run_clean(k.load(), X, out(32, "i4"))


@pytest.mark.parametrize("load_first", [False, True])
@pytest.mark.parametrize(("lanes", "expected"), [(16, []), (17, ["race"])])
def test_a_vector_load_races_only_in_lanes_that_are_used(lanes, expected, load_first):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 64)
    k.barrier()
    steps = [lambda: k.add(0, 0, 128, lanes), lambda: k.copy_in("x", 16, 16, 48)]
    for step in steps[::-1] if load_first else steps:
        step()
    k.barrier()
    k.copy_out(128, "y", 0, lanes)
    y = Buffer("y", np.zeros(lanes, "i4"), "inout")
    assert kinds(run(k.load(), X, y)) == expected
    assert (y.data == 2 * X[:lanes]).all()


@pytest.mark.parametrize(
    ("fence", "lanes", "expected"),
    [("VST_VLD", 64, []), ("VLD_VST", 64, ["race"]), (None, 33, ["race"]), (None, 32, [])],
)
def test_a_load_after_a_store_in_one_vector_scope(fence, lanes, expected):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 64)
    k.barrier()
    with k.nested("pto.vecscope"):
        k.add(0, 0, 64, scope=False)
        k.line(f'pto.mem_bar "{fence}"' if fence else "")
        k.add(32, 32, 128, lanes, scope=False)
    k.barrier()
    k.copy_out(128, "y", 0, lanes)
    assert kinds(run(k.load(), X, out(64, "i4"))) == expected
    run_clean(k.text(), X, out(64, "i4"))  # ptoas adds what is missing


def test_scalar_stores_need_a_flag_too():
    def kernel(waits):
        k = Kernel("y")
        k.put("ub", 0, 7)
        if waits:
            k.order("S", "MTE3")
        k.copy_out(0, "y", 0, 1)
        return k.load()

    run_clean(kernel(waits=True), out(1, "i4"))
    assert kinds(run(kernel(waits=False), out(1, "i4"))) == ["race"]


@pytest.mark.parametrize("grid", [2, 40])
@pytest.mark.parametrize("step", [8, 6])
def test_blocks_that_write_the_same_bytes(grid, step):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 8)
    k.barrier()
    k.copy_out(0, "y", k.arith("muli", k.value("pto.get_block_idx"), step), 8)
    found = messages(k, X, out(8 * grid, "i4"), grid=grid)
    expected = "of block 1 writes y[6] to y[7]"
    assert [expected in each and "of block 0" in each for each in found] == [True] * (step < 8)


def test_the_last_block_writes_what_an_earlier_one_read():
    k = Kernel("y")
    k.copy_in("y", 0, 0, 8)
    k.barrier()
    with k.when("eq", k.value("pto.get_block_idx"), 2):
        k.copy_out(0, "y", 0, 8)
    assert kinds(run(k.load(), Buffer("y", X.copy(), "inout"), grid=3)) == ["race"]


def test_one_buffer_as_two_arguments():
    def kernel(shift):
        k = Kernel("x", "y")
        k.copy_in("x", 0, 0, 8)
        k.barrier()
        k.copy_out(0, "y", shift, 8)
        k.copy_in("x", 16, 8, 8)
        return k.load()

    both = Buffer("y", X.copy(), "inout")
    run_clean(kernel(8), both, both)
    assert both.data[8:16].tolist() == X[:8].tolist()
    assert kinds(run(kernel(16), both, both)) == ["race"]


def test_a_write_to_an_input_leaves_the_array_alone():
    k = Kernel("x")
    k.put("x", 9, 0)
    x = X.reshape(-1, 8).copy()
    (finding,) = run(k.load(), x).findings
    assert (finding.kind, finding.buffer) == ("input-modified", "x0")
    assert "x0[1, 1]" in finding.message
    assert x[1, 1] == 10


@pytest.mark.parametrize("use", ["the address", "the condition", "a bound", "y[0]", None])
def test_undefined_scalars(use):
    k = Kernel("x", "y")
    zero = k.arith("muli", k.get("ub", 0), 0)
    if use == "the address":
        k.copy_in("x", zero, 64, 8)
    elif use == "y[0]":
        k.put("y", 0, zero)
    elif use:
        with k.loop(zero) if use == "a bound" else k.when("eq", zero, 0):
            pass
    outcome = run(k.load(), X, out(1, "i4"))
    assert outcome.completed
    assert [use in finding.message for finding in outcome.findings] == [True] * bool(use)


def test_undefined_bytes_that_are_overwritten_do_not_count():
    k = Kernel("x", "y")
    k.copy_out(0, "y", 0, 8)
    k.barrier()
    k.copy_in("x", 0, 0, 8)
    k.barrier()
    k.copy_out(0, "y", 0, 8)
    run_clean(k.load(), X, out(8, "i4"))


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        ({"to": 2}, "misaligned", "UB byte 8"),
        ({"rows": 2, "strides": (8, 10)}, "misaligned", "steps 40 bytes"),
        ({"rows": 1 << 21}, "bad-field", "n_burst = 2097152"),
        ({"rows": 2, "strides": (-8, 8)}, "bad-field", "negative GM stride"),
        ({"at": -1}, "out-of-bounds", "1 element before the start of x0"),
    ],
)
def test_faults_of_a_burst(fields, kind, words):
    k = Kernel("x")
    k.copy_in("x", **{"at": 0, "to": 0, "length": 8} | fields)
    outcome = run(k.load(), X)
    assert (kinds(outcome), outcome.completed) == ([kind], False)
    assert words in outcome.findings[0].message


def test_findings_are_capped_and_each_is_said_once():
    k = Kernel("x")
    with k.loop(3):
        for at in range(40):
            k.put("x", at, 0)
    lines = [finding.ir_lines for finding in run(k.load(), X).findings]
    assert len(set(lines)) == len(lines) == 12


def test_the_log_of_transfers_and_the_tile_shape():
    k = Kernel("x", "y")
    k.copy_in("x", 8, 0, 8, rows=3, strides=(16, 8))
    k.barrier()
    k.copy_out(0, "y", 4, 8, rows=3, strides=(32, 8))
    log = TransferLog()
    outcome = run_clean(k.load(), X, out((3, 32), "i4"), listener=log)
    load, store = log.transfers
    assert (load.op, str(load.sources[0])) == (
        "pto.copy_gm_to_ubuf",
        "x0 + 32: 3 (stride 64) x 32 bytes",
    )
    assert [store.destinations[0].covers(byte) for byte in (15, 16, 48, 144)] == [
        False,
        True,
        False,
        True,
    ]
    assert outcome.tiles == {"y": (3, 8)}
