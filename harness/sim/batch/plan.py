"""When to try a batch and how large, learnt from the attempts so far."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.sim.batch.core import BatchCore
from harness.sim.faults import CannotBatchError, DivergedError, FaultError, UnsupportedError
from harness.sim.values import Array

FEWEST = 8  # iterations that make a batch worth its overhead
FEWEST_BLOCKS = 4  # a block is more work, and uneven shares cut the grid into short stretches
_LEAST, _PROBE, _MOST = 16, 64, 1024  # widths
_BUDGET = 16 << 20  # bytes of private memory; the last batch of a loop may take twice that
# An op may also trip over the batch axis. If the fault is real, plain execution meets it again.
_MISHAPS = (FaultError, UnsupportedError, ArithmeticError, LookupError, TypeError, ValueError)


class UnforeseenError(CannotBatchError):
    """The plan has learnt more of what the loop writes, so another attempt may do."""


@dataclass
class Plan:
    longest_period: int
    fewest: int = FEWEST
    period: int = 1  # iterations in one item of the batch: 2 for double buffering
    width: int = _LEAST
    pause: int = 0  # iterations to run plainly before the next attempt
    failures: int = 0
    carried: dict[str, Array] = field(default_factory=dict)  # by name, so all blocks share it
    guessed: bool | None = None  # whether `carried` may hold too much; None before the guess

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
        width = remaining // self.period
        width = width if width <= 2 * self.width else self.width
        while width >= self.fewest:
            try:
                batch = run(width)
            except UnforeseenError:
                continue
            except DivergedError as error:
                width = min(error.agreeing, width - 1)
                if width < self.fewest and self.period < self.longest_period:
                    self.period, self.carried = self.period + 1, {}
                    return None
            except (CannotBatchError, *_MISHAPS):
                if not self.guessed:
                    break
                self.carried, self.guessed = {}, False
            else:
                self._widen(batch)
                return batch
        self.failures += 1
        self.period, self.width, self.carried = 1, _LEAST, {}
        self.pause = 4**self.failures  # so failed attempts cost a vanishing share
        return None

    def _widen(self, batch: BatchCore) -> None:
        size = sum(private.rows.shape[1] for private in batch.private.values())
        self.width = _fitting(size, _MOST)
        batch.launch.batched += batch.batch * self.period
        for memory, private in batch.private.items():
            batch.launch.spare[memory.space] = private.spare

    def independent(self, run: Callable[[BatchCore | None], BatchCore]) -> BatchCore:
        """Runs a batch whose results do not depend on anything that it lacks.

        A loop that prefetches takes two runs: the first makes the tiles that the second hands on.
        """
        batch = run(None)
        unforeseen = [private for private in batch.private.values() if private.unforeseen()]
        for private in unforeseen:
            known = self.carried.get(private.memory.name, False)
            self.carried[private.memory.name] = known | (private.written != 0)
        if unforeseen:
            raise UnforeseenError
        if not batch.tainted():
            return batch
        if any(private.passed_on().any() for private in batch.private.values()):
            batch = run(batch)
            if not batch.tainted():
                return batch
        raise CannotBatchError


def _fitting(size: int, most: int) -> int:
    """The width for items of so many bytes."""
    return min(max(_BUDGET // (size + 1), _LEAST), most)
