"""A comparison on a terminal, as a page, as Markdown and as JSON."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from harness.compare.records import ChangeGroup, RunComparison, Section
from harness.reports import causes, ir_diff, markdown, terminal, wording
from harness.reports.files import write_file
from harness.reports.folder import COMPARISON, PAGE, SUMMARY
from harness.reports.markdown import code, fenced, prose
from harness.reports.terminal import Line, say
from harness.reports.text import cut, listed, one_line, plural, printable, to_json

_FULL_GROUPS, _BRIEF_GROUPS, _FACTS, _CHANGES, _DIFF_LINES = 3, 10, 10, 4, 20
_STYLES = {"bad": "red", "waived": "yellow", "passed": "green", "known": "cyan"}


def write_comparison(comparison: RunComparison, folder: Path) -> None:
    from harness.reports import html

    helpers = {"wording": wording, "changed_words": ir_diff.changed_words}
    page = html.filled("compare.html", comparison=comparison, **helpers)
    write_file(folder / COMPARISON.name, to_json(comparison))
    write_file(folder / PAGE.name, page.encode())
    write_file(folder / SUMMARY.name, markdown.page(list(_markdown(comparison))).encode())


def print_comparison(comparison: RunComparison, console: Console) -> None:
    terminal.print_lines(_terminal(comparison), console)


def _few(items: Sequence[str], limit: int) -> list[str]:
    shown = [printable(cut(item, 300)) for item in items[:limit]]
    if len(items) > limit:
        shown.append("… the page of --report DIR has more")
    return shown


def _title(group: ChangeGroup) -> str:
    return f"{cut(group.title, 300)} — {cut(group.extent, 300)}"


def _unlisted(section: Section) -> str:
    rest = section.groups[_FULL_GROUPS + _BRIEF_GROUPS :]
    return f"… and {plural(len(rest), 'more group')}" if rest else ""


def _terminal(comparison: RunComparison) -> Iterator[Line]:
    """The worst comes last, where a terminal leaves the reader."""
    for section in reversed(comparison.sections):
        style = f"bold {_STYLES[section.tone]}"
        yield from (say(section.heading, "bold underline"), say(""))
        for group in section.groups[:_FULL_GROUPS]:
            yield from (say(_title(group), style), *_example(group), say(""))
        if brief := section.groups[_FULL_GROUPS:][:_BRIEF_GROUPS]:
            lines = filter(None, [*map(_title, brief), _unlisted(section)])
            yield from (*(say(line, style) for line in lines), say(""))
    yield from terminal.points("To know", comparison.notes, "yellow")
    yield from terminal.points("Not compared", comparison.gaps, "red")
    for label, side in (("old", comparison.old), ("new", comparison.new)):
        yield say(f"{side.name}: {side.origin}", "dim", 0, label)
    yield say(comparison.evidence, "yellow")
    headline = (f"{comparison.headline}: ", terminal.HEADLINE_STYLES[comparison.tone])
    yield Line(Text.assemble(headline, comparison.tally))


def _example(group: ChangeGroup) -> Iterator[Line]:
    first, *others = group.cases
    if group.failure:
        yield from (say(fact, "magenta", 2) for fact in group.facts)
        yield from terminal.failure_lines(group.failure, indent=2, findings=1, detail=4)
        yield say(first.remark, "", 2, "status")
    else:
        yield Line(Text(one_line(first.id), "cyan"), 2, prose=False)
        yield from (say(fact, "", 4) for fact in _few(group.facts, _FACTS))
    yield from ir_diff.change_lines(_few(group.diff.changes, _CHANGES))
    if group.diff.note:
        yield say(group.diff.note, "dim", 2)
    yield from ir_diff.terminal_lines(_few(group.diff.lines, _DIFF_LINES))
    if others:
        yield say(listed([case.id for case in others], 3), "dim", 2, "also")


def _markdown(comparison: RunComparison) -> Iterator[str]:
    title = f"{comparison.headline}: {comparison.tally}"
    yield from markdown.top(comparison.tone, title, comparison.evidence)
    yield from markdown.points("Not compared", comparison.gaps)
    for section in comparison.sections:
        first, *rest = section.groups[: _FULL_GROUPS + _BRIEF_GROUPS]
        yield from ("", f"### {section.heading}", "", f"#### {prose(_title(first))}", "")
        yield from _markdown_example(first)
        if rest:
            lines = filter(None, [*map(_title, rest), _unlisted(section)])
            yield from ("", "Also:", "", *(f"- {prose(line, 200)}" for line in lines))
    yield from markdown.points("To know", comparison.notes)
    yield from ("", f"Old: {prose(comparison.old.origin)}", "")
    yield f"New: {prose(comparison.new.origin)}"


def _markdown_example(group: ChangeGroup) -> Iterator[str]:
    example = f"- {code(one_line(group.cases[0].id, 300))}"
    if group.failure:
        yield f"{example}: {prose(causes.message(group.failure))} ({prose(group.cases[0].remark)})"
        yield from markdown.blame(group.failure)
    else:
        yield example
    facts = [*_few(group.facts, _FACTS), *_few(group.diff.changes, _CHANGES)]
    yield from (f"  - {prose(fact, 200)}" for fact in facts)
    if group.diff.note:
        yield from ("", prose(group.diff.note))
    if lines := _few(group.diff.lines, _DIFF_LINES):
        yield from ("", *fenced("\n".join(cut(line, 200) for line in lines), "diff"))
