"""Finds a tile that is read after another tile has overwritten it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.blame.accesses import bytes_in, memory_of
from harness.blame.operands import holds, is_result
from harness.blame.recording import Birth, TileStep, birth_of
from harness.blame.tile_run import TileRun
from harness.blame.written_kernel import TileAllocation, written_kernel
from harness.sim.ir import Value
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile


class TileIdentity(NamedTuple):
    """Each iteration of a loop makes a new tile. With aliases, these cannot be told apart."""

    allocation: TileAllocation
    birth: Birth | None


class TileUse(NamedTuple):
    step: TileStep
    name: str  # of the operand
    tile: Tile
    identity: TileIdentity
    time: int  # its place in the history

    @property
    def writes(self) -> bool:
        return is_result(self.name) or self.name == "tmp"


class Overwrite(NamedTuple):
    writer: TileUse  # gave the tile its value
    intruder: TileUse
    reader: TileUse
    addresses: Array

    @property
    def is_sure(self) -> bool:
        """If not, the reader may have the tile of a later iteration, which nothing has written."""
        allocation, birth = self.reader.identity
        same_alias = birth_of(self.writer.tile) == birth_of(self.reader.tile) is not None
        return not allocation.in_loop or birth is not None or same_alias


def first_overwrite(run: TileRun) -> Overwrite | None:
    uses = _uses(run)
    last_reads = {use.identity: use.time for some in uses for use in some if not use.writes}
    memories: dict[Memory, _Owners] = {}
    for (_, core, accesses), operands in zip(run.recording.history, uses, strict=True):
        for access in sorted(accesses, key=lambda each: each.writes):
            if access.memory.space == "gm":
                continue
            memory = memory_of(core, access.memory)
            if memory not in memories:
                memories[memory] = _Owners(memory.size, last_reads)
            owners, addresses = memories[memory], bytes_in([access.footprint])
            others = np.ones(len(addresses), bool)
            for use in (each for each in operands if each.writes == access.writes):
                held = holds(use.tile, memory, addresses)
                others &= ~held
                if access.writes:
                    owners.write(use, addresses[held])
                elif found := owners.read(use, addresses[held]):
                    return found
            if access.writes:
                owners.forget(addresses[others])
    return None


def _uses(run: TileRun) -> list[list[TileUse]]:
    """For each entry of the history. A tile whose allocation is not known has none."""
    tile_ops = [op for _, op in sorted(run.ops.items()) if op.named]
    allocations = written_kernel(run.launch.source).allocations(tile_ops)
    # Of a tile that a loop or a branch hands on, only the run tells the allocation.
    by_birth = {
        value.source.line: allocation
        for (line, name), allocation in allocations.items()
        if isinstance(value := run.ops[line].named[name], Value)
        and value.source
        and not allocation.has_aliases
    }

    def of_step(step: TileStep, time: int) -> Iterator[TileUse]:
        for name, tile in step.data_operands():
            if not isinstance(tile, Tile):
                continue
            birth = birth_of(tile)
            allocation = allocations.get((step.op.line, name))
            if allocation is None and birth is not None:
                allocation = by_birth.get(birth.line)
            if allocation is not None:
                identity = TileIdentity(allocation, None if allocation.has_aliases else birth)
                yield TileUse(step, name, tile, identity, time)

    history = enumerate(run.recording.history)
    return [list(of_step(step, time)) if step else [] for time, (step, _, _) in history]


class _Owners:
    """For each byte of a local memory, the use that wrote it last."""

    def __init__(self, size: int, last_reads: dict[TileIdentity, int]) -> None:
        self._last_reads = last_reads
        self._uses: list[TileUse | None] = [None]
        self._last = np.zeros(size, np.int32)  # an index into `_uses`
        # By tile: its writer, the intruder, and the bytes that it has lost
        self._losses: dict[TileIdentity, list[tuple[TileUse, TileUse, Array]]] = {}

    def forget(self, addresses: Array) -> None:
        """For a write that may be through any tile."""
        if len(addresses):
            for identity in list(self._losses):
                self._restore(identity, addresses)
            self._last[addresses] = 0

    def write(self, use: TileUse, addresses: Array) -> None:
        if not len(addresses):
            return
        allocation, birth = use.identity
        if allocation.in_loop and birth is None:  # it may be a new tile, of a later iteration
            self._losses.pop(use.identity, None)
        self._restore(use.identity, addresses)
        last = self._last[addresses]
        for index in np.unique(last).tolist():
            owner = self._uses[index]
            if not owner or owner.identity == use.identity or owner.name == "tmp":
                continue
            if self._last_reads.get(owner.identity, 0) > use.time:
                loss = owner, use, addresses[last == index]
                self._losses.setdefault(owner.identity, []).append(loss)
        self._last[addresses] = len(self._uses)
        self._uses.append(use)

    def read(self, use: TileUse, addresses: Array) -> Overwrite | None:
        for writer, intruder, lost in self._losses.get(use.identity, ()):
            both = np.intersect1d(lost, addresses, assume_unique=True)
            if len(both) and intruder.step is not use.step:
                return Overwrite(writer, intruder, use, both)
        return None

    def _restore(self, identity: TileIdentity, addresses: Array) -> None:
        for writer, intruder, lost in self._losses.pop(identity, ()):
            left = np.setdiff1d(lost, addresses, assume_unique=True)
            if len(left):
                self._losses.setdefault(identity, []).append((writer, intruder, left))
