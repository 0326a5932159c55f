"""Accesses to memory, named so that two runs of one launch can be compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.sim import Region
from harness.sim.machine.core import Core
from harness.sim.machine.layout import Footprint, Layout
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Array


class MemoryId(NamedTuple):
    space: str
    number: int  # of a buffer in GM; of a UB, its vector core


class Access(NamedTuple):
    memory: MemoryId
    writes: bool
    footprint: Footprint


def id_of(core: Core, memory: Memory) -> MemoryId:
    if memory.buffer is not None:
        return MemoryId("gm", core.launch.buffers.index(memory))
    return next(MemoryId(*key) for key, each in core.cluster.memories.items() if each is memory)


def memory_of(core: Core, id: MemoryId) -> Memory:
    if id.space == "gm":
        return core.launch.buffers[id.number]
    return core.cluster.memory(*id)


def accesses_of(core: Core, regions: Iterable[Region]) -> list[Access]:
    """Those that differ only in their address become one."""
    addresses: dict[tuple[Memory, bool, Layout], list[int]] = defaultdict(list)
    for each in regions:
        addresses[each.held_in, each.mode != "reads", each.layout].append(each.address)
    return [
        Access(id_of(core, memory), writes, Footprint(layout, tuple(starts)))
        for (memory, writes, layout), starts in addresses.items()
    ]


def footprints(accesses: Iterable[Access], memory: MemoryId, *, writes: bool) -> list[Footprint]:
    return [each.footprint for each in accesses if (each.memory, each.writes) == (memory, writes)]


def bytes_in(touched: Sequence[Footprint]) -> Array:
    """The address of each byte, once, in ascending order. Do not change it."""
    return _bytes_in(tuple(touched))


@lru_cache(maxsize=64)  # a loop uses its tiles again and again
def _bytes_in(touched: tuple[Footprint, ...]) -> Array:
    if not touched:
        return np.empty(0, np.int64)
    lows, highs = zip(*(each.hull() for each in touched), strict=True)
    low, high = min(lows), max(highs)
    covered = np.logical_or.reduce([each.covered(low, high) for each in touched])
    addresses: Array = np.flatnonzero(covered) + low
    return addresses


def without(addresses: Array, others: Array) -> Array:
    """Both ascend."""
    if np.array_equal(addresses, others):
        return addresses[:0]
    return np.setdiff1d(addresses, others, assume_unique=True)
