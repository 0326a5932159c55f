"""An explanation on a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from harness.explain.explanation import Explanation
from harness.reports.terminal import Line, failure_text, say
from harness.reports.text import one_line, printable


def lines_of(explanation: Explanation) -> Iterator[Line]:
    """The IR first and the verdict last, where a terminal leaves the reader."""
    yield from _listing(explanation)
    if element := explanation.element:
        moved = "Transfers that wrote" if explanation.moves else "No transfer wrote"
        yield say(f"{moved} {element}, the first wrong element", "bold")
        for move in explanation.moves:
            label = "wrote" if move.wrote_it else "before"
            origin = explanation.origins.get(move.line)
            yield say(f"line {move.line}, {move.text}", "" if move.wrote_it else "dim", 2, label)
            if origin:
                yield say(origin, "cyan", 10)
        yield say("")
    for text in failure_text(explanation.result).splitlines():
        yield Line(Text(text), prose=False)
    level = explanation.result.level
    where = f", at the {level} level" if level else ""
    yield say(f"Simulated, not a hardware result{where}.", "yellow")


def _listing(explanation: Explanation) -> Iterator[Line]:
    marks: dict[int, list[str]] = defaultdict(list)
    for finding in explanation.result.findings:
        for number in finding.ir_lines:
            marks[number].append(f"{finding.kind}: {finding.message}")
    for move in explanation.moves:
        if move.wrote_it and not marks[move.line]:
            marks[move.line].append(f"wrote {explanation.element}, the first wrong element")
    last_origin = ""
    for number, text in enumerate(explanation.ir.splitlines(), 1):
        indent = " " * (len(text) - len(text.lstrip()) + 8)
        origin = explanation.origins.get(number, last_origin)
        if origin != last_origin and not text.lstrip().startswith(("func.func", "module")):
            yield Line(Text(f"{indent}// {one_line(origin)}", "cyan"), prose=False)
            last_origin = origin
        gutter = (f"{'>' if number in marks else ' '}{number:>5}  ", "dim")
        style = "bold red" if number in marks else ""
        yield Line(Text.assemble(gutter, (printable(text), style)), prose=False)
        for mark in marks.get(number, ()):
            yield Line(Text(f"{indent}^ {one_line(mark, 2000)}", "red"), prose=False)
    if explanation.ir:
        yield say("")
