"""What `mutate` asks of a worker."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from harness.devices.spec import DeviceSpec
from harness.execute.task import Phase, Task
from harness.results import Result

if TYPE_CHECKING:
    from harness.devices.protocol import Device
    from harness.execute.attempt import CaseAttempt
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
        from harness.mutate.watched import SurveyingDevice

        device = SurveyingDevice()
        result = _attempt(bench, self.task, device).run()
        requests, programs = frozenset(device.requests), frozenset(device.programs)
        return Surveyed(self.task, result, requests, programs, device.seconds)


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
        from harness.mutate.watched import cpu_limit

        bench.enter(Phase.COMPILE)
        with cpu_limit(_REPLAY_SECONDS):
            return answer(self.request)


@dataclass(frozen=True)
class Rerun:
    """Gives None if the case has only `programs`, which were well."""

    task: Task
    programs: frozenset[str]
    seconds: float

    def __call__(self, bench: "Bench") -> Result | None:
        from harness.mutate.watched import LimitedDevice

        device = LimitedDevice(self.seconds)
        attempt = _attempt(bench, self.task, device)
        compiled = attempt.compile()
        if isinstance(compiled, Result):
            result = compiled
        elif device.programs <= self.programs and not self.task.case.suite:
            return None  # only a suite's case may launch further kernels
        else:
            result = attempt.judge(compiled, software={})
        if result.status.well and device.programs <= self.programs:
            return None
        return result


def _attempt(bench: "Bench", task: Task, device: "Device") -> "CaseAttempt":
    from harness.execute.attempt import CaseAttempt
    from harness.execute.bench import Bench

    return CaseAttempt(Bench(task.workspace, bench.enter, {SIMULATOR: device}), task, SIMULATOR)
