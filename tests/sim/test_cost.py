"""The counts and the estimated cycles of a launch."""

import json
import random
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from micro import Kernel
from ptodsl import pto
from support import out, program, run, run_clean

from harness.explain.trace import TimedLaunch, trace_of
from harness.sim.machine.batch.timing import repeated
from harness.sim.machine.cost.schedule import Schedule
from harness.sim.machine.cost.timeline import Timeline, recording
from harness.sim.machine.pipes import Pipes
from harness.sim.targets import A5

LENGTH = 1024
X = np.arange(200 * LENGTH, dtype=np.int32)
F32 = pto.ptr(pto.f32, "gm")


def cost(k, *, target=A5, **options):
    return run_clean(k.load(target), X, out(len(X), "i4"), **options).cost


def pipeline(trips, *, barriers=False, loads=1):
    """Copies x to y through two buffers."""
    k = Kernel("x", "y")
    for slot in range(0 if barriers else 2):
        k.set("MTE3", "MTE2", slot)
    with k.loop(trips * 2 * LENGTH, 2 * LENGTH) as start:
        for slot in range(2):
            at = k.arith("addi", start, slot * LENGTH)
            if not barriers:
                k.wait("MTE3", "MTE2", slot)
            for _ in range(loads):
                k.copy_in("x", at, slot * LENGTH, LENGTH)
            k.barrier() if barriers else k.order("MTE2", "MTE3", slot)
            k.copy_out(slot * LENGTH, "y", at, LENGTH)
            k.barrier() if barriers else k.set("MTE3", "MTE2", slot)
    for slot in range(0 if barriers else 2):
        k.wait("MTE3", "MTE2", slot)
    return k


def copy_by_blocks(*between):
    k = Kernel("x", "y")
    at = k.arith("muli", k.value("pto.get_block_idx"), LENGTH)
    k.copy_in("x", at, 0, LENGTH)
    k.order("MTE2", "MTE3")
    for step in between:
        step(k)
    k.copy_out(0, "y", at, LENGTH)
    return k


def test_the_counts_are_exact():
    found = cost(pipeline(100))
    assert found.bytes == {"GM>UB": X.nbytes, "UB>GM": X.nbytes}
    assert (found.instructions["MTE2"], found.instructions["MTE3"]) == (200, 200)
    assert (found.flags, found.barriers) == (402, 0)
    copies = {"pto.copy_gm_to_ubuf": 200, "pto.copy_ubuf_to_gm": 200}
    assert found.ops == copies | {"pto.set_flag": 402, "pto.wait_flag": 402}
    serial = cost(pipeline(100, barriers=True))
    assert (serial.flags, serial.barriers) == (0, 400)


def test_barriers_and_repeated_loads_cost_more():
    sound = cost(pipeline(20)).cycles
    assert cost(pipeline(20, barriers=True)).cycles > 1.8 * sound
    assert cost(pipeline(20, loads=10)).cycles > 1.8 * sound


def test_a_run_that_was_stopped_has_no_cost():
    k = Kernel("x", "y")
    k.wait("MTE2", "V")
    assert run(k.load(), X, out(1, "i4")).cost is None


@pytest.mark.parametrize("batching", [True, False])
def test_blocks_take_turns_on_the_cores_of_a_card(batching):
    one, full, more = (
        cost(copy_by_blocks(), grid=grid, batching=batching) for grid in (1, 72, 145)
    )
    assert (full.cycles, more.cycles) == (one.cycles, 3 * one.cycles)
    assert more.bytes["GM>UB"] == 145 * one.bytes["GM>UB"]


def slow_on_block_0(k):
    with k.when("eq", k.value("pto.get_block_idx"), 0), k.loop(50):
        k.copy_in("x", 0, LENGTH, LENGTH)


def slow_on_block_1(k):
    with k.when("eq", k.value("pto.get_block_idx"), 1), k.loop(50):
        k.copy_in("x", 0, LENGTH, LENGTH)


def meet(k):
    k.line("pto.sync.set <PIPE_MTE2>, 1 {ffts_mode = 0 : i32}")
    k.line("pto.sync.wait <PIPE_MTE2>, 1")


def test_a_core_waits_for_the_slowest_at_a_sync_between_cores():
    apart = cost(copy_by_blocks(slow_on_block_0, slow_on_block_1), grid=2).cycles
    in_turn = cost(copy_by_blocks(slow_on_block_0, meet, slow_on_block_1), grid=2).cycles
    assert 1.9 * apart < in_turn < 2.2 * apart


def mixed_kernel(wait):
    """The cube core computes for long, and then the vector cores copy."""
    k = Kernel("x", "y")
    with k.nested("pto.section.cube"):
        start = k.arith("muli", k.value("pto.get_block_idx"), LENGTH)
        with k.loop(200) as index:
            k.put("y", k.arith("addi", start, index), index)
        k.flush("y")
        if wait:
            k.line("pto.sync.set <PIPE_FIX>, 2")
    with k.nested("pto.section.vector"):
        if wait:
            k.line("pto.sync.wait <PIPE_MTE2>, 2")
        with k.loop(40):
            k.copy_in("x", 0, 0, LENGTH)
    return program(k.text().replace(", pto.kernel_kind = #pto.kernel_kind<vector>", ""))


