"""The last step of a case: find out more about a failure."""

from msgspec.structs import replace

from harness.execute.context import WorkerContext
from harness.execute.launching import Launcher
from harness.execute.source_lines import source_lines, with_sources
from harness.execute.task import Task
from harness.results import Result


def investigate(context: WorkerContext, task: Task, launcher: Launcher, result: Result) -> Result:
    """It never changes the status."""
    lines = {}
    wanted = task.locate and not result.status.acceptable
    if wanted and launcher.last and any(each.ir_lines for each in result.findings):
        lines = source_lines(context, launcher.last)
    return replace(result, findings=with_sources(result.findings, lines, task.case.place))
