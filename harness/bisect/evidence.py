"""What some runs of a case say of a commit, and how many it takes to be sure. Pure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, lgamma

from harness.bisect.search import Mark
from harness.failures import symptoms
from harness.results import Result, Status

MOST_RUNS = 1000  # of one case at one commit
_RISK = 0.002  # that a bad commit passes all its runs
_PASSES = (Status.PASSED, Status.KNOWN)  # a case that skips itself has not passed
_ANY_DEVICE = ""


class RunCounts:
    """All runs of one program, whichever commits made it."""

    def __init__(self, results: Sequence[Result], *, exact: bool, on_cards: bool) -> None:
        self.exact = exact  # a second run would end the same
        self.failures = [result for result in results if result.status not in _PASSES]
        self.symptoms = [(result, symptoms(result)) for result in self.failures]
        self._passed: Counter[str] = Counter()  # by card
        self._failed: Counter[str] = Counter()
        for result in results:
            counted = (each for each in result.attempts if each.status is not Status.NOT_RUN)
            runs = [(attempt.device, attempt.status in _PASSES) for attempt in counted]
            if all(
                acceptable for _, acceptable in runs
            ):  # it reached no device, or only its outputs varied
                names = [name for name, _ in runs] or [result.device]
                runs = [(name, result.status in _PASSES) for name in names]
            for name, acceptable in runs:
                (self._passed if acceptable else self._failed)[
                    name if on_cards else _ANY_DEVICE
                ] += 1

    @property
    def failed(self) -> int:
        return self._failed.total()

    @property
    def runs(self) -> int:
        return self.failed + self._passed.total()

    @property
    def passes(self) -> int:
        """Those on devices where it never failed."""
        return sum(count for name, count in self._passed.items() if name not in self._failed)

    @property
    def lone_card(self) -> str:
        """The only card on which it fails, if it passes on others: the card may be at fault."""
        return next(iter(self._failed)) if len(self._failed) == 1 and self.passes else ""

    @property
    def fails(self) -> bool:
        return bool(self._failed) and not self.lone_card

    def lacking(self, passes: int) -> int:
        """The runs still to make before it has failed, or passed so often."""
        if self.fails or (self.exact and self.runs):
            return 0
        return 1 if self.exact else max(0, min(passes - self.passes, MOST_RUNS - self.runs))


@dataclass(frozen=True)
class Failure:
    """How a case fails at the bad end, which is what the search follows."""

    result: Result
    symptoms: frozenset[str]
    failed: int
    runs: int
    exact: bool

    @classmethod
    def of(cls, counts: RunCounts) -> "Failure":
        seen = frozenset().union(*(each for _, each in counts.symptoms))
        return cls(counts.failures[0], seen, counts.failed, counts.runs, counts.exact)

    def match(self, counts: RunCounts) -> Result | None:
        return next((each for each, seen in counts.symptoms if seen & self.symptoms), None)

    @property
    def flaky(self) -> bool:
        return self.failed < self.runs

    def mark(self, counts: RunCounts, passes: int = 0) -> Mark | None:
        """None while it needs more runs: `passes`, if that is more than usual."""
        if counts.fails:
            return Mark.BAD if self.match(counts) else Mark.SKIP
        return None if counts.lacking(max(passes, self.passes_needed)) else Mark.GOOD

    def risk(self, passes: int) -> float:
        """The chance that a commit with this failure passes so many runs in a row.

        The rate is only estimated, so this averages over its Beta posterior. The failure that
        picked the case for the search is no evidence of the rate, and is left out.
        """
        if self.exact:
            return 0.0
        a, b = max(self.failed - 1, 1), self.runs - self.failed + 1
        return exp(lgamma(b + passes) - lgamma(b) + lgamma(a + b) - lgamma(a + b + passes))

    @cached_property
    def passes_needed(self) -> int:
        return next((n for n in range(1, MOST_RUNS) if self.risk(n) <= _RISK), MOST_RUNS)


def runs_for_rate(counts: RunCounts) -> int:
    """The runs still to make at the bad end, to learn how often a failure shows."""
    if counts.exact or not counts.fails:
        return 0
    costly = any(map(_harmful, counts.failures))
    missing = (4 if costly else 8) - counts.failed
    return max(0, min(missing * counts.runs // counts.failed, MOST_RUNS - counts.runs))


def _harmful(result: Result) -> bool:
    """Each hang costs its whole timeout, and a crash may cost a card."""
    return any(attempt.status in (Status.HANG, Status.CRASH) for attempt in result.attempts)
