"""What `mutate` asks of a worker."""

import signal
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from harness.devices.spec import DeviceSpec
from harness.execute.task import Phase, Task
from harness.results import Result

if TYPE_CHECKING:
    from harness.execute.bench import Bench

SIMULATOR = DeviceSpec(kind="sim", index=0, arch="a5")
_REPLAY_SECONDS = 5.0


class Surveyed(NamedTuple):
    task: Task
    result: Result
    requests: frozenset[str]
    programs: frozenset[str]
    seconds: float  # of CPU time, in the simulator


class Answer(NamedTuple):
    digest: str
    lines: dict[str, list[int]]  # that ran for it, by file
    imported: list[str]


@dataclass(frozen=True)
class Survey:
    """Run a case with the templates as they are, and note what its kernels ask of them."""

    task: Task

    def __call__(self, bench: "Bench") -> Surveyed:
        from harness.execute.attempt import CaseAttempt
        from harness.mutate.benches import Listening

        listening = Listening(self.task.workspace, bench.enter)
        result = CaseAttempt(listening, self.task, SIMULATOR).result()
        requests, programs = frozenset(listening.requests), frozenset(listening.programs)
        return Surveyed(self.task, result, requests, programs, listening.seconds)


@dataclass(frozen=True)
class Cover:
    request: str

    def __call__(self, bench: "Bench") -> Answer:
        from harness.mutate.requests import covered, imported

        return Answer(*covered(self.request), imported(self.request))


@dataclass(frozen=True)
class Replay:
    request: str

    def __call__(self, bench: "Bench") -> str:
        from harness.mutate.requests import answer

        bench.enter(Phase.COMPILE)
        signal.setitimer(signal.ITIMER_PROF, _REPLAY_SECONDS)
        digest = answer(self.request)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return digest


@dataclass(frozen=True)
class Rerun:
    """Gives None if the case has only `programs`, which were well."""

    task: Task
    programs: frozenset[str]
    seconds: float

    def __call__(self, bench: "Bench") -> Result | None:
        from harness.execute.attempt import CaseAttempt
        from harness.mutate.benches import Comparing

        comparing = Comparing(self.task.workspace, bench.enter, self.programs, self.seconds)
        result = CaseAttempt(comparing, self.task, SIMULATOR).result()
        comparing.enter(Phase.CHECK)
        return None if result.status.well and not comparing.changed else result
