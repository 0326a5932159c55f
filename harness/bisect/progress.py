"""A bisect while it lasts: a row for each commit on a terminal, plain lines in a log."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from harness.bisect.search import Mark
from harness.reports import wording
from harness.reports.progress import Display
from harness.reports.text import duration, one_line, plural
from harness.results import DeviceEvent

_LOG_SECONDS = 60.0
_STYLES = {"good": "green", "bad": "red", "skip": "yellow"}


class _Row(NamedTuple):
    state: str
    since: float
    detail: str = ""


class BisectProgress(Display):
    """Each commit is told of by one thread, so the rows need no lock."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._rows: dict[str, _Row] = {}
        self._logged = time.monotonic()

    def round(self, number: int, commits: Sequence[str], suspects: int) -> None:
        self._rows = dict.fromkeys(commits, _Row("checking out", time.monotonic()))
        ends = ", with both ends" if number == 1 else ""
        trying = f"trying {plural(len(commits), 'commit')}{ends}"
        self._print(Text(f"Round {number}: {plural(suspects, 'suspect')}, {trying}", "bold"))

    def doing(self, commit: str, state: str, detail: str = "") -> None:
        row, now = self._rows[commit], time.monotonic()
        row = self._rows[commit] = _Row(state, row.since if row.state == state else now, detail)
        if not self._live and now - max(self._logged, row.since) >= _LOG_SECONDS:
            self._logged = now
            said = f"  {commit[:12]}  {state} for {duration(now - row.since)}: {detail}"
            self._print(Text(one_line(said.removesuffix(": "), 200)))

    def finished(self, commit: str, outcome: str) -> None:
        self._rows.pop(commit, None)
        style = next((style for word, style in _STYLES.items() if outcome.startswith(word)), "dim")
        self._print(Text.assemble(f"  {commit[:12]}  ", (one_line(outcome, 200), style)))

    def marked(self, commit: str, marks: Sequence[Mark], skipped: Sequence[str]) -> None:
        counts = Counter(marks)
        words = {Mark.BAD: "bad", Mark.GOOD: "good", Mark.SKIP: "skipped"}
        parts = [
            word if len(counts) == 1 else f"{word} in {plural(counts[mark], 'case')}"
            for mark, word in words.items()
            if counts[mark]
        ]
        self.finished(commit, ": ".join([", ".join(parts), *skipped[:1]]))

    def started(self, device: str, case_id: str) -> None: ...

    def note(self, text: str) -> None: ...

    def event(self, event: DeviceEvent) -> None:
        if event.kind != "restart":  # each hang brings one
            self._print(Text(one_line(wording.event_line(event)), "yellow"))

    def _draw(self) -> RenderableType:
        fixed = [Column(no_wrap=True), Column(no_wrap=True), Column(justify="right", style="dim")]
        rest = Column(no_wrap=True, ratio=1, style="dim")
        table, now = Table.grid(*fixed, rest, padding=(0, 2), expand=True), time.monotonic()
        for commit, row in self._rows.copy().items():
            detail = Text(one_line(row.detail.rpartition("\r")[2]))
            table.add_row(f"  {commit[:12]}", row.state, duration(now - row.since), detail)
        return table
