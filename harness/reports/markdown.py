"""A summary that fits a pull request comment, however many cases fail."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.reports import causes, wording
from harness.reports.causes import Cause
from harness.reports.text import one_line, plural, printable
from harness.reports.verdict import GateVerdict, Statement
from harness.results import Result, Run

_CAUSES, _ITEMS, _EVENTS = 5, 3, 3
_MARKS = {
    "passed": "✅",
    "known": "⚠️",
    "clean": "\N{INFORMATION SOURCE}\N{VARIATION SELECTOR-16}",
    "bad": "❌",
}
_LONGEST_COMMAND = 2000  # a longer one is left out, since a cut one is no use
_PLAIN_WORD = re.compile(r"(?i:(?!.*www\.))(?:[^\W_]|[-,.;'()%=/→…—])+:?")


def of_run(run: Run) -> str:
    title = f"{wording.headline(run)}: {wording.tally(run)}"
    lines = top(wording.tone(run), title, wording.evidence(run))
    remarks = [run.problem, *wording.notes(run)]
    remarks += map(wording.event_line, run.events[:_EVENTS])
    if len(run.events) > _EVENTS:
        remarks.append(f"… and {plural(len(run.events) - _EVENTS, 'more device event')}")
    lines += [f"- {prose(remark)}" for remark in remarks if remark]
    lines += _causes(causes.of_run(run.cases))
    return page([*lines, "", prose(wording.origin(run.provenance))])


def of_verdict(verdict: GateVerdict) -> str:
    lines = [
        *top(verdict.tone, verdict.headline, verdict.evidence),
        verdict.tally(),
        *points("Why not", verdict.reasons),
        *points("To know", verdict.notes),
    ]
    if first := next(verdict.sections(), None):
        title, found = first
        lines += ["", f"### {prose(title)}", *_causes(found)]
    return page([*lines, "", prose(wording.origin(verdict.sources[0].run.provenance))])


def page(lines: Sequence[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


def top(tone: str, title: str, evidence: str) -> list[str]:
    return [f"## {_MARKS[tone]} {title}", "", f"**{prose(evidence, 2000)}**", ""]


def points(title: str, statements: Sequence[Statement]) -> Iterator[str]:
    if statements:
        yield from ("", f"### {title}", "")
    for point in statements:
        yield f"- {point.title}"
        yield from (f"  - {prose(item, 200)}" for item in point.items[:_ITEMS])
        if len(point.items) > _ITEMS:
            yield f"  - … and {len(point.items) - _ITEMS:,} more"


def _causes(found: Sequence[Cause]) -> Iterator[str]:
    for cause in found[:_CAUSES]:
        lead = cause.lead
        yield from ("", f"#### {prose(cause.label, 40)}: {prose(cause.where)}", "")
        yield from (f"- {prose(pattern)}" for pattern in cause.patterns)
        yield f"- {code(one_line(lead.id, 300))}: {prose(causes.message(lead) or lead.status)}"
        if lead.findings and lead.findings[0].hint:
            yield f"- Hint: {prose(lead.findings[0].hint)}"
        yield from blame(lead)
        if lead.assumed:
            yield f"- Assumed: {prose('; '.join(lead.assumed))}"
        if lead.simulation:
            yield f"- {prose(wording.simulation_line(lead.simulation))}"
        if 0 < len(lead.command) <= _LONGEST_COMMAND:
            yield from ("", *fenced(lead.command, "sh"))
    if rest := found[_CAUSES:]:
        cases = plural(sum(len(cause.cases) for cause in rest), "case")
        yield from ("", f"… and {plural(len(rest), 'more cause')} ({cases}) in `report.html`.")


def blame(result: Result) -> Iterator[str]:
    if title := wording.blame_title(result):
        yield f"- **{prose(title)}**"
    if shown := result.blame_finding:
        yield f"  - {prose(shown.message)}"
        parts = {"Hint": shown.hint, "At": shown.source, "In the catalog": result.known_bug}
        yield from (f"  - {name}: {prose(text)}" for name, text in parts.items() if text)


def prose(text: str, limit: int = 400) -> str:
    """Any word that could be markup, a link or a mention goes into a code span."""
    runs = groupby(one_line(text, limit).split(), lambda word: bool(_PLAIN_WORD.fullmatch(word)))
    return " ".join(" ".join(words) if plain else code(" ".join(words)) for plain, words in runs)


def code(text: str) -> str:
    ticks = _ticks(text)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str) -> list[str]:
    fence = "`" * max(3, len(_ticks(text)))
    return [f"{fence}{language}", printable(text), fence]


def _ticks(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
