"""Which case a free device takes next."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from harness.execute.task import Workspace
from harness.fleet.ticket import Ticket

_LONG_SECONDS = 1.0


@dataclass(eq=False)
class _Batch:
    """Cases of one function. They share kernels, so one worker's caches serve them best."""

    family: str
    workspace: Workspace
    tickets: deque[Ticket] = field(default_factory=deque)


class Backlog:
    """Repeats and retries first, then the long cases, longest first, then function by function.

    On cards, a function starts on two at most and gains one with each case that does no harm, up
    to three quarters of them, so that a kernel which wedges cards cannot wedge them all at once.
    """

    def __init__(self, *, on_cards: bool) -> None:
        self._again: list[Ticket] = []
        self._fresh: deque[_Batch] = deque()
        self._begun: list[_Batch] = []
        self._current: dict[str, _Batch] = {}  # by device
        self._running: Counter[str] = Counter()  # by family
        self._trust: Counter[str] = Counter()
        self._on_cards = on_cards

    def add(self, tickets: Iterable[Ticket], seconds: Callable[[str], float]) -> None:
        batches: dict[str, _Batch] = {}
        long = []
        for ticket in tickets:
            if seconds(ticket.task.case.id) >= _LONG_SECONDS:
                long.append(ticket)
            else:
                batch = _Batch(ticket.family, ticket.task.workspace)
                batches.setdefault(ticket.family, batch).tickets.append(ticket)
        long.sort(key=lambda ticket: -seconds(ticket.task.case.id))
        self._fresh.extend(_Batch(t.family, t.task.workspace, deque([t])) for t in long)
        self._fresh.extend(batches.values())

    def take(self, device: str, devices: Collection[str]) -> Ticket | None:
        """`devices` are all that are in service."""
        # A suspect's relatives wait for its verdict, and it waits for the other cases. One
        # suspect runs at a time, so that each verdict can spare the cards the next.
        held = {ticket.family for ticket in self._again if ticket.suspect}

        def allowed(family: str) -> bool:
            return family not in held and self._room(family, len(devices))

        ticket = (
            self._retry(device, devices, lambda t: allowed(t.family))
            or self._next(device, allowed)
            or self._retry(device, devices, self._may_try)
        )
        if ticket is not None:
            ticket.wanted -= 1
            ticket.running += 1
            ticket.devices[device] += 1
            self._running[ticket.family] += 1
        return ticket

    def returned(self, ticket: Ticket, *, harmful: bool) -> None:
        """An attempt ended. The ticket comes up again if it wants more."""
        ticket.running -= 1
        self._running[ticket.family] -= 1
        self._trust[ticket.family] = 0 if harmful else self._trust[ticket.family] + 1
        if ticket in self._again:
            self._again.remove(ticket)
        if ticket.wanted or ticket.running:
            self._again.append(ticket)

    def withdraw(self, family: str | None = None) -> list[Ticket]:
        """Take out what waits, of one family or of all."""
        tickets = [t for t in self._again if family in (None, t.family) and not t.running]
        self._again = [ticket for ticket in self._again if ticket not in tickets]
        for batch in (*self._begun, *self._fresh):
            if family in (None, batch.family):
                tickets.extend(batch.tickets)
                batch.tickets.clear()
        return tickets

    def _may_try(self, ticket: Ticket) -> bool:
        on_trial = (other.suspect and other.running for other in self._again)
        return ticket.suspect and not self._running[ticket.family] and not any(on_trial)

    def _room(self, family: str, devices: int) -> bool:
        allowance = min(2 + self._trust[family], max(devices * 3 // 4, 1))
        return not self._on_cards or self._running[family] < allowance

    def _retry(
        self, device: str, devices: Collection[str], allowed: Callable[[Ticket], bool]
    ) -> Ticket | None:
        for ticket in self._again:
            # No device takes more than its share of a ticket's attempts.
            attempts = ticket.wanted + sum(ticket.devices[name] for name in devices)
            if (
                ticket.wanted
                and ticket.devices[device] < attempts / len(devices)
                and allowed(ticket)
            ):
                return ticket
        return None

    def _next(self, device: str, allowed: Callable[[str], bool]) -> Ticket | None:
        batch = self._current.get(device)
        if batch is None or not batch.tickets or not allowed(batch.family):
            self._favour(batch)
            batch = self._begin(allowed) or self._join(allowed)
        if batch is None:
            return None
        self._current[device] = batch
        return batch.tickets.popleft()

    def _favour(self, last: _Batch | None) -> None:
        """A change of workspace costs a new worker, and on a card a new start of its runtime. So
        a device stays with its own, and then takes one that no other device is in."""
        taken = {batch.workspace for batch in self._current.values()}
        own = (batch for batch in self._fresh if last and batch.workspace == last.workspace)
        free = (batch for batch in self._fresh if batch.workspace not in taken)
        if best := next(own, None) or next(free, None):
            self._fresh.remove(best)
            self._fresh.appendleft(best)

    def _begin(self, allowed: Callable[[str], bool]) -> _Batch | None:
        while self._fresh:
            batch = self._fresh.popleft()
            self._begun = [other for other in (*self._begun, batch) if other.tickets]
            if batch.tickets and allowed(batch.family):
                return batch
        return None

    def _join(self, allowed: Callable[[str], bool]) -> _Batch | None:
        """Take over the far half of the largest batch in progress."""
        choices = [batch for batch in self._begun if batch.tickets and allowed(batch.family)]
        if not choices:
            return None
        largest = max(choices, key=lambda batch: len(batch.tickets))
        half = _Batch(largest.family, largest.workspace)
        for _ in range((len(largest.tickets) + 1) // 2):
            half.tickets.appendleft(largest.tickets.pop())
        self._begun = [batch for batch in (*self._begun, half) if batch.tickets]
        return half
