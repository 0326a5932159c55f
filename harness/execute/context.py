"""What a worker keeps between jobs, and the steps that its jobs are made of."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from harness.catalog import loading, replacing
from harness.catalog.arrays import Array
from harness.catalog.case import SkipError, is_skip
from harness.catalog.launch import Launch
from harness.catalog.listing import CaseInfo
from harness.compiler.internals import MissingPartError
from harness.devices.protocol import Device
from harness.devices.simulated import SimulatedDevice
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError, RaisedError
from harness.execute.task import Phase, Workspace
from harness.execute.verdict import status_of
from harness.goldens import reference
from harness.goldens.golden import AnyGolden, Golden
from harness.identity import case_recorder
from harness.results import Finding, Kind, Status

_log = logging.getLogger(__name__)


class WorkerContext:
    def __init__(
        self,
        workspace: Workspace,
        enter: Callable[[Phase], None],
        devices: Mapping[DeviceSpec, Device] | None = None,
    ) -> None:
        """`devices` are used in place of the usual ones."""
        self.root = workspace.root
        self._set_phase = enter
        self._devices: dict[DeviceSpec, Device] = dict(devices or {})
        self._software: dict[DeviceSpec, dict[str, str]] = {}
        self._card: object = None

    def enter(self, phase: Phase) -> None:
        """Tells the supervisor which deadline holds."""
        _log.info("%s phase", phase)
        self._set_phase(phase)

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

    def serving(self, info: CaseInfo) -> AbstractContextManager[None]:
        """What is read inside it is noted as used by this case."""
        return case_recorder.serving(info.id, self.root / info.file)

    def launch(self, info: CaseInfo, arch: str) -> Launch:
        """Call the case function. Like the other steps, raises `CaseError` or `SkipError`."""
        cases = loading.cases_in(self.root, info.file)
        if info.replaced:
            cases = cases | replacing.cases_with(self.root, info.file, info.replaced, info.family)
        case = cases.get(info.id) or cases.get(info.file)
        if case is None:
            message = (
                f"{info.file} no longer has this case: are its params the same in each import?"
            )
            raise CaseError(Status.FAILED, Finding(kind=Kind.BAD_CASE, message=message))
        if case.info.problem is not None:
            raise CaseError(Status.FAILED, case.info.problem)
        self.enter(Phase.SETUP)
        with self.reporting_as(info, Kind.BAD_CASE, "the case function failed"):
            return case.make(arch)

    def reference(self, info: CaseInfo, launch: Launch, inputs: str = "") -> Golden:
        self.enter(Phase.SETUP)
        with self.reporting_as(info, Kind.BAD_CASE, "no expected output"):
            return reference.compute(info.id, launch, inputs)

    def expected(self, info: CaseInfo, launch: Launch, stored: AnyGolden) -> Golden:
        """The values that a current golden stands for."""
        if isinstance(stored, Golden):
            return stored
        computed = self.reference(info, launch, stored.inputs)
        self.enter(Phase.CHECK)
        if changed := stored.departures(computed.outputs, launch.tolerances):
            finding = Finding(
                kind=Kind.BAD_GOLDEN,
                message=f"the reference no longer gives the values of its golden, in {changed}",
                hint="if the change is right, run `pto-harness goldens update` for this file",
                source=info.place,
            )
            raise CaseError(Status.STALE_GOLDEN, finding)
        return replace(computed, stored_digest=stored.digest)

    def known_output(self, info: CaseInfo, launch: Launch) -> dict[str, Array]:
        """Empty unless the case says what its known bug leaves in the outputs."""
        if info.known is None or launch.known_output is None:
            return {}
        self.enter(Phase.SETUP)
        with self.reporting_as(info, Kind.BAD_CASE, "known_output failed"):
            return reference.outputs_of(launch.known_output, launch)

    @contextmanager
    def reporting_as(self, info: CaseInfo, kind: Kind, context: str) -> Iterator[None]:
        """Whatever the project's code raises becomes a finding that names the place."""
        try:
            yield
        except CaseError:
            raise
        except MissingPartError as error:
            finding = Finding(kind=Kind.UNSUPPORTED, message=str(error), source=info.place)
            raise CaseError(Status.UNSUPPORTED, finding) from None
        except BaseException as error:
            if is_skip(error):
                raise SkipError(str(error)) from None
            kind = Kind.CRASH if isinstance(error, MemoryError) else kind
            finding = loading.finding_from(error, self.root, kind, context, info.place)
            raise RaisedError(status_of([finding]), finding) from None


def _make_device(spec: DeviceSpec) -> Device:
    if spec.simulated:
        return SimulatedDevice(spec.arch)
    from harness.devices.npu import NpuDevice

    return NpuDevice(spec)
