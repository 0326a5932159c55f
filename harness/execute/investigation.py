"""The last step of a case: find out more about a failure."""

import logging
from functools import cache

from msgspec.structs import replace

from harness.execute.context import WorkerContext
from harness.execute.launching import Launcher
from harness.execute.source_lines import source_lines, with_sources
from harness.execute.task import Task
from harness.results import Finding, Result

_log = logging.getLogger(__name__)


def investigate(context: WorkerContext, task: Task, launcher: Launcher, result: Result) -> Result:
    """It never changes the status."""
    wanted = task.locate and not result.status.acceptable

    @cache
    def lines(index: int) -> dict[int, str]:
        return source_lines(context, launcher.launched[index])

    def placed(finding: Finding) -> Finding:
        known = lines(launcher.index_of(finding)) if wanted and finding.ir_lines else {}
        return with_sources([finding], known, task.case.place)[0]

    if wanted and result.blame_finding is None:
        result = _blamed(context, task, launcher, result)
    return replace(result, findings=tuple(map(placed, result.findings)))


def _blamed(context: WorkerContext, task: Task, launcher: Launcher, result: Result) -> Result:
    # A run in which every case passes needs neither.
    from harness.blame.known_bugs import of_a_refusal
    from harness.execute.blaming import blame_of

    try:
        if result.level:
            blame = blame_of(context, task, launcher, result.findings)
        else:
            blame = of_a_refusal(result.findings[0])
    except Exception:  # no verdict depends on it
        _log.info("no blame", exc_info=True)
        return result
    return blame.applied(result) if blame else result
