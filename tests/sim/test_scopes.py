"""Every kind of mem_bar, inside one vector scope."""

from functools import partial

import numpy as np
import pytest
from micro import MASK, UB, VREG, Kernel
from support import kinds, out, run, run_clean

X = np.arange(1, 257, dtype=np.int32)
CONTESTED, RESULT, OTHER = 0, 64, 128
WIDE_BARRIERS = {
    "VV_ALL": ["VST_VLD", "VLD_VST", "VST_VST"],
    "VS_ALL": ["VST_LD", "VLD_ST", "VST_ST"],
    "SV_ALL": ["ST_VLD", "LD_VST", "ST_VST"],
}
PAIRS = {pair: wide for wide, pairs in WIDE_BARRIERS.items() for pair in pairs}


def load(k, at):
    return k.value(f"pto.vlds {k.ub(at)}[{k.int(0, 'index')}] : {UB}, index -> {VREG}")


def store(k, vector, at):
    mask = k.value(f'pto.pset_b32 "PAT_ALL" : {MASK}')
    k.line(
        f"pto.vsts {vector}, {k.ub(at)}[{k.int(0, 'index')}], {mask} : {VREG}, {UB}, index, {MASK}"
    )


def filled(k, value):
    return k.value(f"pto.vbr {k.int(value, 'i32')} : i32 -> {VREG}")


def fence(k, kind):
    k.line(f'pto.mem_bar "{kind}"' if kind else "")


ACCESSES = {  # a load gives the step that keeps its value
    "VLD": lambda k, _: partial(store, k, load(k, CONTESTED), RESULT),
    "VST": lambda k, value: store(k, filled(k, value), CONTESTED),
    "LD": lambda k, _: partial(k.put, "ub", RESULT, k.get("ub", CONTESTED)),
    "ST": lambda k, value: k.put("ub", CONTESTED, value),
}


def scoped(body, stored=(0, 128), trips=1):
    k = Kernel("x", "y")
    with k.loop(trips) as index:
        k.copy_in("x", 0, 0, 256)
        k.barrier()
        with k.nested("pto.vecscope"):
            body(k)
        k.barrier()
        k.copy_out(stored[0], "y", k.arith("muli", index, 128), stored[1])
        k.barrier()
    return k


def found(k):
    fast, plain = (run(k.load(), X, out(20 * 128, "i4"), batching=fast) for fast in (True, False))
    assert fast.findings == plain.findings
    return fast


def two(pair, between):
    earlier, later = pair.split("_")

    def body(k):
        first = ACCESSES[earlier](k, -1)
        fence(k, between)
        for keep in filter(None, [first, ACCESSES[later](k, -2)]):
            keep()

    return body


@pytest.mark.parametrize("pair", PAIRS)
def test_each_pair_needs_its_own_barrier(pair):
    for between in (None, *PAIRS, *WIDE_BARRIERS):
        outcome = found(scoped(two(pair, between), trips=1 if between else 20))
        assert kinds(outcome) == ([] if between in (pair, PAIRS[pair]) else ["race"]), between
        assert all(f"mem_bar {pair} " in finding.hint for finding in outcome.findings)


@pytest.mark.parametrize("pair", PAIRS)
def test_contested_bytes_that_nothing_uses_do_not_count(pair):
    assert kinds(found(scoped(two(pair, None), stored=(OTHER, 64)))) == []


@pytest.mark.parametrize("pair", WIDE_BARRIERS["VV_ALL"])
def test_ptoas_adds_what_is_missing(pair):
    run_clean(scoped(two(pair, None)).text(), X, out(128, "i4"))


def in_place(k):
    k.add(CONTESTED, OTHER, CONTESTED, scope=False)


def through_a_barrier(k):
    """The second store waits for its load, and that for the first store."""
    store(k, filled(k, 5), CONTESTED)
    with k.loop(3):
        fence(k, "VST_VLD")
        in_place(k)


def through_other_bytes(k):
    """The last store waits for a load, that for a store, and that for the first load."""
    store(k, load(k, CONTESTED), RESULT)
    fence(k, "VST_VLD")
    k.add(RESULT, OTHER, CONTESTED, scope=False)


def through_a_loop(k):
    bounds = f"{k.int(0)} to {k.int(2)} step {k.int(1)}"
    carried = f"iter_args(%old = {load(k, CONTESTED)}) -> ({VREG})"
    with k.nested(f"%last = scf.for %n = {bounds} {carried} : i64"):
        k.line(f"scf.yield %old : {VREG}")
    store(k, "%last", CONTESTED)


def one_register_twice(k):
    vector = load(k, OTHER)
    store(k, vector, CONTESTED)
    store(k, vector, CONTESTED + 8)


def equal_values(k):
    store(k, filled(k, 5), CONTESTED)
    store(k, filled(k, 5), CONTESTED + 8)


def scalars(k):
    k.put("ub", CONTESTED, 5)
    k.put("ub", RESULT, k.get("ub", CONTESTED))


@pytest.mark.parametrize(
    "body",
    [
        in_place,
        through_a_barrier,
        through_other_bytes,
        through_a_loop,
        one_register_twice,
        equal_values,
        scalars,
    ],
)
def test_what_needs_no_barrier(body):
    assert kinds(found(scoped(body, trips=20))) == []
