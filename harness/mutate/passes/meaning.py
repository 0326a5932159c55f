"""Tells whether a mutant changes what a launch means, without the sanitizer and the golden.

It only hears which bytes each op touches, and which sync ops run. It shares no code with the race
detector, so a fault that the detector misses shows as a survivor.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from harness import sim
from harness.catalog.arrays import Array
from harness.sim.ir import Op
from harness.sim.machine.listener import Region
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe

Clock = Counter[str]  # by pipe, how many of its steps have ended

# A pipe keeps its own order, but for these memories.
_OUT_OF_ORDER = {"a3": {("V", "ub"), ("MTE3", "gm")}, "a5": {("MTE3", "gm")}}


class Meaning(NamedTuple):
    unordered: int  # accesses that may start before a conflicting one has ended
    misused_flags: int  # set twice, waited for with no set, or left set
    sources: int  # a checksum of the steps that each byte of GM derives from

    def departure_from(self, sound: "Meaning") -> str:
        if self.misused_flags > sound.misused_flags:
            return "sets and waits do not pair up"
        if self.unordered > sound.unordered:
            return "conflicting accesses are not ordered"
        if self.sources != sound.sources:
            return "a stored value comes from other data"
        return ""


class _Order:
    """Vector clocks for the pipes of one core."""

    def __init__(self, arch: str) -> None:
        self._out_of_order = _OUT_OF_ORDER[arch]
        self._issued: Clock = Counter()
        self._ended: dict[str, Clock] = defaultdict(Counter)  # before a pipe's next step starts
        # By memory, then by pipe and mode: the last step that touched each byte.
        self._last: dict[Memory, dict[tuple[str, str], Array]] = defaultdict(dict)
        self.flags: dict[tuple[str, str, int], deque[Clock]] = defaultdict(deque)
        self.unordered = self.misused_flags = 0

    def step(self, pipe: str, touched: Sequence[tuple[Region, Array]]) -> None:
        ended = self._ended[pipe] | self._ended["S"]
        for region, places in touched:
            for (other, mode), steps in self._last[region.held_in].items():
                in_order = other == pipe and (pipe, region.space) not in self._out_of_order
                if not in_order and not mode == region.mode != "writes":
                    self.unordered += int(steps[places].max(initial=0) > ended[other])
        self._issued[pipe] += 1
        for region, places in touched:
            last = self._last[region.held_in]
            if (pipe, region.mode) not in last:
                last[pipe, region.mode] = np.zeros(region.held_in.size, np.int32)
            last[pipe, region.mode][places] = self._issued[pipe]

    def barrier(self, pipe: str) -> None:
        if pipe == "ALL":
            self._ended["S"] |= self._issued
        else:
            self._ended[pipe][pipe] = self._issued[pipe]

    def set_flag(self, source: str, target: str, number: int) -> None:
        pending = self.flags[source, target, number]
        self.misused_flags += bool(pending)
        pending.append(
            self._ended[source] | self._ended["S"] | Counter({source: self._issued[source]})
        )

    def wait_flag(self, source: str, target: str, number: int) -> None:
        pending = self.flags[source, target, number]
        if pending:
            self._ended[target] |= pending.popleft()
        else:
            self.misused_flags += 1


class Model(sim.Listener):
    def __init__(self, arch: str) -> None:
        self._cores: dict[str, _Order] = defaultdict(lambda: _Order(arch))
        self._sources: dict[Memory, Array] = {}  # for each byte, a checksum of how it was made

    def on_sync(self, pipe: Pipe, op: Op, operands: tuple[Any, ...]) -> None:
        order = self._cores[pipe.core]
        named = {key: str(value).removeprefix("PIPE_") for key, value in op.attributes.items()}
        if op.name.startswith(("pto.set_flag", "pto.wait_flag")):
            number = operands[0] if operands else named["event_id"].removeprefix("EVENT_ID")
            use = order.set_flag if op.name.startswith("pto.set") else order.wait_flag
            use(named["src_pipe"], named["dst_pipe"], int(number))
        elif op.name == "pto.barrier":
            order.barrier(named["pipe"])
        elif len(operands) == 1 and isinstance(operands[0], str):  # a barrier inside a tile op
            order.barrier(operands[0])

    def on_accesses(self, pipe: Pipe, regions: Sequence[Region]) -> None:
        touched = [(region, _bytes_of(region)) for region in regions]
        self._cores[pipe.core].step(pipe.name, touched)
        source = 1
        for region, places in touched:
            if region.held_in not in self._sources:
                self._sources[region.held_in] = np.zeros(region.held_in.size, np.uint32)
            source = crc32(region.op.name.encode(), source)
            if region.space == "gm":
                source = crc32(f"{region.memory} {region.address}".encode(), source)
            if region.mode != "writes":
                source = crc32(self._sources[region.held_in][places].tobytes(), source)
        for region, places in touched:
            if region.mode != "reads":
                made = np.arange(len(places), dtype=np.uint32) + np.uint32(source)
                self._sources[region.held_in][places] = made

    def meaning(self) -> Meaning:
        cores = self._cores.values()
        left_set = sum(len(pending) for core in cores for pending in core.flags.values())
        in_gm = (each for memory, each in self._sources.items() if memory.space == "gm")
        return Meaning(
            unordered=sum(core.unordered for core in cores),
            misused_flags=sum(core.misused_flags for core in cores) + left_set,
            sources=sum(crc32(each.tobytes()) for each in in_gm),
        )


def _bytes_of(region: Region) -> Array:
    runs = region.address + region.layout.offsets()[:, None] + np.arange(region.layout.size)
    # A register may read past the end.
    return np.asarray(np.clip(runs.reshape(-1), 0, region.held_in.size - 1))
