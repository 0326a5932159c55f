"""A history in the terminal, and as a page that needs no script."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from harness.history.runs import ACCEPTABLE, RED
from harness.history.summary import History, Topic, name_of
from harness.reports import folder, html
from harness.reports.files import write_file
from harness.reports.terminal import Line, say
from harness.reports.text import plural

_MOST_RED, _MOST_OTHERS, _MOST_LEFT_OUT = 10, 5, 5  # in the terminal


def _red(history: History) -> int:
    return sum(len(summary.red.topics) for summary in history.summaries)


def _headline(history: History) -> str:
    if _red(history):
        return f"{plural(_red(history), 'cause')} red now"
    return "The newest run is incomplete" if history.incomplete else "Nothing red now"


def lines_of(history: History) -> Iterator[Line]:
    left_out = history.left_out
    for summary in history.summaries:
        yield say(summary.title, "bold")
        for section in (summary.red, *summary.others):
            most = _MOST_RED if section is summary.red else _MOST_OTHERS
            if section.topics:
                yield say(f"{section.title}. {section.remark}".strip(), "bold", 2)
            for topic in section.topics[:most]:
                yield say(topic.title, "red" if section is summary.red else "", 4)
                yield from (say(fact, indent=6) for fact in topic.facts)
                if topic.command:
                    yield say(topic.command, indent=6)._replace(prose=False)
            if len(section.topics) > most:
                yield say(f"… and {len(section.topics) - most:,} more", "dim", 4)
        yield say("")
    yield from (say(f"Left out: {why}", "yellow") for why in left_out[:_MOST_LEFT_OUT])
    if len(left_out) > _MOST_LEFT_OUT:
        yield say(f"Left out: {len(left_out) - _MOST_LEFT_OUT:,} more", "yellow")
    yield from (say(f"Incomplete: {why}", "red") for why in history.incomplete[:_MOST_LEFT_OUT])
    yield say(f"{_headline(history)}, {_tally(history)}.", "bold")


def write_page(history: History, place: Path) -> None:
    def link(results: Path | None, case: str = "") -> str:
        """To the run's own page, if it has one."""
        if results is None or results.name != folder.RESULTS.name:
            return ""
        page = results.with_name(folder.PAGE.name)
        if not page.exists():
            return ""
        address = quote(os.fsencode(os.path.relpath(page.resolve(), place.resolve())))
        return f"{address}#case={quote(case, safe='')}" if case else address

    page = html.filled(
        "history.html",
        summaries=history.summaries,
        left_out=history.left_out,
        incomplete=history.incomplete,
        headline=_headline(history),
        tone="bad" if _red(history) or history.incomplete else "passed",
        tally=_tally(history),
        link=link,
        name_of=name_of,
        stripes=_stripes,
        points=_points,
    )
    folder.make_room(place, [folder.PAGE])
    write_file(place / folder.PAGE.name, page.encode())


def _tally(history: History) -> str:
    tally = f"after {plural(sum(len(summary.runs) for summary in history.summaries), 'run')}"
    if history.left_out:
        tally += f", with {len(history.left_out):,} more left out"
    return tally


def _stripes(topic: Topic) -> Iterator[tuple[int, int, str]]:
    """The first run, the number of runs and the colour of each stretch of one state."""
    start = 0
    for state, runs in groupby(topic.states):
        length = len(list(runs))
        if state in (ACCEPTABLE, RED):
            yield start, length, "bad" if state == RED else "passed"
        start += length


def _points(topic: Topic) -> str:
    """In a picture that is one unit wide for each run, and one unit high."""
    low, high = min(topic.curve), max(topic.curve)
    heights = [(high - value) / (high - low) if high > low else 0.5 for value in topic.curve]
    return " ".join(f"{x},{y:.3f} {x + 1},{y:.3f}" for x, y in enumerate(heights))
