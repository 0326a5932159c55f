"""Puts a difference between the levels into words."""

from collections.abc import Iterator

import numpy as np

from harness.blame.accesses import Access, MemoryId, bytes_in, footprints, without
from harness.blame.comparison import Difference
from harness.blame.operands import holds, operand_at
from harness.sim.machine.layout import Footprint
from harness.sim.machine.places import elements, place
from harness.sim.machine.values import Array
from harness.sim.ops.tile.printing import addresses_of
from harness.sim.ops.tile.tiles import Tile, View

_TRANSFERS = ("pto.tload", "pto.tstore", "pto.tmov", "pto.textract", "pto.tinsert")


def describe(found: Difference) -> str:
    parts = [_of_values(found)]
    if found.step.op.name in _TRANSFERS:
        parts = [*_of_a_transfer(found), *parts]
    return f"{found.step.op.name} {'. It '.join(parts)}"


def _of_values(found: Difference) -> str:
    memory, first = found.memory, int(found.addresses[0])
    named = operand_at(found.step, memory, first)
    if named is None:
        where = place(memory, first, int(found.addresses[-1]) + 1)
        return f"changes {where}, which are in none of its operands"
    name, operand = named
    size = operand.dtype.itemsize
    inside = found.addresses[holds(operand, memory, found.addresses)]
    count = f"{elements(len(np.unique(inside // size)))} of {name}"
    element = _element(name, operand, found, first - first % size)
    if found.stray:
        return f"changes {count} that it must leave alone; first {element}"
    if found.unwritten:
        return f"gets {count} wrong; first {element}, which it does not write"
    if found.undefined:
        return f"gets {count} wrong; first {element}, which it takes from undefined bytes"
    if first % size or list(found.addresses[:size]) != list(range(first, first + size)):
        return f"gets {count} wrong; first {element}"
    got, wanted = (each[:size].view(operand.dtype)[0] for each in (found.got, found.wanted))
    return f"gets {count} wrong; first {element} is {got!s}, and the tile level has {wanted!s}"


def _element(name: str, operand: Tile | View, found: Difference, address: int) -> str:
    if isinstance(operand, View):
        return place(found.memory, address, address + 1)
    places = np.argwhere(addresses_of(operand) == address)
    if not len(places):
        return place(found.memory, address, address + operand.dtype.itemsize)
    return f"{name}{places[0].tolist()}"


def _of_a_transfer(found: Difference) -> Iterator[str]:
    """How the first side that touches other bytes than the tile level differs."""
    sides = dict.fromkeys((each.memory, each.writes) for each in found.step.accesses)
    for memory, writes in sorted(sides, key=lambda side: side[0].space != "gm"):
        got, wanted = (
            footprints(each, memory, writes=writes)
            for each in (found.accesses, found.step.accesses)
        )
        missed = len(without(bytes_in(wanted), bytes_in(got)))
        if got and (missed or (writes and len(bytes_in(got)) > len(bytes_in(wanted)))):
            verb = "writes" if writes else "reads"
            yield f"{verb} {_of_runs(memory, got, wanted)}"
            return


def _of_runs(memory: MemoryId, got: list[Footprint], wanted: list[Footprint]) -> str:
    whose = "view" if memory.space == "gm" else "tile"
    starts, right = (np.concatenate([each.starts() for each in side]) for side in (got, wanted))
    if starts.min() != right.min():
        return f"from byte {starts.min():,}; the {whose} starts at byte {right.min():,}"
    sizes, right_sizes = ({each.layout.size for each in side} for side in (got, wanted))
    if len(starts) == len(right) and sizes == right_sizes and (starts != right).any():
        row = max(int((starts != right).argmax()), 1)
        pitch, right_pitch = starts[row] - starts[row - 1], right[row] - right[row - 1]
        return f"rows {pitch:,} bytes apart; the {whose}'s pitch is {right_pitch:,}"
    return f"{_runs(got, starts)}; the {whose} has {_runs(wanted, right)}"


def _runs(touched: list[Footprint], starts: Array) -> str:
    if len(touched) == 1 and len(touched[0].addresses) == 1:
        return str(touched[0].layout)
    return f"{len(bytes_in(touched)):,} bytes in {len(starts):,} runs"


def strays(micro: list[Access], tile: list[Access], *, writes: bool) -> bool:
    """Whether the micro-ops of a step touch bytes that the tile level does not."""
    for memory in {each.memory for each in micro}:
        allowed = [each.footprint for each in tile if each.memory == memory]
        if len(without(bytes_in(footprints(micro, memory, writes=writes)), bytes_in(allowed))):
            return True
    return False
