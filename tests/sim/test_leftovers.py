"""State that would reach the next kernel, and sync that the hardware cannot hold."""

import numpy as np
import pytest
from micro import Kernel
from support import kinds, out, run, run_clean

X = np.arange(64, dtype=np.int32)


def loop_size(k, outer, inner):
    k.line(f"pto.set_loop_size_outtoub {k.int(outer)}, {k.int(inner)} : i64, i64")


STATES = {
    "flag 3 from PIPE_V": (lambda k: k.set("V", "MTE2", 3), lambda k: k.wait("V", "MTE2", 3)),
    "atomic mode": (
        lambda k: k.lines.extend(["pto.set_atomic_s32", "pto.set_atomic_add"]),
        lambda k: k.line("pto.set_atomic_none"),
    ),
    "buffer 4": (
        lambda k: k.line('pto.get_buf "PIPE_V", 4, 0'),
        lambda k: k.line('pto.rls_buf "PIPE_V", 4, 0'),
    ),
    "loop mode": (lambda k: loop_size(k, 1, 2), lambda k: loop_size(k, 1, 1)),
}


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("first_to_forget", [0, 1, 9, 30])
def test_state_that_some_blocks_leave(state, first_to_forget):
    k, (enter, leave) = Kernel("x"), STATES[state]
    enter(k)
    with k.when("slt", k.value("pto.get_block_idx"), first_to_forget):
        leave(k)
    fast, plain = (run(k.text(), X, grid=30, batching=fast) for fast in (True, False))
    assert (fast.findings, fast.completed, fast.batched > 0) == (plain.findings, True, True)
    assert len(fast.findings) == (first_to_forget < 30)
    for finding in fast.findings:
        assert finding.kind == "leftover-state"
        assert state in finding.message
        assert finding.message.endswith(f"on block {first_to_forget}")


def mixed(cube, vector):
    k = Kernel("x")
    for kind, body in (("cube", cube), ("vector", vector)):
        with k.nested(f"pto.section.{kind}"):
            body(k)
    return k.text().replace(", pto.kernel_kind = #pto.kernel_kind<vector>", "")


def signals(sets, waits, answered=False, waiting_cores=2):
    def cube(k):
        with k.loop(sets):
            k.lines += [f"pto.set_intra_block <PIPE_FIX>, {n}" for n in (1, 17)]
            k.lines += [f"pto.wait_intra_block <PIPE_FIX>, {n}" for n in (2, 18) if answered]

    def vector(k):
        with k.when("slt", k.value("pto.get_subblock_idx"), waiting_cores), k.loop(waits):
            k.line("pto.wait_intra_block <PIPE_V>, 1")
            k.line("pto.set_intra_block <PIPE_V>, 2" if answered else "")

    return mixed(cube, vector)


@pytest.mark.parametrize(
    ("kernel", "expected", "words"),
    [
        (signals(15, 15), [], ""),
        (signals(40, 40, answered=True), [], ""),
        (signals(1, 1, waiting_cores=1), [], ""),
        (signals(3, 2), ["leftover-state"], "semaphore 1 from the cube core"),
        (signals(1, 0), ["leftover-state"], "semaphore 1 from the cube core"),
        (signals(16, 16), ["deadlock"], "15 sets are pending"),
    ],
    ids=["full", "answered", "idle core", "one over", "no wait", "overflow"],
)
def test_semaphores_in_a_block(kernel, expected, words):
    outcome = run(kernel, X)
    assert kinds(outcome) == expected
    assert all(words in finding.message for finding in outcome.findings)


def meeting(setting, waiting, rounds=1):
    k = Kernel("x")
    block = k.value("pto.get_block_idx")
    with k.loop(rounds):
        with k.when("slt", block, setting):
            k.line("pto.set_cross_block <PIPE_MTE3>, 1")
        with k.when("slt", block, waiting):
            k.line("pto.wait_cross_block <PIPE_MTE2>, 1")
    return k.text()


@pytest.mark.parametrize(
    ("kernel", "grid", "expected"),
    [
        (meeting(4, 4, rounds=40), 4, []),
        (meeting(4, 3), 4, ["leftover-state"]),
        (meeting(3, 0), 4, ["leftover-state"]),
        (meeting(99, 99), 72, []),
        (meeting(99, 99), 73, ["deadlock"]),
    ],
    ids=["rounds", "one never waits", "one never sets", "every core", "more blocks than cores"],
)
def test_flags_across_the_grid(kernel, grid, expected):
    assert kinds(run(kernel, X, grid=grid)) == expected


@pytest.mark.parametrize(("releaser", "expected"), [("MTE2", ["deadlock"]), ("MTE3", [])])
def test_a_second_set_waits_until_the_first_is_taken(releaser, expected):
    """In the program, each set has its wait before the next. But PIPE_V is held up."""
    k = Kernel("x")
    k.wait(releaser, "V", 1)
    k.order("MTE2", "V")
    k.order("MTE2", "V")
    k.set(releaser, "V", 1)
    outcome = run(k.load(), X)
    assert kinds(outcome) == expected
    assert all("still pending" in finding.message for finding in outcome.findings)


@pytest.mark.parametrize(
    "steps",
    [
        ["rls V 0"],
        ["get V 0", "get MTE2 0", "rls MTE2 0", "rls V 0"],
        ["get V 0", "rls MTE2 0"],
        ["get V 0", "rls V 1"],
    ],
)
def test_buffer_ids_come_in_pairs(steps):
    k = Kernel("x")
    for verb, pipe, mode in map(str.split, steps):
        k.line(f'pto.{verb}_buf "PIPE_{pipe}", 2, {mode}')
    assert kinds(run(k.load(), X)) == ["deadlock"]


def test_a_buffer_id_does_not_order_a_pipe_after_itself():
    def kernel(barrier):
        k = Kernel("x", "y")
        k.copy_in("x", 0, 0, 64)
        k.barrier()
        for source in (0, 8):
            with k.holding("MTE3", 1):
                k.copy_out(source, "y", 0, 8)
            if barrier:
                k.barrier("MTE3")
        return k.load()

    run_clean(kernel(barrier=True), X, out(8, "i4"))
    assert kinds(run(kernel(barrier=False), X, out(8, "i4"))) == ["race"]
