"""Every op and every stall of a launch, with its estimated time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from harness.sim.machine.cost.schedule import Task
from harness.sim.machine.listener import Listener
from harness.sim.machine.pipes import Event, Pipe


class Timeline(Listener):
    """A listener whose launch is not batched. Cycles count from the start of their task."""

    def __init__(self) -> None:
        self.events: dict[Pipe, list[Event]] = defaultdict(list)  # in order
        self.tasks: list[Task] = []


_recorded: ContextVar[list[Timeline] | None] = ContextVar("timelines", default=None)


@contextmanager
def recording() -> Iterator[list[Timeline]]:
    """For launches that take no listener, such as those of a function that calls PyPTO kernels."""
    timelines: list[Timeline] = []
    token = _recorded.set(timelines)
    try:
        yield timelines
    finally:
        _recorded.reset(token)


def timeline_if_recording() -> Timeline | None:
    timelines = _recorded.get()
    if timelines is None:
        return None
    timelines.append(Timeline())
    return timelines[-1]
