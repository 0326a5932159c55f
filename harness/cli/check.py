"""`pto-harness check`"""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

import click

from harness.check.paths import select
from harness.check.settings import Settings
from harness.cli._options import ReportingCommand, case_path_type, path_type, run_options
from harness.errors import UsageError
from harness.execute.task import Workspace
from harness.reports import folder
from harness.session.options import Options


class _CheckCommand(ReportingCommand):
    """Gives the command the words after `--` as `arguments`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = tuple(args[end + 1 :])
        return rest


_repeatable = partial(click.option, multiple=True)


@click.command("check", cls=_CheckCommand, writes=folder.OF_RUN)
@click.argument("paths", nargs=-1, required=True, metavar="PATH... [-- ARGS]", type=case_path_type)
@click.option("-k", "keyword", metavar="EXPR", default="", help="Only kernels that match.")
@_repeatable("--scalar", "scalars", metavar="NAME=VALUE", help="The value of a scalar parameter.")
@_repeatable("--shape", "shapes", metavar="NAME=16x64", help="The size of a buffer, in elements.")
@_repeatable(
    "--input",
    "inputs",
    metavar="NAME=FILE",
    help="A buffer's contents: .npy, or raw.",
)
@_repeatable("--scratch", "scratch", metavar="NAME", help="This buffer is working memory.")
@click.option("--grid", type=int, metavar="N", help="The number of blocks.")
@click.option(
    "--seed",
    metavar="N",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    help="Chooses the inputs. Default: 0.",
)
@click.option("--backend", type=click.Choice(["vpto", "emitc"]), help="For a file that names none.")
@click.option("--flags", metavar="TEXT", help="Replaces all flags of ptoas. Put them in quotes.")
@click.option("--arch", metavar="ARCH", help="a3 or a5. Default: each file's own, or a5.")
@click.option("--device", metavar="sim:N", help="How many simulated devices to use.")
@click.option("--write-case", metavar="DIR", type=path_type, help="Also write ordinary cases.")
@run_options("timeout", "compile_timeout", "start_timeout", "toolchain", "report")
def command(paths: tuple[str, ...], keyword: str, **given: Any) -> None:
    """Run .pto files and scripts on the simulator, with no case and no golden.

    A PATH is a .pto file, FILE.pto::ENTRY, a folder of .pto files, or a Python script, which gets
    the ARGS. A kernel with no finding is "clean": its results were not compared with a reference.
    Exit codes are as for `run`.
    """
    from harness.session.collector import Collector

    options, selection = Options.parse(given), select(paths)
    if options.device.npus:
        raise UsageError("check runs only on the simulator: pass --device sim:N, or leave it out")
    device = dataclasses.replace(options.device, ignores_npus=True)
    options = dataclasses.replace(options, device=device)
    settings = Settings.parse(given, options.arch, Path.cwd())
    settings.refuse_unused(selection)
    workspace = Workspace(selection.root, options.toolchain, is_project=False)
    collector = Collector(workspace, options.deadlines())
    # While the compiler loads in the collector's worker:
    from harness.check.display import CheckProgress, print_summary
    from harness.check.session import CheckSession
    from harness.cli._running import run_and_report

    session = CheckSession(collector, options, settings)
    collect = partial(session.collect, selection, keyword)
    run_and_report(
        session, collect, CheckProgress, print_summary, paths=paths, keyword=keyword, tags=""
    )
