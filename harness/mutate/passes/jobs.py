"""What `mutate --passes` asks of a worker."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from harness.execute.task import Task
from harness.mutate.jobs import Surveyed, attempt_on
from harness.mutate.pass_rules import Rule
from harness.results import Result, Status

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


class Tried(NamedTuple):
    result: Result
    departure: str  # how the meaning has changed, if it has
    diff: str


@dataclass(frozen=True)
class SurveyPasses:
    """Run a case as ptoas compiles it, and note where its programs can be edited."""

    task: Task
    arch: str

    def __call__(self, context: "WorkerContext") -> Surveyed:
        from harness.mutate.passes.device import PassDevice

        device = PassDevice(self.arch)
        result = attempt_on(context, self.task, device, self.arch).run()
        case = Surveyed(self.task, result, frozenset(), frozenset(device.sites), 0.0)
        if result.status is not Status.PASSED:  # a known bug could hide the mutant's fault
            return case
        return case._replace(
            seconds=device.stopwatch.seconds,
            sites=tuple(device.sites.values()),
            meanings=tuple(map(tuple, device.meanings)),
        )


@dataclass(frozen=True)
class TryRule:
    task: Task
    arch: str
    rule: Rule
    meanings: tuple[tuple[int, ...], ...]  # with no fault
    seconds: float

    def __call__(self, context: "WorkerContext") -> Tried:
        from harness.mutate.passes.device import PassDevice
        from harness.mutate.passes.meaning import Meaning

        device = PassDevice(self.arch, self.rule, self.seconds)
        result = attempt_on(context, self.task, device, self.arch).run()
        launches = zip(device.meanings, self.meanings, strict=False)  # a failure ends a case early
        departures = (now.departure_from(Meaning(*sound)) for now, sound in launches)
        return Tried(result, next(filter(None, departures), ""), device.diff)
