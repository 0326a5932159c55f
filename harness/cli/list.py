"""`pto-harness list`"""

import sys
from contextlib import closing
from typing import Any

import click

from harness.catalog.listing import matcher, select
from harness.cli._options import run_options, selection_options
from harness.errors import CannotJudgeError
from harness.execute.task import Workspace
from harness.session.options import Options


@click.command("list")
@selection_options
@run_options("toolchain")
def command(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Print the ids of the cases that `run` would take."""
    from harness.session.collector import Collector

    options, selection = Options.parse(given), select(paths)
    workspace = Workspace(selection.root, options.toolchain)
    with closing(Collector(workspace, options.deadlines())) as collector:
        cases = collector.collect(selection, matcher(keyword, tags))
    if not cases:
        raise CannotJudgeError("no case was selected")
    click.echo("".join(f"{case.id}\n" for case in cases if case.problem is None), nl=False)
    problems = [case.problem for case in cases if case.problem]
    for problem in problems:
        click.echo(f"{problem.source}: {problem.message}", err=True)
    sys.exit(1 if problems else 0)
