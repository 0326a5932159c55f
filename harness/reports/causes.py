"""Failures grouped by cause, so that one fault reads as one entry."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.reports.parameters import separation, size
from harness.reports.text import plural
from harness.results import Kind, Result, Status

# These findings name their cause, whichever kernel meets it. The others are symptoms: one
# mismatch has nothing to do with another unless they share a family.
_SELF_EXPLAINING = {Kind.COMPILE_ERROR, Kind.UNSUPPORTED, Kind.CRASH, Kind.DEVICE_ERROR}
_NEVER_JUDGED = {Status.NO_GOLDEN, Status.STALE_GOLDEN, Status.NOT_RUN}
_NUMBER = re.compile(r"0x[0-9a-f]+|(?<!\d)\d{1,5}(?!\d)")  # six digits are a device's error code


@dataclass(frozen=True)
class Cause:
    cases: Sequence[Result]  # smallest first
    passing: Sequence[Result]  # of the same family, if the cases have only one

    @property
    def lead(self) -> Result:
        return self.cases[0]

    @property
    def label(self) -> str:
        return label(self.lead)

    @cached_property
    def families(self) -> list[str]:
        return list(dict.fromkeys(case.family for case in self.cases))

    @property
    def where(self) -> str:
        count = len(self.families)
        families = self.families[0] if count == 1 else f"{count:,} families"
        return f"{plural(len(self.cases), 'case')} in {families}"

    @cached_property
    def pattern(self) -> str:
        """Which parameters separate these cases from those that pass."""
        if self.lead.status in (Status.FLAKY, *_NEVER_JUDGED):
            return ""
        if condition := separation(self.cases, self.passing):
            return f"fails with {condition}; passes in {plural(len(self.passing), 'other case')}"
        return ""


def label(result: Result) -> str:
    """The most telling word for what went wrong."""
    if result.status is Status.FAILED and result.findings:
        return result.findings[0].kind
    return result.status.value


def message(result: Result) -> str:
    return result.findings[0].message if result.findings else result.reason


def group(failures: Iterable[Result], everything: Iterable[Result]) -> list[Cause]:
    """The widest cause first; cases that were never judged last."""
    groups = defaultdict(list)
    for case in failures:
        groups[_key(case)].append(case)
    passing = defaultdict(list)
    for case in everything:
        if case.status is Status.PASSED:
            passing[case.family].append(case)
    causes = []
    for cases in groups.values():
        cases.sort(key=lambda case: (size(case), case.id))
        one_family = len({case.family for case in cases}) == 1
        causes.append(Cause(cases, passing[cases[0].family] if one_family else ()))
    return sorted(causes, key=lambda c: (c.lead.status in _NEVER_JUDGED, -len(c.cases), c.lead.id))


def of_run(cases: Sequence[Result]) -> list[Cause]:
    return group((case for case in cases if not case.status.well), cases)


def _key(result: Result) -> tuple[str, ...]:
    if result.status in _NEVER_JUDGED:
        return (result.status, _NUMBER.sub("#", message(result)))
    if not result.findings:
        return (result.status, result.family)
    first = result.findings[0]
    if first.kind in _SELF_EXPLAINING:
        return (result.status, first.kind, first.op, _NUMBER.sub("#", first.message))
    return (result.status, first.kind, first.op, result.family)
