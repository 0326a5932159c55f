"""`pto-harness explain`"""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from harness.catalog.listing import CaseInfo, matcher, select
from harness.cli._options import case_path_type, path_type, run_options
from harness.devices.spec import DeviceRequest
from harness.errors import CannotJudgeError, UsageError
from harness.session.options import Options


def _line_type(text: str) -> tuple[Path, int]:
    file, _, number = text.strip().rpartition(":")
    if not (file and number.isdecimal() and len(number) < 10):
        raise click.BadParameter(f"{text!r} is not FILE:LINE, such as kernels/add.py:12")
    return path_type(file), int(number)


@click.command("explain")
@click.argument("case", type=case_path_type)
@click.option(
    "--at", type=_line_type, metavar="FILE:LINE", help="Show the tiles after this kernel line."
)
@click.option(
    "--visit",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --at: after the line's Nth tile op has run. The default is 1.",
)
@click.option(
    "--save",
    type=path_type,
    metavar="FILE",
    help="Save the inputs, outputs and goldens in a new .npz file.",
)
@click.option(
    "--reduce",
    type=path_type,
    metavar="DIR",
    help="Write a small project that fails in the same way.",
)
@click.option(
    "--trace",
    type=path_type,
    metavar="FILE",
    help="Write the pipes' estimated timeline for Perfetto, and name the costliest waits.",
)
@run_options("arch", "toolchain", "live", "param", "timeout", "compile_timeout")
def command(
    case: str,
    at: tuple[Path, int] | None,
    visit: int | None,
    save: Path | None,
    reduce: Path | None,
    trace: Path | None,
    **given: Any,
) -> None:
    """Show one case in full: the op at fault, its IR and its values.

    CASE is an id, or a part of one that no other case has. It runs on the simulator.
    """
    from rich.console import Console

    from harness.explain.command import explain, refuse_overwriting
    from harness.explain.explanation import ExplainRequest, KernelLine
    from harness.explain.view import lines_of
    from harness.reports.terminal import print_lines
    from harness.session.collector import collector_for
    from harness.session.tasks import task_for

    if visit and not at:
        raise UsageError("--visit needs --at")
    line = at and KernelLine(*at, visit or 1, Path.cwd())
    save = save and save.absolute()  # the worker writes it, from another folder
    request = ExplainRequest(at=line, save=save, reduce=reduce, trace=trace)
    refuse_overwriting(request)
    options, by_path = Options.parse(given), "::" in case or "/" in case
    selection = select([case] if by_path else [])
    with closing(collector_for(selection.root, options)) as collector:
        found = _one_case(collector.collect(selection, matcher("", "")), case, by_path=by_path)
        task = task_for(found, collector.workspace, options, locate=True)
        [device] = DeviceRequest(simulated=1).resolve(options.arch)
        explanation = explain(collector.runner, task, device, request)
    print_lines(lines_of(explanation, request), Console())
    if explanation.problems:
        raise CannotJudgeError("\n".join(explanation.problems))
    sys.exit(0 if explanation.result.status.acceptable else 1)


def _one_case(found: list[CaseInfo], name: str, *, by_path: bool) -> CaseInfo:
    from harness.reports.text import listed

    if not by_path:
        exact = [each for each in found if each.name == name]
        found = exact or [each for each in found if name.lower() in each.id.lower()]
    if not found:
        raise CannotJudgeError(f"no case matches {name}")
    if len(found) > 1:
        ids = listed([each.id for each in found])
        raise UsageError(f"{len(found):,} cases match {name}; name one case: {ids}")
    return found[0]
