"""A task's way through the scheduler, and the one result that its attempts add up to."""

from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.execute.task import NONDETERMINISTIC, Task
from harness.results import Attempt, Finding, Kind, Result, Status


@dataclass(eq=False)
class Ticket:
    task: Task
    future: Future[Result] = field(default_factory=Future)
    wanted: int = 1  # attempts still to start
    running: int = 0
    results: list[Result] = field(default_factory=list)  # of the attempts that count
    attempts: list[Attempt] = field(default_factory=list)  # all; `not-run` if it does not count
    devices: Counter[str] = field(default_factory=Counter)  # where it has been
    disturbances: int = 0
    cards_lost: list[str] = field(default_factory=list)
    suspect: bool = False  # a card failed under it, and it has not been seen on another since

    @property
    def family(self) -> str:
        return self.task.case.family

    def combined(self) -> Result:
        results = self.results
        bad = [result for result in results if not result.status.well]
        lead = replace((bad or results)[0], attempts=tuple(self.attempts))
        if len(results) == 1:
            return lead
        variants = len({result.outputs for result in results if result.outputs})
        varied = f"; {variants} different outputs" if variants > 1 else ""
        if len(bad) == len(results):
            return replace(lead, reason=f"{_tally(bad, results)}{varied}")
        if bad:
            message = f"{_tally(bad, results)}{varied}"
        elif varied and lead.status is Status.PASSED and NONDETERMINISTIC not in lead.tags:
            message = (
                f"{len(results)} runs were within tolerance, but gave {variants} different outputs"
            )
        else:
            return lead
        finding = Finding(kind=Kind.NONDETERMINISTIC, message=message, source=self.task.case.place)
        return replace(lead, status=Status.FLAKY, findings=(*lead.findings, finding))


def _tally(bad: list[Result], results: list[Result]) -> str:
    runs = Counter(result.device for result in results)
    failures = Counter(result.device for result in bad)
    places = ", ".join(f"{device} {count}/{runs[device]}" for device, count in failures.items())
    return f"failed in {len(bad)} of {len(results)} runs ({places})"
