"""An explanation on a terminal."""

from collections.abc import Iterator

from rich.text import Text

from harness.explain.explanation import ExplainRequest, Explanation, Listing
from harness.explain.waits import lines_of_trace
from harness.reports.terminal import Line, failure_text, say
from harness.reports.text import one_line, printable


def lines_of(explanation: Explanation, request: ExplainRequest) -> Iterator[Line]:
    """The op at fault first, and the verdict last, where a terminal leaves the reader."""
    result = explanation.result
    if explanation.fault:
        yield say(explanation.fault[0], "bold red")
        yield from (say(line, indent=2) for line in explanation.fault[1:])
        yield say("")
    for listing in explanation.listings:
        yield from _listing(listing)
        yield from _moves(listing)
    yield from _verbatim("The kernel printed:", explanation.printed)
    title, _, values = explanation.values.partition("\n")
    yield from _verbatim(title, values)
    if explanation.trace and request.trace:
        yield from lines_of_trace(explanation.trace, request.trace)
    for text in failure_text(result).splitlines():
        yield Line(Text(text), prose=False)
    if result.tolerance_used:
        yield say(f"It used {result.tolerance_used:.0%} of its tolerance, {result.tolerance}.")
    yield from map(say, explanation.notes)
    where = f", at the {result.level} level" if result.level else ""
    yield say(f"Simulated, not a hardware result{where}.", "yellow")


def _verbatim(title: str, text: str) -> Iterator[Line]:
    if text:
        yield say(title, "bold")
        yield from (Line(Text(line), prose=False) for line in printable(text).splitlines())
        yield say("")


def _listing(listing: Listing) -> Iterator[Line]:
    if listing.title:
        yield say(listing.title, "bold")
    last_origin = ""
    for number, text in listing.lines.items():
        indent = " " * (len(text) - len(text.lstrip()) + 8)
        origin, marks = listing.origins.get(number, last_origin), listing.marks.get(number, ())
        if origin != last_origin:
            yield Line(Text(f"{indent}// {one_line(origin)}", "cyan"), prose=False)
            last_origin = origin
        gutter = (f"{'>' if marks else ' '}{number:>5}  ", "dim")
        style = "bold red" if marks else ""
        yield Line(Text.assemble(gutter, (printable(text), style)), prose=False)
        for mark in marks:
            yield Line(Text(f"{indent}^ {one_line(mark, 2000)}", "red"), prose=False)
    yield say("")


def _moves(listing: Listing) -> Iterator[Line]:
    if not listing.element:
        return
    moved = "Transfers that wrote" if listing.moves else "No transfer wrote"
    yield say(f"{moved} {listing.element}, the first wrong element", "bold")
    for move in listing.moves:
        label = "wrote" if move.wrote_it else "before"
        yield say(f"line {move.line}, {move.text}", "" if move.wrote_it else "dim", 2, label)
        if origin := listing.origins.get(move.line):
            yield say(origin, "cyan", 10)
    yield say("")
