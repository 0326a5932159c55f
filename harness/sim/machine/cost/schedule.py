"""Puts blocks on the cores of a card. Each block has counted its time from 0."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from harness.sim.machine.pipes import Pipes
from harness.sim.machine.target import Target


class HasPipes(Protocol):
    pipes: Pipes


@dataclass(eq=False, slots=True)
class Task:
    """A block of a grid, or a task of a graph: cores that start together."""

    cores: list[Pipes]
    after: Sequence["Task"]
    copies: int  # the blocks of a batch all take the same time
    # These are set by `Schedule.run`, for the last copy.
    start: int = 0
    end: int = 0
    place: int = 0  # the number of its core on the card, among those of `kind`
    follows: "Task | None" = None  # the task whose end let it start

    @property
    def kind(self) -> str:
        """A mixed block takes a cube core, together with the vector cores that belong to it."""
        if all(core.kind == "vector" for core in self.cores):
            return "vector"
        return "cube"


class Schedule:
    def __init__(self, target: Target) -> None:
        self.tasks: list[Task] = []
        self._core_counts = {
            "cube": target.cube_cores,
            "vector": target.cube_cores * target.vector_cores_per_cube,
        }

    def add(self, cores: Iterable[HasPipes], after: Sequence[Task] = (), copies: int = 1) -> Task:
        """The cores need not have run yet."""
        task = Task([core.pipes for core in cores], after, copies)
        self.tasks.append(task)
        return task

    def run(self) -> int:
        """Starts each task in turn, as early as it can. Gives the end of the last."""
        # For each kind, its cores in order: when each is free, and its number.
        free = {kind: [(0, n) for n in range(count)] for kind, count in self._core_counts.items()}
        last_on: dict[tuple[str, int], Task] = {}
        for task in self.tasks:
            kind, cycles = task.kind, max(core.end() for core in task.cores)
            awaited = max(task.after, key=lambda each: each.end, default=None)
            ready = awaited.end if awaited else 0
            task.start, task.end, task.follows = ready, ready, awaited
            if not cycles:  # it only orders other tasks
                continue
            for _ in range(task.copies):
                since, task.place = free[kind].pop(_best_core(free[kind], ready))
                if since > ready:
                    task.start, task.follows = since, last_on[kind, task.place]
                task.end = task.start + cycles
                insort(free[kind], (task.end, task.place))
                last_on[kind, task.place] = task
        return max((task.end for task in self.tasks), default=0)


def _best_core(free: list[tuple[int, int]], ready: int) -> int:
    """The last to be free in time, which leaves the others to tasks that are ready sooner."""
    in_time = bisect_left(free, (ready + 1,))
    if not in_time:
        return 0
    return bisect_left(free, (free[in_time - 1][0],))
