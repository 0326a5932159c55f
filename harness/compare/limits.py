"""What a comparison cannot show. A gap may hide a regression, so it is never exit code 0."""

from collections.abc import Iterator

from harness.compare.runs import TwoRuns
from harness.gate.case_results import CaseResults
from harness.gate.changes import not_run_before
from harness.reports import wording
from harness.reports.text import listed
from harness.reports.verdict import Category, ResultsFile, Statement, statement_about
from harness.results import Status


def gaps(runs: TwoRuns) -> Iterator[Statement]:
    yield from statement_about("Runs that are not whole", _broken(runs.old, runs.new))
    old_archs, new_archs = ({arch for _, arch in side} for side in (runs.before, runs.now))
    if old_archs and new_archs and old_archs.isdisjoint(new_archs):
        archs = f"{listed(sorted(old_archs))} and {listed(sorted(new_archs))}"
        yield Statement("The runs are for different architectures", (archs,))
        return
    if not runs.ran_in_both:
        yield Statement("No case ran in both runs")
    yield from statement_about("Cases that did not run in the new run", _not_in_new(runs))
    yield from statement_about("Cases that did not run in the old run", _not_in_old(runs))
    yield from statement_about("Cases that ran on different devices or levels", _unlike(runs))
    yield from statement_about(
        "Cases that changed, and may have become wrong unnoticed", _changed_but_not_judged(runs)
    )
    yield from statement_about("Changed programs with no cost to compare", _with_one_cost(runs))
    changed = (pair for pair in runs.changes.pairs.values() if pair.work_changed)
    if not runs.changes.same_cost_model and any(pair.costs for pair in changed):
        yield Statement(
            "Estimated cycles could not be compared: the two versions of pto-harness may "
            "estimate differently. Make both runs with one version"
        )


def notes(runs: TwoRuns) -> Iterator[Statement]:
    files = (runs.old, runs.new)
    yield from statement_about(
        "Cost could not be compared, as these runs have none",
        (f"{each.name}: {_why_no_cost(each)}" for each in files if not has_cost(each)),
    )
    if all(map(has_cost, files)):
        yield from statement_about(
            "Cost could not be compared, as these cases have none",
            (
                pair.new.id
                for pair in runs.changes.pairs.values()
                if pair.old.status is pair.new.status is Status.PASSED and not pair.costs
            ),
        )
    yield from statement_about(
        "Cases with no compiled program to compare",
        (
            pair.new.id
            for pair in runs.changes.pairs.values()
            if pair.old.status is pair.new.status is Status.PASSED and not pair.has_programs
        ),
    )
    if not runs.changes.same_cost_model:
        yield Statement("Different versions of pto-harness made the runs, so only counts compare")
    elif not runs.changes.same_harness:
        yield Statement(
            "Different versions of pto-harness made the runs. "
            "Their estimates agree for every program that did not change"
        )
    yield from statement_about(
        "Runs of selected cases only",
        (f"{each.name}: {text}" for each in files if (text := _filters(each))),
    )
    if runs.old.run == runs.new.run:
        yield Statement("Both results are of the same run")


def has_cost(file: ResultsFile) -> bool:
    return any(case.cost for case in file.run.cases)


def _why_no_cost(file: ResultsFile) -> str:
    if wording.is_hardware(file.run):
        return "only the simulator counts cost. The gate's [slowdown] compares times on NPUs"
    return "no kernel was simulated to its end, or an earlier pto-harness made the run"


def _filters(file: ResultsFile) -> str:
    return wording.filters(file.run.provenance)


def _broken(*files: ResultsFile) -> Iterator[str]:
    for file in files:
        if file.run.interrupted:
            yield f"{file.name}: interrupted"
        elif file.run.problem:
            yield f"{file.name}: {file.run.problem}"
        elif file.run.provenance.compile_only:
            yield f"{file.name}: compiled only, so no kernel ran"


def _not_in_new(runs: TwoRuns) -> Iterator[str]:
    for entry in runs.entries.values():
        if entry.category in (Category.MISSING, Category.NOT_RUN):
            yield f"{entry.result.id} — {entry.remark.replace('baseline', 'old run')}"


def _not_in_old(runs: TwoRuns) -> Iterator[str]:
    for (case_id, _), why in not_run_before([runs.new], [runs.old], runs.now, runs.before):
        yield f"{case_id} — {why}"


def _changed_but_not_judged(runs: TwoRuns) -> Iterator[str]:
    """A failure in the old run, or another check, would hide that a kernel has become wrong."""
    for key, pair in runs.changes.pairs.items():
        entry = runs.entries[key]
        if key in runs.newly_failing:
            continue
        if entry.category is Category.CHANGED_FAILURE:
            yield f"{key[0]} — fails in another way"
        elif pair.same_kernel:
            continue
        elif not entry.result.status.acceptable:
            yield f"{key[0]} — {entry.result.status} in both runs"
        elif entry.weakenings:
            yield f"{key[0]} — its check changed too"


def _with_one_cost(runs: TwoRuns) -> Iterator[str]:
    for (case_id, _), (old, new) in runs.changes.pairs.items():
        alike = old.status is new.status and new.status.acceptable
        if alike and bool(old.cost) != bool(new.cost) and old.program != new.program:
            yield f"{case_id} — no cost in the {'new' if old.cost else 'old'} run"


def _unlike(runs: TwoRuns) -> Iterator[str]:
    for key in sorted(runs.ran_in_both - runs.changes.pairs.keys()):
        yield f"{key[0]} — {_place(runs.before[key])} → {_place(runs.now[key])}"


def _place(found: CaseResults) -> str:
    if found.hardware:
        return "hardware"
    return f"the {found.worst.level} level" if found.worst.level else "the simulator"
