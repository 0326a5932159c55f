"""`pto-harness list`"""

import sys
from typing import Any

import click

from harness.catalog.listing import select
from harness.cli._options import run_options, selection_options
from harness.session.options import Options


@click.command("list")
@selection_options
@run_options("toolchain", "param")
def command(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Print the ids of the cases that `run` would take."""
    from harness.reports.text import printable
    from harness.session.collector import listed

    cases = listed(select(paths), keyword, tags, Options.parse(given))
    click.echo("".join(f"{case.id}\n" for case in cases if case.problem is None), nl=False)
    problems = [case.problem for case in cases if case.problem]
    for problem in problems:
        click.echo(printable(f"{problem.source}: {problem.message}"), err=True)
    sys.exit(1 if problems else 0)
