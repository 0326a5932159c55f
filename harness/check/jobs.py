"""What `check` asks of a worker. A job is pickled, so it imports the heavy parts when run."""

from dataclasses import dataclass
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
        from harness.check.kernels.reading import pto_text

        try:
            text = pto_text(context.root, self.file, self.settings.arch)
        except CaseError:  # the case gives the reason when it runs
            return [Entry(CaseInfo(file=self.file, name=""))]
        names = [*(text.module.entries if "" in self.names else ()), *sorted(self.names - {""})]
        entries = []
        for name in filter(text.module.functions_of, dict.fromkeys(names)):
            case = CaseInfo(file=self.file, name=name, line=text.line(name))
            parameters = text.parameters(name)
            scalars = tuple(each.name for each in parameters if not each.pointer)
            buffers = tuple(each.name for each in parameters if each.pointer)
            entries.append(Entry(case, text.module.arch, scalars, buffers))
        return entries


@dataclass(frozen=True)
class CheckKernel:
    settings: Settings

    def __call__(self, context: "WorkerContext", task: Task, spec: DeviceSpec) -> Result:
        from harness.check.kernels.checking import check_kernel

        return check_kernel(context, task, spec, self.settings)


@dataclass(frozen=True)
class CheckScript:
    settings: Settings

    def __call__(self, context: "WorkerContext", task: Task, spec: DeviceSpec) -> Result:
        from harness.check.scripts.running import check_script

        given = self.settings
        try:
            return check_script(
                context, task, spec, arguments=given.arguments, folder=given.folder, arch=given.arch
            )
        except CaseError as error:
            return result_of(task.case, error.status, error.finding)
