"""Run one case on the simulator with its transfers logged."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.devices.spec import DeviceSpec
from harness.execute.task import Task
from harness.results import Result

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


@dataclass(frozen=True)
class Move:
    line: int
    text: str
    wrote_it: bool  # if not, it came shortly before one that did


@dataclass(frozen=True)
class Explanation:
    result: Result
    ir: str = ""
    origins: dict[int, str] = field(default_factory=dict)  # by line of the IR
    element: str = ""  # the first that is wrong
    moves: tuple[Move, ...] = ()


@dataclass(frozen=True)
class Explain:
    task: Task
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> Explanation:
        from harness.explain.inquiry import inquire

        return inquire(context, self.task, self.device)
