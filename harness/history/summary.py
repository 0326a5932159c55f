"""The sentences of a history, which the terminal and the page both show."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.history.costs import NOTICED, CostHistory, cost_history
from harness.history.failures import (
    RedPeriod,
    UnsteadyCase,
    red_periods,
    states_of,
    unsteady_cases,
)
from harness.history.runs import ACCEPTABLE, NOT_JUDGED, RED, PastRun, Series
from harness.reports import causes
from harness.reports.text import listed, plural


@dataclass(frozen=True)
class Topic:
    title: str
    facts: list[str]
    case: str = ""  # an example, with the results that have it
    results: Path | None = None
    command: str = ""
    states: Sequence[int] = field(default_factory=list)  # in each run
    curve: Sequence[float] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    title: str
    topics: list[Topic]
    remark: str = ""


@dataclass(frozen=True)
class SeriesSummary:
    title: str
    runs: list[PastRun]
    red: Section
    others: list[Section]


def summary_of(series: Series) -> SeriesSummary:
    runs, states = series.runs, states_of(series)
    periods, unsteady = red_periods(series, states), unsteady_cases(series, states)
    now = [each for each in periods if each.ended is None]
    now.sort(key=lambda each: (-each.last, -each.first, -len(each.cases)))
    ids = {case.id for case in unsteady}
    ended = [p for p in periods if p.ended is not None and any(c.id not in ids for c in p.cases)]
    others = [
        Section("Cases that come and go", [_unsteady(series, each) for each in unsteady]),
        *_cost_sections(series, cost_history(series)),
        Section("Red earlier", [_period(runs, each) for each in reversed(ended)]),
    ]
    where = "on NPUs" if series.on_cards else "simulated, not a hardware result"
    title = (
        f"{series.arch}, {where}: {plural(len(runs), 'run')}, {_day(runs[0])} to {_day(runs[-1])}"
    )
    red = Section("Red now", [_period(runs, each) for each in now])
    return SeriesSummary(title, runs, red, [each for each in others if each.topics])


def name_of(past: PastRun) -> str:
    about = past.run.provenance
    commit = f"commit {about.commit[:12]}" if about.commit else "no commit"
    if about.dirty:
        commit += " with changes"
    return f"{past.path} ({about.started}, {commit})"


def _day(past: PastRun) -> str:
    return past.run.provenance.started[:10]


def _period(runs: list[PastRun], period: RedPeriod) -> Topic:
    [cause], first = causes.of_run(period.cases), runs[period.first]
    facts = [f"{cause.where}. Red since {name_of(first)}."]
    if period.before is None:
        facts.append("No earlier run judged these cases.")
    else:
        facts.append(f"Not yet in {name_of(runs[period.before])}.")
        facts += _differences(runs[period.before], first)
    if period.ended is not None:
        facts.append(f"Gone in {name_of(runs[period.ended])}.")
    elif period.last < len(runs) - 1:
        facts.append(f"Its cases have not been judged since {name_of(runs[period.last])}.")
    states = [NOT_JUDGED] * len(runs)
    states[period.first : period.last + 1] = [RED] * (period.last + 1 - period.first)
    for number in (period.before, period.ended):
        if number is not None:
            states[number] = ACCEPTABLE
    command = ""
    if period.ended is None and period.before is not None:
        command = _bisect(cause.lead.id, runs[period.before], first)
    return Topic(period.cause, facts, cause.lead.id, runs[period.last].path, command, states)


def _differences(old: PastRun, new: PastRun) -> Iterator[str]:
    was, now = old.run.provenance, new.run.provenance
    if was.toolchain != now.toolchain:
        toolchains = [f"ptoas {each.compiler} ({each.toolchain[:12]})" for each in (was, now)]
        yield f"The toolchain changed from {' to '.join(toolchains)}."
    elif was.commit and was.commit == now.commit and not (was.dirty or now.dirty):
        yield "The commit and the toolchain stayed the same."


def _bisect(case: str, good: PastRun, bad: PastRun) -> str:
    was, now = good.run.provenance, bad.run.provenance
    if not (was.commit and now.commit) or was.commit == now.commit:
        return ""
    ends = ["--good", was.commit[:12], "--bad", now.commit[:12]]
    return shlex.join(["pto-harness", "bisect", case, "--arch", now.arch, *ends])


def _unsteady(series: Series, case: UnsteadyCase) -> Topic:
    red, number = np.flatnonzero(case.states == RED), series.numbers[case.id]
    mixed = [past for past in series.runs if number in past.unsteady]
    facts = [f"Red in {len(red):,} of {plural(int(np.count_nonzero(case.states)), 'run')}."]
    if mixed:
        facts.append(f"Passed and failed within {plural(len(mixed), 'run')}.")
    if case.cards:
        cards = [f"{card} ({failed:,} of {tried:,})" for card, failed, tried in case.cards]
        facts.append(f"Failed on {listed(cards, 8)}.")
        if case.other_cards:
            facts.append(f"Never failed on {plural(case.other_cards, 'other card')}.")
    example = series.runs[red[-1]] if len(red) else mixed[-1]
    return Topic(case.id, facts, case.id, example.path, states=case.states.tolist())


def _cost_sections(series: Series, costs: CostHistory | None) -> Iterator[Section]:
    if costs is None:
        return
    runs = series.runs
    measure, remark = "Estimated cycles", "An estimate from the simulator. It is not an NPU's time."
    if series.on_cards:
        measure, remark = "Kernel time", "Each case's best time in a run."
    facts = [f"{_percent(costs.overall[-1])} since the first run, as a geometric mean."]
    facts += [
        f"The simulator changed in {name_of(runs[number])}. That step is not counted."
        for number in costs.new_estimates[-3:]
    ]
    topics = [Topic("All cases", facts, curve=costs.overall.tolist())]
    for step in sorted(costs.steps, key=lambda step: -step.weight):
        counts = (
            f"{plural(step.dearer, 'case')} cost over {NOTICED:.0%} more, {step.cheaper:,} less"
        )
        facts = [f"{counts}. Most: {step.example}, {_percent(step.ratio)}."]
        facts += _differences(runs[step.run - 1], runs[step.run])
        topics.append(Topic(name_of(runs[step.run]), facts, step.example, runs[step.run].path))
    yield Section(f"{measure} over time", topics, remark)
    moved = [
        Topic(case, [f"{_percent(curve[-1])} since its first run."], curve=curve.tolist())
        for case, curve in costs.moved
    ]
    yield Section(f"{measure}: the cases that moved most", moved)


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+,.1%}"
