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
from harness.history.runs import ACCEPTABLE, NOT_JUDGED, RED, PastRun, Series, read_series
from harness.reports import causes, wording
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
class HistorySection:
    title: str
    topics: list[Topic]
    remark: str = ""


@dataclass(frozen=True)
class SeriesSummary:
    title: str
    runs: list[PastRun]
    red: HistorySection
    others: list[HistorySection]


@dataclass(frozen=True)
class History:
    summaries: list[SeriesSummary]
    left_out: list[str]  # why, for each file
    incomplete: list[str]  # newest runs that may hide something red


def history_of(paths: Sequence[Path]) -> History:
    series, left_out, unjudged = read_series(paths)
    newest = [each.runs[-1] for each in series]
    newest += [past for past in unjudged if _is_newest(past, series)]
    incomplete = [f"{name_of(past)}: {past.incomplete}" for past in newest if past.incomplete]
    return History([_summary(each) for each in series], left_out, incomplete)


def _is_newest(past: PastRun, series: Sequence[Series]) -> bool:
    """A run that found no device may not know its architecture."""
    kind = past.run.provenance.arch, not wording.is_simulated(past.run)
    alike = [each for each in series if (each.arch, each.on_cards) == kind] or series
    started = past.run.provenance.started
    return all(each.runs[-1].run.provenance.started <= started for each in alike)


def _summary(series: Series) -> SeriesSummary:
    runs, states = series.runs, states_of(series)
    periods, unsteady = red_periods(series, states), unsteady_cases(series, states)
    now = [each for each in periods if each.ended is None]
    now.sort(key=lambda each: (-each.last, -each.first, -len(each.cases)))
    ids = {case.id for case in unsteady}
    ended = [p for p in periods if p.ended is not None and any(c.id not in ids for c in p.cases)]
    others = [
        HistorySection("Cases that come and go", [_unsteady(series, each) for each in unsteady]),
        *_cost_sections(series, cost_history(series)),
        HistorySection("Red earlier", [_period(runs, each) for each in reversed(ended)]),
    ]
    where = "on NPUs" if series.on_cards else "simulated, not a hardware result"
    title = (
        f"{series.arch}, {where}: {plural(len(runs), 'run')}, {_day(runs[0])} to {_day(runs[-1])}"
    )
    red = HistorySection("Red now", [_period(runs, each) for each in now])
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
        if period.already_red is not None:
            since = name_of(runs[period.already_red])
            facts.append(f"Its cases were red before that, for another cause, since {since}.")
        facts.append(f"Not yet red in {name_of(runs[period.before])}.")
        facts += _differences(runs[period.before], first)
    if period.ended is not None:
        gone = "Its cases no longer exist in" if period.removed else "Gone in"
        facts.append(f"{gone} {name_of(runs[period.ended])}.")
        if not period.removed and _same_inputs(runs[period.last], runs[period.ended]):
            facts.append("It went with no change of commit or toolchain, so it may come back.")
    elif period.last < len(runs) - 1:
        facts.append(f"Its cases have not been judged since {name_of(runs[period.last])}.")
    states = [NOT_JUDGED] * len(runs)
    states[period.first : period.last + 1] = [RED] * (period.last + 1 - period.first)
    command = ""
    if period.ended is not None:
        states[period.ended] = ACCEPTABLE
    if period.before is not None and period.turned_red:
        states[period.before] = ACCEPTABLE
        if period.ended is None:
            [turned] = causes.of_run(period.turned_red)
            command = _bisect(turned.lead.id, runs[period.before], first)
    return Topic(period.cause, facts, cause.lead.id, runs[period.last].path, command, states)


def _differences(old: PastRun, new: PastRun) -> Iterator[str]:
    was, now = old.run.provenance, new.run.provenance
    if was.toolchain != now.toolchain:
        toolchains = [f"ptoas {each.compiler} ({each.toolchain[:12]})" for each in (was, now)]
        yield f"The toolchain changed from {' to '.join(toolchains)}."
    if _other_harness(old, new):
        yield "The version of pto-harness changed."
    elif _same_inputs(old, new):
        yield "The commit and the toolchain stayed the same."


def _other_harness(old: PastRun, new: PastRun) -> bool:
    was, now = old.run.provenance, new.run.provenance
    return (was.harness, was.simulator) != (now.harness, now.simulator)


def _same_inputs(old: PastRun, new: PastRun) -> bool:
    was, now = old.run.provenance, new.run.provenance
    if not was.commit or was.dirty or now.dirty or _other_harness(old, new):
        return False
    return (was.commit, was.toolchain) == (now.commit, now.toolchain)


def _bisect(case: str, good: PastRun, bad: PastRun) -> str:
    was, now = good.run.provenance, bad.run.provenance
    if not (was.commit and now.commit) or was.commit == now.commit:
        return ""
    ends = ["--good", was.commit[:12], "--bad", now.commit[:12]]
    device = ["--device", "sim"] if wording.is_simulated(bad.run) else []
    return shlex.join(["pto-harness", "bisect", case, "--arch", now.arch, *ends, *device])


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


def _cost_sections(series: Series, costs: CostHistory | None) -> Iterator[HistorySection]:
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
        facts.append(f"That case last had a cost in {name_of(runs[step.before])}.")
        facts += _differences(runs[step.before], runs[step.run])
        topics.append(Topic(name_of(runs[step.run]), facts, step.example, runs[step.run].path))
    yield HistorySection(f"{measure} over time", topics, remark)
    moved = [
        Topic(case, [f"{_percent(curve[-1])} since its first run."], curve=curve.tolist())
        for case, curve in costs.moved
    ]
    yield HistorySection(f"{measure}: the cases that moved most", moved)


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+,.1%}"
