"""The times of the pipes after all iterations of a batch, without going through each.

An iteration turns the times before it into those after it by sums and maxima alone. Soon each time
grows by a step of its own in each iteration, or in each group of a few. That may not last, as one
pipe may be catching up with another. But a function of sums and maxima is convex. So if the steps
hold twice at the start of a stretch and once at its end, they hold all the way.
"""

from collections import deque
from collections.abc import Callable
from operator import sub

from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.core import Core

Times = list[int]
_LONGEST_GROUP = 8


def times_of(core: Core) -> Times:
    """Of its pipes, and of the posts that later waits can take."""
    pipes = core.pipes.values()
    times = [pipe.free for pipe in pipes] + [pipe.done for pipe in pipes]
    return times + [signal.times[0] for signal in core.sync_state.posted()]


def set_times(core: Core, times: Times) -> None:
    count = len(core.pipes)
    for pipe, free, done in zip(core.pipes.values(), times, times[count:], strict=False):
        pipe.free, pipe.done = free, done
    for signal, time in zip(core.sync_state.posted(), times[2 * count :], strict=True):
        signal.times[0] = time


def times_after(batch: BatchCore) -> Times:
    """The pipes of the batch have been through the first iteration."""

    def advance(times: Times, iterations: int) -> Times:
        set_times(batch, times)
        for _ in range(iterations):
            batch.time_again()
        return times_of(batch)

    return repeated(advance, times_of(batch), batch.batch - 1)


def repeated(advance: Callable[[Times, int], Times], times: Times, count: int) -> Times:
    """What `advance(times, count)` would give."""
    history = deque([times], 2 * _LONGEST_GROUP + 1)
    while count:
        times = advance(times, 1)
        history.append(times)
        count -= 1
        for group in range(1, (len(history) + 1) // 2):
            steps = list(map(sub, times, history[-1 - group]))
            if steps == list(map(sub, history[-1 - group], history[-1 - 2 * group])):
                groups = count // group
                while groups and not _steps_hold(advance, times, steps, group, groups):
                    groups //= 2
                times, count = _stepped(times, steps, groups), count - groups * group
                history = deque([times], history.maxlen)
                break
    return times


def _steps_hold(
    advance: Callable[[Times, int], Times], times: Times, steps: Times, group: int, groups: int
) -> bool:
    return advance(_stepped(times, steps, groups - 1), group) == _stepped(times, steps, groups)


def _stepped(times: Times, steps: Times, count: int) -> Times:
    return [time + count * step for time, step in zip(times, steps, strict=True)]
