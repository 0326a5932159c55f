"""Races: two accesses to one byte, one of them a write, with no order between them.

The simulator runs the ops in one order, but a card may run them in any order that the sync allows.
So each access is compared with the earlier ones that its pipe's clock does not cover (pipes.py).
The target says on which pipes that includes the pipe's own accesses.

- A local memory is small and its accesses repeat. Each pipe keeps a list of the distinct ones.
- GM is large and its accesses seldom repeat. Each buffer keeps the last access to each cell.

Some pipes read past their data and drop the rest later. A race with such a read is only a suspect.
A second run makes those bytes undefined, and the race is reported if they reach anything.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from harness.results import Finding, Kind
from harness.sim.ir import Op
from harness.sim.machine.accesses import Accessor, Mode
from harness.sim.machine.caches import ByAccessor, Caches
from harness.sim.machine.chains import Chains, passes_a_tile
from harness.sim.machine.findings import RACES, Findings, finding
from harness.sim.machine.layout import Footprint, Layout, as_layout, extent, shared, windows
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.places import place
from harness.sim.machine.target import Target
from harness.sim.machine.tasks import TaskOrder
from harness.sim.machine.values import Array

Suspect = tuple[Op, int, Layout]  # an access, with its address
Suspects = dict[Suspect, Array]  # an origin for each byte
_TASKS_HINT = (
    "loop iterations run at once, and only a read by an op waits for an earlier write: give each "
    "its own part, or pass submit_before_loop=True to the later loop"
)


@dataclass(frozen=True, eq=False, slots=True)
class PipeAccess:
    op: Op
    mode: Mode
    footprint: Footprint
    low: int
    high: int


@lru_cache(maxsize=1 << 14)
def access(op: Op, mode: Mode, layout: Layout | int, addresses: tuple[int, ...]) -> PipeAccess:
    """One object for equal accesses, so that a loop does not pile them up."""
    footprint = Footprint(as_layout(layout), addresses)
    return PipeAccess(op, mode, footprint, *footprint.hull())


@dataclass(slots=True)
class _PipeHistory:
    """The accesses of one pipe to one local memory, each with its stamp, the latest last."""

    stamps: dict[PipeAccess, int] = field(default_factory=dict)
    latest: int = 0
    low: int = 1 << 62
    high: int = 0


class Shadow:
    """For each cell of a buffer in GM, its last access of each sort, as an index into a log."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cell = math.gcd(size, 512)  # bytes; shrinks to what the accesses need
        self.layers: dict[tuple[Mode, str], Array] = {}

    def cells(self, starts: Array, size: int) -> tuple[Array, int]:
        """The first cell of each run, and the cells in a run."""
        bits = int(np.bitwise_or.reduce(starts, axis=None)) | size | self.cell
        cell = bits & -bits  # the largest power of two that divides them all
        if cell < self.cell:
            self.layers = {k: np.repeat(v, self.cell // cell) for k, v in self.layers.items()}
            self.cell = cell
        return starts // self.cell, size // self.cell

    def layer(self, mode: Mode, name: str) -> Array:
        if (mode, name) not in self.layers:
            self.layers[mode, name] = np.zeros(self.size // self.cell, np.int32)
        return self.layers[mode, name]

    def mark(self, accessor: Accessor, cells: Array, width: int, entry: int | Array) -> None:
        name = "" if accessor.mode == "writes" else accessor.pipe.name
        windows(self.layer(accessor.mode, name), width)[cells] = entry
        if accessor.mode != "writes":  # the last reader alone would hide those on earlier cores
            first = windows(self.layer(accessor.mode, "first"), width)
            seen = first[cells]
            first[cells] = np.where(seen, seen, entry)


class Races:
    def __init__(self, target: Target, findings: Findings, marked: Suspects) -> None:
        self.target = target
        self.findings = findings
        self.local: dict[Memory, dict[tuple[Pipe, Mode], _PipeHistory]] = defaultdict(dict)
        self.shadows: dict[Memory, Shadow] = {}
        self.log: list[tuple[Accessor, int]] = []  # accesses to GM and their stamps, counted from 1
        self.suspects: Suspects = {}
        self.marked = marked  # the suspects of the first run
        self._suspected: dict[tuple[int, ...], int] = {}  # the origin for two lines of IR
        self._chains = Chains()
        self.tasks = TaskOrder()  # empty unless the program is a graph of tasks
        self.op_starts: dict[Pipe, int] = {}  # the first stamp of an op that is made of many
        self._pairs: set[tuple[PipeAccess, PipeAccess]] = set()
        self.checked_scopes: set[int] = set()  # a hash of each run of a vector scope
        self.caches = Caches(target.cache_line_bytes, findings, self._unordered_in)

    def check(self, pipe: Pipe, memory: Memory, new: PipeAccess) -> None:
        if memory.buffer is None:
            self._check_local(pipe, memory, new)
        elif memory.buffer.role != "in":
            self._check_global(Accessor(pipe, new.op, new.mode), memory, new.footprint)

    def forget(self, memories: Iterable[Memory]) -> None:
        """Of memories that nothing uses any more, such as those of a block that has ended."""
        for memory in memories:
            self.local.pop(memory, None)
            self.shadows.pop(memory, None)

    def written_since(self, stamps: dict[Pipe, int]) -> dict[str, Array]:
        """For local memories by name, which bytes these pipes have written after these stamps."""
        written: dict[str, Array] = {}
        for memory, histories in self.local.items():
            for pipe, since in stamps.items():
                for old, stamp in histories.get((pipe, "writes"), _PipeHistory()).stamps.items():
                    if stamp > since:
                        marks = written.setdefault(memory.name, np.zeros(memory.size, bool))
                        marks[old.low : old.high] |= old.footprint.covered(old.low, old.high)
        return written

    def _check_local(self, pipe: Pipe, memory: Memory, new: PipeAccess) -> None:
        histories = self.local[memory]
        keeps_order = pipe.name not in self.target.unordered_in_local_memory
        reads = new.mode == "reads"
        op_start = self.op_starts.get(pipe, pipe.stamp)
        for (other, mode), history in histories.items():
            if (other is pipe and keeps_order) or (reads and mode == "reads"):
                continue
            known = pipe.clock.get(other, 0)
            if history.latest <= known or history.high <= new.low or new.high <= history.low:
                continue
            for old, stamp in reversed(history.stamps.items()):
                if stamp <= known:
                    break
                if other is pipe and stamp >= op_start:  # an op does not race with itself
                    continue
                if old.high <= new.low or new.high <= old.low:
                    continue
                if other is not pipe or not self._is_chained(pipe, new, old, stamp):
                    self._compare(memory, pipe, new, other, old)
        own = histories.get((pipe, new.mode))
        if own is None:
            own = histories[pipe, new.mode] = _PipeHistory()
        # Taken out and put back, so that the latest access stays last.
        if own.stamps.pop(new, None) is None:
            own.low, own.high = min(own.low, new.low), max(own.high, new.high)
        own.stamps[new] = own.latest = pipe.stamp

    def _is_chained(self, pipe: Pipe, new: PipeAccess, old: PipeAccess, stamp: int) -> bool:
        least = self.target.shortest_chain.get(pipe.name)
        if least is None:
            return False
        if new.mode == "reads" and passes_a_tile(old.op, new.op):
            self._chains.note(pipe, stamp, old.footprint, new.footprint, least)
        return self._chains.follows(pipe, stamp, old.footprint, new.footprint)

    def _compare(
        self, memory: Memory, pipe: Pipe, new: PipeAccess, other: Pipe, old: PipeAccess
    ) -> None:
        if (new, old) in self._pairs:
            return
        self._pairs.add((new, old))
        both = shared(new.footprint, old.footprint)
        if not both:
            return
        accessors = Accessor(pipe, new.op, new.mode), Accessor(other, old.op, old.mode)
        race = _race(memory, both, *accessors)
        if pipe.name in self.target.over_reading_pipes and new.mode == "reads":
            self._suspect(race, new, old)
        elif other.name in self.target.over_reading_pipes and old.mode == "reads":
            self._suspect(race, old, new)
        else:
            self.findings.add(race)

    def _suspect(self, race: Finding, load: PipeAccess, write: PipeAccess) -> None:
        layout, addresses = load.footprint
        written = write.footprint.covered(load.low, load.high)
        (low, high), lowest = extent(layout), min(addresses)
        for address in set(addresses):
            racy = written[address - lowest :][: high - low]
            if racy.any():
                self.suspect(race, (load.op, address, layout), racy)

    def suspect(self, race: Finding, suspect: Suspect, racy: Array) -> None:
        """`racy` has a bool for each byte of its extent."""
        number = RACES[min(len(self._suspected), len(RACES) - 1)]
        number = self._suspected.setdefault(race.ir_lines, number)
        self.findings.races.setdefault(number, race)
        self.suspects.setdefault(suspect, np.zeros(len(racy), np.uint8))[racy] = number

    def shadow(self, memory: Memory) -> Shadow:
        if memory not in self.shadows:
            self.shadows[memory] = Shadow(memory.size)
        return self.shadows[memory]

    def _check_global(self, accessor: Accessor, memory: Memory, footprint: Footprint) -> None:
        shadow = self.shadow(memory)
        cells, width = shadow.cells(footprint.starts(), footprint.layout.size)
        for race in self.against(accessor, memory, cells, width):
            self.findings.add(race)
        self.log.append((accessor, accessor.pipe.stamp))
        shadow.mark(accessor, cells, width, len(self.log))
        self.caches.check(accessor, memory, footprint)

    def _unordered_in(self, accessor: Accessor, memory: Memory, low: int, high: int) -> ByAccessor:
        """The accesses to a short range of GM that may come after one that is made now."""
        shadow, found = self.shadow(memory), ByAccessor()
        cell = min(shadow.cell, high - low)
        whole_cell = (1 << cell) - 1  # a bit for each byte
        for layer in shadow.layers.values():
            entries = layer[low // shadow.cell : -(-high // shadow.cell)].tolist()
            for index, entry in enumerate(entries):
                if not entry:
                    continue
                other, stamp = self.log[entry - 1]
                if not self._ordered_in_gm(other, stamp, accessor):
                    found[other] = found.get(other, 0) | (whole_cell << (index * cell))
        return found

    def against(
        self, accessor: Accessor, memory: Memory, cells: Array, width: int
    ) -> Iterator[Finding]:
        """The races of an access to these cells of GM, were it made now."""
        shadow = self.shadow(memory)
        for (mode, _), layer in shadow.layers.items():
            if mode == accessor.mode != "writes":
                continue
            entries = windows(layer, width)[cells]
            if not entries.any():
                continue
            for other, racing in self._unordered(entries, accessor):
                hit = (cells[:, None] + np.arange(width))[np.isin(entries, racing)] * shadow.cell
                both = int(hit.min()), int(hit.max()) + shadow.cell
                race = _race(memory, both, accessor, other)
                if self.tasks.count and other.pipe.core != accessor.pipe.core:
                    race = replace(race, hint=_TASKS_HINT)
                yield race

    def _unordered(self, entries: Array, accessor: Accessor) -> list[tuple[Accessor, list[int]]]:
        """By op and pipe, since a batch gives many iterations one entry."""
        found: dict[Accessor, list[int]] = {}
        for entry in np.unique(entries[entries != 0]).tolist():
            other, stamp = self.log[entry - 1]
            if not self._ordered_in_gm(other, stamp, accessor):
                found.setdefault(other, []).append(entry)
        return sorted(found.items(), key=lambda item: item[0].op.line)

    def writer(self, memory: Memory, byte: int) -> Op | None:
        """The op that last wrote a byte of GM."""
        shadow = self.shadow(memory)
        layers = [layer for (mode, _), layer in shadow.layers.items() if mode != "reads"]
        entry = max((layer[byte // shadow.cell] for layer in layers), default=0)
        if entry:
            return self.log[entry - 1][0].op
        return None

    def _ordered_in_gm(self, old: Accessor, stamp: int, new: Accessor) -> bool:
        if old.pipe is new.pipe and new.pipe.name not in self.target.unordered_in_gm:
            return True
        return stamp <= new.pipe.clock.get(old.pipe, 0) or self.tasks.has_ended(old.pipe)


def _race(memory: Memory, both: tuple[int, int], new: Accessor, old: Accessor) -> Finding:
    if new.pipe is old.pipe:
        hint = f"put a barrier on PIPE_{new.pipe.name} between them"
        if "reads" not in (new.mode, old.mode):
            hint = f"if the stores are meant to overlap, {hint}"
    elif new.pipe.core != old.pipe.core:
        hint = "give each core its own part, or synchronise the cores"
    else:
        hint = (
            f"set a flag from PIPE_{old.pipe.name} to PIPE_{new.pipe.name} after the one and wait "
            "for it before the other, on every path"
        )
    message = (
        f"{new.op} on {new.pipe} {new.mode} {place(memory, *both)}, which {old.op} on {old.pipe} "
        f"{old.mode}, and nothing orders the two"
    )
    return finding(Kind.RACE, message, hint, memory.name, new.op, old.op)
