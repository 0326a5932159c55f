"""The first step of a case: from a `Launch` to a program that a device can run."""

import hashlib
from dataclasses import dataclass

from harness.catalog.launch import Argument, Launch, PtoFile
from harness.catalog.listing import CaseInfo
from harness.compiler import source
from harness.devices.protocol import Program
from harness.devices.spec import DeviceSpec
from harness.execute import signature
from harness.execute.context import WorkerContext
from harness.execute.locating import naming_refused_line
from harness.execute.task import Phase
from harness.results import Kind


@dataclass(frozen=True)
class CompiledLaunch:
    launch: Launch
    program: Program
    args: list[Argument]  # the launch's, as the program takes them
    source: source.Source | None  # None for a callable kernel
    earlier: tuple["CompiledLaunch", ...] = ()  # the case's launches before this last one

    @property
    def sequence(self) -> tuple["CompiledLaunch", ...]:
        return (*self.earlier, self)

    @property
    def digest(self) -> str:
        """Of all the programs. Empty if nothing tells what one of them will do."""
        digests = [each.program.digest for each in self.sequence]
        if not all(digests):
            return ""
        if len(digests) == 1:
            return digests[0]
        return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def compile_launch(
    context: WorkerContext, case: CaseInfo, launch: Launch, spec: DeviceSpec
) -> CompiledLaunch:
    """Raises `CaseError` or `SkipError`."""
    kernel, device = launch.kernel, context.device(spec)
    misfit = context.reporting_as(case, Kind.BAD_CASE, "the launch does not fit its kernel")
    if not (isinstance(kernel, PtoFile) or source.is_ptodsl_kernel(kernel)):
        context.enter(Phase.START)  # torch takes seconds to import
        with misfit:
            if not callable(kernel):
                raise TypeError(f"a {type(kernel).__name__} is no kernel, PtoFile or function")
            program = device.adopt(kernel)
            args = signature.bind_callable(kernel, launch.args)
        return CompiledLaunch(launch, program, args, None)
    context.enter(Phase.COMPILE)
    with naming_refused_line(context, case, kernel):
        traced = trace_kernel(context, case, kernel, spec.arch)
        with misfit:
            args = signature.bind(traced, launch.args, typed=launch.check is None)
        with context.reporting_as(case, Kind.COMPILE_ERROR, f"{traced.entry} does not compile"):
            return CompiledLaunch(launch, device.build(traced, kernel), args, traced)


def trace_kernel(context: WorkerContext, case: CaseInfo, kernel: object, arch: str) -> source.Source:
    if not isinstance(kernel, PtoFile):
        with context.reporting_as(case, Kind.COMPILE_ERROR, "the kernel does not trace"):
            return source.trace(kernel)
    with context.reporting_as(case, Kind.BAD_CASE, "PtoFile"):
        path = kernel.locate(context.root, (context.root / case.file).parent)
    with context.reporting_as(case, Kind.COMPILE_ERROR, f"cannot read {kernel.path}"):
        read = source.read(path, kernel.entry, kernel.mode, arch)
        if kernel.flags is None:
            return read
        return source.with_flags(read, kernel.flags)
