"""Failures grouped by cause, so that one fault reads as one entry."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from harness.failures import NEVER_JUDGED, cause_key, shared_cause_key
from harness.reports.parameters import separation, size
from harness.reports.text import plural
from harness.results import Result, Status

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_PATTERNS = 3


@dataclass(frozen=True)
class Cause:
    cases: Sequence[Result]  # smallest first; joined families follow the widest
    passing: Mapping[str, Sequence[Result]]  # by family

    @property
    def lead(self) -> Result:
        return self.cases[0]

    @property
    def label(self) -> str:
        """The op, where the compiler is at fault: its cases may fail in many ways."""
        if self.lead.blame == "compiler" and self.lead.tile_op:
            return self.lead.tile_op
        return label(self.lead)

    @cached_property
    def families(self) -> dict[str, list[Result]]:
        return _grouped(self.cases, lambda case: case.family)

    @property
    def where(self) -> str:
        count = len(self.families)
        families = self.lead.family if count == 1 else f"{count:,} families"
        return f"{plural(len(self.cases), 'case')} in {families}"

    @cached_property
    def patterns(self) -> list[str]:
        """For the largest families, which parameters separate these cases from those that pass."""
        if self.lead.status in (Status.FLAKY, *NEVER_JUDGED):
            return []
        found = []
        for family in sorted(self.families, key=lambda f: -len(self.families[f]))[:_PATTERNS]:
            passing = self.passing.get(family, ())
            if condition := separation(self.families[family], passing):
                name = f"{family.rpartition('::')[2]} " if len(self.families) > 1 else ""
                others = plural(len(passing), "other case")
                found.append(f"{name}fails with {condition}; passes in {others}")
        return found


def label(result: Result) -> str:
    """The most telling word for what went wrong."""
    if result.status is Status.FAILED and result.findings:
        return result.findings[0].kind
    return result.status.value


def message(result: Result) -> str:
    return result.findings[0].message if result.findings else result.reason


def group(failures: Iterable[Result], everything: Iterable[Result]) -> list[Cause]:
    """The widest cause of each sort first, so that many mismatches cannot bury one hang."""
    passed = (case for case in everything if case.status is Status.PASSED)
    passing = _grouped(passed, lambda case: case.family)
    alike = _grouped(sorted(failures, key=_smallness), cause_key)
    causes = [
        Cause(list(chain(*sorted(parts, key=len, reverse=True))), passing)
        for parts in _grouped(alike.values(), lambda cases: shared_cause_key(cases[0])).values()
    ]
    causes.sort(key=lambda cause: -len(cause.cases))
    widest = {label(cause.lead): cause for cause in reversed(causes)}.values()
    first = set(map(id, widest))
    return sorted(causes, key=lambda c: (id(c) not in first, c.lead.status in NEVER_JUDGED))


def of_run(cases: Sequence[Result]) -> list[Cause]:
    return group((case for case in cases if not case.status.acceptable), cases)


def named(cases: Sequence[Result]) -> tuple[Result, ...]:
    """The cases of a run, each failure with its `cause`."""
    texts = {case.id: shared_cause_key(each.lead) for each in of_run(cases) for case in each.cases}
    return tuple(replace(c, cause=texts[c.id]) if c.id in texts else c for c in cases)


def _smallness(result: Result) -> tuple[int, str]:
    return size(result), result.id


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
