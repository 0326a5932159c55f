"""report.html: one file that works offline.

The verdict and the causes are plain HTML. The page's script draws the rest from a compact index
of the cases, and unpacks a case's full record only when someone opens it.
"""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import jinja2
import msgspec

from harness.reports import causes, text, wording
from harness.reports.verdict import Category, GateVerdict, ResultsFile, Statement
from harness.results import Result, Run

_RECORDS_PER_PACK = 200


def of_run(run: Run) -> str:
    notes = wording.notes(run)
    return _render(
        results=run.cases,
        rows=[_row(case, wording.state(case, run), _tone(case)) for case in run.cases],
        sources=[ResultsFile("", run)],
        baseline=[],
        kind="Run",
        tone=wording.tone(run),
        headline=wording.headline(run),
        tally=wording.tally(run),
        evidence=wording.evidence(run),
        on_hardware=wording.is_hardware(run),
        reasons=[Statement(run.problem)] if run.problem else [],
        notes=[Statement(note) for note in notes],
        sections=[("Failures by cause", found)] if (found := causes.of_run(run.cases)) else [],
    )


def of_verdict(verdict: GateVerdict) -> str:
    rows = []
    for entry in verdict.entries:
        tone = "bad" if entry.blocks else "waived" if entry.waiver else _tone(entry.result)
        remarks = (entry.full_remark, entry.waiver and f"waived: {entry.waiver}")
        remark = "; ".join(filter(None, remarks))
        rows.append(_row(entry.result, entry.category, tone, entry.arch, remark))
    return _render(
        results=[entry.result for entry in verdict.entries],
        rows=rows,
        sources=verdict.sources,
        baseline=verdict.baseline,
        kind="Release gate",
        tone=verdict.tone,
        headline=verdict.headline,
        tally=text.plural(len(rows), "case"),
        evidence=verdict.evidence,
        on_hardware=all(wording.is_hardware(source.run) for source in verdict.sources),
        reasons=verdict.reasons,
        notes=verdict.notes,
        sections=list(verdict.sections()),
    )


def _tone(result: Result) -> str:
    return result.status.value if result.status.acceptable else "bad"


def _row(result: Result, state: str, tone: str, arch: str = "", remark: str = "") -> list[Any]:
    """As page/cases.js unpacks it."""
    seconds = round(result.seconds, 4)
    head = [result.id, state, tone, arch, result.device, seconds, result.tags, result.params]
    optional = {
        "remark": remark,
        "message": _message(result),
        "blame": wording.blame_title(result),
        "words": _search_words(result),
        "tries": _tries(result),
        "cycles": result.cost and result.cost.cycles,
        "toleranceUsed": result.tolerance_used,
    }
    return [*head, {name: value for name, value in optional.items() if value}]


def _message(result: Result) -> str:
    """The line under a case's id in the list."""
    if result.status.acceptable and result.reason:
        return text.cut(result.reason, 500)
    if result.status.acceptable and result.output:
        return text.cut(f"printed: {result.output.strip()}", 200)
    return text.cut(causes.message(result), 200)


def _search_words(result: Result) -> str:
    """What a search finds a case by, beside the rest of its row."""
    findings = list(result.findings)
    if result.blame_finding:
        findings.append(result.blame_finding)
    if result.simulation:
        findings += result.simulation.findings
    parts = [result.reason, result.known_bug, *result.assumed]
    for finding in findings:
        parts += [finding.kind, finding.source, finding.op, finding.hint, finding.message]
    shown = _message(result)
    return " ".join(text.cut(part, 2000) for part in dict.fromkeys(parts) if part not in shown)


def _tries(result: Result) -> list[tuple[str, str]]:
    """Each status and device, unless the row has the only one."""
    tries = list(dict.fromkeys((each.status.value, each.device) for each in result.attempts))
    if tries == [(result.status.value, result.device)]:
        return []
    return tries


def _cause(cause: causes.Cause, index: dict[int, int]) -> dict[str, Any]:
    return {
        "title": text.one_line(f"{cause.label}, {cause.where}", 200),
        "rows": [index[id(case)] for case in cause.cases],
    }


def _timeline(source: ResultsFile, index: dict[int, int]) -> dict[str, Any]:
    run = source.run
    lanes: dict[str, list[Any]] = {device.name: [] for device in run.devices}
    for case in run.cases:
        row = index.get(id(case), case.id)  # the gate keeps one result of a case that ran twice
        for attempt in case.attempts:
            stay = (round(attempt.start, 4), round(attempt.seconds, 4), attempt.status, row)
            lanes.setdefault(attempt.device, []).append(stay)
    for event in run.events:
        lanes.setdefault(event.device, [])
    return {
        "name": source.name,
        "lanes": list(lanes.items()),
        "events": msgspec.to_builtins(run.events),
    }


def _pack(results: Sequence[Result]) -> str:
    return base64.b64encode(zlib.compress(text.to_json(results), 3)).decode()


def _render(
    *, results: Sequence[Result], rows: list[list[Any]], sources: Sequence[ResultsFile], **page: Any
) -> str:
    index = {id(result): number for number, result in enumerate(results)}
    starts = range(0, len(results), _RECORDS_PER_PACK)
    data = {
        "rows": rows,
        "order": list(Category) if page["kind"] != "Run" else [],
        "causes": [_cause(cause, index) for _, found in page["sections"] for cause in found],
        "timelines": [_timeline(source, index) for source in sources],
        "simulations": wording.SIMULATIONS,
        "packSize": _RECORDS_PER_PACK,
        "packs": [_pack(results[start : start + _RECORDS_PER_PACK]) for start in starts],
    }
    helpers = {"wording": wording, "message": causes.message}
    return filled("report.html", data=data, sources=sources, **helpers, **page)


def filled(template: str, **values: Any) -> str:
    """A template of the folder page/, in which every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.reports", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return text.printable(environment.get_template(template).render(text=text, **values))
