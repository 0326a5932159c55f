"""The one case in which two ops of an unordered pipe need no barrier.

An op writes a long run of bytes, and a later op reads that same tile from its start. The reader
then stays behind the writer. ptoas counts on this, and leaves the barrier out
(CanPrunePipeVBarrier).
"""

from collections.abc import Iterator
from functools import lru_cache

from harness.sim.ir import Op
from harness.sim.machine.layout import Footprint, Layout, extent
from harness.sim.machine.pipes import Pipe
from harness.sim.types import Type

Range = tuple[int, int]


class Chains:
    """The runs that the current step of a pipe follows, by the stamp of their writer."""

    def __init__(self) -> None:
        self._step: tuple[Pipe, int] | None = None
        self._runs: dict[int, list[Range]] = {}

    def note(self, pipe: Pipe, stamp: int, written: Footprint, read: Footprint, least: int) -> None:
        """The current step reads bytes that the step with `stamp` wrote."""
        starts = {low for low, _ in _ranges(read)}
        for low, high in _ranges(written):
            if low in starts and high - low >= least and _has_no_gap(written.layout):
                self._runs_of(pipe, stamp).append((low, high))

    def follows(self, pipe: Pipe, stamp: int, old: Footprint, new: Footprint) -> bool:
        """Whether the current step comes after the step with `stamp` wherever these two meet."""
        runs = self._runs_of(pipe, stamp)
        return all(
            any(start <= low and high <= end for start, end in runs)
            for low, high in _overlaps(old, new)
        )

    def _runs_of(self, pipe: Pipe, stamp: int) -> list[Range]:
        if self._step != (pipe, pipe.stamp):
            self._step, self._runs = (pipe, pipe.stamp), {}
        return self._runs.setdefault(stamp, [])


@lru_cache(maxsize=1024)
def passes_a_tile(writer: Op, reader: Op) -> bool:
    """Whether an operand of the reader has the type of a result of the writer.

    Through a tile of another shape, the reader could overtake.
    """
    results = {held for name, held in _operands(writer) if name.startswith("dst")}
    return any(held in results for _, held in _operands(reader))


def _operands(op: Op) -> Iterator[tuple[str, Type]]:
    for name, operand in op.named.items():
        for value in operand if isinstance(operand, tuple) else (operand,):
            if value is not None:
                yield name, value.type


def _ranges(footprint: Footprint) -> list[Range]:
    """Operands of one shape share a footprint, with an address for each."""
    low, high = extent(footprint.layout)
    return [(address + low, address + high) for address in footprint.addresses]


def _overlaps(first: Footprint, second: Footprint) -> Iterator[Range]:
    for low, high in _ranges(first):
        for other_low, other_high in _ranges(second):
            if low < other_high and other_low < high:
                yield max(low, other_low), min(high, other_high)


@lru_cache(maxsize=1024)
def _has_no_gap(layout: Layout) -> bool:
    return bool(Footprint(layout, (0,)).covered(*extent(layout)).all())
