"""When to try a batch and how large, learnt from the attempts so far."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.recurrence import Recurrence, RunBatch
from harness.sim.machine.faults import CannotBatchError, DivergedError, FaultError
from harness.sim.machine.values import Array
from harness.sim.unsupported import UnsupportedError

FEWEST = 8  # iterations that make a batch worth its overhead
FEWEST_BLOCKS = 4  # a block is more work, and uneven shares cut the grid into short stretches
FEWEST_ACCUMULATING = 48  # iterations; a batch of these runs the body several times
_LEAST, _PROBE, _MOST = 16, 64, 1024  # widths
_BUDGET = 16 << 20  # bytes of private memory; the last batch of a loop may take twice that
# An op may also trip over the batch axis. If the fault is real, plain execution meets it again.
ERRORS_IN_A_BATCH = (
    FaultError,
    UnsupportedError,
    ArithmeticError,
    LookupError,
    TypeError,
    ValueError,
)


class LearntMoreError(CannotBatchError):
    """The plan has learnt more of what the loop carries, so another attempt may do."""


@dataclass
class BatchPlan:
    longest_period: int
    fewest: int  # items that make a batch worth trying
    period: int = 1  # iterations in one item of the batch: 2 for double buffering
    width: int = _LEAST
    pause: int = 0  # iterations to run plainly before the next attempt
    failures: int = 0
    carried: dict[str, Array] = field(default_factory=dict)  # by name, so all blocks share it
    guessed: bool | None = None  # whether `carried` may hold too much; None before the guess
    recurrence: Recurrence | None = None  # if the loop accumulates
    may_recur: bool = True  # False once a `Recurrence` has not paid

    def guess(self, written: dict[str, Array]) -> None:
        """What one plain iteration wrote spares the first batch a run that would find it out."""
        self.carried, self.guessed = written, True
        size = sum(int(marks.nonzero()[0][-1]) for marks in written.values())
        self.width = _fitting(size, _PROBE)

    def due(self, remaining: int) -> bool:
        self.pause -= 1
        return self.pause < 0 and remaining >= self.fewest * self.period

    def attempt(self, remaining: int, run: Callable[[int], BatchCore]) -> BatchCore | None:
        """`run(width)` runs a batch up to the point of no return, or raises."""
        most = remaining // self.period  # items that may agree
        width = self._share(most)
        while width >= self.fewest:
            try:
                batch = run(width)
            except LearntMoreError:
                width = self._share(most)
            except DivergedError as error:
                width = most = min(error.agreeing, width - 1)
                if width < self.fewest and self.period < self.longest_period:
                    self.period, self.carried, self.recurrence = self.period + 1, {}, None
                    return None
            except (CannotBatchError, *ERRORS_IN_A_BATCH):
                if not self.guessed:
                    break
                self.carried, self.guessed, self.recurrence = {}, False, None
            else:
                self._widen(batch)
                return batch
        self.failures += 1
        self.period, self.width, self.carried, self.recurrence = 1, _LEAST, {}, None
        self.pause = 4**self.failures  # so failed attempts cost a vanishing share
        return None

    def _share(self, items: int) -> int:
        if items > 2 * self.width:
            return self.width
        return items

    def _widen(self, batch: BatchCore) -> None:
        self.width = _widest_like(batch)
        batch.launch.batching.count += batch.batch * self.period
        for memory, private in batch.memory.private.items():
            batch.launch.batching.spare[memory.space] = private.spare

    def independent(self, run: RunBatch, width: int, remaining: int, *, again: bool) -> BatchCore:
        """Runs a batch whose results do not depend on anything that it lacks.

        A loop that prefetches takes two runs: the first makes the tiles that the second hands on.
        `again` says that the whole launch has run before.
        """
        if self.recurrence is None:
            first = self._marked(run(width, None))
            if not first.memory.uses_carried():
                return first
            if any(private.passed_on().any() for private in first.memory.private.values()):
                batch = run(width, lambda second: second.memory.follow(first.memory))
                if not batch.memory.uses_carried():
                    return batch
            if remaining < FEWEST_ACCUMULATING or not self.may_recur:
                raise CannotBatchError
            self.may_recur = False
            # Its batches take several runs each, so a narrow one is a waste.
            self.recurrence, self.width = Recurrence(run, first), _widest_like(first)
            self.may_recur = True
            raise LearntMoreError
        batch = self._marked(self.recurrence.solve(run, width, again=again))
        if batch.memory.uses_carried():
            raise CannotBatchError
        return batch

    def _marked(self, batch: BatchCore) -> BatchCore:
        unmarked = [
            private for private in batch.memory.private.values() if private.has_unmarked_carry()
        ]
        for private in unmarked:
            known = self.carried.get(private.memory.name, False)
            self.carried[private.memory.name] = known | (private.written != 0)
        if unmarked:
            raise LearntMoreError
        return batch


def _widest_like(batch: BatchCore) -> int:
    return _fitting(sum(private.rows.shape[1] for private in batch.memory.private.values()), _MOST)


def _fitting(size: int, most: int) -> int:
    """The width for items of so many bytes."""
    return min(max(_BUDGET // (size + 1), _LEAST), most)
