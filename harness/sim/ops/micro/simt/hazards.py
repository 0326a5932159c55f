"""Races between the threads of one launch, which running them in step would hide."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.findings import finding
from harness.sim.machine.memory import Memory
from harness.sim.machine.places import place
from harness.sim.machine.values import Array
from harness.sim.ops.micro.simt.handovers import WARP, Fence, Handovers, ThreadAccess
from harness.sim.types import UNSIGNED

_HINT = "put pto.syncthreads between the two, give each thread its own element, or use an atomic"


class _Touch(NamedTuple):
    """One thread's access to one cell."""

    access: ThreadAccess
    time: int
    thread: int
    value: int | None  # what it writes; for a read, what its own warp has last written there

    @property
    def warp(self) -> int:
        return self.thread // WARP


class Hazards:
    """The accesses since the last barrier. A warp runs in step, so it keeps its own order."""

    def __init__(self, core: Core, function: Op) -> None:
        self.core = core
        self.function = function
        self.events: list[ThreadAccess | Fence] = []

    def note(self, access: ThreadAccess) -> None:
        if not (access.memory.buffer and access.memory.buffer.role == "in"):
            self.events.append(access)

    def fence(self, threads: Array) -> None:
        self.events.append(Fence(threads))

    def barrier(self) -> None:
        events, self.events = self.events, []
        by_memory: dict[Memory, dict[int, ThreadAccess]] = defaultdict(dict)
        for time, event in enumerate(events, 1):
            if isinstance(event, ThreadAccess):
                by_memory[event.memory][time] = event
        handovers = None
        for accesses in by_memory.values():
            for start, size, touches in _contested(accesses, self.core.batch):
                handovers = handovers or Handovers(self.function, events)
                race = _first_race(touches, handovers)
                if race:
                    self._report(start, size, *race)
                    break

    def _report(self, start: int, size: int, new: _Touch, old: _Touch) -> None:
        memory, verb = new.access.memory, str(new.access.mode)
        if new.access.mode == old.access.mode:
            verb = "writes another value to"
        message = (
            f"{new.access.op} in thread {new.thread} {verb} {place(memory, start, start + size)}, "
            f"which {old.access.op} in thread {old.thread} {old.access.mode}, and nothing orders "
            "the two"
        )
        race = finding(Kind.RACE, message, _HINT, memory.name, new.access.op, old.access.op)
        self.core.launch.findings.add(race)


def _contested(
    accesses: dict[int, ThreadAccess], batch: int
) -> Iterator[tuple[int, int, list[_Touch]]]:
    """Cuts memory into equal cells. Gives the start, size and touches of those that may race."""
    if {each.mode for each in accesses.values()} in ({"reads"}, {"updates"}):
        return
    size = 8
    for each in accesses.values():
        size |= int(np.bitwise_or.reduce(each.addresses)) | each.size
    size &= -size
    chosen = _in_shared_cells(list(accesses.values()), size)
    if not chosen:
        return
    if batch:  # the values decide, and each item has its own
        raise CannotBatchError
    parts = zip(accesses.items(), chosen, strict=True)
    table = np.concatenate([_columns(*item, size)[:, part] for item, part in parts], axis=1)
    table = table[:, table[0].argsort(kind="stable")]
    cells, times, threads, modes, values = table
    # Neighbours in time tell: a cell is safe if one warp has it alone, or if all do the same to it.
    same_cell = cells[1:] == cells[:-1]
    differs = same_cell & ((modes[1:] != modes[:-1]) | (values[1:] != values[:-1]))
    shared = same_cell & (threads[1:] // WARP != threads[:-1] // WARP)
    shared |= differs & (times[1:] == times[:-1])
    contested = np.intersect1d(cells[1:][differs], cells[1:][shared])
    for cell, rows in groupby(table.T[np.isin(cells, contested)], key=lambda row: int(row[0])):
        touches: dict[tuple[int, int, int], _Touch] = {}  # one thread stands for its warp
        for _, time, thread, _, value in map(np.ndarray.tolist, rows):
            touch = _Touch(accesses[time], time, thread, value if accesses[time].written else None)
            touches.setdefault((time, touch.warp, value), touch)
        yield cell * size, size, list(touches.values())


def _in_shared_cells(accesses: list[ThreadAccess], size: int) -> list[Array]:
    """Of each access, which of its cells another thread touches too. Empty if there are none."""
    touches = [_cells(each, size) for each in accesses]
    lowest = min(cells.min() for cells, _ in touches)
    for cells, _ in touches:
        cells -= lowest
    count = 1 + max(cells.max() for cells, _ in touches)
    last, shared = np.empty(count, np.int16), np.zeros(count, bool)
    for cells, threads in touches:
        last[cells] = threads
    found = False
    for cells, threads in touches:
        others = last[cells] != threads
        if others.any():
            shared[cells[others]] = found = True
    return [shared[cells] for cells, _ in touches if found]


def _cells(access: ThreadAccess, size: int) -> tuple[Array, Array]:
    """Each cell that each thread touches, and that thread."""
    count, first = access.size // size, access.addresses >> size.bit_length() - 1
    if count == 1:
        return first, access.threads
    return (first[:, None] + np.arange(count)).ravel(), access.threads.repeat(count)


def _columns(time: int, access: ThreadAccess, size: int) -> Array:
    """For each cell that each thread touches: the cell, time, thread, mode and value."""
    cells, threads = _cells(access, size)
    columns = np.zeros((5, len(cells)), np.int64)
    columns[0], columns[1], columns[2] = cells, time, threads
    columns[3] = ("reads", "writes", "updates").index(access.mode)
    if access.written:
        columns[4] = np.frombuffer(access.written, UNSIGNED[size])
    return columns


def _first_race(touches: list[_Touch], handovers: Handovers) -> tuple[_Touch, _Touch] | None:
    latest: dict[tuple[int, Op], _Touch] = {}  # of each warp and op
    stored: dict[int, int | None] = {}  # by warp
    for touch in touches:
        new = touch
        if touch.access.mode == "reads":
            new = touch._replace(value=stored.get(touch.warp))
        else:
            stored[touch.warp] = touch.value
        for old in latest.values():
            if _race(new, old, handovers):
                return new, old
        latest[new.warp, new.access.op] = new
    return None


def _race(new: _Touch, old: _Touch, handovers: Handovers) -> bool:
    if new.access.mode == old.access.mode != "writes":
        return False
    # Every thread may store a warp's or a block's result, and read it back.
    if new.value is not None and new.value == old.value:
        return False
    if new.warp == old.warp:
        return new.time == old.time
    return not (
        handovers.orders(old.time, old.warp, new.time, new.warp)
        or handovers.is_flag(new.access, old.access, old.time, old.warp)
        or handovers.is_flag(old.access, new.access, new.time, new.warp)
    )
