"""Kernels whose cores wait for each other, through the real ptoas."""

import numpy as np
import pytest
from micro import Kernel
from support import kinds, out, run, run_clean

X = np.arange(1, 9, dtype=np.int32)


def mixed(cube_signals, wait):
    """The cube core writes z, and each vector core then copies it to its own part of y."""
    k = Kernel("x", "z", "y")
    with k.nested("pto.section.cube"):
        k.put("z", 0, k.get("x", 6))
        k.flush("z")
        for line in cube_signals:
            k.line(line)
    with k.nested("pto.section.vector"):
        k.line(wait)
        k.copy_in("z", 0, 0, 1)
        k.order("MTE2", "MTE3")
        k.copy_out(0, "y", k.value("pto.get_subblock_idx"), 1)
    return k.text().replace(", pto.kernel_kind = #pto.kernel_kind<vector>", "")


HARD = "#pto.sync_all_mode<hard>"
DRAIN = "pto.barrier <PIPE_ALL>"
FIRST, SECOND = (f"pto.set_intra_block <PIPE_FIX>, {number}" for number in (3, 19))
WAIT = "pto.wait_intra_block <PIPE_MTE2>, 3"


@pytest.mark.parametrize(
    ("signals", "wait", "expected", "words"),
    [
        ([DRAIN, FIRST, SECOND], WAIT, [], ""),
        ([DRAIN, "pto.sync.set <PIPE_FIX>, 2"], "pto.sync.wait <PIPE_MTE2>, 2", [], ""),
        ([DRAIN, FIRST], WAIT, ["deadlock"], "semaphore 3 from the cube core to vector core 1"),
        ([DRAIN, FIRST, SECOND], WAIT.replace("MTE2", "V"), ["race"], "PIPE_S of the cube core"),
    ],
)
def test_the_cube_hands_over_to_both_vector_cores(signals, wait, expected, words):
    y = out(2, "i4")
    outcome = run(mixed(signals, wait), X, out(1, "i4", "z"), y)
    assert [finding.kind for finding in outcome.findings[:1]] == expected
    assert all(words in finding.message for finding in outcome.findings[:1])
    assert expected or y.data.tolist() == [7, 7]


def exchange(*lines, unless=-1):
    """Each block writes its own element, and then reads that of the next block."""
    k = Kernel("x", "z", "y")
    block = k.value("pto.get_block_idx")
    for source, at, target in (("x", block, "z"), ("z", None, "y")):
        if at is None:
            at = k.arith("remsi", k.arith("addi", block, 1), 8)
            with k.when("ne", block, unless):
                k.lines += lines
        k.copy_in(source, at, 0, 1)
        k.order("MTE2", "MTE3")
        k.copy_out(0, target, block, 1)
        k.barrier()
    return k


@pytest.mark.parametrize(
    "lines",
    [
        ["pto.set_cross_block <PIPE_MTE3>, 1", "pto.wait_cross_block <PIPE_MTE2>, 1"],
        ["pto.set_cross_block <PIPE_MTE3>, 1", "pto.wait_cross_block <PIPE_MTE2>, 1"] * 3,
        [f"pto.syncall() mode = {HARD}, core_type = #pto.sync_core_type<aiv_only>"],
    ],
)
def test_all_blocks_meet(lines):
    z, y = out(8, "i4", "z"), out(8, "i4")
    run_clean(exchange(*lines).text(), X, z, y, grid=8)
    assert y.data.tolist() == np.roll(X, -1).tolist()
    assert "deadlock" in kinds(run(exchange(*lines, unless=5).text(), X, z, y, grid=8))


def test_blocks_that_do_not_meet():
    outcome = run(exchange().text(), X, out(8, "i4", "z"), out(8, "i4"), grid=8)
    assert "race" in kinds(outcome)
