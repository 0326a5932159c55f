"""Unit flags order PIPE_M and PIPE_FIX by themselves, one fractal of L0C at a time.

A product that checks the flag waits until the fractal is free, and may then mark it as filled. A
store that checks the flag waits until it is filled, and may then free it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.pipes import Signal
from harness.sim.unsupported import UnsupportedError

CHECK, FLIP = 2, 3
_ROWS, _ROW_BYTES = 16, 64  # of a fractal


def fractals_of(address: int, rows: int, strips: int, stride: int) -> set[int]:
    """`stride` counts rows."""
    starts = (address // _ROW_BYTES + strip * stride for strip in range(strips))
    return {n for start in starts for n in range(start // _ROWS, (start + rows - 1) // _ROWS + 1)}


@contextmanager
def unit_flag(core: Core, pipe: str, mode: int, fractals: set[int]) -> Iterator[None]:
    """Goes around the issue of an op."""
    if core.batch:
        raise CannotBatchError
    if mode not in (CHECK, FLIP):
        raise UnsupportedError(f"unit flag {mode}")
    op, signals = core.work.op, core.cluster.signals
    filled, freed = "PIPE_M to set a unit flag", "PIPE_FIX to clear a unit flag"
    awaited, posted = (freed, filled) if pipe == "M" else (filled, freed)
    for signal in {signals.get(("unit flag", fractal)) for fractal in fractals}:
        if (signal.name if signal else freed) != awaited:
            raise UnsupportedError(f"that waits for {awaited} in a later op, or in none")
        if signal:
            core.pipes[pipe].wait(op, signal)
    yield
    if mode == FLIP:
        done = Signal(posted, lasting=True)
        signals.update((("unit flag", fractal), done) for fractal in fractals)
        core.pipes[pipe].post(done)
