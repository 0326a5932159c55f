"""A run while it lasts: a lane per device on a terminal, plain lines in a log."""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from harness.reports import causes, wording
from harness.reports.terminal import style_of
from harness.reports.text import duration, one_line, plural
from harness.results import DeviceEvent, DeviceInfo, Result, Status

_MOST_LINES = 20  # of failures, and of device events; the summary covers the rest
_LOG_SECONDS = 10.0


@dataclass
class _Lane:
    case: str = ""
    since: float = 0.0
    done: int = 0
    state: str = "idle"  # shown while it has no case


class Display(ABC):
    """On a terminal, what `_draw` gives stays below the printed lines until the block ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                # The terminal's echo of Ctrl-C must not wrap the last line, or one would stay.
                get_renderable=lambda: Constrain(self._draw(), self._console.width - 3),
                transient=True,
                redirect_stdout=False,  # forked workers would inherit the proxies
                redirect_stderr=False,
            )
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()
            self._live = None  # so that later notes are printed

    def _print(self, text: Text) -> None:
        # rich exits on a closed pipe, as after `| head`. That would end a device's thread.
        with suppress(OSError, SystemExit):
            self._console.print(text, soft_wrap=True)

    @abstractmethod
    def _draw(self) -> RenderableType: ...


class Progress(Display):
    """Thread-safe. A call only counts; the display's own thread draws."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._lock = threading.Lock()  # never held while printing: the display takes it to draw
        self._lanes: dict[str, _Lane] = {}
        self._counts: Counter[Status] = Counter()
        self._printed: Counter[str] = Counter()
        self._total = 0
        self._note = ""
        self._began = self._logged = time.monotonic()

    def begin(self, total: int, devices: Sequence[DeviceInfo]) -> None:
        with self._lock:
            self._total, self._note = total, ""
            for device in devices:
                self._lanes.setdefault(device.name, _Lane())
        where = f" on {wording.fleet(devices)}" if devices else ""
        self._print(Text(one_line(f"Running {plural(total, 'case')}{where}"), "bold"))

    def started(self, device: str, case_id: str) -> None:
        with self._lock:
            lane = self._lanes.setdefault(device, _Lane())
            lane.case, lane.since, lane.state = case_id, time.monotonic(), "idle"
            self._note = ""

    def finished(self, result: Result) -> None:
        now = time.monotonic()
        with self._lock:
            self._counts[result.status] += 1
            for device in {result.device, *(attempt.device for attempt in result.attempts)}:
                if lane := self._lanes.get(device):
                    lane.done += 1
                    lane.case = "" if lane.case == result.id else lane.case
            if due := not self._live and now - self._logged >= _LOG_SECONDS:
                self._logged = now
        if not result.status.acceptable and result.status is not Status.NOT_RUN:
            label = (one_line(causes.label(result)), "red")
            self._print_few("failures", Text.assemble(label, "  ", one_line(result.id)))
        if due:
            self._print(self._tally())

    def event(self, event: DeviceEvent) -> None:
        with self._lock:
            lane = self._lanes.setdefault(event.device, _Lane())
            lane.state = event.kind
            if event.kind in ("quarantine", "lost"):
                lane.case = ""
        self._print_few("device events", Text(one_line(wording.event_line(event)), "yellow"))

    def note(self, text: str) -> None:
        self._note = one_line(text)
        if not self._live:
            self._print(Text(self._note))

    def _print_few(self, topic: str, text: Text) -> None:
        with self._lock:
            self._printed[topic] += 1
            count = self._printed[topic]
        if count <= _MOST_LINES:
            self._print(text)
        elif count == _MOST_LINES + 1:
            self._print(Text(f"More {topic} follow in the summary.", "dim"))

    def _tally(self) -> Text:
        with self._lock:
            counts = self._counts.copy()
        parts = [Text(f"{counts[s]:,} {s}", style_of(s)) for s in Status if counts[s]]
        elapsed = duration(time.monotonic() - self._began)
        return Text(", ").join([Text(f"{counts.total():,}/{self._total:,} in {elapsed}"), *parts])

    def _draw(self) -> RenderableType:
        with self._lock:
            lanes = {name: replace(lane) for name, lane in self._lanes.items()}
            done = self._counts.total()
        parts: list[RenderableType] = [Text(self._note, "dim")] if self._note else []
        if self._total:
            head = Table.grid(Column(), Column(no_wrap=True), padding=(0, 1))
            head.add_row(ProgressBar(self._total, done, width=24), self._tally())
            parts += [head, _lanes(lanes)]
        return Group(*parts)


def _lanes(lanes: dict[str, _Lane]) -> Table:
    table = Table.grid(
        Column(style="bold", no_wrap=True),
        Column(justify="right", style="dim", no_wrap=True),
        Column(justify="right", min_width=7, no_wrap=True),
        Column(no_wrap=True, ratio=1),
        padding=(0, 2),
        expand=True,
    )
    now = time.monotonic()
    for name, lane in lanes.items():
        held = Text(duration(now - lane.since) if lane.case else "", "dim")
        state = Text(lane.state, "dim" if lane.state == "idle" else "yellow")
        doing = Text(one_line(lane.case)) if lane.case else state
        table.add_row(Text(one_line(name)), f"{lane.done:,} done", held, doing)
    return table
