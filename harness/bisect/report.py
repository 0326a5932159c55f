"""The answer on a terminal, as Markdown and as JSON."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from harness.bisect.answer import Answer, Culprit, Range, Suspect
from harness.bisect.repository import Commit
from harness.reports import ir_diff, markdown, wording
from harness.reports.files import write_file
from harness.reports.markdown import code, fenced, prose
from harness.reports.terminal import Line, failure_lines, print_lines, say
from harness.reports.text import (
    cut,
    duration,
    excerpt,
    listed,
    one_line,
    plural,
    printable,
    to_json,
)
from harness.results import Result

_FILES, _CHANGES, _DIFF_LINES, _SUSPECTS, _EVENTS = 12, 6, 40, 20, 5


def write_answer(answer: Answer, folder: Path) -> None:
    write_file(folder / "bisect.json", to_json(answer))
    write_file(folder / "bisect.md", markdown.page(list(_markdown(answer))).encode())


def print_answer(answer: Answer, folder: Path, console: Console) -> None:
    print_lines(_terminal(answer, folder), console)


def _headline(answer: Answer) -> str:
    if answer.interrupted:
        return "Interrupted; the same command resumes"
    if answer.problem:
        return "Stopped"
    found = [f"{plural(len(answer.culprits), 'culprit')} found"] if answer.culprits else []
    found += [f"{plural(len(answer.ranges), 'range')} left by skips"] if answer.ranges else []
    return ", ".join(found) or "No culprit"


def _effort(answer: Answer) -> str:
    builds = f"{plural(answer.builds, 'build')}, " if answer.builds else ""
    return (
        f"judged {plural(answer.probed, 'commit')} for a range of {answer.commits:,} "
        f"in {plural(answer.rounds, 'round')} "
        f"({builds}{plural(answer.launches, 'device run')}, {duration(answer.seconds)})"
    )


def _evidence(answer: Answer) -> str:
    where = "Simulated, not a hardware result" if answer.simulated else "On hardware"
    return f"{where}: {answer.devices}."


def _events(answer: Answer) -> list[str]:
    return _few([wording.event_line(e) for e in answer.events if e.kind != "restart"], _EVENTS)


def _confidence(culprit: Culprit) -> str:
    if (odds := culprit.odds) is None:
        return ""
    flaky = "flaky: it" if odds.failed < odds.runs else "it"
    return (
        f"confidence {min(math.floor(culprit.confidence * 1000), 999) / 10:g}%; {flaky} failed "
        f"{odds.failed} of {odds.runs} runs at bad commits, and passed {odds.passes} at the parent"
    )


def _range_title(found: Range) -> str:
    return f"The culprit is one of {plural(len(found.commits), 'commit')}"


def _named(commit: Commit) -> str:
    return f"{commit.commit[:12]} {cut(commit.subject, 200)}"


def _suspect(suspect: Suspect) -> str:
    return _named(suspect) + (f" (skipped: {cut(suspect.skipped, 120)})" if suspect.skipped else "")


def _suspects(found: Range) -> list[str]:
    *others, last = map(_suspect, found.commits)
    return [*_few(others, _SUSPECTS), f"{last} (bad)"]


def _few(items: Sequence[str], limit: int) -> list[str]:
    rest = len(items) - limit
    return [*items[:limit], f"… and {rest:,} more, in bisect.json"] if rest > 1 else list(items)


def _causes(culprit: Culprit) -> list[str]:
    """The widest first. A lone case shows its own."""
    if len(culprit.cases) == 1:
        return []
    widest = sorted(culprit.causes.items(), key=lambda pair: -len(pair[1]))
    return _few([f"{cut(why, 200)}: {plural(len(ids), 'case')}" for why, ids in widest], _CHANGES)


def _diff(culprit: Culprit) -> list[str]:
    return [printable(cut(line, 500)) for line in _few(culprit.ir_diff, _DIFF_LINES)]


def _terminal(answer: Answer, folder: Path) -> Iterator[Line]:
    for aside in answer.set_aside:
        yield from (say(""), say(aside.message, "bold yellow"))
        yield from _cases(aside.cases, aside.result)
    for found in answer.ranges:
        yield from (say(""), say(f"{_range_title(found)}:", "bold yellow"))
        yield from (say(line, "", 2) for line in _suspects(found))
        yield from _cases(found.cases, found.result)
    for culprit in answer.culprits:
        yield from (say(""), *_culprit(culprit))
    yield say("")
    yield from (say(event, "yellow") for event in _events(answer))
    for index, line in enumerate(excerpt(answer.problem, 30)):
        yield Line(Text(line), 2, prose=False) if index else say(line, "bold red")
    yield Line(Text(printable(f"Wrote {folder / 'bisect.md'} and bisect.json"), "dim"), prose=False)
    yield say(_evidence(answer), "yellow" if answer.simulated else "")
    headline = (f"{_headline(answer)}: ", "bold red" if answer.exit_code else "bold green")
    yield Line(Text.assemble(headline, _effort(answer)))


def _culprit(culprit: Culprit) -> Iterator[Line]:
    yield say(f"First bad commit: {culprit.commit}", "bold red")
    yield say(culprit.subject, "bold", 2)
    yield say(f"{culprit.author}, {culprit.date}", "", 2, "by")
    yield from _labelled("files", _few(culprit.files, _FILES))
    if confidence := _confidence(culprit):
        yield say(confidence, "magenta", 2, "odds")
    yield from _labelled("causes", _causes(culprit))
    yield from _cases(culprit.cases, culprit.result)
    yield from ir_diff.change_lines(_few(culprit.changes, _CHANGES))
    yield say(culprit.ir_note or f"against its parent {culprit.parent[:12]}", "dim", 2, "IR")
    yield from ir_diff.terminal_lines(_diff(culprit))


def _cases(cases: Sequence[str], result: Result | None) -> Iterator[Line]:
    if len(cases) > 1 or result is None:
        yield say(listed(cases, 3), "", 2, "cases")
    if result is not None:
        yield from failure_lines(result, indent=2, findings=3, detail=10)


def _labelled(label: str, items: Sequence[str]) -> Iterator[Line]:
    return (say(item, "", 2, " " if index else label) for index, item in enumerate(items))


def _markdown(answer: Answer) -> Iterator[str]:
    yield from (f"## Bisect: {_headline(answer)}", "", f"**{prose(_evidence(answer))}**", "")
    yield f"From good {answer.good[:12]} to bad {answer.bad[:12]}: {_effort(answer)}."
    yield from ("", *(f"- {prose(event)}" for event in _events(answer)))
    if answer.problem:
        yield from ("", *fenced("\n".join(excerpt(answer.problem, 30)), "text"))
    for culprit in answer.culprits:
        yield from ("", f"### First bad commit: {culprit.commit}", "")
        yield from (f"**{prose(culprit.subject or '(no subject)')}**", "")
        yield f"- By {prose(culprit.author)}, {culprit.date}"
        yield from _items("Files", _few(culprit.files, _FILES))
        if confidence := _confidence(culprit):
            yield f"- {prose(confidence.capitalize())}"
        yield from _items("Causes", _causes(culprit))
        yield from _markdown_cases(culprit.cases, culprit.result)
        yield from _items("Changed", _few(culprit.changes, _CHANGES))
        yield from ("", culprit.ir_note or f"Lowered IR against its parent {culprit.parent[:12]}:")
        yield from ("", *fenced("\n".join(_diff(culprit)), "diff")) if culprit.ir_diff else ()
    for found in answer.ranges:
        yield from ("", f"### {_range_title(found)}", "")
        yield from (f"1. {prose(line)}" for line in _suspects(found))
        yield from ("", *_markdown_cases(found.cases, found.result))
    for aside in answer.set_aside:
        yield from ("", f"### {prose(aside.message)}", "")
        yield from _markdown_cases(aside.cases, aside.result)


def _markdown_cases(cases: Sequence[str], result: Result | None) -> Iterator[str]:
    yield from _items("Cases", _few(cases, _FILES))
    if result is not None and result.findings:
        yield f"- Finding in {code(one_line(result.id))}:"
        yield from (f"  - {prose(f'{each.kind}: {each.message}')}" for each in result.findings[:3])
        yield from markdown.blame(result)


def _items(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from (f"- {title}:", *(f"  - {code(one_line(item))}" for item in items))
