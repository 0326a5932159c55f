"""Run one case on the simulator with its transfers logged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.devices.spec import DeviceSpec
from harness.execute.task import Task
from harness.explain.explanation import Explanation

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


@dataclass(frozen=True)
class Explain:
    task: Task
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> Explanation:
        # Only the worker loads the compiler and the simulator.
        from harness.explain.inquiry import inquire

        return inquire(context, self.task, self.device)
