"""What `mutate` asks of a worker."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from harness.devices.spec import SIMULATOR
from harness.execute.task import Phase, Task
from harness.mutate.pass_rules import Site
from harness.results import Result

if TYPE_CHECKING:
    from harness.devices.protocol import Device
    from harness.execute.attempt import CaseAttempt
    from harness.execute.context import WorkerContext

_REPLAY_SECONDS = 5.0


class Surveyed(NamedTuple):
    task: Task
    result: Result
    requests: frozenset[str]
    programs: frozenset[str]
    seconds: float  # of CPU time, in the simulator
    # Only for mutants of passes:
    sites: tuple[list[Site], ...] = ()  # of each program
    meanings: tuple[tuple[int, ...], ...] = ()  # of each launch


class TemplateAnswer(NamedTuple):
    digest: str
    lines: dict[str, list[int]]  # that ran for it, by file
    imported: list[str]


@dataclass(frozen=True)
class Survey:
    """Run a case with the templates as they are, and note what its kernels ask of them."""

    task: Task

    def __call__(self, context: "WorkerContext") -> Surveyed:
        from harness.mutate.watched import SurveyingDevice

        device = SurveyingDevice()
        result = attempt_on(context, self.task, device).run()
        requests, programs = frozenset(device.requests), frozenset(device.programs)
        return Surveyed(self.task, result, requests, programs, device.stopwatch.seconds)


@dataclass(frozen=True)
class Cover:
    request: str

    def __call__(self, context: "WorkerContext") -> TemplateAnswer:
        from harness.mutate.requests import covered, imported

        return TemplateAnswer(*covered(self.request), imported(self.request))


@dataclass(frozen=True)
class Replay:
    request: str

    def __call__(self, context: "WorkerContext") -> str:
        from harness.mutate.requests import answer
        from harness.mutate.watched import cpu_limit

        context.enter(Phase.COMPILE)
        with cpu_limit(_REPLAY_SECONDS):
            return answer(self.request)


@dataclass(frozen=True)
class Rerun:
    """Gives None if the case has only `programs`, which it has run before."""

    task: Task
    programs: frozenset[str]
    seconds: float

    def __call__(self, context: "WorkerContext") -> Result | None:
        from harness.mutate.watched import LimitedDevice

        device = LimitedDevice(self.seconds)
        attempt = attempt_on(context, self.task, device)
        compiled = attempt.compile()
        if isinstance(compiled, Result):
            result = compiled
        elif device.programs <= self.programs and not self.task.case.suite:
            return None  # only a suite's case may launch further kernels
        else:
            result = attempt.judge(compiled, software={})
        if result.status.acceptable and device.programs <= self.programs:
            return None
        return result


def attempt_on(
    context: "WorkerContext", task: Task, device: "Device", arch: str = SIMULATOR.arch
) -> "CaseAttempt":
    from harness.execute.attempt import CaseAttempt
    from harness.execute.context import WorkerContext

    spec = replace(SIMULATOR, arch=arch)
    return CaseAttempt(WorkerContext(task.workspace, context.enter, {spec: device}), task, spec)
