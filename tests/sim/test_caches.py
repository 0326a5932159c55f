"""The scalar unit's data cache: lines that two writers share, and a missing dcci."""

import random

import numpy as np
import pytest
from micro import Kernel
from support import run

from harness.sim import Buffer

SHARED, NOT_WRITTEN_BACK, STALE = "same cache line", "only to its data cache", "fetched before"
STEPS = {
    "store": lambda k, at: k.put("z", at, 7),
    "load": lambda k, at: k.get("z", at),
    "st_dev": lambda k, at: k.put_past_cache("z", at, 7),
    "ld_dev": lambda k, at: k.get("z", at, "ld_dev"),
    "dma_out": lambda k, at: k.copy_out(0, "z", at, 1),
    "dma_in": lambda k, at: k.copy_in("z", at, 64, 1),
    "dcci": lambda k, at: k.flush("z", at),
    "dcci_all": lambda k, at: k.flush("z"),
    "dcci_ub": lambda k, at: k.flush("z", at, "UB"),
    "barrier": lambda k, at: k.barrier(),
}


def start():
    k = Kernel("x", "z")
    k.copy_in("x", 0, 0, 8)
    k.barrier()
    return k


def write(k, steps):
    for step in filter(None, steps.split(", ")):
        name, _, at = step.partition(" ")
        STEPS[name](k, int(at or 0))


def observe(program, **options):
    z = Buffer("z", np.zeros(4096, np.int32), "inout")
    return run(program, np.arange(8, dtype=np.int32), z, **options), z.data.tobytes()


def check(k, words, grid=1):
    (fast, _), (plain, _) = (observe(k.load(), grid=grid, batching=fast) for fast in (True, False))
    assert fast.findings == plain.findings
    assert [(f.kind, words in f.message) for f in fast.findings] == [("race", True)] * bool(words)
    return fast


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("store 0, load 0, store 1", ""),
        ("store 0, barrier, dma_out 15", SHARED),
        ("store 0, barrier, dma_out 16", ""),
        ("store 0, dcci 9, barrier, dma_out 15", ""),
        ("store 0, barrier, dcci 0, dma_out 15", SHARED),
        ("dma_out 15, store 0", SHARED),
        ("dma_out 15, barrier, store 0", ""),
        ("load 1, barrier, dma_out 15, barrier, store 0", SHARED),
        ("store 0, st_dev 1", SHARED),
        ("st_dev 1, store 0", ""),
        ("store 0, ld_dev 0", NOT_WRITTEN_BACK),
        ("store 0, barrier, dma_in 0", NOT_WRITTEN_BACK),
        ("store 0, barrier, dma_in 1", ""),
        ("store 0, dcci 16, barrier, dma_in 0", NOT_WRITTEN_BACK),
        ("store 0, dcci_ub 0, barrier, dma_in 0", NOT_WRITTEN_BACK),
        ("store 0, dcci_all, barrier, dma_in 0", ""),
        ("load 1, dma_out 0, barrier, load 0", STALE),
        ("dma_out 0, load 1, barrier, load 0", STALE),
        ("load 1, dma_out 0, barrier, load 2", ""),
        ("load 1, dma_out 0, barrier, dcci 0, load 0", ""),
        ("load 1, dma_out 0, barrier, ld_dev 0", ""),
        ("store 0, dma_out 0", "nothing orders the two"),
    ],
)
def test_one_core(steps, words):
    k = start()
    write(k, steps)
    check(k, words)


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize(
    ("first", "early", "second", "words"),
    [
        ("store 0", "", "load 0", NOT_WRITTEN_BACK),
        ("store 0, dcci 0", "", "load 0", ""),
        ("store 0, dcci 0", "load 1", "load 0", STALE),
        ("store 0, dcci 0", "load 1", "dcci 0, load 0", ""),
        ("store 0", "", "store 1", SHARED),
        ("store 0, dcci 0", "", "store 1", ""),
        ("store 0, dcci 0", "dma_out 1", "", SHARED),
        ("st_dev 0", "st_dev 1", "ld_dev 0", ""),
    ],
)
def test_two_cores_that_meet(first, early, second, words, writer):
    k = start()
    block = k.value("pto.get_block_idx")
    for predicate, steps in (("eq", first), ("ne", early)):
        with k.when(predicate, block, writer):
            write(k, steps)
    k.barrier()
    k.lines += ["pto.set_cross_block <PIPE_MTE3>, 1", "pto.wait_cross_block <PIPE_MTE2>, 1"]
    with k.when("ne", block, writer):
        write(k, second)
    check(k, words, grid=2)


@pytest.mark.parametrize(
    ("step", "spacing", "words"),
    [("store", 1, SHARED), ("store", 15, SHARED), ("store", 16, ""), ("st_dev", 1, "")],
)
def test_each_block_stores_a_word(step, spacing, words):
    k = start()
    STEPS[step](k, k.arith("muli", k.value("pto.get_block_idx"), spacing))
    assert check(k, words, grid=40).batched


@pytest.mark.parametrize(("count", "words"), [(320, ""), (321, SHARED)])
def test_loops_of_scalar_stores_run_in_batches(count, words):
    k = start()
    first = k.arith("muli", k.value("pto.get_block_idx"), count)
    with k.loop(count) as index:
        k.put("z", k.arith("addi", first, index), index)
    assert check(k, words, grid=2).batched >= 300


def test_batches_change_nothing():
    rng, outcomes = random.Random(0), []
    for number in range(120):
        k, grid = start(), rng.choice([1, 1, 2, 9])
        trips = rng.choice([1, 12, 20])
        first = k.arith("muli", k.value("pto.get_block_idx"), rng.choice([20, 24, 320]))
        for _ in range(rng.randint(1, 3)):
            with k.loop(trips) as index:
                at = k.arith("addi", first, k.arith("muli", index, rng.choice([1, 2, 16])))
                for name in rng.choices([*STEPS, "store", "load"], k=rng.randint(1, 2)):
                    STEPS[name](k, k.arith("addi", at, rng.choice([0, 0, 1, 700])))
            write(k, rng.choice(["", "barrier", "dcci_all, barrier"]))
        program = k.load()
        (fast, values), (plain, plain_values) = (
            observe(program, grid=grid, batching=fast) for fast in (True, False)
        )
        assert (fast.findings, values) == (plain.findings, plain_values), number
        outcomes.append(fast)
    assert sum(each.batched > 0 and not each.findings for each in outcomes) >= 10
    assert sum(each.batched > 0 and bool(each.findings) for each in outcomes) >= 10
