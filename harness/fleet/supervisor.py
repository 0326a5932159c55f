"""One device: hold its lock, run cases on it, and tell a bad card from a bad kernel."""

import logging
import math
import shlex
import socket
import subprocess
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.devices.spec import DeviceSpec
from harness.errors import CannotJudgeError
from harness.execute.task import Deadlines, Phase, Task, Workspace
from harness.execute.verdict import not_run, result_of, settle, status_of
from harness.fleet.jobs import Probe, RunCase
from harness.fleet.runner import JobError, Runner
from harness.results import DeviceInfo, Kind, Result, Status

if TYPE_CHECKING:
    from filelock import FileLock

SupervisorEvent = tuple[Literal["restart", "reset"], str]

# The runtime's own op timeout should fire before we kill: a kill can leave a card stuck.
_KILL_GRACE = 5.0
_OP_TIMEOUT_STEP = 2**32 / 1e9  # the runtime rounds that timeout up to a multiple of 4.29 s
_CANARY_SECONDS = 30.0
_log = logging.getLogger(__name__)


class UnusableError(Exception):
    """The device cannot be trusted with a case. The argument says why."""


class SupervisorConfig(Struct, frozen=True, kw_only=True):
    """What every supervisor of a run is told."""

    workspace: Workspace  # in which the canary runs
    deadlines: Deadlines
    holder: str = ""  # shown to others who want the card
    reset_command: str = ""


class AttemptReport(NamedTuple):
    """How one attempt of a case on a device went."""

    result: Result
    kernel_seconds: float | None = None
    launched: bool = False  # the kernel reached the device
    disturbed: bool = False  # by a kill from outside, or a worker that was unsound already
    card_failed: bool = False  # its canary afterwards, so the result says little of the case
    unusable: str = ""  # why the device must take no more cases
    events: tuple[SupervisorEvent, ...] = ()


def run_task(runner: Runner, task: Task, device: DeviceSpec) -> AttemptReport:
    """Whatever happens to the worker, the case gets a result."""
    deadlines = task.deadlines
    if not device.simulated:
        op_timeout = math.ceil(deadlines.run / _OP_TIMEOUT_STEP) * _OP_TIMEOUT_STEP
        deadlines = replace(deadlines, run=math.ceil(op_timeout) + _KILL_GRACE)
    call = runner.call_script if task.is_script else runner.call
    try:
        report = AttemptReport(*call(task.workspace, RunCase(task, device), deadlines))
    except CannotJudgeError as error:
        return AttemptReport(not_run(task.case, str(error)))
    except JobError as error:
        restart: SupervisorEvent = ("restart", f"{task.case.id}: {error.finding.message}")
        # What stops a worker from starting on a card is seldom the case.
        disturbed = error.killed or (runner.on_card and error.phase is Phase.START)
        report = AttemptReport(lost_result(task, error), disturbed=disturbed, events=(restart,))
    if task.is_script or not report.result.status.acceptable:
        output = runner.output + report.result.output
        report = report._replace(result=replace(report.result, output=output))
    return report._replace(launched=runner.launched)


def lost_result(task: Task, error: JobError) -> Result:
    finding = replace(error.finding, source=task.case.place)
    if error.phase is Phase.COMPILE:
        return result_of(task.case, Status.COMPILE_ERROR, finding)
    # Only the kernel's own hang or crash can be a known one, and a kill is not its own.
    if error.phase is Phase.RUN and not error.killed:
        return settle(task.case, status_of([finding]), finding)
    return result_of(task.case, status_of([finding]), finding)


