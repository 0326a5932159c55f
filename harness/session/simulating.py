"""Simulate the cases that failed on cards. A card shows that a kernel is wrong, but seldom why."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager

from msgspec.structs import replace

from harness.execute.simulation import simulation_of
from harness.execute.task import Task
from harness.fleet.pool import Pool
from harness.results import Kind, Result, Simulation, Status

_FAILURES = (Status.FAILED, Status.FLAKY, Status.HANG, Status.CRASH)
_POLL_SECONDS = 0.2


def failed_on_a_card(result: Result) -> bool:
    """Of a run on cards. A fault in the case or its golden is the same on every device."""
    kinds = {finding.kind for finding in result.findings}
    faulty_case = not kinds.isdisjoint((Kind.BAD_CASE, Kind.BAD_GOLDEN))
    return result.status in _FAILURES and bool(result.attempts) and not faulty_case


def simulate(tasks: Sequence[Task], arch: str) -> Mapping[str, Simulation]:
    """By id, in workers that see no card. After Ctrl-C, those that were done by then."""
    with _stop_request() as stop, Pool() as pool:
        # `known=` would turn the simulator's findings into a verdict on the card's.
        futures = {
            task.case.id: pool.simulate(replace(task, case=replace(task.case, known=None)), arch)
            for task in tasks
        }
        while not stop.is_set() and wait(futures.values(), _POLL_SECONDS).not_done:
            pass
        return {id: simulation_of(each.result()) for id, each in futures.items() if each.done()}


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """A signal must end the simulations, but not cost the results of the cards."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    usual = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
