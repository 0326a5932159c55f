"""`pto-harness mutate`"""

from fnmatch import fnmatch
from functools import partial
from typing import Any

import click

from harness.catalog.listing import select
from harness.cli._options import ReportingCommand, run_options, selection_options
from harness.errors import UsageError
from harness.reports import folder
from harness.session.options import Options


@click.command("mutate", cls=ReportingCommand, writes=[folder.MUTANTS])
@selection_options
@click.option(
    "--count", metavar="N", type=click.IntRange(0), default=200, help="Mutants. Default: 200."
)
@click.option("--seed", metavar="N", type=int, default=0, help="Chooses the mutants. Default: 0.")
@click.option(
    "--templates",
    "patterns",
    metavar="GLOB",
    multiple=True,
    help="Only these files of TileOps/a5, such as tcvt.py or 'memory/*'. May be repeated.",
)
@click.option("--report", metavar="DIR", help="Write mutants.json.")
@run_options("toolchain", "live", "timeout")
def command(
    paths: tuple[str, ...],
    keyword: str,
    tags: str,
    count: int,
    seed: int,
    patterns: tuple[str, ...],
    **given: Any,
) -> None:
    """Measure how many faults in the tile templates the cases catch.

    Each fault goes into a temporary copy of TileOps, and runs only on the simulator.
    """
    from harness.execute.task import Workspace
    from harness.fleet.pool import Pool
    from harness.mutate import report
    from harness.mutate.baseline import survey
    from harness.mutate.judging import judge, templates_of
    from harness.mutate.mutants import all_mutants, sample
    from harness.paths import write_atomically
    from harness.reports.text import plural, to_json
    from harness.session.collector import listed
    from harness.session.tasks import task_for

    options, selection = Options.parse(given), select(paths)
    mutants = all_mutants(templates_of(options.toolchain))
    files = _matching({mutant.file for mutant in mutants}, patterns)
    mutants = [mutant for mutant in mutants if mutant.file in files]
    workspace = Workspace(selection.root, options.toolchain)
    cases = listed(selection, keyword, tags, options)
    chosen, judged = sample(mutants, count, seed), []
    click.echo(f"Running {plural(len(cases), 'case')} on the simulator, with no fault put in.")
    with Pool() as pool:
        baseline = survey(pool, [task_for(case, workspace, options) for case in cases])
        click.echo("\n".join(report.opening(baseline, mutants)))
        trials = [pool.lend(partial(judge, mutant=mutant, baseline=baseline)) for mutant in chosen]
        try:
            for mutant, judging in zip(chosen, trials, strict=True):
                judged.append((mutant, judging.result()))
                click.echo(report.entry(*judged[-1]))
        finally:  # Ctrl-C keeps what has been judged
            if options.report:
                record = report.record(baseline, mutants, judged, seed, len(chosen))
                write_atomically(options.report / folder.MUTANTS.name, to_json(record))
            if judged:
                click.echo("\n".join(report.closing(judged, seed)))


def _matching(files: set[str], patterns: tuple[str, ...]) -> set[str]:
    found = set()
    for pattern in patterns or ["*"]:
        if not (matches := {file for file in files if fnmatch(f"/{file}", f"*/{pattern}")}):
            raise UsageError(f"no file of TileOps/a5 that matches {pattern!r} emits IR")
        found |= matches
    return found
