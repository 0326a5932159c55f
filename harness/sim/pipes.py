"""Pipes run by themselves, each in order, and signals are all that orders one after another.

A pipe runs its work as it is issued until it meets a wait whose signal has not come. From then
on its work queues up, while the scalar pipe goes on issuing.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.sim.ir import Op

# For each pipe, the stamp of its last work that is known to be complete.
Clock = dict["Pipe", int]


@dataclass(eq=False, slots=True)
class Signal:
    name: str
    lasting: bool = False  # one post satisfies every wait, not just one
    posts: deque[Clock] = field(default_factory=deque)
    waiters: list["Pipe"] = field(default_factory=list)
    surplus: int = 0  # posts less waits, in program order
    poster: Op | None = None


class Wait(NamedTuple):
    op: Op
    signal: Signal


class Pipe:
    def __init__(self, name: str, core: str) -> None:
        self.name = name
        self.core = core
        self.stamp = 0  # of its last work that touched memory
        self.clock: Clock = {}
        self.queue: deque[Wait | Callable[[], Any]] = deque()
        self.followers: list[Pipe] = []  # of the scalar pipe: those that it issues to
        self.registers: dict[str, Any] = {}  # what its queued work has set

    def __repr__(self) -> str:
        return f"PIPE_{self.name} of {self.core}" if self.core else f"PIPE_{self.name}"

    def post(self, signal: Signal) -> None:
        """Signals once all earlier work of this pipe is complete."""
        if self.queue:
            self.queue.append(lambda: self._post(signal))
        else:
            self._post(signal)

    def wait(self, op: Op, signal: Signal) -> None:
        if not self.queue and signal.posts:
            self._take(signal)
            return
        if not self.queue:
            signal.waiters.append(self)
        self.queue.append(Wait(op, signal))

    def drain(self) -> None:
        """Later work of this pipe starts once its earlier work is complete."""
        if self.queue:
            self.queue.append(self._drain)
        else:
            self._drain()

    def _drain(self) -> None:
        self._learn({self: self.stamp})

    def _post(self, signal: Signal) -> None:
        signal.posts.append({**self.clock, self: self.stamp})
        while signal.waiters and signal.posts:
            signal.waiters.pop(0)._resume()

    def _take(self, signal: Signal) -> None:
        self._learn(signal.posts[0] if signal.lasting else signal.posts.popleft())

    def _learn(self, news: Clock) -> None:
        clock = self.clock
        for pipe, stamp in news.items():
            if stamp > clock.get(pipe, 0):
                clock[pipe] = stamp
        for follower in self.followers:
            follower._follow(news)

    def _follow(self, news: Clock) -> None:
        if self.queue:
            self.queue.append(lambda: self._learn(news))
        else:
            self._learn(news)

    def _resume(self) -> None:
        while self.queue:
            step = self.queue[0]
            if not isinstance(step, Wait):
                step()
            elif step.signal.posts:
                self._take(step.signal)
            else:
                step.signal.waiters.append(self)
                return
            self.queue.popleft()
        self.registers = {}
