"""`pto-harness report`"""

from pathlib import Path

import click

from harness.cli._options import ReportingCommand, path_type
from harness.reports import folder


@click.command("report", cls=ReportingCommand, writes=folder.VIEWS)
@click.argument("results", type=path_type)
@click.option(
    "--report",
    type=path_type,
    metavar="DIR",
    help="Where to write. Default: the report folder, or NAME-report beside NAME.json.",
)
def command(results: Path, report: Path | None) -> None:
    """Show an earlier run, and write its reports again.

    RESULTS is a results.json file or a report folder. The reports are report.html, junit.xml and
    summary.md.
    """
    from rich.console import Console

    from harness.reports.files import read_run, write_views
    from harness.reports.terminal import print_lines, print_summary, say

    run = read_run(results)
    place, console = report or _usual_folder(results), Console()
    write_views(run, place)
    print_summary(run, console)
    print_lines([say(f"Wrote {place / folder.PAGE.name}")._replace(prose=False)], console)


def _usual_folder(results: Path) -> Path:
    if results.is_dir():
        return results
    if results.name == folder.RESULTS.name:
        return results.parent
    return results.with_name(f"{results.stem}-report")
