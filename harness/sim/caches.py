"""The data cache of each core's scalar unit, which nothing keeps coherent with GM.

From Ascend C's DataCacheCleanAndInvalid and SetValue: a scalar load or store works on the core's
copy of a 64-byte line. A store reaches GM at a `dcci` or when the kernel ends, and then the whole
line is written. DMA, SIMT, atomics, `ld_dev` and `st_dev` go past the cache. ptoas adds no `dcci`,
and tells Bisheng to add none (`-cce-aicore-dcci-insert-for-scalar=false`).

Values are not cached here: an access that could see or leave other values is a race.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from harness.results import Finding, Kind
from harness.sim.findings import Findings, finding
from harness.sim.layout import Footprint
from harness.sim.memory import Memory
from harness.sim.pipes import Pipe
from harness.sim.places import place
from harness.sim.sides import Side

LINE = 64  # bytes; every buffer starts on a line, as the vendor's allocator aligns to 512
Bytes = int  # a bit for each byte of a line
Sides = dict[Side, Bytes]
_SHARED_HINT = (
    "a scalar store writes back its whole 64-byte line: give each writer lines of its own, or "
    "store with st_dev"
)
_WRITE_BACK_HINT = "put a dcci after the scalar store and before the sync, or store with st_dev"
_STALE_HINT = "put a dcci after the sync and before the scalar load, or load with ld_dev"


def is_cached(side: Side) -> bool:
    return side.pipe.name == "S" and side.op.name in ("pto.load", "pto.store")


@dataclass(eq=False, slots=True)
class _Copy:
    """One core's copy of a line."""

    pipe: Pipe
    stale: Sides  # what others wrote that it may lack
    private: bool  # nothing else has touched the line since before it was fetched
    stores: Sides = field(default_factory=dict)
    written_back: int = 0  # the stamp of its `dcci`; 0 while it is in the cache

    def pending(self, pipe: Pipe) -> Sides:
        """Its stores, unless they are sure to be in GM before what `pipe` does now."""
        known = self.pipe.stamp if pipe is self.pipe else pipe.clock.get(self.pipe, 0)
        return {} if 0 < self.written_back <= known else self.stores

    def notice(self, other: Side, touched: Bytes) -> None:
        self.private = False
        if other.mode != "reads":
            _note(self.stale, other, touched)


