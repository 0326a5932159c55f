"""The policy's limits on a kernel's time and on its cost."""

from collections.abc import Iterator

from harness.gate import categories, costs
from harness.gate.case_results import Key
from harness.gate.changes import Changes
from harness.gate.policy import CostLimits
from harness.gate.submission import Submission
from harness.reports import wording
from harness.reports.verdict import (
    Excess,
    Statement,
    statement_about,
)
from harness.results import Status


def slowdown(submission: Submission) -> Iterator[Statement]:
    """A limit that could not be checked is not met."""
    if not (limit := submission.policy.slowdown) or not submission.files(wording.is_hardware):
        return
    if not submission.baseline:
        yield Statement("The policy limits slowdown, which needs --baseline")
    yield from statement_about(
        f"Too few times on hardware to judge slowdown (run both with --repeat {limit.runs})",
        (
            submission.name(key)
            for key, found, old in submission.pairs()
            if found.hardware and found.worst.status is old.worst.status is Status.PASSED
            if not categories.enough_times(found.kernel_times(), old.kernel_times(), limit)
        ),
    )
    yield from statement_about(
        "Cases whose time the baseline lacks (run the baseline again, as this run was)",
        (
            submission.name(key, why)
            for key, why in submission.not_run_before(wording.is_hardware)
            if submission.now[key].kernel_times()
        ),
    )


def excesses(changes: Changes, limits: CostLimits | None) -> dict[Key, Excess]:
    percents = limits.by_measure() if limits else {}
    if not changes.same_cost_model:
        percents.pop("cycles", None)
    found = {}
    for key, pair in changes.pairs.items():
        if percents and pair.costs and (over := costs.exceeding(*pair.costs, percents)):
            found[key] = Excess(", ".join(map(str, over)))
    return found


def cost(submission: Submission) -> Iterator[Statement]:
    """A limit that could not be checked is not met."""
    limits, changes = submission.policy.cost, submission.changes
    if not limits:
        return
    if not submission.files(wording.is_simulated):
        if any(old.has_cost for old in submission.before.values()):
            yield Statement("The policy limits cost, but only the baseline has a simulated run")
        return
    yield from statement_about(
        "Kernels that cost more than the policy allows",
        (
            submission.name((entry.result.id, entry.arch), entry.excess.text)
            for entry in submission.entries
            if entry.excess and not entry.excess.waived
        ),
    )
    if not submission.baseline:
        yield Statement("The policy limits cost, which needs --baseline")
    again = "simulate the baseline again, as this run was"
    if limits.cycles_percent is not None and not changes.same_cost_model:
        yield Statement(f"Another version of pto-harness estimated the baseline's cycles: {again}")
    lacking, lost = [], []
    for key, found, old in submission.pairs():
        was_right = old.worst.status in (Status.PASSED, Status.CLEAN)
        if not was_right or found.worst.status is not old.worst.status:
            continue
        if found.has_cost and not (key in changes.pairs and changes.pairs[key].costs):
            lacking.append(submission.name(key))
        elif old.has_cost and found.simulated and not found.has_cost:
            lost.append(submission.name(key))
    lacking += [
        submission.name(key, why)
        for key, why in submission.not_run_before(wording.is_simulated)
        if submission.now[key].has_cost
    ]
    yield from statement_about(f"Cases whose cost the baseline lacks ({again})", lacking)
    if not any(found.has_cost for found in submission.now.values()):
        yield Statement("The policy limits cost, but no result has one")
    else:
        yield from statement_about("Cases that have a cost only in the baseline", lost)
