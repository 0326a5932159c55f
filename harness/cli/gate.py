"""`pto-harness gate`"""

from pathlib import Path

import click

from harness.cli._options import ReportingCommand, path_type
from harness.reports import folder


@click.command("gate", cls=ReportingCommand, writes=folder.OF_GATE)
@click.argument("results", nargs=-1, required=True, type=path_type)
@click.option(
    "--baseline",
    multiple=True,
    type=path_type,
    metavar="RESULTS",
    help="Results to compare with. Repeat it for each file.",
)
@click.option("--policy", type=path_type, metavar="TOML", help="Requirements, waivers and limits.")
@click.option("--allow-sim", is_flag=True, help="Count simulated results as evidence.")
@click.option(
    "--report",
    type=path_type,
    metavar="DIR",
    help="Write gate.json, report.html, junit.xml and summary.md here.",
)
def command(
    results: tuple[Path, ...],
    baseline: tuple[Path, ...],
    policy: Path | None,
    allow_sim: bool,
    report: Path | None,
) -> None:
    """Say go (exit 0) or no-go (exit 1) for a release, and why.

    RESULTS are results.json files or report folders: shards, hosts or architectures of one commit.
    """
    from datetime import UTC, datetime

    from rich.console import Console

    from harness.gate.policy import Policy, read_policy
    from harness.gate.rules import judge
    from harness.reports.files import read_run, write_verdict
    from harness.reports.terminal import print_verdict
    from harness.reports.verdict import ResultsFile

    verdict = judge(
        [ResultsFile(str(path), read_run(path)) for path in results],
        [ResultsFile(str(path), read_run(path)) for path in baseline],
        read_policy(policy) if policy else Policy(),
        allow_sim=allow_sim,
        today=datetime.now(UTC).date(),
    )
    if report:
        write_verdict(verdict, report)
    print_verdict(verdict, Console())
    raise click.exceptions.Exit(0 if verdict.go else 1)
