"""What a worker can be asked to do. A job is pickled, so it imports the heavy parts when run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from harness.catalog.listing import CaseInfo
from harness.compiler import toolchain
from harness.devices.spec import DeviceSpec
from harness.execute.task import Compiled, Phase, Task
from harness.execute.verdict import not_run
from harness.identity.reads import Read
from harness.results import Result

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext

T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    def __call__(self, context: "WorkerContext") -> T_co: ...


@dataclass(frozen=True)
class ListCases:
    file: str

    def __call__(self, context: "WorkerContext") -> list[CaseInfo]:
        from harness.catalog.loading import cases_in

        return [case.info for case in cases_in(context.root, self.file).values()]


@dataclass(frozen=True)
class DescribeToolchain:
    def __call__(self, context: "WorkerContext") -> tuple[str, str]:
        return toolchain.version(), toolchain.digest()


class Rechecked(NamedTuple):
    setting: str  # a digest of what all cases depend on
    stale: frozenset[Read]


@dataclass(frozen=True)
class Recheck:
    """Only a worker sees the toolchain and the variables as a case does. It needs a `use_log`."""

    reads: Sequence[Read]

    def __call__(self, context: "WorkerContext") -> Rechecked:
        from harness.identity import case_recorder

        recorder = case_recorder.active()
        assert recorder is not None
        setting = f"{recorder.setting()} {toolchain.digest_without_templates()}"
        return Rechecked(setting, frozenset(recorder.changed(self.reads)))


@dataclass(frozen=True)
class ListMissingParts:
    """The private parts of ptoas that the harness needs and this toolchain lacks."""

    def __call__(self, context: "WorkerContext") -> list[str]:
        from harness.compiler.internals import missing_parts

        return [f"{error.args[0]} (to {error.args[1]})" for error in missing_parts()]


@dataclass(frozen=True)
class Probe:
    """Open the device and run its canary. Gives the versions of its software."""

    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> dict[str, str]:
        software = context.open(self.device)
        context.enter(Phase.RUN)
        context.device(self.device).probe()
        return software


@dataclass(frozen=True)
class RunCase:
    """Gives the result, and on hardware the kernel's seconds."""

    task: Task
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> tuple[Result, float | None]:
        from harness.execute.attempt import CaseAttempt

        if self.task.procedure is not None:
            return self.task.procedure(context, self.task, self.device), None
        attempt = CaseAttempt(context, self.task, self.device)
        with context.serving(self.task.case):
            return attempt.run(), attempt.launcher.kernel_seconds


@dataclass(frozen=True)
class SimulateCase:
    """Like `RunCase` on a simulated device, but only for kernels that the simulator executes."""

    task: Task
    arch: str

    def __call__(self, context: "WorkerContext") -> Result:
        from harness.execute.attempt import CaseAttempt

        device = DeviceSpec(kind="sim", index=0, arch=self.arch)
        attempt = CaseAttempt(context, self.task, device)
        compiled = attempt.compile()
        if isinstance(compiled, Result):
            return compiled
        if not compiled.digest:  # a Python function would only be called, on the CPU
            return not_run(self.task.case, "the kernel is a Python function")
        return attempt.judge(compiled, context.open(device))


@dataclass(frozen=True)
class CompileCase:
    """Needs no device. Gives a result if the case ends before it could run."""

    task: Task
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> Compiled | Result:
        from harness.execute.attempt import CaseAttempt, tolerance_text
        from harness.execute.rehearsal import rehearse

        compiled = CaseAttempt(context, self.task, self.device).compile_all()
        if isinstance(compiled, Result):
            return compiled
        program = rehearse(context, self.task.case, compiled, self.device)
        if isinstance(program, Result):
            return program
        return Compiled(program=program, tolerance=tolerance_text(compiled.launch))
