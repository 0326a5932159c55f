"""What `explain --trace` hands to the front end, and how a terminal shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.reports.terminal import Line, say
from harness.reports.text import plural


@dataclass(frozen=True)
class CostlyWait:
    text: str
    origin: str  # in the kernel; empty if it is not known
    cycles: int
    times: int


@dataclass(frozen=True)
class PipeTrace:
    json: bytes
    cycles: int
    waits: tuple[CostlyWait, ...]  # the costliest first


def lines_of_trace(trace: PipeTrace, file: Path) -> Iterator[Line]:
    yield say(f"An estimate, not a card's time: {trace.cycles:,} cycles", "bold")
    if trace.waits:
        yield say("The waits that cost most on the critical path:")
    for wait in trace.waits:
        amount = f"{wait.cycles:,} cycles in {plural(wait.times, 'wait')}"
        yield say(f"{amount}: {wait.text}", indent=2, label=f"{wait.cycles / trace.cycles:.0%}")
        if wait.origin:
            yield say(wait.origin, "cyan", 10)
    yield say(f"The timeline is in {file}. Open it in Perfetto.")
    yield say("")
