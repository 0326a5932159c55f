"""`pto-harness compare`"""

from contextlib import closing
from pathlib import Path

import click

from harness.cli._options import ReportingCommand, path_type
from harness.cli._percent import percent_option
from harness.reports import folder


@click.command("compare", cls=ReportingCommand, writes=folder.OF_COMPARE)
@click.argument("old", type=path_type)
@click.argument("new", type=path_type)
@percent_option("By how much a case's estimated cycles may grow.")
@click.option(
    "--report",
    type=path_type,
    metavar="DIR",
    help="Write compare.json, report.html and summary.md here.",
)
def command(old: Path, new: Path, percent: float, report: Path | None) -> None:
    """Show what changed between two runs: failures, programs, outputs and cost.

    OLD and NEW are report folders, or results.json files. Only a folder gives an IR diff. Exit
    codes: 0 no regression; 1 a case newly fails or costs over P% more; 2 wrong usage; 125 no
    regression was found, but not everything could be compared.
    """
    from rich.console import Console

    from harness.compare.comparing import compare
    from harness.compare.diffs import ProgramDiffs
    from harness.compare.report import print_comparison, write_comparison
    from harness.reports.files import read_run
    from harness.reports.verdict import ResultsFile

    before, after = (ResultsFile(str(path), read_run(path)) for path in (old, new))
    with closing(ProgramDiffs(old, new)) as diffs:
        comparison = compare(before, after, diffs, percent)
    if report:
        write_comparison(comparison, report)
    print_comparison(comparison, Console())
    raise click.exceptions.Exit(comparison.exit_code)
