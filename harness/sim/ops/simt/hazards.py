"""Races between the threads of one launch, which running them in step would hide."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.core import Core
from harness.sim.findings import finding
from harness.sim.ir import Op
from harness.sim.memory import Memory
from harness.sim.places import place
from harness.sim.types import UNSIGNED
from harness.sim.values import Array

WARP = 32
_HINT = "put pto.syncthreads between the two, give each thread its own element, or use an atomic"


class Access(NamedTuple):
    op: Op
    threads: Array
    addresses: Array
    size: int
    written: bytes = b""


class _Cells(NamedTuple):
    """Accesses cut into cells of one size, sorted by cell and then by time."""

    cells: Array
    threads: Array
    accesses: Array  # indices
    order: Array

    @staticmethod
    def of(accesses: list[Access], size: int) -> "_Cells":
        cells = [
            (a.addresses[:, None] // size + np.arange(a.size // size)).ravel() for a in accesses
        ]
        threads = np.concatenate([a.threads.repeat(a.size // size) for a in accesses])
        indices = np.arange(len(accesses)).repeat([len(each) for each in cells])
        order = np.argsort(np.concatenate(cells), kind="stable")
        return _Cells(np.concatenate(cells)[order], threads[order], indices[order], order)


class Hazards:
    """The accesses since the last barrier. A warp runs in step, so it keeps its own order."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.watched = True
        self.log: dict[Memory, list[Access]] = defaultdict(list)

    def note(self, memory: Memory, access: Access) -> None:
        if self.watched and not (memory.buffer and memory.buffer.role == "in"):
            self.log[memory].append(access)

    def barrier(self) -> None:
        for memory, accesses in self.log.items():
            if writes := [each for each in accesses if each.written]:
                sizes = [8, *(np.bitwise_or.reduce(a.addresses) | a.size for a in accesses)]
                size = int(np.bitwise_or.reduce(sizes))
                self._check(memory, writes, [a for a in accesses if not a.written], size & -size)
        self.log.clear()

    def _check(self, memory: Memory, writes: list[Access], reads: list[Access], size: int) -> None:
        cells, threads, indices, order = _Cells.of(writes, size)
        # Writes of one value do not conflict: every thread may store a warp's or a block's result.
        values = np.frombuffer(b"".join(each.written for each in writes), UNSIGNED[size])[order]
        warps = threads // WARP
        unordered = (warps[1:] != warps[:-1]) | (indices[1:] == indices[:-1])
        clashes = (cells[1:] == cells[:-1]) & (values[1:] != values[:-1]) & unordered
        for at in np.flatnonzero(clashes)[:1]:
            sides = [(writes[indices[i]].op, threads[i]) for i in (at + 1, at)]
            self._report(memory, cells[at] * size, size, "writes another value to", sides)
        if not reads:
            return
        read = _Cells.of(reads, size)
        own = np.isin(read.cells << 8 | read.threads // WARP, cells << 8 | warps)
        for at in np.flatnonzero(np.isin(read.cells, cells) & ~own)[:1]:
            writer = np.searchsorted(cells, read.cells[at])
            sides = [
                (reads[read.accesses[at]].op, read.threads[at]),
                (writes[indices[writer]].op, threads[writer]),
            ]
            self._report(memory, read.cells[at] * size, size, "reads", sides)

    def _report(
        self, memory: Memory, start: int, size: int, verb: str, sides: list[tuple[Op, int]]
    ) -> None:
        (op, thread), (writer, other) = sides
        message = (
            f"{op} in thread {thread} {verb} {place(memory, int(start), int(start) + size)}, which "
            f"{writer} in thread {other} writes, and nothing orders the two"
        )
        self.core.launch.findings.add(finding(Kind.RACE, message, _HINT, memory.name, op, writer))