class Caches:
    """`unordered(side, memory, low, high)` gives the accesses there that may come after `side`."""

    def __init__(
        self, findings: Findings, unordered: Callable[[Side, Memory, int, int], Sides]
    ) -> None:
        self.findings = findings
        self.unordered = unordered
        self.held: dict[Pipe, dict[tuple[Memory, int], _Copy]] = defaultdict(dict)
        self.copies: dict[Memory, dict[int, list[_Copy]]] = {}  # also those written back

    def check(self, side: Side, memory: Memory, footprint: Footprint) -> None:
        if is_cached(side):
            for line, touched in _scalar_lines(footprint).items():
                self._through(side, memory, line, touched)
        elif memory in self.copies:
            for line, touched in self._copied_lines(memory, footprint):
                self._past(side, memory, line, touched)

    def are_current(self, side: Side, memory: Memory, footprint: Footprint) -> bool:
        """Whether no other writer has any part in the lines of these scalar accesses."""
        lines = _scalar_lines(footprint)
        return not any(self._copy(side, memory, line).stale for line in lines)

    def is_private(self, side: Side, memory: Memory, address: int) -> bool:
        """Whether this scalar access stays in a line that nothing else has any part in."""
        copy = self.held[side.pipe].get((memory, address // LINE))
        return bool(copy and copy.private and is_cached(side))

    def flush(self, pipe: Pipe, line: tuple[Memory, int] | None) -> None:
        """Writes back and drops one line of a core's cache, or all."""
        pipe.stamp += 1
        held = self.held[pipe]
        for memory, number in list(held) if line is None else held.keys() & {line}:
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

    def _copy(self, side: Side, memory: Memory, line: int) -> _Copy:
        """The core's own, or the one that it would fetch now."""
        if copy := self.held[side.pipe].get((memory, line)):
            return copy
        others = self.unordered(side, memory, line * LINE, (line + 1) * LINE)
        stale = {other: touched for other, touched in others.items() if other.mode != "reads"}
        for other in self.copies.get(memory, {}).get(line, ()):
            stale |= other.pending(side.pipe)
        return _Copy(side.pipe, stale, private=not (others or stale))

    def _through(self, side: Side, memory: Memory, line: int, touched: Bytes) -> None:
        copy, held = self._copy(side, memory, line), self.held[side.pipe]
        copies = self.copies.setdefault(memory, {}).setdefault(line, [])
        if (memory, line) not in held:
            held[memory, line] = copy
            copies.append(copy)
        for writer, written in _in_order(copy.stale):
            if side.mode != "reads":
                self._add(_shared_line(memory, line, side, touched, writer, written))
            elif not written & touched:
                continue
            elif any(writer in other.pending(side.pipe) for other in copies):
                self._add(_not_written_back(memory, line, side, written & touched, writer))
            else:
                self._add(_stale(memory, line, side, written & touched, writer))
        if side.mode != "reads":
            _note(copy.stores, side, touched)
        for other in copies:
            if other is not copy:
                other.notice(side, touched)

    def _past(self, side: Side, memory: Memory, line: int, touched: Bytes) -> None:
        for copy in self.copies[memory][line]:
            for writer, written in _in_order(copy.pending(side.pipe)):
                if side.mode != "reads":
                    self._add(_shared_line(memory, line, side, touched, writer, written))
                elif written & touched:
                    self._add(_not_written_back(memory, line, side, written & touched, writer))
            copy.notice(side, touched)

    def _copied_lines(self, memory: Memory, footprint: Footprint) -> Iterator[tuple[int, Bytes]]:
        (low, high), copies = footprint.hull(), self.copies[memory]
        span = range(low // LINE, -(-high // LINE))
        if len(span) <= len(copies):
            lines = [line for line in span if line in copies]
        else:
            lines = sorted(line for line in copies if line in span)
        if not lines:
            return
        covered = footprint.covered(lines[0] * LINE, (lines[-1] + 1) * LINE)
        masks = np.packbits(covered, bitorder="little").view("<u8")
        for line in lines:
            if touched := int(masks[line - lines[0]]):
                yield line, touched

    def _add(self, race: Finding) -> None:
        """If the two ops race on the same bytes, that has been said."""
        if not self.findings.names_ops_of(race):
            self.findings.add(race)


def _scalar_lines(footprint: Footprint) -> dict[int, Bytes]:
    """A scalar is aligned to its size, so it lies in one line."""
    lines: dict[int, Bytes] = defaultdict(int)
    scalar = (1 << footprint.layout.size) - 1
    for address in footprint.addresses:
        lines[address // LINE] |= scalar << address % LINE
    return lines


def _note(writes: Sides, side: Side, touched: Bytes) -> None:
    writes[side] = writes.get(side, 0) | touched


def _union(writes: Sides) -> Bytes:
    union = 0
    for written in writes.values():
        union |= written
    return union


def _in_order(writes: Sides) -> list[tuple[Side, Bytes]]:
    """The same order however a batch came by them."""
    return sorted(writes.items(), key=lambda item: (item[0].op.line, item[1]))


def _place(memory: Memory, line: int, touched: Bytes) -> str:
    first = (touched & -touched).bit_length() - 1
    return place(memory, line * LINE + first, line * LINE + touched.bit_length())


def _shared_line(
    memory: Memory, line: int, new: Side, touched: Bytes, old: Side, written: Bytes
) -> Finding:
    message = (
        f"{new.op} on {new.pipe} {new.mode} {_place(memory, line, touched)}, and {old.op} on "
        f"{old.pipe} {old.mode} {_place(memory, line, written)} in the same cache line, so one of "
        "the two may be lost"
    )
    return finding(Kind.RACE, message, _SHARED_HINT, memory.name, new.op, old.op)


def _not_written_back(memory: Memory, line: int, new: Side, both: Bytes, old: Side) -> Finding:
    message = (
        f"{new.op} on {new.pipe} reads {_place(memory, line, both)}, which {old.op} on {old.pipe} "
        "may have written only to its data cache"
    )
    return finding(Kind.RACE, message, _WRITE_BACK_HINT, memory.name, new.op, old.op)


def _stale(memory: Memory, line: int, new: Side, both: Bytes, old: Side) -> Finding:
    message = (
        f"{new.op} on {new.pipe} reads {_place(memory, line, both)} from a cache line that it may "
        f"have fetched before {old.op} on {old.pipe} wrote there"
    )
    return finding(Kind.RACE, message, _STALE_HINT, memory.name, new.op, old.op)
