"""`pto-harness goldens`"""

import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from harness.catalog.listing import CaseInfo, matcher, select
from harness.cli._options import run_options, selection_options
from harness.errors import CannotJudgeError, CaseError
from harness.execute.task import Workspace
from harness.session.options import Options

if TYPE_CHECKING:
    from harness.execute.bench import Bench


@click.group("goldens")
def command() -> None:
    """Make and review goldens."""


@dataclass(frozen=True)
class Update:
    case: CaseInfo

    def __call__(self, bench: "Bench") -> tuple[str, str]:
        from harness.catalog.case import SkipError
        from harness.goldens import store

        try:
            launch = bench.launch(self.case, "a5")
            if launch.reference is None:
                return "skipped", "it has no reference="
            golden = bench.reference(self.case, launch)
        except SkipError as skipped:
            return "skipped", str(skipped)
        except CaseError as error:
            return "failed", f"{error.finding.source}: {error}"
        store.write(store.path_of(bench.root, self.case.id), golden)
        return "written", ""


@command.command()
@selection_options
@run_options("toolchain", "timeout")
def update(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Write goldens from the cases' references."""
    from harness.fleet.pool import Pool
    from harness.fleet.runner import JobError
    from harness.session.collector import Collector

    options, selection = Options.parse(given), select(paths)
    workspace = Workspace(selection.root, options.toolchain)
    with closing(Collector(workspace, options.deadlines())) as collector:
        cases = collector.collect(selection, matcher(keyword, tags))
    if not cases:
        raise CannotJudgeError("no case was selected")
    counts: Counter[str] = Counter()
    with Pool() as pool:
        jobs = [pool.submit(workspace, Update(c), options.deadlines(c.timeout)) for c in cases]
        for case, job in zip(cases, jobs, strict=True):
            try:
                state, why = job.result()
            except JobError as error:
                state, why = "failed", error.finding.message
            counts[state] += 1
            if why:
                click.echo(f"{state}: {case.id}: {why}")
    click.echo(", ".join(f"{count} {state}" for state, count in counts.items()))
    sys.exit(1 if counts["failed"] else 0)
