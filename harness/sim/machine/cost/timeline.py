"""Every op and every stall of a launch, with its estimated time."""

from collections import defaultdict

from harness.sim.machine.cost.schedule import Task
from harness.sim.machine.listener import Listener
from harness.sim.machine.pipes import Event, Pipe


class Timeline(Listener):
    """A listener whose launch is not batched. Cycles count from the start of their task."""

    def __init__(self) -> None:
        self.events: dict[Pipe, list[Event]] = defaultdict(list)  # in order
        self.tasks: list[Task] = []