class Supervisor:
    """Never runs a kernel itself. Ray wraps it as an actor; a lone local device uses it as is."""

    def __init__(
        self, device: DeviceSpec, config: SupervisorConfig, runner: Runner | None = None
    ) -> None:
        self.device = device
        self._config = config
        self._runner = runner or Runner()
        self._runner.on_card = not device.simulated
        self._lock: FileLock | None = None
        self._may_reset = bool(config.reset_command)  # once a run

    def open(self) -> tuple[DeviceInfo, tuple[SupervisorEvent, ...]]:
        """Raises `BusyError` if another run has the card, and `UnusableError` if it is bad."""
        device, events = self.device, list[SupervisorEvent]()
        if not device.simulated and self._lock is None:
            from harness.devices import locks

            self._lock = locks.claim(device, self._config.holder)
            self._runner.replace_worker()  # it may have loaded CANN before it was pinned
        try:
            software = self._canary(self._config.workspace)
        except UnusableError as error:
            software = self._reset(error, self._config.workspace, events)
        info = DeviceInfo(
            name=device.name,
            simulated=device.simulated,
            arch=device.arch,
            host=socket.gethostname(),
            software=software,
        )
        return info, tuple(events)

    def run(self, task: Task) -> AttemptReport:
        if task.canary_first:
            try:
                self._canary(task.workspace)
            except UnusableError as error:
                untried = AttemptReport(not_run(task.case, str(error)), disturbed=True)
                return self._renew(task, untried._replace(events=(("restart", str(error)),)))
        report = run_task(self._runner, task, self.device)
        troubled = report.events or (report.launched and report.result.findings)
        if troubled and self._runner.on_card and not self._runner.stuck:
            report = self._after_fault(task, report)
        if self._runner.stuck:
            return report._replace(card_failed=True, unusable="its worker cannot be killed")
        return report

    def close(self) -> None:
        self._runner.close()
        if self._lock is not None:
            self._lock.release()

    def _after_fault(self, task: Task, report: AttemptReport) -> AttemptReport:
        events = list(report.events)
        kinds = {finding.kind for finding in report.result.findings}
        if kinds.isdisjoint((Kind.DEVICE_ERROR, Kind.TIMEOUT, Kind.CRASH)):
            try:
                self._canary(task.workspace)
                return report
            except UnusableError as error:  # perhaps only this process's context is broken
                events.append(("restart", str(error)))
                report = report._replace(disturbed=True)
        elif not events:
            events.append(("restart", f"{task.case.id}: {report.result.findings[0].message}"))
        return self._renew(task, report._replace(events=tuple(events)))

    def _renew(self, task: Task, report: AttemptReport) -> AttemptReport:
        """A new worker's canary tells whether the card itself is sound."""
        events = list(report.events)
        self._runner.replace_worker()
        try:
            self._canary(task.workspace)
        except UnusableError as error:
            report = report._replace(card_failed=report.launched)
            try:
                self._reset(error, task.workspace, events)
            except UnusableError as lasting:
                report = report._replace(unusable=str(lasting))
        return report._replace(events=tuple(events))

    def _canary(self, workspace: Workspace, tries: int = 3) -> dict[str, str]:
        if self._runner.stuck:
            raise UnusableError("its worker cannot be killed")
        deadlines = replace(
            self._config.deadlines, run=min(self._config.deadlines.start, _CANARY_SECONDS)
        )
        _log.info("canary on %s", self.device.name)
        try:
            return self._runner.call(workspace, Probe(self.device), deadlines)
        except CannotJudgeError as error:
            raise UnusableError(str(error)) from None
        except JobError as error:
            if error.killed and tries > 1:
                return self._canary(workspace, tries - 1)
            stage = "the canary failed" if error.phase is Phase.RUN else "it does not open"
            cause = error.finding.message.removeprefix("RuntimeError: ")
            raise UnusableError(f"{stage}: {cause}") from None

    def _reset(
        self, cause: UnusableError, workspace: Workspace, events: list[SupervisorEvent]
    ) -> dict[str, str]:
        """Only through the user's own command: a reset can take neighbouring cards down."""
        if not self._may_reset or self.device.simulated or self._runner.stuck:
            raise cause
        self._may_reset = False
        try:
            command = _reset_words(self._config.reset_command, self.device)
            quiet = subprocess.DEVNULL
            limit = self._config.deadlines.start
            subprocess.run(
                command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=limit, check=True
            )
        except (OSError, LookupError, subprocess.SubprocessError) as error:
            raise UnusableError(f"{cause}; and the reset failed: {error}") from None
        events.append(("reset", f"{cause}; ran {shlex.join(command)}"))
        return self._canary(workspace)


def _reset_words(command: str, device: DeviceSpec) -> list[str]:
    """npu-smi counts cards and their chips: given our number, it would reset someone else's."""
    npu = device.npu
    numbers = {"device": device.index, "card": npu and npu.card, "chip": npu and npu.chip}
    for name, number in numbers.items():
        if number is None and f"{{{name}}}" in command:
            raise LookupError(f"{{{name}}} is not known without npu-smi")
        command = command.replace(f"{{{name}}}", str(number))
    return shlex.split(command)
