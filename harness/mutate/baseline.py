"""The cases with the templates as they are: which pass, and which code each one reaches."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from harness.errors import CannotJudgeError
from harness.execute.task import Task
from harness.fleet.jobs import Job
from harness.fleet.pool import Pool
from harness.fleet.runner import JobError
from harness.mutate.jobs import Cover, Survey, Surveyed, TemplateAnswer
from harness.mutate.mutants import Mutant, in_turns
from harness.results import Status

_SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class Baseline:
    cases: list[Surveyed]  # those that passed, or failed as known
    left_out: dict[str, str]  # the status of each other case
    answers: dict[str, TemplateAnswer]  # by request
    askers: dict[tuple[str, int], set[str]]  # the requests that run a line; line 0 is the import

    def requests_for(self, mutant: Mutant) -> set[str]:
        """Those whose answer the mutant might change."""
        lines = mutant.lines if mutant.function else [0]
        return set().union(*(self.askers.get((mutant.file, line), ()) for line in lines))

    def cases_for(self, requests: set[str]) -> list[Surveyed]:
        """Those that make one of the requests."""
        cases = [case for case in self.cases if not requests.isdisjoint(case.requests)]
        return in_trial_order(cases, lambda case: case.requests & requests)


def in_trial_order(
    cases: list[Surveyed], likeness: Callable[[Surveyed], Hashable]
) -> list[Surveyed]:
    """Families take turns. Slow cases wait, and so do those that are like an earlier one."""
    families = defaultdict(list)
    for case in random.Random(0).sample(cases, len(cases)):
        families[case.task.case.family].append(case)
    mixed = in_turns(families.values())
    first = {likeness(case): case for case in reversed(mixed)}
    return sorted(mixed, key=lambda c: (c.seconds > _SLOW_SECONDS, first[likeness(c)] is not c))


def run_unchanged(
    pool: Pool, tasks: Sequence[Task], job_for: Callable[[Task], Job[Surveyed]]
) -> tuple[list[Surveyed], dict[str, str]]:
    """The cases that take part, and the status of each other one."""
    cases, left_out = [], {}
    jobs = [pool.submit(task.workspace, job_for(task), task.deadlines) for task in tasks]
    for task, job in zip(tasks, jobs, strict=True):
        try:
            case = job.result()
        except JobError as error:
            left_out[task.case.id] = error.finding.kind
            continue
        if case.result.status in (Status.PASSED, Status.KNOWN):
            cases.append(case)
        else:
            left_out[task.case.id] = case.result.status
    if not cases:
        raise CannotJudgeError("no case passes, even with no fault put in: see `pto-harness run`")
    return cases, left_out


def survey(pool: Pool, tasks: Sequence[Task]) -> Baseline:
    cases, left_out = run_unchanged(pool, tasks, Survey)
    requests = sorted({request for case in cases for request in case.requests})
    if not requests:
        raise CannotJudgeError("no passing case uses a tile template: try --passes")
    answers = _cover(pool, tasks[0], requests)
    askers = defaultdict(set)
    for request, answer in answers.items():
        for file in answer.imported:
            askers[file, 0].add(request)
        for file, lines in answer.lines.items():
            for line in lines:
                askers[file, line].add(request)
    return Baseline(cases, left_out, answers, dict(askers))


def _cover(pool: Pool, task: Task, requests: list[str]) -> dict[str, TemplateAnswer]:
    jobs = [pool.submit(task.workspace, Cover(request), task.deadlines) for request in requests]
    try:
        return {request: job.result() for request, job in zip(requests, jobs, strict=True)}
    except JobError as error:
        raise CannotJudgeError(f"cannot follow the templates: {error.finding.message}") from None
