"""Simulated devices that watch a case: first with the templates as they are, then with a mutant."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from harness.compiler.source import Source
from harness.devices.protocol import DeviceArgument, Execution, Program
from harness.devices.simulated import LoweredProgram, SimArgument, SimulatedDevice
from harness.devices.spec import SIMULATOR
from harness.mutate.requests import requests_of

Timer = Callable[[], AbstractContextManager[None]]


class Stopwatch:
    """Adds up CPU time."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def measuring(self) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds += time.process_time() - began


class SurveyingDevice(SimulatedDevice):
    """Notes what a case asks of the templates, its programs, and how long they run."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: set[str] = set()
        self.programs: set[str] = set()
        self.stopwatch = Stopwatch()

    def build(self, source: Source, kernel: Any) -> Program:
        if (source.arch, source.backend) == (SIMULATOR.arch, "vpto"):
            self.requests.update(requests_of(source))
        program = super().build(source, kernel)
        self.programs.add(program.digest)
        return _timed(program, self.stopwatch.measuring)


class LimitedDevice(SimulatedDevice):
    """Notes a case's programs, and ends the worker if one is endless."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.programs: set[str] = set()
        self._seconds = seconds

    def build(self, source: Source, kernel: Any) -> Program:
        program = super().build(source, kernel)
        self.programs.add(program.digest)
        return _timed(program, lambda: cpu_limit(self._seconds))


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """SIGPROF ends the process. By the clock, a busy machine would look like a catch."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass(frozen=True)
class _Timed(LoweredProgram):
    timer: Timer

    def launch(
        self, args: Sequence[DeviceArgument | SimArgument], grid: int, timeout: float
    ) -> Execution:
        with self.timer():
            return super().launch(args, grid, timeout)


def _timed(program: Program, timer: Timer) -> Program:
    if isinstance(program, LoweredProgram):
        return _Timed(**vars(program), timer=timer)
    return program
