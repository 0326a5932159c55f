"""A case that has run on the simulator, with all that its launches left."""

from dataclasses import dataclass

from msgspec.structs import replace

from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.launching import Launcher
from harness.execute.task import LiveReference, Task
from harness.results import Result, Status


@dataclass(frozen=True, kw_only=True)
class CaseRun:
    context: WorkerContext
    task: Task
    device: DeviceSpec
    launcher: Launcher
    result: Result
    printed: str

    @property
    def why_not_run(self) -> str:
        return self.result.findings[0].message if self.result.findings else self.result.reason


def run_case(context: WorkerContext, task: Task, device: DeviceSpec) -> CaseRun:
    """A golden that is missing gives way to the reference. A known failure is looked into too."""
    attempt = CaseAttempt(context, task, device)
    result = attempt.run()
    if result.status in (Status.NO_GOLDEN, Status.STALE_GOLDEN):
        task = replace(task, oracle=LiveReference())
        attempt = CaseAttempt(context, task, device)
        result = attempt.run()
    if result.status is Status.KNOWN:
        task = replace(task, case=replace(task.case, known=None))
        attempt = CaseAttempt(context, task, device)
        result = replace(attempt.run(), status=Status.KNOWN, reason=result.reason)
    return CaseRun(
        context=context,
        task=task,
        device=device,
        launcher=attempt.launcher,
        result=replace(result, output=""),  # it is shown whole
        printed=attempt.printout.text,
    )
