"""Batches give the values and findings of plain execution, for sound and faulty kernels alike."""

import random
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from micro import MASK, UB, VREG, Kernel
from support import EventLog, kinds, out, run, run_clean

from benchmarks import large_kernels
from harness.sim import Buffer
from harness.sim.machine.batch import commit, in_order, loops

SIZE = 64 * 130


def random_kernel(rng):
    """A tiled pipeline, with a seeded share of the things that break batches or kernels."""

    def rarely(odd, usual, chance=0.08):
        return odd if rng.random() < chance else usual

    k = Kernel("x", "y", "z")
    trips, period = rng.randint(9, 60), rng.choice([1, 1, 1, 2, 3, 4, 5])
    length, rows = rng.choice([64, 64, 24, 19, 8]), rng.choice([1, 1, 2])
    grid = rarely(trips, rng.choice([1, 1, 1, 2]), 0.25)
    style = rng.choice(["flags", "flags", "buffers", "barriers"])
    a, b = 0, rng.choice([-(-length // 8) * 8, 1024]) if rows == period == 1 else 1024
    lead = rarely(rng.choice([1, 1, 2]), 0, 0.25)  # how far it prefetches
    block = k.value("pto.get_block_idx")

    def step(pipe, before):
        if style == "buffers":
            return rarely(nullcontext(), k.holding(pipe, rarely(2, 1, 0.03)))
        if style == "barriers":
            rarely(lambda: None, k.barrier)()
        elif before != pipe:
            rarely(lambda *_: None, k.order)(before, pipe)
        return nullcontext()

    def body(index):
        slot = k.arith("muli", k.arith("remsi", index, period), 128)
        here, there = k.arith("addi", slot, a), k.arith("addi", slot, b)
        ahead = k.arith("muli", k.arith("remsi", k.arith("addi", index, lead), period), 128)
        at = k.arith("muli", index, rarely(rng.choice([0, 32, 200]), 64 * rows))
        left = k.arith("subi", (trips - 1) * 64 * rows + rng.choice([8, -70]), at)
        size = rarely(k.arith("minsi", left, length), length, 0.25)
        with step("MTE2", rng.choice(["MTE3", "MTE3", "V"])):
            source = rarely(rng.choice("yz"), "x", 0.2)
            k.copy_in(
                source, k.arith("addi", at, rarely(64, 0)), ahead, size, rows, pad=rarely(7, None)
            )
        with step("V", "MTE2"):
            addend = rng.choice(
                [here, here, 2048, (k.int(index, "i32"),), rarely(there, here, 0.4)]
            )
            addend = rarely((k.int(k.get("x", index), "i32"),), addend)
            for row in range(0, 64 * rows, 64):
                places = k.arith("addi", here, row), k.arith("addi", there, row)
                k.add(places[0], addend, places[1], rarely(64, length))
        odd = rng.choice([("ne", index, trips // 2), ("slt", k.get("x", index), 990)])
        with step("MTE3", "V"), k.when(*rarely(odd, ("eq", 0, 0), 0.15)):
            target = rarely("x", rng.choice("yz"), 0.03)
            k.copy_out(there, target, at, rarely(64, size), rows)
        if rng.random() < 0.08:
            k.put("z", k.arith("subi", SIZE - 1, index), index)
        if rng.random() < 0.04:
            rng.choice([k.set, k.wait])("V", "MTE2", 3)

    k.copy_in("x", 0, 2048, 64)
    k.copy_in("x", 0, a, 256 * bool(lead))
    k.copy_in("x", 0, b, rarely(64, 0, 0.5))
    k.barrier()
    if grid == trips:
        body(block)
    else:
        with k.loop(trips) as index:
            body(k.arith("addi", index, k.arith("muli", block, rarely(0, trips, 0.2))))
    if rng.random() < 0.5:  # sees what the loop left in UB, and in the clocks
        rarely(k.barrier, lambda: k.order("V", "MTE2"), 0.5)()
        k.copy_in(rng.choice("yz"), (trips - rng.randint(1, 4)) * 64 * rows, 4096, 8)
        k.order("MTE2", "MTE3")
        k.copy_out(rng.choice([b, 4096]), "z", SIZE - 128, 8)
    return k.load(), grid


def random_passes(rng):
    """Loops that go over the same buffers, often in place, on cores that may not share them out."""
    k, risk = Kernel("x", "y", "z"), rng.choice([0, 0.1, 0.2])
    grid, trips = rng.choice([(1, 40), (1, 60), (2, 20), (6, 11), (12, 2), (24, 1)])
    block = k.value("pto.get_block_idx")
    longer = k.arith("minsi", k.arith("divsi", block, rng.randint(2, 9)), rng.choice([0, 1]))

    def risky(odd, usual):
        return odd if rng.random() < risk else usual

    def order(*pipes):
        risky(lambda *_: None, k.order)(*pipes)

    def body(index):
        at, target = k.arith("muli", k.arith("addi", start, index), 64), risky("y", "z")
        if rng.random() < 0.3:  # only one iteration writes what all read
            with k.when("eq", index, 0):
                k.copy_in("x", at, 1024, 64)
        if rng.random() < 0.4:  # all read the same
            k.copy_in("z", 64 * risky(rng.choice([1, 35]), 125), 3072, 64)
        k.copy_in(rng.choice([target, target, "x"]), at, 0, rng.choice([64, 64, 64, 32]))
        if risky(True, False):  # a race in GM alone
            k.copy_out(2048, target, at, 64)
        else:
            order("MTE2", "V")
            k.add(0, rng.choice([1024, 1024, 1024, 64]), 64)
            order("V", "MTE3")
            k.copy_out(64, target, k.arith("addi", at, risky(32, 0)), 64)
        order("MTE3", "MTE2")

    start = k.arith("muli", block, risky(0, trips + 1))
    for to in (0, 64, 1024, 2048):
        k.copy_in("x", 0, to, 64)
    k.barrier()
    for _ in range(rng.randint(1, 3)):
        with k.loop(k.arith("addi", longer, trips)) as index:
            body(index)
    if risk:
        with k.when("eq", block, rng.choice([0, grid - 1])):
            k.copy_out(2048, "z", 64 * 125, 64)
    return k.load(), grid


def random_accumulation(rng):
    """Sums in UB or in GM, with a seeded share of what may go wrong in a middle iteration."""

    def rarely(odd, usual, chance=0.1):
        return odd if rng.random() < chance else usual

    k = Kernel("x", "y", "z")
    grid, trips = rng.choice([(1, 60), (1, 120), (2, 55), (20, 2)])
    lanes, period, atomic = rng.choice([64, 64, 8, 20]), rng.choice([1, 1, 2]), rng.random() < 0.4
    total, second, third = (1024 + n * rng.choice([64, -(-lanes // 8) * 8]) for n in range(3))
    start = k.arith("muli", k.value("pto.get_block_idx"), trips)

    def order(*pipes):
        rarely(lambda *_: None, k.order)(*pipes)

    def set_atomic(kind):
        k.line(f"pto.set_ctrl {k.int(1 << 48 | kind << 6)} : i64")

    k.copy_in("x", 0, 1024, rarely(lanes, 256))
    k.barrier()
    set_atomic(4 * atomic)  # adds of int32
    with k.loop(trips) as index:
        at = k.arith("muli", k.arith("addi", start, index), rarely(80, 64))
        slot = k.arith("muli", k.arith("remsi", index, period), 64)
        short = k.arith("select", f"{k.arith('cmpi eq,', index, 51)}, {k.int(5)}", 64)
        k.copy_in("x", at, slot, rarely(short, 64))
        order("MTE2", "V")
        k.add(total, slot, rarely(third, total), lanes)
        if rng.random() < 0.5:  # it depends on the first sum
            k.add(second, total, second, lanes)
        with k.when(*rarely(("ne", index, 50), ("eq", 0, rng.choice([0, 1])))):
            k.add(third, rng.choice([second, slot, (k.int(index, "i32"),)]), total, lanes)
        order("V", "MTE2")
        if atomic or rng.random() < 0.5:
            order("V", "MTE3")
            shared = k.arith("muli", k.arith("remsi", index, rng.choice([1, 3])), rarely(32, 64))
            target = rarely("y", "z") if atomic else "y"
            for offset in rng.choice([[0], [0], [0, 0], [0, 8], [0, 512]])[: 1 + atomic]:
                place = k.arith("addi", rarely(at, shared, 0.3) if atomic else at, offset)
                k.copy_out(rng.choice([total, slot]), target, place, lanes)
            order("MTE3", "V")
            order("MTE3", "MTE2")
    set_atomic(0)
    rarely(lambda: None, k.barrier, 0.3)()
    with k.when("eq", start, trips * rng.choice([0, grid - 1])):
        k.copy_out(rng.choice([total, second]), "z", rarely(64, SIZE - 64, 0.3), lanes)
    return k.load(), grid


def random_scopes(rng):
    """A long vector scope in a loop that is too short for a batch. Its tiles may overlap."""
    k = Kernel("x", "y", "z")
    lanes, rows = rng.choice([64, 64, 24, 5]), rng.randint(5, 9)
    pitch = rng.choice([64, -(-lanes // 8) * 8])
    k.copy_in("x", 0, 0, rng.choice([3072, 3072, 1100]))
    k.barrier()
    with k.loop(8) as index:
        size = k.arith(
            "subi", 512, k.arith("muli", k.arith("divsi", index, 6), rng.choice([0, 99]))
        )
        k.copy_in("x", k.arith("muli", index, 512), 0, size)
        rng.choice([k.barrier] * 5 + [lambda: None])()
        with k.nested("pto.vecscope"):
            for _ in range(rng.randint(1, 3)):
                with k.loop(rows) as row:
                    places = [
                        k.arith("addi", k.arith("muli", row, rng.choice([pitch] * 3 + [0])), base)
                        for base in rng.choices([0, 1024, 1024, 1024 + pitch, 2048], k=3)
                    ]
                    k.add(*places, lanes, scope=False)
                    if rng.random() < 0.8:
                        k.line('pto.mem_bar "VV_ALL"')
        k.barrier()
        k.copy_out(rng.choice([1024, 2048]), "y", k.arith("muli", index, 512), 512)
        k.barrier()
    return k.load(), rng.choice([1, 1, 2])


def observe(program, watched=False, **options):
    x, z = np.random.RandomState(0).randint(0, 1000, (2, SIZE), np.int32)
    y, z = out(SIZE, np.int32), Buffer("z", z, "inout")
    log = EventLog()
    outcome = run(program, x, y, z, listener=log if watched else None, **options)
    seen = outcome.findings, outcome.completed, log.events, outcome.tiles, outcome.cost
    return outcome, (*seen, y.data.tobytes(), z.data.tobytes())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kernel", [random_kernel, random_passes])
def test_batches_change_nothing(kernel, seed):
    rng = random.Random(seed)
    outcomes = []
    for number in range(35):
        program, grid = kernel(rng)
        options = {"grid": grid, "watched": number % 3 == 0}
        outcome, fast = observe(program, **options)
        assert fast == observe(program, batching=False, **options)[1], number
        outcomes.append(outcome)
    assert sum(each.batched > 0 and not each.findings for each in outcomes) >= 2
    assert sum(each.batched > 0 and bool(each.findings) for each in outcomes) >= 2


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("kernel", "count"), [(random_accumulation, "batched"), (random_scopes, "replayed")]
)
def test_sums_and_replayed_scopes_change_nothing(kernel, count, seed):
    rng = random.Random(seed)
    quick = []
    for number in range(30):
        program, grid = kernel(rng)
        options = {"grid": grid, "watched": number % 5 == 0}
        outcome, fast = observe(program, **options)
        assert fast == observe(program, batching=False, **options)[1], number
        if getattr(outcome, count):
            quick.append(bool(outcome.findings))
    assert min(quick.count(True), quick.count(False)) >= 3


@pytest.mark.parametrize(("twice", "found"), [(True, []), (False, ["uninitialised-read"])])
def test_a_replay_knows_whether_a_register_is_compared_with_itself(twice, found):
    """In the last runs the compared bytes are undefined. Only some loads reach the comparison."""
    k = Kernel("x", "y", "z")
    k.copy_in("x", 0, 0, 1024)
    with k.loop(6) as index:
        with k.when("eq", index, 4):
            k.add(4096, 4096, 256)
        k.barrier()
        with k.nested("pto.vecscope"):
            zero, mask = k.int(0, "index"), k.value(f'pto.pset_b32 "PAT_ALL" : {MASK}')

            def load(at):
                return k.value(f"pto.vlds {k.ub(at)}[{zero}] : {UB}, index -> {VREG}")

            before = load(256)
            loop = f"%r = scf.for %i = {zero} to {k.int(8, 'index')} step {k.int(1, 'index')}"
            with k.nested(f"{loop} iter_args(%last = {before}) -> ({VREG})"):
                row = k.value("arith.index_cast %i : index to i64")
                new = load(k.arith("muli", row, 64) if twice else 256)
                with k.when("sgt", row, 2):
                    pair = f"{new}, {new if twice else '%last'}, {mask}"
                    same = k.value(f'pto.vcmp {pair}, "eq" : {VREG}, {VREG}, {MASK} -> {MASK}')
                    x, to = load(512), k.ub(k.arith("addi", k.arith("muli", row, 64), 1024))
                    x = k.value(f"pto.vadd {x}, {x}, {same} : {VREG}, {VREG}, {MASK} -> {VREG}")
                    k.line(f"pto.vsts {x}, {to}[{zero}], {mask} : {VREG}, {UB}, index, {MASK}")
                k.line(f"scf.yield {new} : {VREG}")
        k.barrier()
    k.copy_out(1280, "y", 0, 256)
    outcome, fast = observe(k.load())
    assert fast == observe(k.load(), batching=False)[1]
    assert (kinds(outcome), outcome.replayed) == (found, 3)


@pytest.mark.parametrize(("grid", "found"), [(1, []), (3, ["race"])])
def test_passes_in_place_are_not_checked_one_iteration_at_a_time(grid, found, monkeypatch):
    k = Kernel("x", "y", "z")
    with k.loop(2), k.loop(64 * 128, 64) as at:
        k.copy_in("z", at, 0, 64)
        k.order("MTE2", "MTE3")
        k.copy_out(0, "z", at, 64)
        k.order("MTE3", "MTE2")
    plain = observe(k.load(), grid=grid, batching=False)[1]
    monkeypatch.setattr(commit, "replay", replay := Mock(wraps=commit.replay))
    outcome, fast = observe(k.load(), grid=grid)
    assert (fast, kinds(outcome)) == (plain, found)
    assert 0 < replay.call_count < 20 * grid


@pytest.mark.parametrize("ordered", [False, True])
def test_an_update_in_place_must_wait_for_its_read_in_every_iteration(ordered):
    k = Kernel("x", "y", "z")
    k.copy_in("x", 0, 64, 64)
    with k.loop(64 * 100, 64) as at:
        k.barrier()
        k.copy_in("z", at, 0, 64)
        with k.when("sle", at, 64 * 100 if ordered else 0):
            k.order("MTE2", "MTE3")
        k.copy_out(64, "z", at, 64)
    outcome, fast = observe(k.load())
    assert (kinds(outcome), outcome.batched) == ([] if ordered else ["race"], 99)
    assert fast == observe(k.load(), batching=False)[1]


def test_a_read_that_all_blocks_share_is_put_down_to_the_first():
    k = Kernel("x", "y", "z")
    block = k.value("pto.get_block_idx")
    with k.when("ne", block, 0):
        k.copy_in("z", 0, 0, 64)
    with k.when("eq", block, 19):
        k.barrier()
        k.copy_out(0, "z", 0, 64)
    outcome, fast = observe(k.load(), grid=20)
    assert (kinds(outcome), outcome.batched) == (["race"], 18)
    assert fast == observe(k.load(), grid=20, batching=False)[1]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("kernel", "shapes", "dtype", "reference"),
    [
        (large_kernels.add(8, 40), [(160, 40)] * 2, "f4", np.add),
        (large_kernels.softmax(8, 72), [(160, 72)], "f4", softmax),
        (large_kernels.convert(8, 48), [(160, 48)], "f4", np.float16),
        (
            large_kernels.matmul(48, 32, 16),
            [(160, 48), (48, 32)],
            "f2",
            partial(np.matmul, dtype="f4"),
        ),
    ],
    ids=["add", "softmax", "convert", "matmul"],
)
def test_tiled_kernels_run_in_batches(kernel, shapes, dtype, reference):
    inputs = [np.random.RandomState(0).uniform(-2, 2, shape).astype(dtype) for shape in shapes]
    expected = reference(*inputs)
    fast, plain = (out(expected.shape, expected.dtype) for _ in range(2))
    assert run_clean(kernel, *inputs, fast, 160).batched >= 9
    assert run_clean(kernel, *inputs, plain, 160, batching=False).batched == 0
    assert fast.data.tobytes() == plain.data.tobytes()
    np.testing.assert_allclose(fast.data, expected, atol=1e-5)


def both_ways(kernel, x, result, **options):
    """The outcome with batches, after it is compared with that of plain execution."""
    seen = []
    for batching in (False, True):
        y = Buffer("y", np.zeros(result, "f4"), "inout")
        outcome = run(kernel, x, y, len(x), batching=batching, **options)
        seen.append((outcome.findings, outcome.cost, y.data.tobytes()))
    assert seen[0] == seen[1]
    return outcome


@pytest.mark.parametrize("overflows", [False, True])
@pytest.mark.parametrize(
    ("kernel", "result", "grid"),
    [
        (large_kernels.accumulation(72), (1, 72), 1),
        (large_kernels.accumulation(72, "a3"), (1, 72), 1),
        (large_kernels.register_sum(2), (1, 64), 1),
        (large_kernels.online_softmax(2, 200), (1, 200), 1),
        (large_kernels.online_softmax(2, 200, "a3"), (1, 200), 1),
        (large_kernels.atomic_sum(2, 40), (2, 40), 2),
        (large_kernels.atomic_sum(2, 40), (2, 40), 60),
    ],
    ids=["tile", "tile-a3", "register", "softmax", "softmax-a3", "atomic", "atomic-blocks"],
)
def test_sums_of_floats_keep_their_order(kernel, result, grid, overflows):
    rng, shape = np.random.RandomState(0), (120, result[1])
    x = (rng.uniform(-1, 1, shape) * 10.0 ** rng.randint(-3, 3, shape)).astype("f4")
    if overflows:
        x[60:64, :3] = 3e38
        x[90, 2:5] = -np.inf, np.nan, -0.0
    outcome = both_ways(kernel, x, result, grid=grid)
    assert (outcome.findings, outcome.batched >= 58) == ((), True)


def test_a_wrong_guess_of_a_sum_is_dropped(monkeypatch):
    right = in_order.Chain.run

    def wrong(chain, batch, ends):
        right(chain, batch, ends)
        ends[len(ends) // 2, 0] ^= 1

    monkeypatch.setattr(in_order.Chain, "run", wrong)
    x = np.random.RandomState(0).uniform(-1, 1, (120, 72)).astype("f4")
    assert both_ways(large_kernels.accumulation(72), x, (1, 72)).batched == 0


@pytest.mark.parametrize(("grid", "tiles", "batched"), [(40, 100, 30), (12, 30, 11)])
def test_blocks_that_stride_over_the_tiles_run_in_batches(grid, tiles, batched):
    k = Kernel("x", "y", "z")
    bounds = f"{k.value('pto.get_block_idx')} to {k.int(tiles)} step {k.value('pto.get_block_num')}"
    with k.nested(f"scf.for %i = {bounds} : i64"):
        k.copy_in("x", k.arith("muli", "%i", 64), 0, 64)
        k.barrier()
        k.copy_out(0, "y", k.arith("muli", "%i", 64), 64)
        k.barrier()
    outcome, fast = observe(k.load(), grid=grid)
    assert (outcome.findings, outcome.batched >= batched) == ((), True)
    assert fast == observe(k.load(), grid=grid, batching=False)[1]


@pytest.mark.parametrize("once", [False, True])
def test_the_first_iteration_tells_what_the_loop_writes(once, monkeypatch):
    """The add reads past its 8 lanes, into its own result. `once` makes the guess too wide."""
    k = Kernel("x", "y", "z")
    k.copy_in("x", 0, 1024, 64)
    with k.loop(60 * 8, 8) as at:
        with k.when("eq", at, 0 if once else -1):
            k.barrier()
            k.copy_in("x", 64, 1024, 64)
        k.copy_in("x", at, 0, 8)
        k.barrier()
        k.add(0, 1024, 8, 8)
        k.barrier()
        k.copy_out(8, "y", at, 8)
    monkeypatch.setattr(loops, "BatchCore", runs := Mock(wraps=loops.BatchCore))
    outcome, fast = observe(k.load())
    assert (outcome.findings, outcome.batched, runs.call_count) == ((), 59, 4 if once else 1)
    assert fast == observe(k.load(), batching=False)[1]


def test_a_loop_that_prefetches_runs_in_batches():
    k = Kernel("x", "y", "z")
    k.copy_in("x", 0, 0, 64)
    with k.loop(100) as index:
        after = k.arith("addi", index, 1)
        slot, other = (k.arith("muli", k.arith("remsi", i, 2), 64) for i in (index, after))
        k.barrier()
        with k.when("slt", after, 100):
            k.copy_in("x", k.arith("muli", after, 64), other, 64)
        k.copy_out(slot, "y", k.arith("muli", index, 64), 64)
    outcome, fast = observe(k.load())
    assert (outcome.findings, outcome.batched >= 90) == ((), True)
    assert fast == observe(k.load(), batching=False)[1]


@pytest.mark.parametrize("toggles", [False, True])
def test_carried_offsets_and_slots_run_in_batches(toggles):
    k = Kernel("x", "y", "z")
    bounds = f"{k.int(0)} to {k.int(50)} step {k.int(1)}"
    carried = f"iter_args(%at = {k.int(0)}, %slot = {k.int(0)}) -> (i64, i64)"
    with k.nested(f"%end:2 = scf.for %i = {bounds} {carried} : i64"):
        k.copy_in("x", "%at", "%slot", 64)
        k.order("MTE2", "MTE3")
        k.copy_out("%slot", "y", "%at", 64)
        k.order("MTE3", "MTE2")
        after = k.arith("addi", "%at", 64), k.arith("xori", "%slot", 64 * toggles)
        k.line(f"scf.yield {', '.join(after)} : i64, i64")
    k.put("z", 0, k.arith("addi", "%end#0", "%end#1"))
    outcome, fast = observe(k.load())
    assert (outcome.findings, outcome.batched >= 46) == ((), True)
    assert fast == observe(k.load(), batching=False)[1]
