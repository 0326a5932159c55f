"""For how long each cause was red, and which cases come and go."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.history.runs import ACCEPTABLE, NOT_JUDGED, RED, PastRun, Series
from harness.reports import wording
from harness.results import Result


@dataclass
class RedPeriod:
    """Runs in a row in which one cause was red. A run that judged none of its cases is no break."""

    cause: str
    first: int  # runs are counted from 0
    last: int
    cases: list[Result]  # in the last of them
    before: int | None  # the last earlier run that judged one of its first cases
    turned_red: list[Result]  # those of its first cases that were not red in `before`
    already_red: int | None  # if there are none: since which run they were, for another cause
    ended: int | None = None  # the run that showed the cause gone
    removed: bool = False  # it ended because its cases no longer exist


@dataclass(frozen=True)
class UnsteadyCase:
    id: str
    states: NDArray[np.int8]  # in each run
    cards: list[tuple[str, int, int]]  # each on which it failed, with its failures and attempts
    other_cards: int  # on which it never failed


def states_of(series: Series) -> NDArray[np.int8]:
    """By run and case."""
    states = np.full((len(series.runs), len(series.numbers)), NOT_JUDGED, np.int8)
    for row, past in zip(states, series.runs, strict=True):
        row[past.cases] = past.states
    return states


def red_periods(series: Series, states: NDArray[np.int8]) -> list[RedPeriod]:
    periods, ids = [], list(series.numbers)
    # Each period that has not ended, with the cases whose last verdict was its cause.
    going_on: dict[str, tuple[RedPeriod, set[int]]] = {}
    for number, past in enumerate(series.runs):
        by_cause = defaultdict(list)
        for case in past.run.cases:
            by_cause[case.cause].append(case)
        for cause, (period, red) in list(going_on.items()):
            red -= {case for case in red if states[number, case] != NOT_JUDGED}
            removed = _removed(red, series.runs[period.last], past, ids) if red else set()
            red -= removed
            if not red and cause not in by_cause:
                period.ended = number
                period.removed = any("::" in ids[case] for case in removed)
                del going_on[cause]
        for cause, cases in by_cause.items():
            columns = [series.numbers[case.id] for case in cases]
            if cause not in going_on:
                periods.append(_new_period(cause, cases, states[:number, columns]))
                going_on[cause] = periods[-1], set()
            period, red = going_on[cause]
            period.last, period.cases = number, cases
            red.update(columns)
    return periods


def _new_period(cause: str, cases: list[Result], earlier: NDArray[np.int8]) -> RedPeriod:
    """`earlier` has the states of `cases` in all earlier runs."""
    first, judged = len(earlier), np.flatnonzero(earlier.any(axis=1))
    if not len(judged):
        return RedPeriod(cause, first, first, cases, None, [], None)
    before = int(judged[-1])
    turned = [case for case, was in zip(cases, earlier[before], strict=True) if was == ACCEPTABLE]
    already = None
    if not turned:
        states = earlier[:, earlier[before] == RED]
        sound, red = (np.flatnonzero((states == each).any(axis=1)) for each in (ACCEPTABLE, RED))
        already = int(red[red > sound.max(initial=-1)][0])
    return RedPeriod(cause, first, first, cases, before, turned, already)


def _removed(cases: set[int], earlier: PastRun, later: PastRun, ids: list[str]) -> set[int]:
    """Those that no longer exist. A file that does not load stands in for its cases."""
    listed = {ids[case] for case in later.cases}
    files = {case_id.partition("::")[0] for case_id in listed}
    selections = "", wording.filters(earlier.run.provenance)
    lists_all = (
        not (later.run.interrupted or later.run.problem)
        and wording.filters(later.run.provenance) in selections
        and np.isin(earlier.cases, later.cases).any()  # or it may be of another project
    )
    return {
        case
        for case in cases
        if listed.isdisjoint({ids[case], ids[case].partition("::")[0]})
        and (lists_all or ids[case] in files)
    }


def unsteady_cases(series: Series, states: NDArray[np.int8]) -> list[UnsteadyCase]:
    """Those that turned red again after a recovery, or that passed and failed in one run."""
    within_a_run = set().union(*(past.unsteady for past in series.runs))
    ids, found = list(series.numbers), {}
    for case in within_a_run.union(map(int, np.flatnonzero((states == RED).any(axis=0)))):
        verdicts = states[states[:, case] != NOT_JUDGED, case]
        turned_red = np.count_nonzero(np.diff(verdicts, prepend=ACCEPTABLE) > 0)
        if turned_red > 1 or case in within_a_run:
            found[case] = turned_red + sum(case in past.unsteady for past in series.runs)
    cards = defaultdict(list)
    for (case, card), attempts in series.attempts.items():
        if case in found:
            cards[case].append((card, series.failures[case, card], attempts))
    return [
        UnsteadyCase(ids[case], states[:, case], *_failing_and_others(cards[case]))
        for case in sorted(found, key=lambda case: (-found[case], ids[case]))
    ]


def _failing_and_others(
    cards: list[tuple[str, int, int]],
) -> tuple[list[tuple[str, int, int]], int]:
    failing = sorted((card for card in cards if card[1]), key=lambda card: (-card[1], card[0]))
    return failing, len(cards) - len(failing)
