"""Order between the tasks of a graph, each of which has a core to itself.

Tasks run one after another, each to its end. A long chain of them would make vector clocks large,
so a task has a set of bits instead: one for each task that is sure to have ended before it starts.
"""

from collections.abc import Iterable

from harness.sim.machine.pipes import Pipe


class TaskOrder:
    """Task 0 is the control flow. It runs between the others, and waits for none by itself."""

    def __init__(self) -> None:
        self._numbers: dict[Pipe, int] = {}
        self._ended_with: dict[int, int] = {}  # a task's bits and its own, until it is settled
        self._settled = 1  # so many tasks come before all later ones
        self._running = 0  # the bits of the running task
        self.count = 0

    def start(self, pipes: Iterable[Pipe], after: Iterable[int]) -> None:
        """Of the task with the number `count`."""
        self._running = 0
        for task in after:
            self._running |= self._ended_with.get(task, 0)
        self._ended_with[self.count] = self._running | 1 << self.count
        self._numbers.update(dict.fromkeys(pipes, self.count))
        self.count += 1

    def resume_control(self) -> None:
        self._running = 0

    def settle(self, count: int) -> None:
        """So many tasks end before any later one starts."""
        for task in range(self._settled, count):
            del self._ended_with[task]
        self._settled = max(self._settled, count)

    def has_ended(self, pipe: Pipe) -> bool:
        """Whether the pipe's task is sure to have ended by now."""
        task = self._numbers.get(pipe)
        return task is not None and (task < self._settled or bool(self._running >> task & 1))
