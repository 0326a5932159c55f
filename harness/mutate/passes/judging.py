"""One rule against the cases whose programs it changes."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from harness.errors import CannotJudgeError
from harness.execute.task import Task
from harness.fleet.pool import Pool
from harness.fleet.runner import JobError, Runner
from harness.mutate.baseline import Baseline, in_trial_order, run_unchanged
from harness.mutate.jobs import Surveyed
from harness.mutate.judging import (
    MutantOutcome,
    MutantVerdict,
    after_a_run,
    of_lost,
    of_result,
    seconds_for,
)
from harness.mutate.pass_rules import Rule, Site
from harness.mutate.passes.jobs import SurveyPasses, TryRule


def survey(pool: Pool, tasks: Sequence[Task], arch: str) -> Baseline:
    cases, left_out = run_unchanged(pool, tasks, partial(SurveyPasses, arch=arch))
    if not any(case.sites for case in cases):
        problem = "no passing case leaves its sync or placement to ptoas"
        raise CannotJudgeError(f"{problem}, so there is nothing to mutate")
    return Baseline(cases, left_out, {}, {})


def all_sites(baseline: Baseline) -> Iterator[Site]:
    return (site for case in baseline.cases for sites in case.sites for site in sites)


def judge(runner: Runner, mutant: Rule, baseline: Baseline, arch: str) -> MutantVerdict:
    changed = [case for case in baseline.cases if any(map(mutant.chosen, case.sites))]
    verdict = MutantVerdict(MutantOutcome.NOT_REACHED)
    for case in in_trial_order(changed, lambda case: case.programs):
        verdict = _next(verdict, runner, mutant, case, arch)
        if verdict.outcome is MutantOutcome.CAUGHT:
            break
    return verdict


def _next(
    so_far: MutantVerdict, runner: Runner, rule: Rule, case: Surveyed, arch: str
) -> MutantVerdict:
    task = replace(case.task, locate=True)
    job = TryRule(task, arch, rule, case.meanings, seconds_for(case))
    result, departure, diff = None, "", ""
    try:
        result, departure, diff = runner.call(task.workspace, job, task.deadlines)
    except JobError as error:
        outcome, finding = of_lost(error)
    else:
        outcome, finding = of_result(result)
    if outcome is MutantOutcome.COMPILE_ERROR:  # ptoas never sees the mutant
        outcome = MutantOutcome.UNJUDGED
    verdict = after_a_run(so_far, outcome, task.case.id, finding, result)
    # The example is the case that catches it, or else the first whose meaning changes.
    example = so_far.example
    if finding or not example or (departure and not so_far.departure):
        example = f"{task.case.id}\n{diff}"
    return verdict._replace(departure=so_far.departure or departure, example=example)
