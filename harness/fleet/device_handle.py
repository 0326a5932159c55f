"""The scheduler's view of a device, and of whoever watches a run."""

from typing import Protocol

from harness.devices.spec import DeviceSpec
from harness.execute.task import Task
from harness.fleet.supervisor import AttemptReport, SupervisorEvent
from harness.results import DeviceEvent, DeviceInfo


class SupervisorLostError(Exception):
    """The supervisor died. `open` starts another on the same device."""


class DeviceHandle(Protocol):
    """A `Supervisor`, or a Ray actor around one."""

    device: DeviceSpec

    def open(self) -> tuple[DeviceInfo, tuple[SupervisorEvent, ...]]: ...

    def run(self, task: Task) -> AttemptReport: ...

    def close(self) -> None:
        """May be called from another thread, during `open` or `run`."""


class Observer(Protocol):
    def started(self, device: str, case_id: str) -> None: ...

    def event(self, event: DeviceEvent) -> None: ...

    def note(self, text: str) -> None: ...
