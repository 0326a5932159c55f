"""What a worker keeps between jobs, and the steps that its jobs are made of."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.catalog import loading
from harness.catalog.arrays import Array
from harness.catalog.case import SkipError, is_skip
from harness.catalog.launch import Argument, Launch, PtoFile
from harness.catalog.listing import CaseInfo
from harness.compiler import source
from harness.devices.protocol import Device, Program
from harness.devices.simulated import LoweredProgram, SimulatedDevice
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError, RaisedError
from harness.execute import signature
from harness.execute.task import Phase, Workspace
from harness.execute.verdict import status_of
from harness.goldens import reference
from harness.goldens.store import Golden
from harness.results import Finding, Kind, Status

_LOCATED_BYTES = 1 << 19  # a program beyond this took long to compile once


class Bench:
    def __init__(self, workspace: Workspace, enter: Callable[[Phase], None]) -> None:
        self.root = workspace.root
        self.enter = enter  # tells the supervisor which deadline holds
        self._devices: dict[DeviceSpec, Device] = {}
        self._software: dict[DeviceSpec, dict[str, str]] = {}
        self._card: object = None

    def device(self, spec: DeviceSpec) -> Device:
        if spec not in self._devices:
            self._devices[spec] = _make_device(spec)
        return self._devices[spec]

    def open(self, spec: DeviceSpec) -> dict[str, str]:
        """Take the device into use, once, and give the versions of its software."""
        if spec not in self._software:
            self.enter(Phase.START)
            if not spec.simulated:
                from harness.devices import locks

                self._card = self._card or locks.occupy(spec)
                os.environ.update(ASCEND_RT_VISIBLE_DEVICES=str(spec.index), TILE_FWK_DEVICE_ID="0")
            self._software[spec] = self.device(spec).open()
        return self._software[spec]

    def launch(self, info: CaseInfo, arch: str) -> Launch:
        """Call the case function. Like the other steps, raises `CaseError` or `SkipError`."""
        cases = loading.cases_in(self.root, info.file)
        case = cases.get(info.id) or cases.get(info.file)
        if case is None:
            message = (
                f"{info.file} no longer has this case: are its params the same in each import?"
            )
            raise CaseError(Status.FAILED, Finding(kind=Kind.BAD_CASE, message=message))
        if case.info.problem is not None:
            raise CaseError(Status.FAILED, case.info.problem)
        self.enter(Phase.SETUP)
        with self.blaming(info, Kind.BAD_CASE, "the case function failed"):
            return case.make(arch)

    def reference(self, info: CaseInfo, launch: Launch) -> Golden:
        self.enter(Phase.SETUP)
        with self.blaming(info, Kind.BAD_CASE, "no expected output"):
            return reference.compute(info.id, launch)

    def known_output(self, info: CaseInfo, launch: Launch) -> dict[str, Array]:
        """Empty unless the case says what its known bug leaves in the outputs."""
        if info.known is None or launch.known_output is None:
            return {}
        self.enter(Phase.SETUP)
        with self.blaming(info, Kind.BAD_CASE, "known_output failed"):
            return reference.outputs_of(launch.known_output, launch)

    def build(
        self, info: CaseInfo, launch: Launch, spec: DeviceSpec
    ) -> tuple[Program, list[Argument]]:
        """The compiled kernel, and the launch's arguments as it takes them."""
        kernel, device = launch.kernel, self.device(spec)
        misfit = self.blaming(info, Kind.BAD_CASE, "the launch does not fit its kernel")
        if not (isinstance(kernel, PtoFile) or source.is_ptodsl_kernel(kernel)):
            self.enter(Phase.START)  # torch takes seconds to import
            with misfit:
                if not callable(kernel):
                    raise TypeError(f"a {type(kernel).__name__} is no kernel, PtoFile or function")
                return device.adopt(kernel), signature.bind_callable(kernel, launch.args)
        self.enter(Phase.COMPILE)
        traced = self.traced(info, launch, spec.arch)
        with misfit:
            args = signature.bind(traced, launch.args, typed=launch.check is None)
        with self.blaming(info, Kind.COMPILE_ERROR, f"{traced.entry} does not compile"):
            return device.build(traced, kernel), args

    def origins(self, info: CaseInfo, launch: Launch, program: Program) -> dict[int, str]:
        """The source lines behind each line of a simulated program's IR, where known."""
        if not isinstance(program, LoweredProgram) or len(program.lowered.text) > _LOCATED_BYTES:
            return {}
        from harness.compiler.locations import locate

        self.enter(Phase.COMPILE)
        kernel = None if isinstance(launch.kernel, PtoFile) else launch.kernel
        try:
            found = locate(self.traced(info, launch, "a5"), kernel, program.lowered)
        except Exception:  # it leans on the compiler's insides, and no verdict depends on it
            return {}
        return {line: origin.describe(self.root) for line, origin in found.items()}

    def traced(self, info: CaseInfo, launch: Launch, arch: str) -> source.Source:
        kernel = launch.kernel
        if not isinstance(kernel, PtoFile):
            with self.blaming(info, Kind.COMPILE_ERROR, "the kernel does not trace"):
                return source.trace(kernel)
        with self.blaming(info, Kind.BAD_CASE, "PtoFile"):
            path = kernel.locate(self.root, (self.root / info.file).parent)
        with self.blaming(info, Kind.COMPILE_ERROR, f"cannot read {kernel.path}"):
            read = source.read(path, kernel.entry, kernel.mode, arch)
            return read if kernel.flags is None else source.with_flags(read, kernel.flags)

    @contextmanager
    def blaming(self, info: CaseInfo, kind: Kind, context: str) -> Iterator[None]:
        """Whatever the project's code raises becomes a finding that names the place."""
        try:
            yield
        except CaseError:
            raise
        except BaseException as error:
            if is_skip(error):
                raise SkipError(str(error)) from None
            kind = Kind.CRASH if isinstance(error, MemoryError) else kind
            finding = loading.blame(error, self.root, kind, context, info.place)
            raise RaisedError(status_of([finding]), finding) from None


def _make_device(spec: DeviceSpec) -> Device:
    if spec.simulated:
        return SimulatedDevice()
    from harness.devices.npu import NpuDevice

    return NpuDevice(spec)
