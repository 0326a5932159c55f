"""The data cache of each core's scalar unit, which nothing keeps coherent with GM.

From Ascend C's DataCacheCleanAndInvalid and SetValue: a scalar load or store works on the core's
copy of a cache line. A store reaches GM at a `dcci` or when the kernel ends, and then the whole
line is written. DMA, SIMT, atomics, `ld_dev` and `st_dev` go past the cache. ptoas adds no `dcci`,
and tells Bisheng to add none (`-cce-aicore-dcci-insert-for-scalar=false`).

Every buffer starts on a line, as the vendor's allocator aligns to 512 bytes.

Values are not cached here: an access that could see or leave other values is a race.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from harness.results import Finding, Kind
from harness.sim.machine.accesses import Accessor
from harness.sim.machine.findings import Findings, finding
from harness.sim.machine.layout import Footprint
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.places import place

Bytes = int  # a bit for each byte of a line
ByAccessor = dict[Accessor, Bytes]
_WRITE_BACK_HINT = "put a dcci after the scalar store and before the sync, or store with st_dev"
_STALE_HINT = "put a dcci after the sync and before the scalar load, or load with ld_dev"


def is_cached(accessor: Accessor) -> bool:
    return accessor.pipe.name == "S" and accessor.op.name in ("pto.load", "pto.store")


@dataclass(slots=True)
class _CacheLine:
    memory: Memory
    number: int
    size: int

    def place(self, touched: Bytes) -> str:
        start = self.number * self.size
        lowest = (touched & -touched).bit_length() - 1
        return place(self.memory, start + lowest, start + touched.bit_length())


@dataclass(eq=False, slots=True)
class _Copy:
    """One core's copy of a line."""

    pipe: Pipe
    stale: ByAccessor  # what others wrote that it may lack
    private: bool  # nothing else has touched the line since before it was fetched
    stores: ByAccessor = field(default_factory=dict)
    written_back: int = 0  # the stamp of its `dcci`; 0 while it is in the cache

    def pending(self, pipe: Pipe) -> ByAccessor:
        """Its stores, unless they are sure to be in GM before what `pipe` does now."""
        known = self.pipe.stamp if pipe is self.pipe else pipe.clock.get(self.pipe, 0)
        if 0 < self.written_back <= known:
            return {}
        return self.stores

    def notice(self, other: Accessor, touched: Bytes) -> None:
        self.private = False
        if other.mode != "reads":
            _note(self.stale, other, touched)