def test_the_cores_of_a_mixed_kernel_overlap_unless_they_wait():
    apart, in_turn, two_waves = (
        run_clean(mixed_kernel(wait), X, out(len(X), "i4"), grid=grid).cost
        for wait, grid in ((False, 1), (True, 1), (True, 37))
    )
    assert apart.bytes == {"GM>UB": 2 * 40 * 4 * LENGTH}
    assert in_turn.cycles > 1.6 * apart.cycles
    assert two_waves.cycles == 2 * in_turn.cycles


def test_tasks_wait_for_each_other_and_leave_free_cores_to_the_rest():
    schedule = Schedule(A5)

    def add(cycles, *after):
        pipes = Pipes(("S",), "vector", "")
        pipes.scalar.free = cycles
        return schedule.add([SimpleNamespace(pipes=pipes)], after)

    chain = add(10)
    for _ in range(99):
        chain = add(10, add(0, chain))
    others = [add(1000) for _ in range(71)]
    assert schedule.run() == chain.end == 1000
    assert {task.start for task in others} == {0}


def test_the_latencies_are_those_of_the_target():
    slow = replace(A5, latencies=replace(A5.latencies, flag=A5.latencies.flag + 1000))
    assert cost(copy_by_blocks(), target=slow).cycles == cost(copy_by_blocks()).cycles + 1000


def softmax_numerator(arch):
    @pto.jit(target=arch, backend="vpto" if arch == "a5" else "emitc", kernel_kind="vector")
    def kernel(x: F32, y: F32):
        tile = pto.alloc_tile(shape=[8, 256], dtype=pto.f32)
        views = [pto.make_tensor_view(p, shape=[96, 256], strides=[256, 1]) for p in (x, y)]
        for row in range(0, 96, 8):
            source, result = (
                pto.partition_view(view, offsets=[row, 0], sizes=[8, 256]) for view in views
            )
            pto.tile.load(source, tile)
            pto.tile.exp(tile, tile)
            pto.tile.store(tile, result)

    return kernel


def test_both_levels_and_architectures_tell_the_same_story():
    x, kernel = np.zeros((96, 256), "f4"), softmax_numerator("a5")
    micro, tile, a3 = (
        run_clean(each, x, out(x.shape, "f4"), level=level).cost
        for each, level in ((kernel, "micro"), (kernel, "tile"), (softmax_numerator("a3"), "tile"))
    )
    assert micro.bytes == tile.bytes == a3.bytes == {"GM>UB": x.nbytes, "UB>GM": x.nbytes}
    assert micro.ops["pto.vexp"] == x.size // 64
    assert tile.ops["pto.texp"] == a3.ops["pto.texp"] == a3.instructions["V"] == 12
    assert micro.cycles == pytest.approx(tile.cycles, rel=0.05)


def test_the_times_after_a_batch_are_those_of_each_iteration_in_turn():
    """With starts far apart, one time catches up with another in the middle of the batch."""
    rng = random.Random(0)
    steps_taken = 0
    for _ in range(150):
        size = rng.randint(1, 5)
        delays = [
            {rng.randrange(size): rng.randrange(40) for _ in range(rng.randint(1, 2))}
            for _ in range(size)
        ]

        def advance(times, count, delays=delays):
            nonlocal steps_taken
            for _ in range(count):
                steps_taken += 1
                times = [max(times[n] + delay for n, delay in row.items()) for row in delays]
            return times

        start = [rng.randrange(3000) for _ in range(size)]
        assert repeated(advance, start, 500) == advance(start, 500)
        steps_taken -= 500
    assert steps_taken < 150 * 50


def test_each_launch_inside_a_recording_gets_a_timeline():
    with recording() as timelines:
        costs = [cost(pipeline(trips)) for trips in (1, 20)]
    cost(pipeline(1))
    trace = trace_of([TimedLaunch(timeline, {}) for timeline in timelines])
    assert trace.cycles == (costs[0] + costs[1]).cycles
    assert trace.waits[0].text.startswith("launch 2, ")


def traced(loaded, **options):
    timeline = Timeline()
    outcome = run_clean(loaded, X, out(len(X), "i4"), listener=timeline, **options)
    return outcome.cost.cycles, trace_of([TimedLaunch(timeline, {})])


@pytest.mark.parametrize(
    ("make", "grid", "words"),
    [
        (lambda: pipeline(20, barriers=True).load(), 1, "PIPE_MTE2 to drain at pto.barrier"),
        (lambda: pipeline(20).load(), 1, "PIPE_MTE3 waits for flag 0 from PIPE_MTE2"),
        (lambda: copy_by_blocks().load(), 100, "PIPE_MTE3 waits for flag 0 from PIPE_MTE2"),
        (lambda: mixed_kernel(wait=True), 37, "PIPE_S waits for cross-core flag 2"),
    ],
)
def test_the_trace_has_the_whole_launch_and_names_its_costliest_wait(make, grid, words):
    cycles, trace = traced(make(), grid=grid)
    assert trace.cycles == cycles == run(make(), X, out(len(X), "i4"), grid=grid).cost.cycles
    assert words in trace.waits[0].text
    assert cycles / 4 < trace.waits[0].cycles <= sum(wait.cycles for wait in trace.waits) <= cycles
    events = json.loads(trace.json)["traceEvents"]
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"} == set(tracks)
    assert max(slices[-1][1] for slices in tracks.values()) == cycles
    for slices in tracks.values():  # Perfetto takes no slices that overlap
        assert all(first[1] <= second[0] for first, second in pairwise(slices))
