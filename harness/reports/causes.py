"""Failures grouped by cause, so that one fault reads as one entry."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

from harness.reports.parameters import separation, size
from harness.reports.text import plural
from harness.results import Finding, Kind, Result, Status

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# These findings name their cause, whichever kernel meets it.
_SELF_EXPLAINING = {Kind.COMPILE_ERROR, Kind.UNSUPPORTED, Kind.CRASH, Kind.DEVICE_ERROR}
_NEVER_JUDGED = {Status.NO_GOLDEN, Status.STALE_GOLDEN, Status.NOT_RUN}
# Indices, addresses and counts. Six digits in a row are a device's error code, and stay.
_NUMBER = re.compile(r"\[[\d, :]+\]|0x[0-9a-f]+|(?<!\d)\d{1,5}(?:,\d{3})*(?!\d)")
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
        if self.lead.status in (Status.FLAKY, *_NEVER_JUDGED):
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
    alike = _grouped(sorted(failures, key=_smallness), _key)
    causes = [
        Cause(list(chain(*sorted(parts, key=len, reverse=True))), passing)
        for parts in _grouped(alike.values(), lambda cases: _shared_key(cases[0])).values()
    ]
    causes.sort(key=lambda cause: -len(cause.cases))
    widest = {cause.label: cause for cause in reversed(causes)}
    return sorted(causes, key=lambda c: (c is not widest[c.label], c.lead.status in _NEVER_JUDGED))


def of_run(cases: Sequence[Result]) -> list[Cause]:
    return group((case for case in cases if not case.status.well), cases)


def _key(result: Result) -> Hashable:
    first = result.findings[0] if result.findings else Finding(kind="", message="")
    if result.status in _NEVER_JUDGED or first.kind in _SELF_EXPLAINING:
        return result.status, first.kind, first.op, _gist(result)
    return result.status, first.kind, first.op, result.family


def _shared_key(lead: Result) -> Hashable:
    """Families share a cause if the same op is blamed in the same words.

    A finding with no op is a symptom: one mismatch need have nothing to do with another.
    """
    if lead.findings and lead.findings[0].op:
        return lead.status, lead.findings[0].kind, lead.findings[0].op, _gist(lead)
    return _key(lead)


def _gist(result: Result) -> str:
    return _NUMBER.sub("#", message(result))


def _smallness(result: Result) -> tuple[int, str]:
    return size(result), result.id


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