class Caches:
    """`unordered(accessor, memory, low, high)` gives the accesses there that may come later."""

    def __init__(
        self,
        line_bytes: int,
        findings: Findings,
        unordered: Callable[[Accessor, Memory, int, int], ByAccessor],
    ) -> None:
        self.line_bytes = line_bytes
        self.findings = findings
        self.unordered = unordered
        self.held: dict[Pipe, dict[tuple[Memory, int], _Copy]] = defaultdict(dict)
        self.copies: dict[Memory, dict[int, list[_Copy]]] = {}  # also those written back

    def check(self, accessor: Accessor, memory: Memory, footprint: Footprint) -> None:
        if is_cached(accessor):
            for line, touched in self._scalar_lines(footprint).items():
                self._through_cache(accessor, memory, line, touched)
        elif memory in self.copies:
            for line, touched in self._copied_lines(memory, footprint):
                self._past_cache(accessor, memory, line, touched)

    def are_current(self, accessor: Accessor, memory: Memory, footprint: Footprint) -> bool:
        """Whether no other writer has any part in the lines of these scalar accesses."""
        lines = self._scalar_lines(footprint)
        return not any(self._copy(accessor, memory, line).stale for line in lines)

    def is_private(self, accessor: Accessor, memory: Memory, address: int) -> bool:
        """Whether this scalar access stays in a line that nothing else has any part in."""
        copy = self.held[accessor.pipe].get((memory, address // self.line_bytes))
        return bool(copy and copy.private and is_cached(accessor))

    def flush(self, pipe: Pipe, line: tuple[Memory, int] | None) -> None:
        """Writes back and drops one line of a core's cache, or all."""
        pipe.stamp += 1
        held = self.held[pipe]
        lines = list(held) if line is None else held.keys() & {line}
        for memory, number in lines:
            copy, copies = held.pop((memory, number)), self.copies[memory][number]
            copy.written_back = pipe.stamp
            dirty = _union(copy.stores)
            # A write-back stands for the earlier ones of the same bytes.
            copies[:] = [c for c in copies if not c.written_back or _union(c.stores) & ~dirty]
            if dirty:
                copies.append(copy)

    def forget(self, pipe: Pipe) -> None:
        """Of a core that has ended. No core can wait for the write-back that it ends with."""
        for (memory, line), copy in self.held.pop(pipe, {}).items():
            if not copy.stores:
                self.copies[memory][line].remove(copy)

    def _copy(self, accessor: Accessor, memory: Memory, line: int) -> _Copy:
        """The core's own, or the one that it would fetch now."""
        copy = self.held[accessor.pipe].get((memory, line))
        if copy:
            return copy
        others = self.unordered(
            accessor, memory, line * self.line_bytes, (line + 1) * self.line_bytes
        )
        stale = {other: touched for other, touched in others.items() if other.mode != "reads"}
        for other in self.copies.get(memory, {}).get(line, ()):
            stale |= other.pending(accessor.pipe)
        return _Copy(accessor.pipe, stale, private=not (others or stale))

    def _through_cache(self, accessor: Accessor, memory: Memory, line: int, touched: Bytes) -> None:
        copy, held = self._copy(accessor, memory, line), self.held[accessor.pipe]
        copies = self.copies.setdefault(memory, {}).setdefault(line, [])
        if (memory, line) not in held:
            held[memory, line] = copy
            copies.append(copy)
        where = _CacheLine(memory, line, self.line_bytes)
        for writer, written in _in_order(copy.stale):
            if accessor.mode != "reads":
                self._add(_shared_line(where, accessor, touched, writer, written))
            elif not written & touched:
                continue
            elif any(writer in other.pending(accessor.pipe) for other in copies):
                self._add(_not_written_back(where, accessor, written & touched, writer))
            else:
                self._add(_stale(where, accessor, written & touched, writer))
        if accessor.mode != "reads":
            _note(copy.stores, accessor, touched)
        for other in copies:
            if other is not copy:
                other.notice(accessor, touched)

    def _past_cache(self, accessor: Accessor, memory: Memory, line: int, touched: Bytes) -> None:
        where = _CacheLine(memory, line, self.line_bytes)
        for copy in self.copies[memory][line]:
            for writer, written in _in_order(copy.pending(accessor.pipe)):
                if accessor.mode != "reads":
                    self._add(_shared_line(where, accessor, touched, writer, written))
                elif written & touched:
                    self._add(_not_written_back(where, accessor, written & touched, writer))
            copy.notice(accessor, touched)

    def _copied_lines(self, memory: Memory, footprint: Footprint) -> Iterator[tuple[int, Bytes]]:
        (low, high), copies = footprint.hull(), self.copies[memory]
        span = range(low // self.line_bytes, -(-high // self.line_bytes))
        if len(span) <= len(copies):
            lines = [line for line in span if line in copies]
        else:
            lines = sorted(line for line in copies if line in span)
        if not lines:
            return
        covered = footprint.covered(lines[0] * self.line_bytes, (lines[-1] + 1) * self.line_bytes)
        masks = np.packbits(covered.reshape(-1, self.line_bytes), axis=1, bitorder="little")
        for line in lines:
            touched = int.from_bytes(masks[line - lines[0]].tobytes(), "little")
            if touched:
                yield line, touched

    def _scalar_lines(self, footprint: Footprint) -> dict[int, Bytes]:
        """A scalar is aligned to its size, so it lies in one line."""
        lines: dict[int, Bytes] = defaultdict(int)
        scalar = (1 << footprint.layout.size) - 1
        for address in footprint.addresses:
            line, offset = divmod(address, self.line_bytes)
            lines[line] |= scalar << offset
        return lines

    def _add(self, race: Finding) -> None:
        """If the two ops race on the same bytes, that has been said."""
        if not self.findings.names_ops_of(race):
            self.findings.add(race)


def _note(writes: ByAccessor, accessor: Accessor, touched: Bytes) -> None:
    writes[accessor] = writes.get(accessor, 0) | touched


def _union(writes: ByAccessor) -> Bytes:
    union = 0
    for written in writes.values():
        union |= written
    return union


def _in_order(writes: ByAccessor) -> list[tuple[Accessor, Bytes]]:
    """The same order however a batch came by them."""
    return sorted(writes.items(), key=lambda item: (item[0].op.line, item[1]))


def _shared_line(
    line: _CacheLine, new: Accessor, touched: Bytes, old: Accessor, written: Bytes
) -> Finding:
    message = (
        f"{new.op} on {new.pipe} {new.mode} {line.place(touched)}, and {old.op} on "
        f"{old.pipe} {old.mode} {line.place(written)} in the same cache line, so one of "
        "the two may be lost"
    )
    hint = (
        f"a scalar store writes back its whole {line.size}-byte line: give each writer lines of "
        "its own, or store with st_dev"
    )
    return finding(Kind.RACE, message, hint, line.memory.name, new.op, old.op)


def _not_written_back(line: _CacheLine, new: Accessor, both: Bytes, old: Accessor) -> Finding:
    message = (
        f"{new.op} on {new.pipe} reads {line.place(both)}, which {old.op} on {old.pipe} "
        "may have written only to its data cache"
    )
    return finding(Kind.RACE, message, _WRITE_BACK_HINT, line.memory.name, new.op, old.op)


def _stale(line: _CacheLine, new: Accessor, both: Bytes, old: Accessor) -> Finding:
    message = (
        f"{new.op} on {new.pipe} reads {line.place(both)} from a cache line that it may "
        f"have fetched before {old.op} on {old.pipe} wrote there"
    )
    return finding(Kind.RACE, message, _STALE_HINT, line.memory.name, new.op, old.op)
