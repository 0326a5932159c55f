"""Runs a program on a grid of blocks, and gathers what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from harness.results import Cost, Finding
from harness.sim.ir import Op
from harness.sim.machine import leftovers
from harness.sim.machine.batch.loops import run_blocks
from harness.sim.machine.batch.plan import FEWEST_BLOCKS
from harness.sim.machine.core import Core, CoreId
from harness.sim.machine.cost.timeline import timeline_if_recording
from harness.sim.machine.deadlocks import deadlock
from harness.sim.machine.findings import Findings
from harness.sim.machine.listener import Listener
from harness.sim.machine.memory import UNWRITTEN, Buffer, Inside, Memory, Pointer
from harness.sim.machine.places import Spill, elements, place, tile_shape
from harness.sim.machine.races import Races, Suspects
from harness.sim.machine.state import BUFFER_SPACING, Batching, Cluster, LaunchState
from harness.sim.machine.target import Target
from harness.sim.machine.turns import RunningCore, StoppedError, take_turns
from harness.sim.machine.values import Array, signed
from harness.sim.program.loading import LoadedProgram
from harness.sim.program.translate import CodeMode
from harness.sim.types import Type

Argument = Buffer | Inside | int | float


@dataclass(frozen=True, kw_only=True)
class Outcome:
    findings: tuple[Finding, ...]
    completed: bool  # False if a fault stopped the run, so the outputs mean nothing
    tiles: dict[str, tuple[int, int]] = field(default_factory=dict)  # the usual store of each
    batched: int = 0  # loop iterations and blocks that ran in batches
    replayed: int = 0  # runs of vector scopes that only computed
    undefined: dict[str, Array] = field(default_factory=dict)  # marks bytes, in outputs with any
    overrun: Spill | None = None  # of the store past a buffer that ended the run
    cost: Cost | None = None  # only if it completed


def run(
    program: LoadedProgram,
    args: Sequence[Argument],
    *,
    grid: int = 1,
    batching: bool = True,
    listener: Listener | None = None,
) -> Outcome:
    """`batching=False` runs every iteration by itself."""
    if program.unsupported:
        return Outcome(findings=program.unsupported, completed=False)
    pointers = [_pointer(each) for each in args if isinstance(each, Buffer | Inside)]
    buffers = list(dict.fromkeys(each.buffer for each in pointers))
    body = partial(_run_grid, program, args)
    return run_launch(program.target, buffers, body, grid, batching=batching, listener=listener)


def run_launch(
    target: Target,
    buffers: Sequence[Buffer],
    body: Callable[[LaunchState], bool],
    grid: int = 1,
    *,
    batching: bool = True,
    listener: Listener | None = None,
) -> Outcome:
    """`body` runs the cores, and tells whether they ran to their end. It may be called twice."""
    initial = {each: each.data.copy() for each in buffers if each.role != "in"}
    findings = Findings()
    plans: dict[object, Any] = {}  # a second run need not learn them again

    def new_launch(marked: Suspects, listener: Listener | None) -> LaunchState:
        return LaunchState(
            target=target,
            grid=grid,
            buffers=[Memory.of(each, (i + 1) * BUFFER_SPACING) for i, each in enumerate(buffers)],
            findings=findings,
            races=Races(target, findings, marked),
            batching=Batching(batching, plans),
            listener=listener,
        )

    def run_and_check(launch: LaunchState) -> bool:
        if not body(launch):
            return False
        leftovers.check_semaphores(launch)
        for memory in launch.buffers:
            _check_defined(launch, memory)
        return True

    with np.errstate(all="ignore"):
        launch = last = new_launch({}, listener or timeline_if_recording())
        completed = run_and_check(launch)
        if launch.races.suspects:
            # A second run makes the suspected bytes undefined, to see whether they reach anything.
            for buffer, data in initial.items():
                buffer.data[...] = data
            last = new_launch(launch.races.suspects, None)
            run_and_check(last)
    # The commonest store shape comes last, and so it stays.
    stores = reversed(launch.stores.most_common())
    outputs = [memory for memory in last.buffers if memory.buffer in initial]
    return Outcome(
        findings=findings.all(),
        completed=completed,
        tiles={memory.name: tile_shape(memory, layout) for (memory, layout), _ in stores},
        batched=launch.batching.count,
        replayed=launch.batching.scopes,
        undefined={m.name: m.undef != 0 for m in outputs if not m.defined(0, m.size)},
        overrun=launch.overrun,
        cost=launch.counts.cost(launch.schedule.run()) if completed else None,
    )


def _run_grid(program: LoadedProgram, args: Sequence[Argument], launch: LaunchState) -> bool:
    """Tells whether the kernel ran to its end."""
    parameters = program.entries[0].regions[0][0].arguments
    if len(args) != len(parameters):
        raise TypeError(f"the kernel takes {len(parameters)} arguments, not {len(args)}")
    values = [_argument(launch, a, p.type) for a, p in zip(args, parameters, strict=True)]
    mode = CodeMode(watched=launch.listener is not None)
    waiting: list[RunningCore] = []  # for cores of later blocks
    try:
        blocks = range(launch.grid)
        while blocks:
            started = [
                RunningCore(core, program.body(entry, mode)(core, *values))
                for core, entry in _cores(program, launch, blocks[0])
            ]
            launch.schedule.add(each.core for each in started)
            waiting += take_turns(launch, started)
            blocks = blocks[1:]
            if launch.batching.enabled and len(started) == 1 and not waiting:
                blocks = _batch_blocks(program, mode, started[0].core, values, blocks)
        waiting = take_turns(launch, waiting)
    except StoppedError:
        return False
    if waiting:
        launch.findings.fatal = deadlock([each.core for each in waiting])
        return False
    return True


def _pointer(argument: Buffer | Inside) -> Inside:
    if isinstance(argument, Buffer):
        return Inside(argument, 0)
    return argument


def _argument(launch: LaunchState, argument: Argument, expected: Type) -> Any:
    if isinstance(argument, Buffer | Inside) != (expected.kind == "ptr"):
        raise TypeError(f"{type(argument).__name__} given for a parameter of type {expected.text}")
    if isinstance(argument, Buffer | Inside):
        pointer = _pointer(argument)
        memory = next(each for each in launch.buffers if each.buffer is pointer.buffer)
        return Pointer(memory, pointer.offset)
    if expected.kind == "int":
        return signed(int(argument), expected.bits)
    return expected.dtype.type(argument)


def _cores(program: LoadedProgram, launch: LaunchState, block: int) -> list[tuple[Core, Op]]:
    """The cores of a block, each with the function that it runs."""
    mixed = len(program.entries) > 1
    cluster = Cluster(launch, vector_cores=launch.target.vector_cores_per_cube if mixed else 1)
    cores = []
    for entry in program.entries:
        kind = entry.core_kind
        roles = ["the cube core"]
        if kind == "vector":
            roles = [f"vector core {subblock}" for subblock in range(cluster.vector_cores)]
        for subblock, role in enumerate(roles):
            # A name says only what tells the core from the others.
            parts = []
            if mixed:
                parts.append(role)
            if launch.grid > 1:
                parts.append(f"block {block}")
            core = Core(cluster, CoreId(block, kind, subblock, " of ".join(parts)), entry)
            cores.append((core, entry))
    return cores


def _batch_blocks(
    program: LoadedProgram, mode: CodeMode, last: Core, values: list[Any], blocks: range
) -> range:
    """Runs blocks of one core in batches for as long as that works. Gives those that are left."""

    def start(block: int) -> Core:
        [(core, _)] = _cores(program, last.launch, block)
        return core

    body = partial(program.body, program.entries[0], mode._replace(batch=True))
    # If a loop inside the block runs in wider batches than the blocks could, that is quicker.
    while len(blocks) >= max(last.widest_batch, FEWEST_BLOCKS):
        done = run_blocks(start, body, values, blocks)
        if not done:
            break
        blocks = blocks[done:]
    return blocks


def _check_defined(launch: LaunchState, memory: Memory) -> None:
    """Reports undefined bytes that the kernel stored in an output, once for each origin."""
    assert memory.buffer is not None
    if memory.buffer.role in ("in", "scratch") or memory.defined(0, memory.size):
        return
    undef = memory.undef
    if undef.max() <= UNWRITTEN:
        return
    if memory.buffer.where is not None:
        undef = undef * np.repeat(memory.buffer.where.reshape(-1), memory.buffer.data.itemsize)
    present = np.zeros(256, bool)
    present[undef] = True
    for origin in np.flatnonzero(present[UNWRITTEN + 1 :]) + UNWRITTEN + 1:
        found = undef == int(origin)
        count = int(np.count_nonzero(found.reshape(-1, memory.buffer.data.itemsize).any(axis=1)))
        first, end = int(found.argmax()), memory.size - int(found[::-1].argmax())
        store = launch.races.writer(memory, first)
        what = f"what {store} stores in {elements(count)}, {place(memory, first, end)},"
        launch.findings.reached(int(origin), store, what, memory.name)
