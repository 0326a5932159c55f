"""One queue over all devices, with a thread for each that only ever waits for it."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from harness.errors import BusyError
from harness.execute.verdict import not_run, result_of
from harness.fleet.backlog import Backlog
from harness.fleet.blame import Blame, is_harmful
from harness.fleet.lane import Lane, LaneLostError, Observer
from harness.fleet.supervisor import UnusableError, Visit
from harness.fleet.ticket import Ticket
from harness.results import Attempt, DeviceEvent, DeviceInfo, Finding, Kind, Status

EventKind = Literal["restart", "quarantine", "reset", "lost", "waiting"]

_STRAGGLER_SECONDS = 10.0  # open devices wait this long for the next, so that all get work
_OWN_LOCK_SECONDS = 10.0  # a dead supervisor's lock may take a moment to go
_OPEN_TRIES = 3


class Scheduler:
    def __init__(
        self, lanes: Sequence[Lane], observer: Observer, clock: Callable[[], float], wait: float
    ) -> None:
        """`wait` is how long a card that another run holds is waited for."""
        self.devices: dict[str, DeviceInfo] = {}
        self.events: list[DeviceEvent] = []
        self.problem = ""
        self._observer, self._clock, self._wait = observer, clock, wait
        self._on_cards = not lanes[0].device.simulated
        self._backlog, self._blame = Backlog(on_cards=self._on_cards), Blame()
        self._changed = threading.Condition()
        self._left = {lane.device.name for lane in lanes}  # not retired
        self._opening = set(self._left)
        self._live: set[str] = set()
        self._last_open = 0.0
        self._causes: dict[str, list[str]] = {}
        self._closed = threading.Event()
        for lane in lanes:
            threading.Thread(target=self._serve, args=[lane], daemon=True).start()

    def add(self, tickets: Sequence[Ticket], seconds: Callable[[str], float]) -> None:
        with self._changed:
            self._backlog.add(tickets, seconds)
            self._give_up_hopeless()
            self._changed.notify_all()

    def close(self) -> None:
        """No ticket is finished after this."""
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _serve(self, lane: Lane) -> None:
        name = lane.device.name
        try:
            self._open(lane, self._wait)
            while ticket := self._take(name):
                self._visit(lane, ticket)
        except UnusableError as error:
            self._retire(lane, "quarantine", str(error))
        except BusyError as error:
            self._retire(lane, "waiting", f"{error}; left out (--wait SECONDS waits for it)")
        except Exception as error:
            self._retire(lane, "lost", str(error) or repr(error))

    def _open(self, lane: Lane, patience: float) -> None:
        name, deadline = lane.device.name, time.monotonic() + patience
        losses, announced = 0, False
        while not self._closed.is_set():
            try:
                info, happenings = lane.open()
            except LaneLostError:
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
                for kind, message in happenings:
                    self._record(name, kind, message)
                return self._opened(name, info)
        return None

    def _opened(self, name: str, info: DeviceInfo | None) -> None:
        with self._changed:
            self._opening.discard(name)
            if info is not None:
                self.devices[name] = info
                self._live.add(name)
                self._last_open = time.monotonic()
            self._changed.notify_all()

    def _take(self, name: str) -> Ticket | None:
        with self._changed:
            while not self._closed.is_set():
                pause = self._last_open + _STRAGGLER_SECONDS - time.monotonic()
                if self._opening and pause > 0:
                    self._changed.wait(pause)
                elif ticket := self._backlog.take(name, self._live):
                    return ticket
                else:
                    self._changed.wait()
            return None

    def _visit(self, lane: Lane, ticket: Ticket) -> None:
        name, start, lost = lane.device.name, self._clock(), False
        self._observer.started(name, ticket.task.case.id)
        try:
            visit = lane.run(replace(ticket.task, canary_first=ticket.suspect))
        except Exception as error:
            lost = True
            finding = Finding(kind=Kind.CRASH, message=f"the supervisor of {name} died: {error}")
            result = result_of(ticket.task.case, Status.CRASH, finding)
            visit = Visit(result, disturbed=True, happenings=(("restart", finding.message),))
        result = replace(visit.result, device=name, seconds=self._clock() - start)
        with self._changed:
            if self._closed.is_set():
                return
            if lost or visit.unusable:
                self._live.discard(name)
            self._conclude(ticket, visit._replace(result=result), start)
            self._changed.notify_all()
        if visit.unusable:
            raise UnusableError(visit.unusable)
        if lost:
            self._open(lane, max(self._wait, _OWN_LOCK_SECONDS))

    def _conclude(self, ticket: Ticket, visit: Visit, start: float) -> None:
        result = visit.result
        for kind, message in visit.happenings:
            self._record(result.device, kind, message)
        second_card = self._on_cards and bool(self._live - {result.device})
        counts = self._blame.weigh(ticket, visit, second_card=second_card)
        if not counts and not visit.card_failed:  # so that this device can still confirm a failure
            ticket.devices[result.device] -= 1
        attempt = Attempt(
            device=result.device,
            status=result.status if counts else Status.NOT_RUN,
            start=start,
            seconds=result.seconds,
            kernel_seconds=visit.kernel_seconds,
        )
        ticket.attempts.append(attempt)
        self.problem = self.problem or self._blame.breaker(len(self.devices))
        self._backlog.returned(ticket, harmful=counts and is_harmful(visit))
        if not ticket.wanted and not ticket.running:
            ticket.future.set_result(ticket.combined())
        self._give_up_hopeless()

    def _retire(self, lane: Lane, kind: EventKind, why: str) -> None:
        name = lane.device.name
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
            self._give_up_hopeless()
            self._changed.notify_all()
        lane.close()

    def _give_up_hopeless(self) -> None:
        stop = self.problem if self._left else "no usable device was left"
        reasons = {None: stop} if self.problem else self._blame.banned
        for family, why in reasons.items():
            for ticket in self._backlog.withdraw(family):
                # A failure stands without its confirmation; a pass needs all its repeats.
                if all(result.status.well for result in ticket.results):
                    ticket.results = [not_run(ticket.task.case, why)]
                ticket.future.set_result(ticket.combined())

    def _record(self, device: str, kind: EventKind, message: str) -> None:
        event = DeviceEvent(device=device, kind=kind, time=self._clock(), message=message)
        self.events.append(event)
        self._observer.event(event)
