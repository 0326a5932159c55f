"""`pto-harness explain`"""

import sys
from contextlib import closing
from typing import Any

import click

from harness.catalog.listing import matcher, select
from harness.cli._options import case_path_type, run_options
from harness.devices.spec import DeviceRequest
from harness.errors import CannotJudgeError, HarnessError, UsageError
from harness.execute.task import Workspace
from harness.session.options import Options


@click.command("explain")
@click.argument("case", type=case_path_type)
@run_options("arch", "toolchain", "live", "timeout", "compile_timeout")
def command(case: str, **given: Any) -> None:
    """Show a case's lowered IR, with its findings marked.

    CASE is an id, or a part of one that no other case has. It runs on the simulator.
    """
    from rich.console import Console

    from harness.explain.job import Explain
    from harness.explain.view import lines_of
    from harness.fleet.runner import JobError
    from harness.reports.terminal import print_lines
    from harness.reports.text import listed
    from harness.session.collector import Collector
    from harness.session.tasks import task_for

    options, by_path = Options.parse(given), "::" in case or "/" in case
    selection = select([case] if by_path else [])
    workspace = Workspace(selection.root, options.toolchain)
    with closing(Collector(workspace, options.deadlines())) as collector:
        found = collector.collect(selection, matcher("", ""))
        if not by_path:
            exact = [each for each in found if each.name == case]
            found = exact or [each for each in found if case.lower() in each.id.lower()]
        if not found:
            raise CannotJudgeError(f"no case matches {case}")
        if len(found) > 1:
            raise UsageError(f"name one case of {listed([each.id for each in found])}")
        task = task_for(found[0], workspace, options, locate=True)
        [device] = DeviceRequest(simulated=1).resolve(options.arch)
        job = Explain(task, device)
        try:
            explanation = collector.runner.call(workspace, job, task.deadlines)
        except JobError as error:
            raise HarnessError(f"{error.finding.message}\n{error.finding.detail}".strip()) from None
    print_lines(lines_of(explanation), Console())
    sys.exit(0 if explanation.result.status.acceptable else 1)
