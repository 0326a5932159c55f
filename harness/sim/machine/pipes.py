"""Pipes run by themselves, each in order, and signals are all that orders one after another.

A pipe runs its work as it is issued until it meets a wait whose signal has not come. From then
on its work queues up, while the scalar pipe goes on issuing.

Order is kept in vector clocks. Each step of a pipe gets the next stamp of that pipe. A post carries
the clock of its pipe, and the wait merges it into the clock of the waiting pipe. So a step comes
before what a pipe does now if that pipe's clock has reached the step's stamp. The scalar pipe
issues all work, so whatever it has waited for also comes before the later work of the other pipes.

Time is kept the same way, in estimated cycles. Work starts when its pipe is free and the scalar
pipe has issued it. A post carries the cycle at which its pipe is done, and a wait ends after that.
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
    times: deque[int] = field(default_factory=deque)  # the cycle of each post
    delay: int = 0  # cycles from a post to the end of a wait
    waiters: list["Pipe"] = field(default_factory=list)
    surplus: int = 0  # posts less waits, in program order
    poster: Op | None = None
    single: bool = False  # it holds one post, and a second stalls its pipe until that is taken
    stalled: "Pipe | None" = None
    counter: "SemaphoreCounter | None" = None

    def copy(self) -> "Signal":
        """Of one inside a core, for which no pipe waits."""
        return Signal(
            self.name,
            self.lasting,
            deque(self.posts),
            deque(self.times),
            self.delay,
            surplus=self.surplus,
            poster=self.poster,
            single=self.single,
        )


class Wait(NamedTuple):
    op: Op
    signal: Signal


class Post(NamedTuple):
    op: Op | None
    signal: Signal
    issued: int  # the cycle


class Worked(NamedTuple):
    op: Op
    start: int
    end: int  # its pipe is free again
    done: int  # its results are complete


class Stalled(NamedTuple):
    op: Op
    start: int
    end: int
    signal: Signal | None  # None at a barrier, where a pipe waits for its own work


class Posted(NamedTuple):
    signal: Signal
    cycle: int


Event = Worked | Stalled | Posted


class Pipe:
    def __init__(self, name: str, core: str) -> None:
        self.name = name
        self.core = core
        self.stamp = 0  # of its last work that touched memory
        self.clock: Clock = {}
        self.queue: deque[Wait | Post | Callable[[], Any]] = deque()
        self.followers: list[Pipe] = []  # of the scalar pipe: those that it issues to
        self.registers: dict[str, Any] = {}  # what its queued work has set
        self.issuer = self  # the scalar pipe of its core
        self.free = 0  # the cycle at which it can start more work
        self.done = 0  # the cycle at which all its work is complete
        self.events: list[Event] | None = None  # if a list, it keeps what happens when

    def __repr__(self) -> str:
        if self.core:
            return f"PIPE_{self.name} of {self.core}"
        return f"PIPE_{self.name}"

    def occupy(self, op: Op, issued: int, busy: int, latency: int) -> None:
        """Moves its time on by one op."""
        if issued > self.free:  # here and below, this is much quicker than `max`
            self.free = issued
        self.free += busy
        if self.free + latency > self.done:
            self.done = self.free + latency
        if self.events is not None:
            self.events.append(Worked(op, self.free - busy, self.free, self.free + latency))

    def post(self, signal: Signal) -> None:
        """Signals once all earlier work of this pipe is complete."""
        issued = self.issuer.free
        if self.queue or not self._post(signal.poster, signal, issued):
            self.queue.append(Post(signal.poster, signal, issued))

    def wait(self, op: Op, signal: Signal) -> None:
        if not self.queue and signal.posts:
            self._take(op, signal)
            return
        if not self.queue:
            signal.waiters.append(self)
        self.queue.append(Wait(op, signal))

    def drain(self, op: Op) -> None:
        """Later work of this pipe starts once its earlier work is complete."""
        if self.queue:
            self.queue.append(lambda: self._finish_work(op))
        else:
            self._finish_work(op)

    def _finish_work(self, op: Op) -> None:
        if self.done > self.free:
            if self.events is not None:
                self.events.append(Stalled(op, self.free, self.done, None))
            self.free = self.done
        self.drain_now()

    def drain_now(self) -> None:
        """For the op that this pipe is running, which may itself be the head of the queue."""
        self._merge({self: self.stamp})

    def _post(self, op: Op | None, signal: Signal, issued: int) -> bool:
        if signal.single and signal.posts:
            signal.stalled = self
            return False
        if signal.counter:
            signal.counter.count_post(self, op, signal.name)
        signal.posts.append({**self.clock, self: self.stamp})
        cycle = self.done if self.done > self.free else self.free
        if issued > cycle:
            cycle = issued
        signal.times.append(cycle)
        if self.events is not None:
            self.events.append(Posted(signal, cycle))
        while signal.waiters and signal.posts:
            signal.waiters.pop(0)._resume()
        return True

    def _take(self, op: Op, signal: Signal) -> None:
        if signal.lasting:
            posted = signal.times[0]
            self._merge(signal.posts[0])
        else:
            posted = signal.times.popleft()
            self._merge(signal.posts.popleft())
        if posted + signal.delay > self.free:
            if self.events is not None:
                self.events.append(Stalled(op, self.free, posted + signal.delay, signal))
            self.free = posted + signal.delay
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
                self._take(*step)
            else:
                step.signal.waiters.append(self)
                return
            self.queue.popleft()
        self.registers = {}


class Pipes(dict[str, Pipe]):
    """The pipes of one core, by name. To ask for one that the core lacks ends the run."""

    __slots__ = ("kind", "scalar")

    def __init__(self, names: tuple[str, ...], kind: str, core: str) -> None:
        super().__init__({name: Pipe(name, core) for name in names})
        self.kind = kind
        self.scalar = self["S"]
        self.scalar.followers = [pipe for pipe in self.values() if pipe is not self.scalar]
        for pipe in self.scalar.followers:
            pipe.issuer = self.scalar

    def __missing__(self, name: str) -> Pipe:
        raise FaultError(
            Kind.ILLEGAL_OP,
            f"uses PIPE_{name}, which a {self.kind} core does not have",
            f"the hardware hangs; this core has {', '.join(self)}",
        )

    def idle(self) -> bool:
        return not any(pipe.queue for pipe in self.values())

    def end(self) -> int:
        """The cycle at which all of them are done."""
        return max([max(pipe.free, pipe.done) for pipe in self.values()])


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
