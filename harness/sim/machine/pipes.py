"""Pipes run by themselves, each in order, and signals are all that orders one after another.

A pipe runs its work as it is issued until it meets a wait whose signal has not come. From then
on its work queues up, while the scalar pipe goes on issuing.

Order is kept in vector clocks. Each step of a pipe gets the next stamp of that pipe. A post carries
the clock of its pipe, and the wait merges it into the clock of the waiting pipe. So a step comes
before what a pipe does now if that pipe's clock has reached the step's stamp. The scalar pipe
issues all work, so whatever it has waited for also comes before the later work of the other pipes.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.results import Kind
from harness.sim.ir import Op
from harness.sim.machine.faults import FaultError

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
    single: bool = False  # it holds one post, and a second stalls its pipe until that is taken
    stalled: "Pipe | None" = None
    counter: "SemaphoreCounter | None" = None


class Wait(NamedTuple):
    op: Op
    signal: Signal


class Post(NamedTuple):
    op: Op | None
    signal: Signal


class Pipe:
    def __init__(self, name: str, core: str) -> None:
        self.name = name
        self.core = core
        self.stamp = 0  # of its last work that touched memory
        self.clock: Clock = {}
        self.queue: deque[Wait | Post | Callable[[], Any]] = deque()
        self.followers: list[Pipe] = []  # of the scalar pipe: those that it issues to
        self.registers: dict[str, Any] = {}  # what its queued work has set

    def __repr__(self) -> str:
        if self.core:
            return f"PIPE_{self.name} of {self.core}"
        return f"PIPE_{self.name}"

    def post(self, signal: Signal) -> None:
        """Signals once all earlier work of this pipe is complete."""
        if self.queue or not self._post(signal.poster, signal):
            self.queue.append(Post(signal.poster, signal))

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
            self.queue.append(self.drain_now)
        else:
            self.drain_now()

    def drain_now(self) -> None:
        """For the op that this pipe is running, which may itself be the head of the queue."""
        self._merge({self: self.stamp})

    def _post(self, op: Op | None, signal: Signal) -> bool:
        if signal.single and signal.posts:
            signal.stalled = self
            return False
        if signal.counter:
            signal.counter.count_post(self, op, signal.name)
        signal.posts.append({**self.clock, self: self.stamp})
        while signal.waiters and signal.posts:
            signal.waiters.pop(0)._resume()
        return True

    def _take(self, signal: Signal) -> None:
        if signal.lasting:
            self._merge(signal.posts[0])
        else:
            self._merge(signal.posts.popleft())
        if signal.counter:
            self._merge(signal.counter.count_wait())
        stalled = signal.stalled
        if stalled:
            signal.stalled = None
            stalled._resume()

    def _merge(self, known: Clock) -> None:
        clock = self.clock
        for pipe, stamp in known.items():
            if stamp > clock.get(pipe, 0):
                clock[pipe] = stamp
        for follower in self.followers:
            follower._follow(known)

    def _follow(self, known: Clock) -> None:
        if self.queue:
            self.queue.append(lambda: self._merge(known))
        else:
            self._merge(known)

    def _resume(self) -> None:
        while self.queue:
            step = self.queue[0]
            if isinstance(step, Post):
                if not self._post(*step):
                    return
            elif not isinstance(step, Wait):
                step()
            elif step.signal.posts:
                self._take(step.signal)
            else:
                step.signal.waiters.append(self)
                return
            self.queue.popleft()
        self.registers = {}


class Pipes(dict[str, Pipe]):
    """The pipes of one core, by name. To ask for one that the core lacks ends the run."""

    __slots__ = ("_kind", "scalar")

    def __init__(self, names: tuple[str, ...], kind: str, core: str) -> None:
        super().__init__({name: Pipe(name, core) for name in names})
        self._kind = kind
        self.scalar = self["S"]
        self.scalar.followers = [pipe for pipe in self.values() if pipe is not self.scalar]

    def __missing__(self, name: str) -> Pipe:
        raise FaultError(
            Kind.ILLEGAL_OP,
            f"uses PIPE_{name}, which a {self._kind} core does not have",
            f"the hardware hangs; this core has {', '.join(self)}",
        )

    def idle(self) -> bool:
        return not any(pipe.queue for pipe in self.values())


class SemaphoreCounter:
    """How many sets a semaphore between cores may hold.

    Cores run at any speed. So a post is safe only if it is ordered after the wait that makes room.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self.posts = 0
        self.waits = Pipe("", "")  # its stamp counts them, so that clocks carry the count along
        self.sibling: SemaphoreCounter | None = None  # the same semaphore, in the other vector core

    def count_wait(self) -> Clock:
        self.waits.stamp += 1
        return {self.waits: self.waits.stamp}

    def count_post(self, pipe: Pipe, op: Op | None, name: str) -> None:
        self.posts += 1
        if self.posts - pipe.clock.get(self.waits, 0) > self.most:
            message = f"may set {name} while {self.most} sets are pending, which is all it holds"
            hint = "let the waiting core signal back, and wait for that before more sets"
            fault = FaultError(Kind.DEADLOCK, message, hint)
            fault.op = op
            raise fault
