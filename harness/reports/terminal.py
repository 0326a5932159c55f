"""The end of a run on a terminal or in a log. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from harness.reports import causes, error_map, wording
from harness.reports.causes import Cause
from harness.reports.text import cut, duration, excerpt, listed, one_line, plural, printable
from harness.reports.verdict import GateVerdict, Statement
from harness.results import Finding, Result, Run, Simulation, Status

_FULL_CAUSES, _GATE_CAUSES, _BRIEF_CAUSES, _EVENTS, _ITEMS = 5, 3, 20, 10, 5
HEADLINE_STYLES = {
    "passed": "bold green",
    "known": "bold cyan",
    "clean": "bold cyan",
    "bad": "bold red",
}


class Line(NamedTuple):
    text: Text
    indent: int = 0
    label: str = ""
    prose: bool = True  # may be wrapped; commands, stacks and maps may not

    @property
    def margin(self) -> str:
        return " " * self.indent + (f"{self.label:<8}" if self.label else "")


def say(text: str, style: str = "", indent: int = 0, label: str = "") -> Line:
    return Line(Text(one_line(text, 2000), style), indent, label)


def style_of(status: Status) -> str:
    if status.acceptable:
        styles = {Status.PASSED: "green", Status.KNOWN: "cyan", Status.CLEAN: "cyan"}
        return styles.get(status, "dim")
    return "red"


def print_lines(lines: Iterable[Line], console: Console) -> None:
    """Prose is wrapped only on a terminal: in a log, a line stays whole for grep."""
    shown = []
    for line in lines:
        parts: Iterable[Text] = [line.text]
        room = console.width - len(line.margin)
        if line.prose and console.is_terminal and line.text.cell_len > room > 20:
            parts = line.text.wrap(console, room)
        for index, part in enumerate(parts):
            margin = " " * len(line.margin) if index else line.margin
            shown.append(Text.assemble((margin, "dim"), part))
    console.print(Text("\n").join(shown), soft_wrap=True)


def print_summary(run: Run, console: Console) -> None:
    print_lines(_summary(run), console)


def print_verdict(verdict: GateVerdict, console: Console) -> None:
    print_lines(_verdict(verdict), console)


def closing_lines(run: Run) -> list[str]:
    """The summary without the failures, for pytest, which shows those itself."""
    # The cases were simulated after pytest had taken their failures.
    simulated = [(case.id, case.simulation) for case in run.cases if case.simulation]
    lines = list(_printed(run))
    for id, simulation in simulated[:_BRIEF_CAUSES]:
        lines += [say(id), *_simulation(simulation, indent=2, findings=3, detail=14)]
    if unlisted := len(simulated[_BRIEF_CAUSES:]):
        lines.append(say(f"… and {plural(unlisted, 'more case')}; --report DIR keeps them all"))
    return [line.margin + line.text.plain for line in (*lines, *_closing(run))]


def failure_text(result: Result) -> str:
    """All about one failing case, as plain text."""
    lines = failure_lines(result, indent=0, findings=20, detail=200)
    return "\n".join(line.margin + line.text.plain for line in lines)


def _causes(found: Sequence[Cause], full: int) -> Iterator[Line]:
    """The first few causes in full and the next in a line each, however many there are."""
    for cause in found[:full]:
        yield say("")
        yield from _cause(cause)
    if rest := found[full:]:
        yield say("")
        yield say(f"{plural(len(rest), 'more cause')}:", "bold")
    for cause in rest[:_BRIEF_CAUSES]:
        more = f" and {len(cause.cases) - 1:,} more" if len(cause.cases) > 1 else ""
        text = Text.assemble((one_line(cause.label), "red"), f"  {one_line(cause.lead.id)}{more}")
        yield Line(text, 2, prose=False)
    if unlisted := sum(len(cause.cases) for cause in rest[_BRIEF_CAUSES:]):
        yield say(f"… and {plural(unlisted, 'more case')}; --report DIR keeps them all", "dim", 2)


def _printed(run: Run) -> Iterator[Line]:
    """What the kernels of cases that did not fail have printed."""
    cases = [case for case in run.cases if case.output and case.status.acceptable]
    cases = [case for case in cases if not case.id.lower().endswith(".py")]  # `check` showed it
    for case in cases[:_FULL_CAUSES]:
        yield say(f"{case.id} printed:", "cyan")
        yield from _block(excerpt(case.output, 40), 2, "")
    if unlisted := len(cases[_FULL_CAUSES:]):
        yield say(f"… and {plural(unlisted, 'more case')}; `explain` shows one in full", "dim")


def _summary(run: Run) -> Iterator[Line]:
    yield from _printed(run)
    yield from _causes(causes.of_run(run.cases), _FULL_CAUSES)
    yield say("")
    yield from _closing(run)


def _closing(run: Run) -> Iterator[Line]:
    for event in run.events[:_EVENTS]:
        yield say(wording.event_line(event), "yellow")
    if len(run.events) > _EVENTS:
        yield say(f"… and {plural(len(run.events) - _EVENTS, 'more device event')}", "yellow")
    for line in excerpt(run.problem, 30):
        yield say(line, "bold red")
    for note in wording.notes(run):
        yield say(note, "yellow")
    yield say(wording.evidence(run), "" if wording.is_hardware(run) else "yellow")
    counts = [Text(f"{n:,} {name}", style_of(status)) for n, name, status in wording.counts(run)]
    yield Line(
        Text.assemble(
            (f"{wording.headline(run)}: ", HEADLINE_STYLES[wording.tone(run)]),
            Text(", ").join(counts) or "no case ran",
            f" in {duration(run.seconds)}",
        )
    )


def _verdict(verdict: GateVerdict) -> Iterator[Line]:
    """The verdict comes last, where a terminal leaves the reader."""
    if first := next(verdict.sections(), None):
        title, found = first
        yield say(title, "bold underline")
        yield from _causes(found, _GATE_CAUSES)
        yield say("")
    yield from points("To know", verdict.notes, "yellow")
    yield from points("Why not", verdict.reasons, "red")
    yield say(verdict.tally())
    yield say(verdict.evidence, "yellow" if verdict.simulated else "")
    yield say(verdict.headline, HEADLINE_STYLES[verdict.tone])


def points(title: str, statements: Sequence[Statement], style: str) -> Iterator[Line]:
    if not statements:
        return
    yield say(title, "bold underline")
    for point in statements:
        yield say(point.title, style, 2)
        yield from (say(cut(item, 300), "", 4) for item in point.items[:_ITEMS])
        if len(point.items) > _ITEMS:
            yield say(f"… and {len(point.items) - _ITEMS:,} more", "dim", 4)
    yield say("")


def _cause(cause: Cause) -> Iterator[Line]:
    title = Text.assemble(
        (one_line(cause.label), "bold red"), "  ", (one_line(cause.where), "bold")
    )
    yield Line(title)
    yield from (say(pattern, "magenta", 2) for pattern in cause.patterns)
    yield from failure_lines(cause.lead, indent=2, findings=3, detail=14)
    if len(cause.families) > 1:
        sizes = [f"{family} ({len(cases):,})" for family, cases in cause.families.items()]
        yield say(listed(sizes, 4), "dim", 2, "in")
    elif len(cause.cases) > 1:
        others = [case.id.removeprefix(case.family) or case.id for case in cause.cases[1:]]
        yield say(listed(others, 3), "dim", 2, "also")


def failure_lines(result: Result, indent: int, findings: int, detail: int) -> Iterator[Line]:
    where = f" on {result.device}" if result.device else ""
    outcome = one_line(f"{result.status}{where}")
    title = Text.assemble((one_line(result.id), "cyan"), " ", (outcome, "dim"))
    yield Line(title, indent, prose=False)
    yield from _findings(result.findings, indent, findings, detail)
    yield from blame_lines(result, indent, detail)
    if result.simulation:
        yield from _simulation(result.simulation, indent, findings, detail)
    if result.reason:
        yield say(result.reason, "", indent, "reason")
    if len(result.attempts) > 1:
        tries = [f"{attempt.status} on {attempt.device}" for attempt in result.attempts]
        yield say(listed(tries), "", indent, "tries")
    if wording.is_recorded(result):
        yield say(f"{result.golden_origin}, not from a reference", "yellow", indent, "golden")
    yield from assumption_lines(result, indent)
    yield from _block(excerpt(result.output, detail), indent, "output")
    if result.command:
        yield Line(Text(printable(result.command), "bold"), indent, "repeat", prose=False)


def blame_lines(result: Result, indent: int, detail: int) -> Iterator[Line]:
    if title := wording.blame_title(result):
        yield say(title, "bold yellow", indent)
    if result.blame_finding:
        yield say(result.blame_finding.message, "", indent + 2)
        yield from _particulars(result.blame_finding, indent + 2, detail)
    if result.known_bug:
        yield say(f"{result.known_bug}, in the catalog", "", indent + 2, "case")


def assumption_lines(result: Result, indent: int) -> Iterator[Line]:
    for index, line in enumerate(result.assumed):
        yield say(line, "", indent, " " if index else "assumed")


def _simulation(simulation: Simulation, indent: int, findings: int, detail: int) -> Iterator[Line]:
    yield say(wording.simulation_title(simulation), "yellow", indent)
    yield from _findings(simulation.findings, indent + 2, findings, detail)


def _findings(findings: Sequence[Finding], indent: int, most: int, detail: int) -> Iterator[Line]:
    for finding in findings[:most]:
        yield from _finding(finding, indent, detail)
    if len(findings) > most:
        yield say(f"… and {plural(len(findings) - most, 'more finding')}", "dim", indent)


def _finding(finding: Finding, indent: int, detail: int) -> Iterator[Line]:
    kind = (f"{one_line(finding.kind)}: ", "red")
    yield Line(Text.assemble(kind, one_line(finding.message, 2000)), indent)
    yield from _particulars(finding, indent, detail)


def _particulars(finding: Finding, indent: int, detail: int) -> Iterator[Line]:
    if finding.hint:
        yield say(finding.hint, "green", indent, "hint")
    if place := _place(finding):
        yield say(place, "", indent, "at")
    yield from _block(excerpt(finding.detail, detail), indent, "detail")
    for line in _block(error_map.draw(finding.map) if finding.map else [], indent, "map"):
        line.text.highlight_regex("[█▒]+", "red")
        line.text.highlight_regex("·+", "dim")
        yield line


def _place(finding: Finding) -> str:
    lines = listed([str(line) for line in finding.ir_lines])
    noun = "line" if len(finding.ir_lines) == 1 else "lines"
    parts = (finding.source, finding.op, lines and f"lowered IR {noun} {lines}")
    return ", ".join(filter(None, parts))


def _block(lines: Sequence[str], indent: int, label: str) -> Iterator[Line]:
    for index, line in enumerate(lines):
        yield Line(Text(line), indent, " " if index and label else label, prose=False)
