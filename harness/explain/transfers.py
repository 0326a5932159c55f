"""Logs the transfers of a simulated run, and finds those that led to one byte."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.explain.explanation import Move
from harness.sim import Listener, Pipe, Region

_COMPUTING_PIPES = ("S", "V", "M")
_LEAD_UP = 8  # transfers shown before each that wrote the element
_WRITERS = 4


@dataclass(frozen=True)
class Transfer:
    op: str
    line: int
    core: str  # empty when the launch has one core
    sources: tuple[Region, ...]
    destinations: tuple[Region, ...]

    def __str__(self) -> str:
        sources = " and ".join(map(str, self.sources)) or "a fill"
        destinations = " and ".join(map(str, self.destinations))
        core = f" on {self.core}" if self.core else ""
        return f"{self.op}{core}: {sources} -> {destinations}"

    def stores_in(self, buffer: str) -> list[Region]:
        return [region for region in self.destinations if region.memory == buffer]


class TransferLog(Listener):
    def __init__(self) -> None:
        self.transfers: list[Transfer] = []

    def on_accesses(self, pipe: Pipe, regions: Sequence[Region]) -> None:
        if pipe.name in _COMPUTING_PIPES:
            return
        op = regions[0].op
        sources = tuple(each for each in regions if each.mode == "reads")
        destinations = tuple(each for each in regions if each.mode != "reads")
        self.transfers.append(Transfer(op.name, op.line, pipe.core, sources, destinations))

    def moves_to(self, buffer: str, byte: int) -> Iterator[Move]:
        """The last transfers that wrote this byte, each after those that led up to it."""
        transfers = self.transfers
        writers = [
            index
            for index, transfer in enumerate(transfers)
            if any(region.covers(byte) for region in transfer.stores_in(buffer))
        ]
        for index in writers[-_WRITERS:]:
            first = index
            while first > max(index - _LEAD_UP, 0) and not transfers[first - 1].stores_in(buffer):
                first -= 1
            for each in transfers[first : index + 1]:
                yield Move(each.line, str(each), wrote_it=each is transfers[index])
