"""The third step of a case: say whether what its kernel did is right."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from harness.catalog.arrays import Array
from harness.catalog.case import SkipError
from harness.catalog.launch import Launch
from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.judge import departures
from harness.execute.launching import Launcher
from harness.execute.suite_run import SuiteRun
from harness.execute.task import LiveReference, Phase, Recording, Task
from harness.goldens import store
from harness.results import Finding, Kind, Status


class Oracle(Protocol):
    def judge(self, launcher: Launcher, compiled: CompiledLaunch) -> list[Finding]:
        """Launch the case. No finding means that it is right."""


@dataclass(frozen=True)
class Comparison:
    """With a stored golden, or with a reference that was just computed."""

    golden: store.Golden
    known_output: Mapping[str, Array]

    def judge(self, launcher: Launcher, compiled: CompiledLaunch) -> list[Finding]:
        findings = launcher.compare(compiled, self.golden.outputs)
        if findings:
            findings += departures(launcher.outputs, self.known_output, compiled.launch.tolerances)
        return findings


@dataclass(frozen=True)
class NoGolden:
    """The kernel still runs, as it can fail without a golden. It cannot pass."""

    error: CaseError
    known_output: Mapping[str, Array]

    def judge(self, launcher: Launcher, compiled: CompiledLaunch) -> list[Finding]:
        findings = launcher.compare(compiled, {})
        if not findings:
            raise self.error
        findings += departures(launcher.outputs, self.known_output, compiled.launch.tolerances)
        return findings


@dataclass(frozen=True)
class SuiteCheck:
    """The check that a case of an existing suite brings. It may ask for further launches."""

    context: WorkerContext
    case: CaseInfo

    def judge(self, launcher: Launcher, compiled: CompiledLaunch) -> list[Finding]:
        assert compiled.launch.check is not None
        suite_run = SuiteRun(compiled.launch.check)
        with self.context.reporting_as(self.case, Kind.BAD_CASE, "the suite's check failed to run"):
            while following := suite_run.advance(launcher.launch(compiled, {})):
                compiled = launcher.compile(following)
            findings = suite_run.findings()
        launcher.outputs = suite_run.outputs()
        return findings


@dataclass(frozen=True)
class DraftWriter:
    """Keeps the outputs as the draft of a golden, if nothing else is wrong."""

    folder: Path
    case: CaseInfo
    spec: DeviceSpec

    def judge(self, launcher: Launcher, compiled: CompiledLaunch) -> list[Finding]:
        findings = launcher.compare(compiled, {})
        if not findings:
            device, arch = self.spec.name, self.spec.arch
            outputs = launcher.outputs
            store.write_draft(self.folder, self.case.id, compiled.launch, outputs, device, arch)
        return findings


def refuse_needless_recording(task: Task, launch: Launch) -> None:
    if isinstance(task.oracle, Recording) and (launch.check or launch.reference):
        raise SkipError("it has a reference or a check of its own")


def oracle_for(context: WorkerContext, task: Task, launch: Launch, spec: DeviceSpec) -> Oracle:
    """Raises `CaseError` or `SkipError` if the case cannot be judged as the task asks."""
    case = task.case
    if launch.check is not None:
        return SuiteCheck(context, case)
    known_output = context.known_output(case, launch)
    if isinstance(task.oracle, LiveReference) and launch.reference is not None:
        return Comparison(replace(context.reference(case, launch), origin="live"), known_output)
    context.enter(Phase.CHECK)
    found = store.look_up(context.root, case.id, launch, spec.arch)
    if isinstance(task.oracle, Recording):
        if store.may_record(found):
            return DraftWriter(task.oracle.folder, case, spec)
    elif found.state == "current" and found.golden is not None:
        return Comparison(context.expected(case, launch, found.golden), known_output)
    elif found.state == "missing" and launch.reference is None:
        return NoGolden(_bad_golden(case, found), known_output)
    raise _bad_golden(case, found)


def _bad_golden(case: CaseInfo, found: store.Found) -> CaseError:
    finding = Finding(
        kind=Kind.BAD_GOLDEN,
        message=f"the golden {found.problem}",
        hint=found.advice,
        detail=str(found.path),
        source=case.place,
    )
    return CaseError(Status.STALE_GOLDEN if found.golden else Status.NO_GOLDEN, finding)
