"""A launch run again, at the tile level."""

import time
from collections.abc import Sequence
from functools import cached_property

from harness import sim
from harness.blame.kernel_launch import KernelLaunch, buffers_of, copied
from harness.blame.recording import RecordingFullError, TileRecording, TimeLimit, recordable
from harness.devices.simulated import SimArgument
from harness.sim.ir import Op

# Recorded steps run one by one, which is slow. Most faults show in the first ones.
_FIRST_STEPS, _MOST_STEPS = 1000, 100_000


class TileRun:
    """Its methods raise `OutOfTimeError`."""

    def __init__(self, launch: KernelLaunch, args: Sequence[SimArgument] | None = None) -> None:
        """Runs on `args`, which equal those of `launch`, or else on copies. Raises `CaseError`."""
        self.launch = launch
        lowered = launch.tile_ops
        self.program = recordable(lowered.text, lowered.entry, launch.source.arch)
        self.end = time.monotonic() + launch.seconds
        args = args or copied(launch.args)
        self.buffers = buffers_of(args)
        self.recording = TileRecording(self.end, _FIRST_STEPS)
        self.outcome = self._record(args) or self._run_in_batches(args)

    @property
    def module(self) -> Op:
        module = self.program.entries[0]
        while module.parent is not None:
            module = module.parent
        return module

    @cached_property
    def ops(self) -> dict[int, Op]:
        """By line."""
        return {op.line: op for op in reversed(list(self.module.walk()))}

    def record_more(self) -> None:
        self.recording = TileRecording(self.end, _MOST_STEPS)
        self._record(copied(self.launch.args))

    def _record(self, args: Sequence[SimArgument]) -> sim.Outcome | None:
        grid, recording = self.launch.grid, self.recording
        try:
            outcome = sim.run(self.program, args, grid=grid, batching=False, listener=recording)
        except RecordingFullError:
            return None
        recording.whole = True
        return outcome

    def _run_in_batches(self, args: Sequence[SimArgument]) -> sim.Outcome:
        for buffer, before in zip(self.buffers, buffers_of(self.launch.args), strict=True):
            if buffer is not before:
                buffer.data[...] = before.data
        return sim.run(self.program, args, grid=self.launch.grid, listener=TimeLimit(self.end))
