"""`pto-harness report`"""

from pathlib import Path

import click
from rich.console import Console

from harness.cli._options import ReportingCommand, path_type
from harness.reports import folder
from harness.reports.terminal import Line, print_lines, print_summary, say

_HISTORY_FOLDER = "history-report"


@click.command("report", cls=ReportingCommand, writes=folder.VIEWS)
@click.argument("results", type=path_type, nargs=-1, required=True)
@click.option(
    "--report",
    type=path_type,
    metavar="DIR",
    help="Where to write. Default: the folder named, or NAME-report beside NAME.json, "
    f"or {_HISTORY_FOLDER} for several RESULTS.",
)
def command(results: tuple[Path, ...], report: Path | None) -> None:
    """Show an earlier run, or the history of many.

    RESULTS is a results.json file or a report folder. Its report.html, junit.xml and summary.md are
    written again. Several RESULTS, or a folder of them, give a history and its report.html.
    """
    first = results[0]
    if len(results) > 1:
        _show_history(results, report or Path(_HISTORY_FOLDER))
    elif first.is_dir() and not (first / folder.RESULTS.name).exists():
        _show_history(results, report or first)
    else:
        _show_run(first, report or _usual_folder(first))


def _show_run(results: Path, place: Path) -> None:
    from harness.reports.files import read_run, write_views

    run, console = read_run(results), Console()
    write_views(run, place)
    print_summary(run, console)
    print_lines([_wrote(place)], console)


def _show_history(results: tuple[Path, ...], place: Path) -> None:
    from harness.history import views
    from harness.history.summary import history_of

    history = history_of(results)
    views.write_page(history, place)
    print_lines([*views.lines_of(history), _wrote(place)], Console())


def _wrote(place: Path) -> Line:
    return say(f"Wrote {place / folder.PAGE.name}")._replace(prose=False)


def _usual_folder(results: Path) -> Path:
    if results.is_dir():
        return results
    if results.name == folder.RESULTS.name:
        return results.parent
    return results.with_name(f"{results.stem}-report")
