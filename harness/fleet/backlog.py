"""Which case a free device takes next."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from harness.execute.task import Workspace
from harness.fleet.queued_task import QueuedTask

_LONG_SECONDS = 1.0


@dataclass(eq=False)
class _Batch:
    """Cases of one function. They share kernels, so one worker's caches serve them best."""

    family: str
    workspace: Workspace
    queued_tasks: deque[QueuedTask] = field(default_factory=deque)


class Backlog:
    """Repeats and retries first, then the long cases, longest first, then function by function.

    On cards, a function starts on two at most and gains one with each case that does no harm, up
    to three quarters of them, so that a kernel which harms cards cannot harm them all at once.
    """

    def __init__(self, *, on_cards: bool) -> None:
        self._again: list[QueuedTask] = []
        self._fresh: deque[_Batch] = deque()
        self._begun: list[_Batch] = []
        self._current: dict[str, _Batch] = {}  # by device
        self._running: Counter[str] = Counter()  # by family
        self._harmless_runs: Counter[str] = Counter()
        self._on_cards = on_cards

    def add(self, queued_tasks: Iterable[QueuedTask], seconds: Callable[[str], float]) -> None:
        batches: dict[str, _Batch] = {}
        long = []
        for queued in queued_tasks:
            if seconds(queued.task.case.id) >= _LONG_SECONDS:
                long.append(queued)
            else:
                batch = _Batch(queued.family, queued.task.workspace)
                batches.setdefault(queued.family, batch).queued_tasks.append(queued)
        long.sort(key=lambda queued: -seconds(queued.task.case.id))
        self._fresh.extend(_Batch(t.family, t.task.workspace, deque([t])) for t in long)
        self._fresh.extend(batches.values())

    def take(self, device: str, devices: Collection[str]) -> QueuedTask | None:
        """`devices` are all that are in service."""
        # A card has failed under a suspect case. The rest of its family waits for its verdict.
        # Suspects run last and one at a time, so that one verdict can save cards from the next.
        held = {queued.family for queued in self._again if queued.suspect}

        def allowed(family: str) -> bool:
            return family not in held and self._room(family, len(devices))

        queued = (
            self._retry(device, devices, lambda t: allowed(t.family))
            or self._next(device, allowed)
            or self._retry(device, devices, self._may_try)
        )
        if queued is not None:
            queued.wanted -= 1
            queued.running += 1
            queued.devices[device] += 1
            self._running[queued.family] += 1
        return queued

    def returned(self, queued: QueuedTask, *, harmful: bool) -> None:
        """An attempt ended. The task comes up again if it wants more."""
        queued.running -= 1
        self._running[queued.family] -= 1
        self._harmless_runs[queued.family] = (
            0 if harmful else self._harmless_runs[queued.family] + 1
        )
        if queued in self._again:
            self._again.remove(queued)
        if queued.wanted or queued.running:
            self._again.append(queued)

    def withdraw(self, family: str | None = None) -> list[QueuedTask]:
        """Take out what waits, of one family or of all."""
        queued_tasks = [t for t in self._again if family in (None, t.family) and not t.running]
        self._again = [queued for queued in self._again if queued not in queued_tasks]
        for batch in (*self._begun, *self._fresh):
            if family in (None, batch.family):
                queued_tasks.extend(batch.queued_tasks)
                batch.queued_tasks.clear()
        return queued_tasks

    def _may_try(self, queued: QueuedTask) -> bool:
        being_retried = (other.suspect and other.running for other in self._again)
        return queued.suspect and not self._running[queued.family] and not any(being_retried)

    def _room(self, family: str, devices: int) -> bool:
        allowance = min(2 + self._harmless_runs[family], max(devices * 3 // 4, 1))
        return not self._on_cards or self._running[family] < allowance

    def _retry(
        self, device: str, devices: Collection[str], allowed: Callable[[QueuedTask], bool]
    ) -> QueuedTask | None:
        for queued in self._again:
            # No device takes more than its share of a task's attempts.
            attempts = queued.wanted + sum(queued.devices[name] for name in devices)
            if (
                queued.wanted
                and queued.devices[device] < attempts / len(devices)
                and allowed(queued)
            ):
                return queued
        return None

    def _next(self, device: str, allowed: Callable[[str], bool]) -> QueuedTask | None:
        batch = self._current.get(device)
        if batch is None or not batch.queued_tasks or not allowed(batch.family):
            self._favour(batch)
            batch = self._begin(allowed) or self._join(allowed)
        if batch is None:
            return None
        self._current[device] = batch
        return batch.queued_tasks.popleft()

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
            self._begun = [other for other in (*self._begun, batch) if other.queued_tasks]
            if batch.queued_tasks and allowed(batch.family):
                return batch
        return None

    def _join(self, allowed: Callable[[str], bool]) -> _Batch | None:
        """Take over the far half of the largest batch in progress."""
        choices = [batch for batch in self._begun if batch.queued_tasks and allowed(batch.family)]
        if not choices:
            return None
        largest = max(choices, key=lambda batch: len(batch.queued_tasks))
        half = _Batch(largest.family, largest.workspace)
        for _ in range((len(largest.queued_tasks) + 1) // 2):
            half.queued_tasks.appendleft(largest.queued_tasks.pop())
        self._begun = [batch for batch in (*self._begun, half) if batch.queued_tasks]
        return half
