"""`pto-harness report`"""

from pathlib import Path

import click


@click.command("report")
@click.argument("results", type=click.Path(path_type=Path))
@click.option(
    "--report",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to write. Default: the report folder, or NAME-report beside NAME.json.",
)
def command(results: Path, folder: Path | None) -> None:
    """Show an earlier run, and write its reports again.

    RESULTS is a results.json file or a report folder. The reports are report.html, junit.xml and
    summary.md.
    """
    from rich.console import Console

    from harness.reports.files import RESULTS, read_run, write_views
    from harness.reports.terminal import print_lines, print_summary, say

    run = read_run(results)
    if folder is None and results.is_dir():
        folder = results
    elif folder is None:
        named = results.with_name(f"{results.stem}-report")
        folder = results.parent if results.name == RESULTS else named
    console = Console()
    write_views(run, folder)
    print_summary(run, console)
    print_lines([say(f"Wrote {folder / 'report.html'}")._replace(prose=False)], console)
