"""The machine follows the record of its target, and has no numbers or rules of its own."""

from dataclasses import replace

import numpy as np
import pytest
from micro import Kernel
from support import kinds, load, out, run, run_clean

from harness.results import ARCHS
from harness.sim.definitions import OpTable
from harness.sim.ops import common, micro
from harness.sim.targets import A3, A5, TARGETS

X = np.arange(4096, dtype="i4")


def through_ub(at=0):
    k = Kernel("x", "y")
    k.copy_in("x", 0, at, 64)
    k.barrier()
    k.copy_out(at, "y", 0, 64)
    return k


def dependent_adds(times=2, barrier=False):
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 64)
    k.order("MTE2", "V")
    with k.loop(times):
        k.add(0, 0, 0)
        if barrier:
            k.line("pto.barrier <PIPE_V>")
    k.order("V", "MTE3")
    k.copy_out(0, "y", 0, 64)
    return k


def last_flag():
    k = through_ub()
    for verb in ("set", "wait"):
        k.line(f"pto.{verb}_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]")
    return k


def a_line_for_each_block():
    k = Kernel("x", "y")
    k.put("y", k.arith("muli", k.value("pto.get_block_idx"), 16), 1)
    return k


def all_blocks_meet():
    k = Kernel("x", "y")
    k.line("pto.set_cross_block <PIPE_MTE3>, 0")
    k.line("pto.wait_cross_block <PIPE_MTE3>, 0")
    return k


def outcome_on(target, kernel, grid=1, **options):
    return run(kernel.load(target), X, out(64, "i4"), grid=grid, **options)


@pytest.mark.parametrize(
    ("kernel", "grid", "change", "kind", "words"),
    [
        (through_ub(50 * 1024), 1, {"memory_kib": A3.memory_kib}, "out-of-bounds", "192 KiB"),
        (through_ub(), 1, {"memory_kib": {"l1": 512}}, "unsupported", "in UB"),
        (through_ub(8), 1, {"block_bytes": 64}, "misaligned", "multiple of 64"),
        (through_ub(), 1, {"pipes": {"vector": ("S", "MTE2")}}, "illegal-op", "PIPE_MTE3"),
        (dependent_adds(), 1, {"ops": OpTable(common, micro)}, "unsupported", "lacks pto.plt_b32"),
        (dependent_adds(), 1, {"unordered_in_local_memory": {"V"}}, "race", "barrier on PIPE_V"),
        (last_flag(), 1, {"flag_id_bits": 2}, "bad-field", "its 2 bits"),
        (a_line_for_each_block(), 2, {"cache_line_bytes": 128}, "race", "128-byte line"),
        (all_blocks_meet(), 50, {"cube_cores": A3.cube_cores}, "deadlock", "more than 48"),
    ],
)
def test_a_sound_program_fails_on_another_record(kernel, grid, change, kind, words):
    assert outcome_on(A5, kernel, grid).findings == ()
    outcome = outcome_on(replace(A5, **change), kernel, grid)
    assert kinds(outcome) == [kind]
    assert words in f"{outcome.findings[0].message} {outcome.findings[0].hint}"


def test_stores_race_only_on_a_pipe_that_does_not_order_them():
    k = through_ub()
    k.copy_out(0, "y", 0, 64)
    assert kinds(outcome_on(A5, k)) == ["race"]
    assert kinds(outcome_on(replace(A5, unordered_in_gm=frozenset()), k)) == []


@pytest.mark.parametrize(("times", "barrier"), [(1, False), (3, True)])
def test_an_unordered_pipe_accepts_an_op_in_place_and_a_barrier(times, barrier):
    target, y = replace(A3, name=A5.name, ops=A5.ops), out(64, "i4")
    run_clean(dependent_adds(times, barrier).load(target), X, y)
    assert (y.data == X[:64] << times).all()


@pytest.mark.parametrize(("barrier", "found"), [(True, []), (False, ["race"])])
def test_a_batch_follows_the_record_too(barrier, found):
    k = Kernel("x", "y")
    with k.loop(len(X), 64) as at:
        k.copy_in("x", at, 0, 64)
        k.order("MTE2", "V")
        k.add(0, 0, 64)
        if barrier:
            k.line("pto.barrier <PIPE_V>")
        k.add(64, 0, 128)
        k.order("V", "MTE3")
        k.copy_out(128, "y", at, 64)
        k.order("MTE3", "MTE2")
    program = k.load(replace(A5, unordered_in_local_memory=A3.unordered_in_local_memory))
    batched, plain = (run(program, X, out(len(X), "i4"), batching=on) for on in (True, False))
    assert batched.batched > 0
    assert (kinds(batched), batched.findings) == (found, plain.findings)


def test_a3_has_the_common_ops_and_no_micro_op():
    assert tuple(TARGETS) == ARCHS
    k, y = Kernel("y"), out(1, "i4")
    k.put("y", 0, 7)
    run_clean(load(k.text().replace("a5", "a3"), target=A3), y)
    assert y.data[0] == 7
    outcome = run(load(through_ub().text().replace("a5", "a3"), target=A3), X, out(64, "i4"))
    assert [each.op for each in outcome.findings] == ["pto.copy_gm_to_ubuf", "pto.copy_ubuf_to_gm"]
