"""Benches that watch a case: first with the templates as they are, then with a mutant."""

import signal
import time
from collections.abc import Callable

from harness.catalog.case import SkipError
from harness.catalog.launch import Argument, Launch
from harness.catalog.listing import CaseInfo
from harness.compiler.source import Source
from harness.devices.protocol import Program
from harness.devices.spec import DeviceSpec
from harness.execute.bench import Bench
from harness.execute.task import Phase, Workspace
from harness.mutate.requests import requests_of


class Listening(Bench):
    """Notes what a case asks of the templates, its programs, and how long they run."""

    def __init__(self, workspace: Workspace, enter: Callable[[Phase], None]) -> None:
        super().__init__(workspace, self._enter)
        self.requests: set[str] = set()
        self.programs: set[str] = set()
        self.seconds = 0.0
        self._tell, self._phase, self._since = enter, Phase.START, 0.0

    def traced(self, info: CaseInfo, launch: Launch, arch: str) -> Source:
        source = super().traced(info, launch, arch)
        if (source.arch, source.backend) == ("a5", "vpto"):
            self.requests.update(requests_of(source))
        return source

    def build(
        self, info: CaseInfo, launch: Launch, spec: DeviceSpec
    ) -> tuple[Program, list[Argument]]:
        program, args = super().build(info, launch, spec)
        self.programs.add(program.digest)
        return program, args

    def _enter(self, phase: Phase) -> None:
        now = time.process_time()
        if self._phase is Phase.RUN:
            self.seconds += now - self._since
        self._phase, self._since = phase, now
        self._tell(phase)


class Comparing(Bench):
    """Skips a program that ran before, and ends the worker if a new one is endless.

    SIGPROF comes after `seconds` of CPU time: by the clock, a busy machine would look like a catch.
    """

    def __init__(
        self,
        workspace: Workspace,
        enter: Callable[[Phase], None],
        programs: frozenset[str],
        seconds: float,
    ) -> None:
        super().__init__(workspace, self._enter)
        self.changed = False
        self._tell, self._programs, self._seconds = enter, programs, seconds

    def build(
        self, info: CaseInfo, launch: Launch, spec: DeviceSpec
    ) -> tuple[Program, list[Argument]]:
        program, args = super().build(info, launch, spec)
        self.changed |= program.digest not in self._programs
        if not (self.changed or info.suite):  # a suite's case may launch further kernels
            raise SkipError("the program is the same")
        return program, args

    def _enter(self, phase: Phase) -> None:
        signal.setitimer(signal.ITIMER_PROF, self._seconds if phase is Phase.RUN else 0)
        self._tell(phase)
