"""JUnit XML, in the dialect that pytest writes and CI servers read."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.reports import causes, wording
from harness.reports.terminal import failure_text
from harness.reports.text import listed, one_line, printable
from harness.reports.verdict import GateVerdict, JudgedCase
from harness.results import Result, Run, Status


def of_run(run: Run) -> str:
    cases = list(map(_case, run.cases))
    if run.problem or run.interrupted or run.exit_code == 125:  # or a server would show green
        whole = Element("testcase", classname="pto-harness", name="run", time="0")
        _outcome(whole, "error", "run", run.problem or wording.headline(run), run.problem)
        cases.append(whole)
    mark = " (simulated)" if wording.is_simulated(run) else ""
    mark = " (compile only)" if run.provenance.compile_only else mark
    properties = {
        "evidence": wording.evidence(run),
        "commit": run.provenance.commit,
        "compiler": run.provenance.compiler,
    }
    if selection := wording.filters(run.provenance):
        properties["narrowed"] = selection
    return _document([_suite(f"pto-harness{mark}", cases, run.seconds, properties)])


def of_verdict(verdict: GateVerdict) -> str:
    mark = " (simulated)" if verdict.simulated else ""
    whole = Element("testcase", classname="pto-harness", name="gate", time="0")
    if not verdict.go:
        reasons = [f"{point.text}\n  {listed(point.items, 20)}" for point in verdict.reasons]
        _outcome(whole, "failure", "no-go", verdict.reasons[0].text, "\n".join(reasons))
    notes = [f"{point.text}\n  {listed(point.items, 20)}" for point in verdict.notes]
    SubElement(whole, "system-out").text = printable("\n".join([verdict.evidence, *notes]))
    suites = [_suite(f"pto-harness gate{mark}", [whole], 0, {"evidence": verdict.evidence})]
    for arch in sorted({entry.arch for entry in verdict.entries}):
        entries = [entry for entry in verdict.entries if entry.arch == arch]
        seconds = sum(entry.result.seconds for entry in entries)
        suites.append(_suite(f"{arch}{mark}", list(_entries(entries)), seconds, {}))
    return _document(suites)


def _entries(entries: Iterable[JudgedCase]) -> Iterator[Element]:
    for entry in entries:
        case = _case(entry.result) if entry.category.acceptable else _blank(entry.result)
        # Servers merge the cases of all suites by class and name.
        case.set("classname", f"{one_line(entry.arch)}.{case.get('classname')}")
        if entry.waiver:
            _outcome(case, "skipped", "waived", f"{entry.category}, waived: {entry.waiver}")
        elif entry.blocks:
            why = causes.message(entry.result)
            if entry.result.status.acceptable or not why:
                why = entry.full_remark
            message = f"{entry.category}: {why}"
            text = f"{entry.full_remark}\n{failure_text(entry.result)}".strip()
            _outcome(case, "failure", entry.category, message, text)
        yield case


def _blank(result: Result) -> Element:
    file, _, name = printable(result.id).partition("::")
    classname = file.removesuffix(".py").replace("/", ".")
    return Element("testcase", classname=classname, name=name or file, time=f"{result.seconds:.3f}")


def _case(result: Result) -> Element:
    case = _blank(result)
    if not result.status.acceptable:
        tag = "failure" if result.status in (Status.FAILED, Status.FLAKY) else "error"
        message = causes.message(result) or result.status
        _outcome(case, tag, causes.label(result), message, failure_text(result))
    elif result.status is Status.CLEAN:
        why = result.reason or "no finding, and no reference"
        _outcome(case, "skipped", result.status, f"clean: {why}", "\n".join(result.assumed))
    elif result.status is not Status.PASSED:
        why = "left out by --changed" if result.unchanged else result.reason
        _outcome(case, "skipped", result.status, f"{result.status}: {why}")
    if wording.is_recorded(result):
        SubElement(case, "system-out").text = one_line(f"golden {result.golden_origin}")
    return case


def _outcome(case: Element, tag: str, kind: str, message: str, text: str = "") -> None:
    SubElement(case, tag, type=one_line(kind), message=one_line(message)).text = printable(text)


def _suite(name: str, cases: list[Element], seconds: float, properties: dict[str, str]) -> Element:
    suite = Element("testsuite", name=one_line(name), tests=str(len(cases)), time=f"{seconds:.3f}")
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(sum(case.find(tag) is not None for case in cases)))
    if properties:
        holder = SubElement(suite, "properties")
        for key, value in properties.items():
            SubElement(holder, "property", name=key, value=one_line(value))
    suite.extend(cases)
    return suite


def _document(suites: list[Element]) -> str:
    root = Element("testsuites", name="pto-harness")
    root.extend(suites)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
