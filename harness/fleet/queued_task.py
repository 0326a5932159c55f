"""A task's way through the scheduler, and the one result that its attempts add up to."""

from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.execute.task import Task
from harness.execute.verdict import combine
from harness.results import Attempt, Result


@dataclass(eq=False)
class QueuedTask:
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
        return replace(combine(self.task.case, self.results), attempts=tuple(self.attempts))
