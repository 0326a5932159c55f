"""Runs a program on a grid of blocks, and gathers what it finds."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from harness.results import Finding, Kind
from harness.sim import leftovers
from harness.sim.batch.loops import run_blocks
from harness.sim.batch.plan import FEWEST_BLOCKS
from harness.sim.core import Core
from harness.sim.faults import FaultError, UnsupportedError
from harness.sim.findings import Findings, finding
from harness.sim.memory import UNWRITTEN, Buffer, Memory
from harness.sim.pipes import Pipe, Post, Wait
from harness.sim.places import Spill, elements, place, tile_shape
from harness.sim.program import Program, lacks
from harness.sim.races import Races, Suspects
from harness.sim.state import BUFFER_SPACING, Cluster, Launch, Transfer
from harness.sim.translate import Mode
from harness.sim.types import Type
from harness.sim.values import Array, Pointer, signed

Argument = Buffer | int | float
Running = dict[Core, Generator[Pipe, None, Any] | None]  # None once its scalar pipe has ended


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    completed: bool  # False if a fault stopped the run, so the outputs mean nothing
    transfers: tuple[Transfer, ...] = ()
    tiles: dict[str, tuple[int, int]] = field(default_factory=dict)  # the usual store of each
    batched: int = 0  # loop iterations and blocks that ran on the fast path
    undefined: dict[str, Array] = field(default_factory=dict)  # marks bytes, in outputs with any
    overrun: Spill | None = None  # of the store past a buffer that ended the run


class _StoppedError(Exception):
    """The finding that says why is already recorded."""


def run(
    program: Program,
    args: Sequence[Argument],
    *,
    grid: int = 1,
    fast: bool = True,
    record: bool = False,
) -> Outcome:
    """`fast=False` runs every iteration by itself. `record` keeps a log of the transfers."""
    if program.unsupported:
        return Outcome(program.unsupported, completed=False)
    buffers = list(dict.fromkeys(each for each in args if isinstance(each, Buffer)))
    initial = {each: each.data.copy() for each in buffers if each.role != "in"}
    plans: dict[object, Any] = {}  # a second run need not learn them again

    def attempt(findings: Findings, marked: Suspects) -> tuple[Launch, bool]:
        memories = [Memory.of(each, (i + 1) * BUFFER_SPACING) for i, each in enumerate(buffers)]
        races = Races(findings, marked)
        launch = Launch(grid, fast, memories, findings, races, [] if record else None, plans)
        with np.errstate(all="ignore"):
            return launch, _launch(program, launch, args)

    launch, completed = attempt(Findings(), {})
    if launch.races.suspects:
        for buffer, data in initial.items():
            buffer.data[...] = data
        attempt(launch.findings, launch.races.suspects)
    # The commonest store shape comes last, and so it stays.
    stores = reversed(launch.stores.most_common())
    tiles = {memory.name: tile_shape(memory, layout) for (memory, layout), _ in stores}
    transfers = tuple(launch.transfers or ())
    outputs = [memory for memory in launch.buffers if memory.buffer in initial]
    undefined = {m.name: m.undef != 0 for m in outputs if not m.defined(0, m.size)}
    return Outcome(
        launch.findings.all(),
        completed,
        transfers,
        tiles,
        launch.batched,
        undefined,
        launch.overrun,
    )


def _launch(program: Program, launch: Launch, args: Sequence[Argument]) -> bool:
    parameters = program.entries[0].regions[0][0].arguments
    if len(args) != len(parameters):
        raise TypeError(f"the kernel takes {len(parameters)} arguments, not {len(args)}")
    values = [_argument(launch, a, p.type) for a, p in zip(args, parameters, strict=True)]
    running: Running = {}
    try:
        blocks = range(launch.grid)
        while blocks:
            cores = _cores(program, launch, blocks[0])
            code = {core: program.body(core.entry, Mode())(core, *values) for core in cores}
            running |= _advance(launch, code)
            blocks = blocks[1:]
            if launch.fast and len(cores) == 1 and not running:
                blocks = _batch_blocks(program, cores[0], values, blocks)
        if running := _advance(launch, running):
            launch.findings.fatal = _deadlock(running)
            return False
    except _StoppedError:
        return False
    leftovers.check_semaphores(launch)
    for memory in launch.buffers:
        _check_defined(launch, memory)
    return True


def _argument(launch: Launch, argument: Argument, expected: Type) -> Any:
    if isinstance(argument, Buffer) != (expected.kind == "ptr"):
        raise TypeError(f"{type(argument).__name__} given for a parameter of type {expected.text}")
    if isinstance(argument, Buffer):
        return next(Pointer(memory, 0) for memory in launch.buffers if memory.buffer is argument)
    if expected.kind == "int":
        return signed(int(argument), expected.bits)
    return expected.dtype.type(argument)


def _cores(program: Program, launch: Launch, block: int) -> list[Core]:
    mixed = len(program.entries) > 1
    cluster = Cluster(launch, block, vector_cores=2 if mixed else 1)
    cores = []
    for entry in program.entries:
        for subblock in range(cluster.vector_cores if entry.core_kind == "vector" else 1):
            names = [f"vector core {subblock}" if entry.core_kind == "vector" else "the cube core"]
            names = names * mixed + [f"block {block}"] * (launch.grid > 1)
            cores.append(Core(cluster, entry, subblock, " of ".join(names)))
    return cores


def _batch_blocks(program: Program, last: Core, values: list[Any], blocks: range) -> range:
    """Runs blocks in batches for as long as that works, and gives those that are left."""

    def start(block: int) -> Core:
        return _cores(program, last.launch, block)[0]

    body = partial(program.body, last.entry, Mode(batch=True))
    while len(blocks) >= max(last.widest_batch, FEWEST_BLOCKS):
        if not (done := run_blocks(start, body, values, blocks)):
            break
        blocks = blocks[done:]
    return blocks


def _advance(launch: Launch, cores: Running) -> Running:
    """Runs cores in turn until none can go on, and gives those that still wait."""
    while ready := [core for core, code in cores.items() if code and not _stalled(core)]:
        for core in ready:
            cores[core] = _turn(launch, core, cores[core])
    waiting = {core for core in cores if any(pipe.queue for pipe in core.pipes.values())}
    for cluster in {core.cluster for core in cores} - {core.cluster for core in waiting}:
        launch.races.forget(cluster.memories.values())
    for core in cores:
        if core not in waiting:
            leftovers.check_core(core)
            launch.races.caches.forget(core.scalar)
    return {core: code for core, code in cores.items() if core in waiting}


def _stalled(core: Core) -> bool:
    return bool(core.awaited and core.awaited.queue)


def _turn(launch: Launch, core: Core, code: Any) -> Any:
    try:
        core.awaited = next(code, None)
        core.check_races()
    except FaultError as fault:
        op = fault.op or core.op
        message = f"{op} {fault.message}" + (f", on {core.name}" if core.name else "")
        launch.findings.fatal = finding(fault.kind, message, fault.hint, fault.buffer, op)
        raise _StoppedError from None
    except UnsupportedError as error:
        launch.findings.fatal = lacks(f"{core.op.name} {error}", core.op)
        raise _StoppedError from None
    return code if core.awaited else None


def _deadlock(cores: Running) -> Finding:
    pipes = [pipe for core in cores for pipe in core.pipes.values() if pipe.queue]
    waits = {pipe: pipe.queue[0] for pipe in pipes if isinstance(pipe.queue[0], Wait)}
    posts = [pipe.queue[0] for pipe in pipes if isinstance(pipe.queue[0], Post)]
    if posts and all(wait.signal.surplus >= 0 for wait in waits.values()):
        return _set_twice(posts[0], waits)
    # A wait whose signal was never issued is the cause; the others are stuck behind it.
    order = sorted(waits, key=lambda pipe: waits[pipe].signal.surplus >= 0)[:4]
    lines = [f"{pipe} waits at {waits[pipe].op} for {waits[pipe].signal.name}" for pipe in order]
    first = waits[order[0]].signal
    lines[0] += ", which is never set" if first.surplus < 0 else ", whose set is stuck too"
    hint = "each wait needs one set of its own, on every path and for every trip count"
    return finding(Kind.DEADLOCK, "; ".join(lines), hint, "", *(waits[p].op for p in order))


def _set_twice(post: Post, waits: dict[Pipe, Wait]) -> Finding:
    assert post.op is not None
    lines = [f"{post.op} sets {post.signal.name} again while an earlier set is still pending"]
    lines += [f"{pipe} waits at {wait.op} for {wait.signal.name}" for pipe, wait in waits.items()]
    hint = "a flag holds one set: let the wait for it run first, or use another event id"
    return finding(Kind.DEADLOCK, "; ".join(lines[:4]), hint, "", post.op)


def _check_defined(launch: Launch, memory: Memory) -> None:
    assert memory.buffer is not None
    if memory.buffer.role == "in" or memory.undef.max(initial=0) <= UNWRITTEN:
        return
    present = np.zeros(256, bool)
    present[memory.undef] = True
    for origin in np.flatnonzero(present[UNWRITTEN + 1 :]) + UNWRITTEN + 1:
        found = memory.undef == int(origin)
        count = int(np.count_nonzero(found.reshape(-1, memory.buffer.data.itemsize).any(axis=1)))
        first, end = int(found.argmax()), memory.size - int(found[::-1].argmax())
        what, store = place(memory, first, end), launch.races.writer(memory, first)
        what = f"what {store} stores in {elements(count)}, {what},"
        launch.findings.reached(int(origin), store, what, memory.name)
