"""The first step of a case: from a `Launch` to a program that a device can run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.catalog.case import SkipError
from harness.catalog.launch import Argument, Launch, PtoFile
from harness.catalog.listing import CaseInfo
from harness.catalog.pypto_kernel import PyptoKernel
from harness.compiler import source
from harness.devices import pypto
from harness.devices.protocol import Program
from harness.devices.spec import DeviceSpec
from harness.execute import signature
from harness.execute.context import WorkerContext
from harness.execute.locating import naming_refused_line
from harness.execute.task import Phase
from harness.goldens.digests import joint_digest
from harness.results import Kind

_MISFIT = "the launch does not fit its kernel"


@dataclass(frozen=True)
class CompiledLaunch:
    launch: Launch
    program: Program
    args: list[Argument]  # the launch's, as the program takes them
    source: source.Source | None  # None for a callable kernel, and for PyPTO's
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
        return joint_digest(digests)


def compile_launch(
    context: WorkerContext, case: CaseInfo, launch: Launch, spec: DeviceSpec
) -> CompiledLaunch:
    """Raises `CaseError` or `SkipError`."""
    kernel, device = launch.kernel, context.device(spec)
    misfit = context.reporting_as(case, Kind.BAD_CASE, _MISFIT)
    if not (isinstance(kernel, PtoFile) or source.is_ptodsl_kernel(kernel)):
        context.enter(Phase.START)  # torch takes seconds to import
        kernel = python_kernel(context, case, launch)
        with misfit:
            if not callable(kernel):
                raise TypeError(f"a {type(kernel).__name__} is no kernel, PtoFile or function")
            program: Program
            if pypto.is_kernel(kernel) and spec.simulated:
                from harness.devices.pypto_kernel import SimulatedKernel

                program = SimulatedKernel(compile_pypto(context, case, launch), spec.arch)
            else:
                program = device.adopt(kernel, partial(_compiling_in_a_launch, context))
            args = signature.bind_callable(pypto.unwrapped(kernel), launch.args)
        return CompiledLaunch(launch, program, args, None)
    context.enter(Phase.COMPILE)
    with naming_refused_line(context, case, kernel):
        traced = trace_kernel(context, case, kernel, spec.arch)
        args = bind_arguments(context, case, launch, traced)
        with context.reporting_as(case, Kind.COMPILE_ERROR, f"{traced.entry} does not compile"):
            return CompiledLaunch(launch, device.build(traced, kernel), args, traced)


def bind_arguments(
    context: WorkerContext, case: CaseInfo, launch: Launch, traced: source.Source
) -> list[Argument]:
    with context.reporting_as(case, Kind.BAD_CASE, _MISFIT):
        return signature.bind(traced, launch.args, typed=launch.check is None)


def python_kernel(context: WorkerContext, case: CaseInfo, launch: Launch) -> Any:
    if not isinstance(launch.kernel, PyptoKernel):
        return launch.kernel
    if not pypto.is_installed():
        raise SkipError("it needs PyPTO, which is not installed")
    with context.reporting_as(case, Kind.BAD_CASE, "PyptoKernel"):
        return launch.kernel.load()


def compile_pypto(context: WorkerContext, case: CaseInfo, launch: Launch) -> pypto.Graph:
    """The launch's kernel is one of PyPTO's."""
    from harness.devices.pypto_kernel import call_with

    kernel = python_kernel(context, case, launch)
    with context.reporting_as(case, Kind.BAD_CASE, _MISFIT):
        if launch.grid != 1:
            raise ValueError("PyPTO shares out the work among the cores itself: remove grid=")
        call = call_with(kernel, launch.args)
    context.enter(Phase.COMPILE)
    with context.reporting_as(case, Kind.COMPILE_ERROR, f"{call.name} does not compile"):
        return call.compile()


@contextmanager
def _compiling_in_a_launch(context: WorkerContext) -> Iterator[None]:
    context.enter(Phase.COMPILE)
    try:
        yield
    finally:
        context.enter(Phase.RUN)


def trace_kernel(
    context: WorkerContext, case: CaseInfo, kernel: object, arch: str
) -> source.Source:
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
