"""Finds a tile that is read after another tile has overwritten it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.blame.accesses import bytes_in, memory_of
from harness.blame.operands import holds, is_result
from harness.blame.recording import Step
from harness.blame.tile_run import TileRun
from harness.blame.written_kernel import Allocation, written_kernel
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile


class Use(NamedTuple):
    step: Step
    name: str  # of the operand
    tile: Tile
    allocation: Allocation


class Overwrite(NamedTuple):
    writer: Use  # gave the tile its value
    intruder: Use
    reader: Use
    addresses: Array


def first_overwrite(run: TileRun) -> Overwrite | None:
    tile_ops = [op for _, op in sorted(run.ops.items()) if op.named]
    allocations = written_kernel(run.launch.source).allocations(tile_ops)
    memories: dict[Memory, _Owners] = {}
    for step, core, accesses in run.recording.history:
        for access in sorted(accesses, key=lambda each: each.writes):
            if access.memory.space == "gm":
                continue
            memory = memory_of(core, access.memory)
            if memory not in memories:
                memories[memory] = _Owners(memory.size)
            owners, addresses = memories[memory], bytes_in([access.footprint])
            others = np.ones(len(addresses), bool)
            for use in _uses(step, allocations, writes=access.writes):
                held = holds(use.tile, memory, addresses)
                others &= ~held
                if access.writes:
                    owners.write(use, addresses[held])
                elif found := owners.read(use, addresses[held]):
                    return found
            if access.writes:
                owners.forget(addresses[others])
    return None


def _uses(
    step: Step | None, allocations: dict[tuple[int, str], Allocation], *, writes: bool
) -> Iterator[Use]:
    if step is None:
        return
    for name, operand in step.data_operands():
        is_written = is_result(name) or name == "tmp"
        allocation = allocations.get((step.op.line, name))
        if allocation is not None and isinstance(operand, Tile) and is_written == writes:
            yield Use(step, name, operand, allocation)


class _Owners:
    """For each byte of a local memory, the use that wrote it last."""

    def __init__(self, size: int) -> None:
        self._uses: list[Use | None] = [None]
        self._last = np.zeros(size, np.int32)  # an index into `_uses`
        # By allocation: its writer, the intruder, and the bytes that it has lost
        self._losses: dict[Allocation, list[tuple[Use, Use, Array]]] = defaultdict(list)

    def forget(self, addresses: Array) -> None:
        """For a write that may be through any tile."""
        if len(addresses):
            for allocation in self._losses:
                self._restore(allocation, addresses)
            self._last[addresses] = 0

    def write(self, use: Use, addresses: Array) -> None:
        if not len(addresses):
            return
        if use.allocation.in_loop:  # it may be a new tile, of a later iteration
            self._losses.pop(use.allocation, None)
        self._restore(use.allocation, addresses)
        last = self._last[addresses]
        for index in np.unique(last).tolist():
            owner = self._uses[index]
            if owner and owner.allocation != use.allocation and owner.name != "tmp":
                self._losses[owner.allocation].append((owner, use, addresses[last == index]))
        self._last[addresses] = len(self._uses)
        self._uses.append(use)

    def read(self, use: Use, addresses: Array) -> Overwrite | None:
        for writer, intruder, lost in self._losses[use.allocation]:
            both = np.intersect1d(lost, addresses, assume_unique=True)
            if len(both) and intruder.step is not use.step:
                return Overwrite(writer, intruder, use, both)
        return None

    def _restore(self, allocation: Allocation, addresses: Array) -> None:
        left = [
            (writer, intruder, np.setdiff1d(lost, addresses, assume_unique=True))
            for writer, intruder, lost in self._losses[allocation]
        ]
        self._losses[allocation] = [each for each in left if len(each[2])]
