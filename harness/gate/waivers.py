"""Apply a policy's waivers to the sorted cases."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from msgspec.structs import replace

from harness.gate.case_results import CaseResults, Key
from harness.gate.policy import Waiver
from harness.reports.verdict import FAILURES, JudgedCase


def apply(
    waivers: Sequence[Waiver],
    entries: Iterable[JudgedCase],
    now: Mapping[Key, CaseResults],
    today: date,
) -> tuple[list[JudgedCase], list[Waiver]]:
    """The entries with their waivers, and the live waivers that cover nothing."""
    live = [waiver for waiver in waivers if waiver.expires >= today]
    unused = dict.fromkeys(live)
    waived = []
    for entry in entries:
        covering = [] if entry.category.well else [w for w in live if _covers(w, entry, now)]
        for waiver in covering:
            unused.pop(waiver, None)
        if covering:
            entry = replace(entry, waiver=covering[0].note)
        waived.append(entry)
    return waived, list(unused)


def _covers(waiver: Waiver, entry: JudgedCase, now: Mapping[Key, CaseResults]) -> bool:
    if not waiver.names(entry.result.id, entry.arch):
        return False
    if entry.category not in FAILURES:  # flaky, missing and slower must be asked for by name
        return entry.category in waiver.kinds
    kinds = set(waiver.kinds)
    return not kinds or all(
        result.status in kinds or (result.findings and {f.kind for f in result.findings} <= kinds)
        for result in now[entry.result.id, entry.arch].failures
    )
