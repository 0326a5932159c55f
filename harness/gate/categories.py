"""Give each case its category, by how it compares with the baseline."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from harness.failures import signature
from harness.gate import weakening
from harness.gate.case_results import CaseResults, Key
from harness.gate.policy import Slowdown
from harness.reports import causes
from harness.reports.verdict import Category, Excess, JudgedCase
from harness.results import Result, Status


def assign(
    now: Mapping[Key, CaseResults],
    before: Mapping[Key, CaseResults],
    limit: Slowdown | None,
    excesses: Mapping[Key, Excess],
) -> Iterator[JudgedCase]:
    used = {(arch, place) for (_, arch), results in now.items() for place in results.ran_on}
    for key, results in now.items():
        old, arch = before.get(key), key[1]
        if not results.ran:
            category, remark = _unrun(results, old)
        elif not results.acceptable:
            category, remark = _failure(results, old, bool(before))
        elif old and (remark := _left_out(results, old, arch, used)):
            category = Category.MISSING
        elif old and limit and (remark := _slowdown(results, old, limit)):
            category = Category.SLOWER
        else:
            category, remark = _well(results, old, bool(before))
        if key in excesses and category.acceptable:
            category = Category.COSTLIER
        weakenings = tuple(weakening.find(results, old)) if old else ()
        if weakenings and category.acceptable:
            category = Category.WEAKENED
        yield JudgedCase(
            result=results.worst,
            arch=arch,
            category=category,
            remark=remark,
            weakenings=weakenings,
            excess=excesses.get(key),
        )
    # A case file that failed to load stood in for its cases, and is gone once they are back.
    loaded = {(case_id.partition("::")[0], arch) for case_id, arch in now}
    for key, old in before.items():
        if key not in now and key not in loaded and not old.skipped:
            was = old.worst
            gone = Result(id=was.id, status=Status.NOT_RUN, params=was.params, tags=was.tags)
            remark = "in the baseline only"
            yield JudgedCase(result=gone, arch=key[1], category=Category.MISSING, remark=remark)


def _unrun(now: CaseResults, old: CaseResults | None) -> tuple[Category, str]:
    if not now.skipped:
        return Category.NOT_RUN, causes.message(now.worst)
    if old and not old.skipped:
        return Category.MISSING, f"now skipped: {now.worst.reason or 'no reason given'}"
    return Category.SKIPPED, ""


def _left_out(now: CaseResults, old: CaseResults, arch: str, used: set[tuple[str, str]]) -> str:
    """A card and the simulator see different faults, so a pass on one is none on the other."""
    for place in old.ran_on - now.ran_on:
        if (arch, place) in used:
            return f"no longer runs on {place}"
    return ""


def _failure(now: CaseResults, old: CaseResults | None, compared: bool) -> tuple[Category, str]:
    if now.flaky:
        marked = now.worst.status is Status.FLAKY
        return Category.FLAKY, "" if marked else "passed in another results file"
    if not compared:
        return Category.FAILING, ""
    if old is None:
        return Category.NEW_FAILURE, "not in the baseline"
    if not old.failures:
        return Category.NEW_FAILURE, f"baseline: {old.worst.status}"
    if set(map(signature, now.failures)) <= set(map(signature, old.failures)):
        return Category.STILL_FAILING, ""
    was = f"baseline: {causes.label(old.worst)}: {causes.message(old.worst)}"
    return Category.CHANGED_FAILURE, was.removesuffix(": ")


def _well(now: CaseResults, old: CaseResults | None, compared: bool) -> tuple[Category, str]:
    if now.worst.status is Status.CLEAN:  # nothing was compared, so it is no pass and no fix
        if old and old.worst.status is Status.PASSED:
            return Category.MISSING, "passed in the baseline, and was only checked now"
        return Category.CLEAN, now.worst.reason
    if now.worst.status is Status.KNOWN:  # marking a failure as known does not fix it
        return Category.KNOWN, ""
    if old and old.flaky and now.runs < old.runs:  # fewer runs may only have missed the fault
        return Category.FLAKY, f"in the baseline; use --repeat {old.runs} to show that it is fixed"
    if compared and (old is None or old.skipped):
        return Category.NEW, ""
    if old and old.ran and old.worst.status is not Status.PASSED:
        if now.hardware or not any(not result.status.acceptable for result in old.hardware):
            return Category.FIXED, f"baseline: {causes.label(old.worst)}"
        return Category.PASSED, "failed on hardware in the baseline, and was only simulated now"
    return Category.PASSED, ""


def _slowdown(now: CaseResults, old: CaseResults, limit: Slowdown) -> str:
    """Noise on a shared box only adds time, so the best run must be slower too."""
    times, old_times = now.kernel_times(), old.kernel_times()
    if not enough_times(times, old_times, limit):
        return ""
    median, old_median = statistics.median(times), statistics.median(old_times)
    if min(median / old_median, min(times) / min(old_times)) <= 1 + limit.percent / 100:
        return ""
    return (
        f"{median / old_median - 1:.0%} slower: median {median * 1e3:.4g} ms of {len(times)} runs, "
        f"baseline {old_median * 1e3:.4g} ms of {len(old_times)}"
    )


def enough_times(times: Sequence[float], old_times: Sequence[float], limit: Slowdown) -> bool:
    return min(len(times), len(old_times)) >= limit.runs
