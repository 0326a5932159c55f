"""A run of mutants of the templates, or of the passes, in the one form that the command needs."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatch
from functools import partial
from typing import Any, NamedTuple

from harness.errors import UsageError
from harness.execute.task import Task
from harness.fleet.pool import Pool
from harness.mutate import pass_rules, report
from harness.mutate.baseline import survey
from harness.mutate.judging import MutantVerdict, judge, templates_of
from harness.mutate.mutants import Mutant, all_mutants, sample
from harness.mutate.passes import judging as pass_judging
from harness.mutate.passes import report as pass_report
from harness.session.options import Options


class Campaign(NamedTuple):
    mutants: Sequence[Any]
    opening: Iterable[str]
    judge: Callable[..., MutantVerdict]  # takes a runner and `mutant`
    entry: Callable[[Any, MutantVerdict], str]
    closing: Callable[[Any, int], Iterable[str]]
    record: Callable[[Any, int, int], dict[str, Any]]


def of_templates(
    mutants: list[Mutant], pool: Pool, tasks: Sequence[Task], count: int, seed: int
) -> Campaign:
    baseline = survey(pool, tasks)
    return Campaign(
        mutants=sample(mutants, count, seed),
        opening=report.opening(baseline, mutants),
        judge=partial(judge, baseline=baseline),
        entry=report.entry,
        closing=report.closing,
        record=partial(report.record, baseline, mutants),
    )


def of_passes(arch: str, pool: Pool, tasks: Sequence[Task], count: int, seed: int) -> Campaign:
    baseline = pass_judging.survey(pool, tasks, arch)
    return Campaign(
        mutants=pass_rules.sample(pass_judging.all_sites(baseline), count, seed),
        opening=pass_report.opening(baseline),
        judge=partial(pass_judging.judge, baseline=baseline, arch=arch),
        entry=pass_report.entry,
        closing=pass_report.closing,
        record=partial(pass_report.record, baseline),
    )


def template_mutants(options: Options, patterns: tuple[str, ...]) -> list[Mutant]:
    mutants = all_mutants(templates_of(options.toolchain))
    files = _matching({mutant.file for mutant in mutants}, patterns)
    return [mutant for mutant in mutants if mutant.file in files]


def _matching(files: set[str], patterns: tuple[str, ...]) -> set[str]:
    found = set()
    for pattern in patterns or ["*"]:
        if not (matches := {file for file in files if fnmatch(f"/{file}", f"*/{pattern}")}):
            raise UsageError(f"no file of TileOps/a5 that matches {pattern!r} emits IR")
        found |= matches
    return found
