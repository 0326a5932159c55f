"""One queue over all devices, with a thread for each that only ever waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from harness.errors import BusyError
from harness.execute.verdict import not_run, result_of
from harness.fleet.backlog import Backlog
from harness.fleet.device_handle import DeviceHandle, Observer, SupervisorLostError
from harness.fleet.queued_task import QueuedTask
from harness.fleet.retries import RetryPolicy, is_harmful
from harness.fleet.supervisor import AttemptReport, UnusableError
from harness.results import Attempt, DeviceEvent, DeviceInfo, Finding, Kind, Status

EventKind = Literal["restart", "quarantine", "reset", "lost", "waiting"]

_SLOW_OPEN_SECONDS = 10.0  # open devices wait this long for the next, so that all get work
_OWN_LOCK_SECONDS = 10.0  # a dead supervisor's lock may take a moment to go
_OPEN_TRIES = 3
_log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self,
        handles: Sequence[DeviceHandle],
        observer: Observer,
        clock: Callable[[], float],
        wait: float,
    ) -> None:
        """`wait` is how long a card that another run holds is waited for."""
        self.devices: dict[str, DeviceInfo] = {}
        self.events: list[DeviceEvent] = []
        self.problem = ""
        self._observer, self._clock, self._wait = observer, clock, wait
        self._on_cards = not handles[0].device.simulated
        self._backlog, self._retries = Backlog(on_cards=self._on_cards), RetryPolicy()
        self._changed = threading.Condition()
        self._left = {handle.device.name for handle in handles}  # not retired
        self._opening = set(self._left)
        self._live: set[str] = set()
        self._last_open = 0.0
        self._causes: dict[str, list[str]] = {}
        self._closed = threading.Event()
        for handle in handles:
            threading.Thread(target=self._serve, args=[handle], daemon=True).start()

    def add(self, queued_tasks: Sequence[QueuedTask], seconds: Callable[[str], float]) -> None:
        with self._changed:
            self._backlog.add(queued_tasks, seconds)
            self._end_unrunnable()
            self._changed.notify_all()

    def close(self) -> None:
        """No task is finished after this."""
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _serve(self, handle: DeviceHandle) -> None:
        name = handle.device.name
        try:
            self._open(handle, self._wait)
            while queued := self._take(name):
                self._attempt(handle, queued)
        except UnusableError as error:
            self._retire(handle, "quarantine", str(error))
        except BusyError as error:
            self._retire(handle, "waiting", f"{error}; left out (--wait SECONDS waits for it)")
        except Exception as error:
            self._retire(handle, "lost", str(error) or repr(error))

    def _open(self, handle: DeviceHandle, patience: float) -> None:
        name, deadline = handle.device.name, time.monotonic() + patience
        losses, announced = 0, False
        while not self._closed.is_set():
            try:
                info, events = handle.open()
            except SupervisorLostError:
                if (losses := losses + 1) == _OPEN_TRIES:
                    raise
            except BusyError as error:
                if time.monotonic() >= deadline:
                    raise
                if not announced and name not in self.devices:
                    announced = True
                    self._record(name, "waiting", str(error))
                    self._opened(name, None)
                self._closed.wait(0.25)
            else:
                for kind, message in events:
                    self._record(name, kind, message)
                return self._opened(name, info)
        return None

    def _opened(self, name: str, info: DeviceInfo | None) -> None:
        with self._changed:
            self._opening.discard(name)
            if info is not None:
                self.devices[name] = info
                self._live.add(name)
                _log.info("%s is open", name)
                self._last_open = time.monotonic()
            self._changed.notify_all()

    def _take(self, name: str) -> QueuedTask | None:
        with self._changed:
            while not self._closed.is_set():
                pause = self._last_open + _SLOW_OPEN_SECONDS - time.monotonic()
                if self._opening and pause > 0:
                    self._changed.wait(pause)
                elif queued := self._backlog.take(name, self._live):
                    return queued
                else:
                    self._changed.wait()
            return None

    def _attempt(self, handle: DeviceHandle, queued: QueuedTask) -> None:
        name, start, lost = handle.device.name, self._clock(), False
        _log.info("%s takes %s", name, queued.task.case.id)
        self._observer.started(name, queued.task.case.id)
        try:
            report = handle.run(replace(queued.task, canary_first=queued.suspect))
        except Exception as error:
            lost = True
            finding = Finding(kind=Kind.CRASH, message=f"the supervisor of {name} died: {error}")
            result = result_of(queued.task.case, Status.CRASH, finding)
            report = AttemptReport(result, disturbed=True, events=(("restart", finding.message),))
        result = replace(report.result, device=name, seconds=self._clock() - start)
        with self._changed:
            if self._closed.is_set():
                return
            if lost or report.unusable:
                self._live.discard(name)
            self._conclude(queued, report._replace(result=result), start)
            self._changed.notify_all()
        if report.unusable:
            raise UnusableError(report.unusable)
        if lost:
            self._open(handle, max(self._wait, _OWN_LOCK_SECONDS))

    def _conclude(self, queued: QueuedTask, report: AttemptReport, start: float) -> None:
        result = report.result
        for kind, message in report.events:
            self._record(result.device, kind, message)
        second_card = self._on_cards and bool(self._live - {result.device})
        counts = self._retries.record(queued, report, second_card=second_card)
        if not counts and not report.card_failed:  # so that this device can still confirm a failure
            queued.devices[result.device] -= 1
        attempt = Attempt(
            device=result.device,
            status=result.status if counts else Status.NOT_RUN,
            start=start,
            seconds=result.seconds,
            kernel_seconds=report.kernel_seconds,
        )
        queued.attempts.append(attempt)
        outcome = result.status if counts else f"{result.status}, which does not count,"
        _log.info("%s: %s is %s after %.2f s", result.device, result.id, outcome, result.seconds)
        self.problem = self.problem or self._retries.reason_to_stop(len(self.devices))
        self._backlog.returned(queued, harmful=counts and is_harmful(report))
        if not queued.wanted and not queued.running:
            queued.future.set_result(queued.combined())
        self._end_unrunnable()

    def _retire(self, handle: DeviceHandle, kind: EventKind, why: str) -> None:
        name = handle.device.name
        with self._changed:
            if self._closed.is_set():
                return
            self._record(name, kind, why)
            self._causes.setdefault(why, []).append(name)
            for names in (self._left, self._opening, self._live):
                names.discard(name)
            if not self._left:
                causes = (f"{', '.join(names)}: {why}" for why, names in self._causes.items())
                self.problem = f"no usable device: {'; '.join(causes)}"
            self._end_unrunnable()
            self._changed.notify_all()
        handle.close()

    def _end_unrunnable(self) -> None:
        stop = self.problem if self._left else "no usable device was left"
        reasons = {None: stop} if self.problem else self._retries.banned
        for family, why in reasons.items():
            for queued in self._backlog.withdraw(family):
                # A failure stands without its confirmation; a pass needs all its repeats.
                if all(result.status.acceptable for result in queued.results):
                    queued.results = [not_run(queued.task.case, why)]
                queued.future.set_result(queued.combined())

    def _record(self, device: str, kind: EventKind, message: str) -> None:
        event = DeviceEvent(device=device, kind=kind, time=self._clock(), message=message)
        self.events.append(event)
        _log.info("%s: %s: %s", device, kind, message)
        self._observer.event(event)
