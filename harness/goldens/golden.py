"""The two forms of a golden: with its values, or with only a summary of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from harness.catalog.arrays import Array
from harness.catalog.tolerance import Exact, Tolerance
from harness.goldens import compare
from harness.goldens.digests import outputs_digest
from harness.goldens.summary import Summary, summarise

WHOLE = "whole-golden"  # the tag of a case whose golden keeps its values, however large
LARGE_BYTES = 1 << 19  # of all outputs of a case


@dataclass(frozen=True, kw_only=True)
class _Origin:
    case: str
    inputs: str  # `inputs_digest` of the launch that it answers
    origin: str
    archs: tuple[str, ...] = ()  # those that a recorded golden was recorded for, if it says

    @property
    def recorded(self) -> bool:
        return self.origin.startswith("recorded")


@dataclass(frozen=True, kw_only=True)
class Golden(_Origin):
    outputs: Mapping[str, Array]
    # Of the values that were summarised, if these stand for them. Their last bits may differ.
    stored_digest: str = ""

    @cached_property
    def digest(self) -> str:
        return self.stored_digest or outputs_digest(self.outputs)


@dataclass(frozen=True, kw_only=True)
class SummarisedGolden(_Origin):
    """Nothing can be compared with it. The reference must give the values again."""

    summaries: Mapping[str, Summary]
    digest: str

    def departures(self, outputs: Mapping[str, Array], tolerances: Mapping[str, Tolerance]) -> str:
        """The outputs that have changed. Where there is a tolerance, rounding is no change."""
        changed = []
        for name, summary in self.summaries.items():
            values, exact = outputs[name], isinstance(tolerances[name], Exact)
            if not summary.is_exactly(values) and (exact or not summary.is_nearly(values)):
                changed.append(name)
        return ", ".join(changed)


AnyGolden = Golden | SummarisedGolden


def to_store(golden: AnyGolden, tags: Collection[str]) -> AnyGolden:
    """A summary, if it is large and a reference can make it again."""
    if isinstance(golden, SummarisedGolden) or golden.recorded or WHOLE in tags:
        return golden
    if sum(values.nbytes for values in golden.outputs.values()) <= LARGE_BYTES:
        return golden
    return SummarisedGolden(
        case=golden.case,
        inputs=golden.inputs,
        origin=golden.origin,
        summaries=_summaries(golden),
        digest=golden.digest,
    )


def lacks_values_of(old: AnyGolden, new: AnyGolden) -> bool:
    return isinstance(old, SummarisedGolden) and isinstance(new, Golden)


def change(old: AnyGolden, new: AnyGolden) -> str:
    """How the values differ, in a line. Empty if they are the same."""
    if isinstance(old, Golden) and isinstance(new, Golden):
        return compare.change(old.outputs, new.outputs)
    if old.digest == new.digest:
        return ""
    before, after = _summaries(old), _summaries(new)
    changes = []
    for name in dict.fromkeys((*before, *after)):
        was, now = (str(each.get(name, "absent")) for each in (before, after))
        if was != now:
            changes.append(f"{name} was {was}, is {now}")
        elif before[name].digest != after[name].digest:
            rounding = isinstance(new, Golden) and before[name].is_nearly(new.outputs[name])
            changes.append(f"{name} {'differs by rounding' if rounding else 'has other values'}")
    return "; ".join(changes)


def _summaries(golden: AnyGolden) -> Mapping[str, Summary]:
    if isinstance(golden, SummarisedGolden):
        return golden.summaries
    return {name: summarise(values) for name, values in golden.outputs.items()}
