"""The one case in which two ops of an unordered pipe need no barrier.

An op writes a long run of bytes, and a later op reads that run from its start. The reader then
stays behind the writer. ptoas counts on this, and leaves the barrier out (CanPrunePipeVBarrier).
"""

from functools import lru_cache

from harness.sim.machine.layout import Footprint
from harness.sim.machine.pipes import Pipe


class Chains:
    """The runs that the current step of a pipe follows, by the stamp of their writer."""

    def __init__(self) -> None:
        self._step: tuple[Pipe, int] | None = None
        self._runs: dict[int, list[tuple[int, int]]] = {}

    def note(self, pipe: Pipe, stamp: int, written: Footprint, read_from: int, least: int) -> None:
        """The current step reads what the step with `stamp` wrote."""
        low, high = written.hull()
        if low == read_from and high - low >= least and _has_no_gap(written):
            self._of(pipe).setdefault(stamp, []).append((low, high))

    def follows(self, pipe: Pipe, stamp: int, low: int, high: int) -> bool:
        """Whether the current step comes after the step with `stamp` on all these bytes."""
        return any(start <= low and high <= end for start, end in self._of(pipe).get(stamp, ()))

    def _of(self, pipe: Pipe) -> dict[int, list[tuple[int, int]]]:
        if self._step != (pipe, pipe.stamp):
            self._step, self._runs = (pipe, pipe.stamp), {}
        return self._runs


@lru_cache(maxsize=1024)
def _has_no_gap(footprint: Footprint) -> bool:
    return bool(footprint.covered(*footprint.hull()).all())
