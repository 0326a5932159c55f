"""With `--cost`, a case that costs more than at the good end is followed like one that fails."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.gate import costs
from harness.gate.changes import Pair
from harness.results import Finding, Result, Status


@dataclass(frozen=True)
class CostLimit:
    measure: str  # one of `costs.MEASURES`
    percent: float
    at_good: dict[str, Result] = field(default_factory=dict)  # by case; filled before any is judged

    def __str__(self) -> str:
        measure = "estimated cycles" if self.measure == "cycles" else self.measure
        return f"{self.percent:g}% more {measure} than at --good"

    def judged(self, result: Result) -> Result:
        good = self.at_good.get(result.id)
        both = Pair(good, result).costs if good and result.status.acceptable else None
        if both is None:
            return result
        over = costs.exceeding(*both, {self.measure: self.percent})
        if not over:
            return result
        finding = Finding(
            kind="costlier",
            message=f"over {self}: {', '.join(map(str, over))}",
            detail="\n".join(map(str, costs.changed_counts(*both))),
        )
        return replace(result, status=Status.FAILED, findings=(finding,))
