"""What `check` asks of a worker. A job is pickled, so it imports the heavy parts when run."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from harness.catalog.listing import CaseInfo
from harness.check.settings import Settings
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.task import Task
from harness.execute.verdict import result_of
from harness.results import Result

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


class Entry(NamedTuple):
    case: CaseInfo
    arch: str = ""
    scalars: tuple[str, ...] = ()  # the names of its parameters
    buffers: tuple[str, ...] = ()


@dataclass(frozen=True)
class ListEntries:
    file: str
    settings: Settings
    names: frozenset[str]  # of the functions that are asked for; "" stands for every entry

    def __call__(self, context: "WorkerContext") -> list[Entry]:
        return [Entry(CaseInfo(file=self.file, name=""))]


@dataclass(frozen=True)
class CheckKernel:
    settings: Settings

    def __call__(self, context: "WorkerContext", task: Task, spec: DeviceSpec) -> Result:
        from harness.execute.verdict import not_run

        return not_run(task.case, "check does not take .pto files yet")


@dataclass(frozen=True)
class CheckScript:
    settings: Settings

    def __call__(self, context: "WorkerContext", task: Task, spec: DeviceSpec) -> Result:
        check_script = import_module("harness.check.scripts.running").check_script
        given = self.settings
        try:
            result: Result = check_script(
                context, task, spec, arguments=given.arguments, folder=given.folder, arch=given.arch
            )
        except CaseError as error:
            return result_of(task.case, error.status, error.finding)
        return result
