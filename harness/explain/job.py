"""The jobs of `explain`. Only the worker loads the compiler and the simulator."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.devices.spec import DeviceSpec
from harness.execute.task import Task
from harness.explain.explanation import ExplainRequest, Explanation
from harness.results import Result

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


@dataclass(frozen=True)
class Explain:
    task: Task
    device: DeviceSpec
    request: ExplainRequest

    def __call__(self, context: "WorkerContext") -> Explanation:
        from harness.explain.inquiry import inquire

        return inquire(context, self.task, self.device, self.request)


@dataclass(frozen=True)
class RunReproducer:
    """In a worker of the new project: stores its golden, and runs it as its reader will."""

    task: Task  # of the case that it was made from
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> Result:
        from harness.explain.project import complete_and_run

        return complete_and_run(context, self.task, self.device)
