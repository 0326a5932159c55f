"""Apply a policy's waivers to the judged cases."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from msgspec.structs import replace

from harness.gate.case_results import CaseResults, Key
from harness.gate.policy import Waiver
from harness.reports.verdict import FAILURES, Category, JudgedCase
from harness.results import Result


def apply(
    waivers: Sequence[Waiver],
    entries: Iterable[JudgedCase],
    now: Mapping[Key, CaseResults],
    today: date,
) -> tuple[list[JudgedCase], list[Waiver]]:
    """The entries with their waivers, and the live waivers that cover nothing."""
    live = [waiver for waiver in waivers if waiver.expires >= today]
    used: set[Waiver] = set()
    waived = []
    for entry in entries:
        if entry.blocks:
            named = [waiver for waiver in live if waiver.names(entry.result.id, entry.arch)]
            entry, covering = _waive(entry, named, now)
            used.update(covering)
        waived.append(entry)
    return waived, [waiver for waiver in dict.fromkeys(live) if waiver not in used]


def _waive(
    entry: JudgedCase, waivers: Sequence[Waiver], now: Mapping[Key, CaseResults]
) -> tuple[JudgedCase, list[Waiver]]:
    """A case is waived only if its category, its excess and each of its weakenings are."""
    covers = []  # for each thing that blocks, the waivers that cover it
    if entry.category not in (Category.WEAKENED, Category.COSTLIER):
        covers.append([waiver for waiver in waivers if _covers_category(waiver, entry, now)])
    if entry.excess:
        covers.append([waiver for waiver in waivers if Category.COSTLIER in waiver.kinds])
        entry = replace(entry, excess=replace(entry.excess, waived=bool(covers[-1])))
    weakenings = []
    for weakening in entry.weakenings:
        covering = [waiver for waiver in waivers if weakening.kind in waiver.kinds]
        weakenings.append(replace(weakening, waived=bool(covering)))
        covers.append(covering)
    entry = replace(entry, weakenings=tuple(weakenings))
    if all(covers):
        notes = dict.fromkeys(covering[0].note for covering in covers)
        entry = replace(entry, waiver="; ".join(notes))
    return entry, [waiver for covering in covers for waiver in covering]


def _covers_category(waiver: Waiver, entry: JudgedCase, now: Mapping[Key, CaseResults]) -> bool:
    if entry.category not in FAILURES:  # flaky, missing and slower must be asked for by name
        return entry.category in waiver.kinds
    if not waiver.kinds:  # it was written for the baseline's failure, not for another
        return entry.category is not Category.CHANGED_FAILURE
    failures = now[entry.result.id, entry.arch].failures
    return all(_names_failure(waiver, result) for result in failures)


def _names_failure(waiver: Waiver, result: Result) -> bool:
    kinds = {finding.kind for finding in result.findings}
    return result.status in waiver.kinds or (bool(kinds) and kinds <= set(waiver.kinds))
