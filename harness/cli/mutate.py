"""`pto-harness mutate`"""

from functools import partial
from typing import Any

import click

from harness.catalog.listing import select
from harness.cli._options import ReportingCommand, run_options, selection_options
from harness.errors import UsageError
from harness.reports import folder
from harness.results import DEFAULT_ARCH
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
@click.option(
    "--passes", is_flag=True, help="Put the faults into sync and placement. The default for a3."
)
@click.option("--report", metavar="DIR", help="Write mutants.json.")
@run_options("arch", "toolchain", "live", "timeout")
def command(
    paths: tuple[str, ...],
    keyword: str,
    tags: str,
    count: int,
    seed: int,
    patterns: tuple[str, ...],
    passes: bool,
    **given: Any,
) -> None:
    """Measure how many faults in the tile templates, or in ptoas's passes, the cases catch.

    Each fault goes into a temporary copy of TileOps, or into the compiled programs in memory. It
    runs only on the simulator.
    """
    from harness.execute.task import Workspace
    from harness.fleet.pool import Pool
    from harness.mutate import campaigns
    from harness.paths import write_atomically
    from harness.reports.text import plural, to_json
    from harness.session.collector import listed
    from harness.session.tasks import task_for

    options, selection = Options.parse(given), select(paths)
    arch = options.arch or DEFAULT_ARCH
    if passes or arch != DEFAULT_ARCH:  # only a5 has templates
        if patterns:
            raise UsageError("--templates goes with neither --passes nor --arch a3")
        prepare = partial(campaigns.of_passes, arch)
    else:
        prepare = partial(campaigns.of_templates, campaigns.template_mutants(options, patterns))
    workspace = Workspace(selection.root, options.toolchain)
    cases = listed(selection, keyword, tags, options)
    click.echo(f"Running {plural(len(cases), 'case')} on the simulator, with no fault put in.")
    with Pool() as pool:
        tasks = [task_for(case, workspace, options) for case in cases]
        campaign, judged = prepare(pool, tasks, count, seed), []
        click.echo("\n".join(campaign.opening))
        trials = [pool.lend(partial(campaign.judge, mutant=each)) for each in campaign.mutants]
        try:
            for mutant, judging in zip(campaign.mutants, trials, strict=True):
                judged.append((mutant, judging.result()))
                click.echo(campaign.entry(*judged[-1]))
        finally:  # Ctrl-C keeps what has been judged
            if options.report:
                record = campaign.record(judged, seed, len(trials))
                write_atomically(options.report / folder.MUTANTS.name, to_json(record))
            if judged:
                click.echo("\n".join(campaign.closing(judged, seed)))
