"""The op at fault, and the lowered IR around it."""

import linecache
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from harness import sim
from harness.devices.simulated import LoweredProgram
from harness.execute.buffers import buffers_among
from harness.execute.source_lines import source_lines
from harness.execute.task import Phase
from harness.explain.case_run import CaseRun
from harness.explain.explanation import Listing, Move
from harness.explain.transfers import TransferLog
from harness.goldens import compare
from harness.results import Finding, Kind, Result
from harness.sim.ir import Op
from harness.sim.unsupported import UnsupportedError

_OF_VALUES = (Kind.MISMATCH, Kind.UNWRITTEN_OUTPUT)


def fault(run: CaseRun) -> list[str]:
    """Empty unless blame or the first finding names an op."""
    result = run.result
    finding = _leading(result)
    if finding is None:
        return []
    name = finding.op or "an op"
    if finding is result.blame_finding:
        name = result.tile_op or name
    lines = [f"At fault: {name}, at {finding.source}"]
    place = finding.source.partition(" via ")[0].partition(" and ")[0]
    file, _, number = place.rpartition(":")
    if number.isdigit() and (text := linecache.getline(str(run.context.root / file), int(number))):
        lines.append(f"{number}: {text.strip()}")
    return [*lines, finding.message]


def _leading(result: Result) -> Finding | None:
    if result.blame_finding and result.tile_op and result.blame_finding.source:
        return result.blame_finding
    if result.findings and result.findings[0].op:
        return result.findings[0]
    return None


def of_launches(run: CaseRun) -> list[Listing]:
    """Of the launches that findings are about. If there is none, of each program."""
    launcher, result = run.launcher, run.result
    if not launcher.launched:
        return []
    found: dict[int, list[tuple[str, Finding]]] = defaultdict(list)
    if result.blame_finding and result.blame_finding.ir_lines:
        found[launcher.index_of(result.blame_finding)].append(("at fault", result.blame_finding))
    for finding in result.findings:
        found[launcher.index_of(finding)].append((finding.kind, finding))
    firsts = {each.program.digest: i for i, each in reversed(list(enumerate(launcher.launched)))}
    return [
        _listing(run, index, program, found.get(index, []))
        for index in sorted(found or firsts.values())
        if isinstance(program := launcher.launched[index].program, LoweredProgram)
    ]


def _listing(
    run: CaseRun, index: int, program: LoweredProgram, findings: list[tuple[str, Finding]]
) -> Listing:
    launched = run.launcher.launched
    marks: dict[int, list[str]] = defaultdict(list)
    for label, finding in findings:
        for number in finding.ir_lines:
            marks[number].append(f"{label}: {finding.message}")
    element, moves = "", list[Move]()
    wrong = [finding.buffer for _, finding in findings if finding.kind in _OF_VALUES]
    # The store of a wrong element is seldom at fault, so it is only the last resort.
    if wrong and wrong[0] in run.launcher.expected and not run.result.tile_op:
        element, moves = _moves_to_first_wrong(run, index, program, wrong[0])
    for move in moves:
        if move.wrote_it and not marks[move.line]:
            marks[move.line].append(f"wrote {element}, the first wrong element")
    title = ""
    if len(launched) > 1:
        title = f"Launch {index + 1}: {program.lowered.entry}"
    return Listing(
        title=title,
        lines=dict(_lines_in_use(program)),
        origins=source_lines(run.context, launched[index]),
        marks=dict(marks),
        element=element,
        moves=tuple(moves),
    )


def _moves_to_first_wrong(
    run: CaseRun, index: int, program: LoweredProgram, name: str
) -> tuple[str, list[Move]]:
    launcher, log = run.launcher, TransferLog()
    args = launcher.arguments_before(index)
    run.context.enter(Phase.RUN)
    program.simulate(args, launcher.launched[index].launch.grid, log)
    [buffer] = [each for each in buffers_among(args) if each.operand.name == name]
    tolerance = launcher.launched[-1].launch.tolerances[name]
    wrong = ~tolerance.accepts(buffer.operand.masked(buffer.data), launcher.expected[name])
    if not wrong.any():
        return "", []
    byte = int(np.argmax(wrong)) * buffer.data.itemsize
    return compare.element(name, compare.first_places(wrong)[0]), list(log.moves_to(name, byte))


def _lines_in_use(program: LoweredProgram) -> Iterator[tuple[int, str]]:
    """ptoas keeps every function of a file, and some of its templates."""
    lowered = program.lowered
    lines = lowered.text.splitlines()
    entries = sim.load(lowered.text, lowered.entry, program.target).entries
    if not entries:
        yield from enumerate(lines, 1)
    starts: set[int] = set()
    for entry in entries:
        _add_with_callees(entry, starts)
    for start in sorted(starts):
        head = lines[start - 1]
        end = head[: len(head) - len(head.lstrip())] + "}"
        for number, line in enumerate(lines[start - 1 :], start):
            yield number, line
            if line.startswith(end):
                break


def _add_with_callees(function: Op, starts: set[int]) -> None:
    if function.line not in starts:
        starts.add(function.line)
        for op in function.walk():
            if "callee" in op.attributes:
                with suppress(UnsupportedError):  # it has no body
                    _add_with_callees(op.callee, starts)
