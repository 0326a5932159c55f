"""Changes since the baseline that can make a wrong kernel look right."""

from collections.abc import Iterator, Sequence

from harness.execute.task import NONDETERMINISTIC
from harness.failures import signature, symptoms
from harness.gate.case_results import CaseResults
from harness.gate.tolerances import may_be_looser
from harness.reports import causes
from harness.reports.verdict import Weakening, WeakeningKind
from harness.results import Result, Status


def find(now: CaseResults, old: CaseResults) -> Iterator[Weakening]:
    """Every file counts: one shard's strict check does not excuse another's loose one."""
    checks = {
        WeakeningKind.KNOWN: _known,
        WeakeningKind.TOLERANCE: _loosened_tolerance,
        WeakeningKind.GOLDEN: _changed_golden,
        WeakeningKind.NONDETERMINISTIC: _added_tag,
    }
    if not now.ran or old.skipped:
        return
    for kind, check in checks.items():
        if text := check(now, old):
            yield Weakening(kind, text)


def golden_change(new: Result, old: Result) -> str:
    """Empty if the two were compared with the same values."""
    if not old.golden or not new.golden or new.golden == old.golden:
        return ""
    return f"{_golden_name(old)} → {_golden_name(new)}"


def _known(now: CaseResults, old: CaseResults) -> str:
    known = _known_only(now.executed)
    if not known:
        return ""
    if old.worst.status is not Status.KNOWN:
        return f"now known: {known[0].reason} (baseline: {old.worst.status})"
    # The simulator finds more than a card can, so each is compared with its own sort.
    for results, old_results in ((now.hardware, old.hardware), (now.simulated, old.simulated)):
        before = _known_only(old_results)
        for result in _known_only(results):
            if before and not any(_fails_alike(result, was) for was in before):
                return f"fails in another way (baseline: {causes.message(before[0])})"
    # On a card, what a faulty kernel writes may vary from run to run.
    old_outputs = {was.outputs for was in old.simulated if was.outputs}
    if old_outputs and any(result.outputs not in old_outputs for result in now.simulated):
        return "writes other values than in the baseline"
    return ""


def _known_only(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.status is Status.KNOWN]


def _fails_alike(new: Result, old: Result) -> bool:
    return signature(new) == signature(old) and symptoms(new) == symptoms(old)


def _loosened_tolerance(now: CaseResults, old: CaseResults) -> str:
    before = [was.tolerance for was in old.everything if was.tolerance]
    for result in now.executed:
        if before and all(may_be_looser(result.tolerance, was) for was in before):
            return f"{before[0]} → {result.tolerance}"
    return ""


def _changed_golden(now: CaseResults, old: CaseResults) -> str:
    before = [was for was in old.everything if was.golden]
    outcomes = {(was.status, was.outputs) for was in old.executed if was.outputs}
    for result in now.executed:
        changes = [golden_change(result, was) for was in before]
        # With the same output and the same verdict as before, the new golden hides nothing.
        if changes and all(changes) and (result.status, result.outputs) not in outcomes:
            return changes[0]
    return ""


def _added_tag(now: CaseResults, old: CaseResults) -> str:
    tagged = any(NONDETERMINISTIC in result.tags for result in now.executed)
    if tagged and NONDETERMINISTIC not in old.worst.tags:
        return "its outputs may now vary between runs"
    return ""


def _golden_name(result: Result) -> str:
    return f"{result.golden[:12]} {result.golden_origin}".strip()
