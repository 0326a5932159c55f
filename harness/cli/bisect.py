"""`pto-harness bisect`"""

import sys
from typing import Any

import click
from click.core import ParameterSource

from harness.catalog.listing import matcher, select
from harness.cli._options import ReportingCommand, case_path_type, run_options, selection_options
from harness.cli._percent import percent_option
from harness.errors import UsageError
from harness.gate.costs import MEASURES
from harness.paths import cache_dir
from harness.reports.folder import OF_BISECT
from harness.session.options import Options

_OF_A_RUN = (
    *("device", "timeout", "repeat", "live", "arch", "compile_timeout", "start_timeout"),
    *("wait", "include_sim_only", "reset_command"),
)


@click.command("bisect", cls=ReportingCommand, writes=OF_BISECT)
@selection_options
@click.option("--good", metavar="REV", required=True, help="A commit at which the cases pass.")
@click.option("--bad", metavar="REV", default="HEAD", help="One at which they fail. Default: HEAD.")
@click.option(
    "--repo",
    metavar="DIR",
    type=case_path_type,
    help="Bisect this repository, not the project's own.",
)
@click.option(
    "--toolchain",
    metavar="SUBDIR",
    type=case_path_type,
    help="The folder in each checkout with TileOps, ptodsl or ptoas. Default: with --repo, that "
    "folder; without, the installed packages.",
)
@click.option("--build", metavar="CMD", default="", help="Run this at the top of each checkout.")
@click.option(
    "--builds",
    metavar="N",
    type=click.IntRange(min=1),
    help="At most N builds at once. Default: one for each device.",
)
@click.option(
    "--build-timeout",
    metavar="S",
    type=click.IntRange(min=1),
    default=7200,
    help="Seconds until a build is killed and its commit skipped. Default: 7200.",
)
@click.option(
    "--cost",
    type=click.Choice(MEASURES),
    help="Also follow cases in which this grew since --good. Cycles are an estimate.",
)
@percent_option("With --cost: by how much it may grow.")
@click.option("--first-parent", is_flag=True, help="Take each merged branch as one commit.")
@click.option("--fresh", is_flag=True, help="Use no build or verdict of an earlier bisect.")
@click.option("--report", metavar="DIR", help="Write bisect.json and bisect.md here.")
@run_options(*_OF_A_RUN)
def command(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Find the commit that broke each case, or made it cost more.

    It tries as many commits at once as there are devices. Cases and goldens are always those of
    the working tree. Exit codes: 0 every culprit was found, 1 one was not, 2 wrong usage, 125
    nothing could be judged, 130 interrupted.
    """
    from rich.console import Console

    from harness.bisect.cost_limit import CostLimit
    from harness.bisect.progress import BisectProgress
    from harness.bisect.report import print_answer, write_answer
    from harness.bisect.session import Request, bisect
    from harness.bisect.target import target_of

    measure, percent = given.pop("cost"), given.pop("percent")
    source = click.get_current_context().get_parameter_source("percent")
    if not measure and source is not ParameterSource.DEFAULT:
        raise UsageError("--percent needs --cost, such as --cost cycles")
    given["cost_limit"] = CostLimit(measure, percent) if measure else None
    options = Options.parse({name: given.pop(name) for name in (*_OF_A_RUN, "report")})
    selection, console = select(paths), Console()
    target = target_of(selection.root, given.pop("repo"), given.pop("toolchain"))
    wanted = matcher(keyword, tags)
    request = Request(target=target, selection=selection, wanted=wanted, options=options, **given)
    with BisectProgress(console) as progress:
        answer = bisect(request, progress)
    folder = options.report or cache_dir(f"bisect/answers/{answer.good[:12]}-{answer.bad[:12]}")
    write_answer(answer, folder)
    print_answer(answer, folder, console)
    sys.exit(answer.exit_code)
