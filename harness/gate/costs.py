"""How two costs of one case differ. The gate, `compare` and `bisect` all go by this."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from harness.results import Cost

MEASURES = ("cycles", "instructions", "bytes", "flags", "barriers")


class CostChange(NamedTuple):
    name: str  # such as "bytes GM>UB"
    old: int
    new: int

    @property
    def percent(self) -> float:
        if self.old:
            return 100 * (self.new - self.old) / self.old
        return math.inf if self.new else 0.0

    @property
    def direction(self) -> str:
        return f"{'more' if self.new > self.old else 'fewer'} {self.name}"

    def __str__(self) -> str:
        change = f" ({signed(self.percent)})" if self.old else ""
        return f"{self.name} {self.old:,} → {self.new:,}{change}"


def signed(percent: float) -> str:
    """A small change is not rounded to nothing."""
    if abs(percent) < 100:
        return f"{percent:+.3g}%"
    return f"{percent:+,.0f}%"


def cycles(old: Cost, new: Cost) -> CostChange:
    return CostChange("estimated cycles", old.cycles, new.cycles)


def differences(old: Cost, new: Cost, measure: str) -> list[CostChange]:
    """Each pipe and each path counts by itself: a total would hide what happened to a small one."""
    if measure == "cycles":
        found = [cycles(old, new)]
    elif measure in ("instructions", "bytes"):
        found = list(_by_name(getattr(old, measure), getattr(new, measure), f"{measure} "))
    else:
        found = [CostChange(measure, getattr(old, measure), getattr(new, measure))]
    return [each for each in found if each.old != each.new]


def exceeding(old: Cost, new: Cost, percents: Mapping[str, float]) -> list[CostChange]:
    """What grew by more than the percentage of its measure."""
    return [
        each
        for measure, percent in percents.items()
        for each in differences(old, new, measure)
        if each.percent > percent
    ]


def changed_ops(old: Mapping[str, int], new: Mapping[str, int]) -> list[CostChange]:
    """From two counts by op. Those of PTO hide the arithmetic around them."""
    changed = [each for each in _by_name(old, new, "") if each.old != each.new]
    general = ("arith.", "scf.", "func.", "cf.", "memref.", "pto.addptr", "pto.castptr")
    return [each for each in changed if not each.name.startswith(general)] or changed


def changed_counts(old: Cost, new: Cost) -> list[CostChange]:
    """All but the estimate, the most telling first."""
    measures = ("barriers", "flags", "bytes", "instructions")
    totals = [each for measure in measures for each in differences(old, new, measure)]
    return [*changed_ops(old.ops, new.ops), *totals]


def _by_name(old: Mapping[str, int], new: Mapping[str, int], prefix: str) -> Iterator[CostChange]:
    for name in sorted({*old, *new}):
        yield CostChange(prefix + name, old.get(name, 0), new.get(name, 0))
