"""The chain of ops and stalls that decides the estimated length of a launch."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from harness.sim.machine.cost.schedule import Task
from harness.sim.machine.cost.timeline import Timeline
from harness.sim.machine.pipes import Pipe, Posted, Stalled, Worked


class Link(NamedTuple):
    pipe: Pipe
    event: Worked | Stalled


class CriticalPath:
    def __init__(self, timeline: Timeline) -> None:
        self._posters = {}
        self._ending: dict[tuple[Pipe, int], Worked | Stalled] = {}
        self._completing: dict[tuple[Pipe, int], Worked] = {}
        self._stalls: dict[Pipe, list[Stalled]] = {pipe: [] for pipe in timeline.events}
        for pipe, events in timeline.events.items():
            for event in events:
                if isinstance(event, Posted):
                    self._posters[event] = pipe
                    continue
                self._ending[pipe, event.end] = event
                if isinstance(event, Stalled):
                    self._stalls[pipe].append(event)
                else:
                    self._completing[pipe, event.done] = event
        # For each task on the path, its links from the last to the first.
        self.chains: list[list[Link]] = []
        task = max(timeline.tasks, key=lambda each: each.end, default=None)
        while task:
            self.chains.append(list(self._back_from_the_end(task)))
            task = task.follows

    def stalls(self) -> Iterator[tuple[Pipe, Stalled, int]]:
        """Each with its cycles. A cycle counts only for the first stall that ends after it."""
        for chain in self.chains:
            stalls = [(pipe, event) for pipe, event in chain if isinstance(event, Stalled)]
            ends = [stall.end for _, stall in stalls] + [0]
            for (pipe, stall), (end, end_before) in zip(stalls, pairwise(ends), strict=True):
                yield pipe, stall, end - max(stall.start, end_before)

    def _back_from_the_end(self, task: Task) -> Iterator[Link]:
        pipes = [pipe for core in task.cores for pipe in core.values()]
        pipe = max(pipes, key=lambda each: max(each.free, each.done))
        cycle = max(pipe.free, pipe.done)
        while True:
            # Each is taken out, so that the walk ends also where signals take no time.
            event = self._ending.pop((pipe, cycle), None)
            event = event or self._completing.pop((pipe, cycle), None)
            if event is None:  # the pipe was idle until the scalar pipe issued more
                pipe = pipe.issuer
                event = self._take_last_stall(pipe, cycle)
            if event is None:
                return
            if pipe.name != "FFTS":  # which passes signals between cores, and runs no op
                yield Link(pipe, event)
            if isinstance(event, Worked):
                cycle = event.start
            elif event.signal:
                cycle = event.end - event.signal.delay
                pipe = self._posters[Posted(event.signal, cycle)]
            else:
                cycle = event.end

    def _take_last_stall(self, pipe: Pipe, cycle: int) -> Worked | Stalled | None:
        stalls = self._stalls[pipe]
        before = bisect_right(stalls, cycle, key=lambda stall: stall.end)
        if not before:
            return None
        return self._ending.pop((pipe, stalls[before - 1].end), None)
