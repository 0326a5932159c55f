"""Cost over time: estimated cycles on the simulator, and a kernel's best time on cards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.history.runs import Series

NOTICED = 0.05  # a smaller change of a case's cost is not listed


@dataclass(frozen=True)
class CostStep:
    """A run in which some cases cost clearly more or less than when they last ran."""

    run: int
    before: int  # the run in which `example` last had a cost
    dearer: int  # how many cases
    cheaper: int
    example: str  # the case that moved most
    ratio: float
    weight: float  # how much all of them moved


@dataclass(frozen=True)
class CostHistory:
    overall: NDArray[np.float64]  # for each run; 1 at the start
    steps: list[CostStep]
    moved: list[tuple[str, NDArray[np.float64]]]  # cases with their own curves, most moved first
    new_estimates: list[int]  # runs with another simulator than the run before


def cost_history(series: Series) -> CostHistory | None:
    """Each case is compared with its own last cost, so cases may come and go."""
    ids = list(series.numbers)
    changes = np.zeros((len(series.runs), len(ids)))  # as logarithms
    latest, latest_run = np.zeros(len(ids)), np.zeros(len(ids), np.intp)
    overall, steps, new_estimates = [], [], []
    for number, past in enumerate(series.runs):
        earlier = series.runs[max(number - 1, 0)].run.provenance
        if not series.on_cards and past.run.provenance.simulator != earlier.simulator:
            if latest.any():
                new_estimates.append(number)
            latest[:] = 0
        cases, costs = past.cases[past.costs > 0], past.costs[past.costs > 0]
        compared = latest[cases] > 0
        change = np.log(costs[compared] / latest[cases[compared]])
        changes[number, cases[compared]] = change
        overall.append(change.mean() if len(change) else 0)
        if step := _step(number, changes[number], latest_run, ids):
            steps.append(step)
        latest[cases], latest_run[cases] = costs, number
    if not any(past.costs.any() for past in series.runs):
        return None
    curves = np.exp(changes.cumsum(axis=0))
    order = np.argsort(-abs(np.log(curves[-1])), kind="stable")
    moved = [(ids[case], curves[:, case]) for case in order if abs(curves[-1, case] - 1) > NOTICED]
    return CostHistory(np.exp(np.cumsum(overall)), steps, moved, new_estimates)


def _step(
    run: int, changes: NDArray[np.float64], latest_run: NDArray[np.intp], ids: list[str]
) -> CostStep | None:
    ratios = np.exp(changes)
    dearer, cheaper = ratios > 1 + NOTICED, ratios < 1 - NOTICED
    if not (dearer.any() or cheaper.any()):
        return None
    most = int(abs(changes).argmax())
    weight = float(abs(changes[dearer | cheaper]).sum())
    counts = int(dearer.sum()), int(cheaper.sum())
    return CostStep(run, int(latest_run[most]), *counts, ids[most], ratios[most], weight)
