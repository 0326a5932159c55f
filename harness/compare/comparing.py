"""From two runs to their `RunComparison`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.compare import limits
from harness.compare.diffs import ProgramDiffs
from harness.compare.grouping import Grouping
from harness.compare.records import RunComparison, Section, Side
from harness.compare.runs import TwoRuns
from harness.gate import costs
from harness.gate.changes import Pair
from harness.reports import wording
from harness.reports.text import plural
from harness.reports.verdict import Category, ResultsFile, Statement, statement_about
from harness.results import Result, Status

_LISTS = {
    Category.FIXED: "Fixed",
    Category.CHANGED_FAILURE: "Failing in another way",
    Category.STILL_FAILING: "Still failing",
    Category.FLAKY: "Flaky, and not sound in the old run either",
    Category.NEW: "New cases",
}


def compare(
    old: ResultsFile, new: ResultsFile, diffs: ProgramDiffs, percent: float
) -> RunComparison:
    runs = TwoRuns(old, new)
    grouping = Grouping(diffs, with_cycles=runs.changes.same_cost_model)
    failing = runs.newly_failing
    pairs = [pair for key, pair in runs.changes.pairs.items() if key not in failing]
    growth = {pair.new.id: _growth(pair, runs) for pair in pairs}
    costlier = [pair for pair in pairs if growth[pair.new.id] > percent]
    cheaper = [pair for pair in pairs if growth[pair.new.id] < -percent]
    moved = [pair for pair in pairs if pair.outputs_moved]
    shown = {pair.new.id for pair in (*costlier, *cheaper, *moved)}
    others = [pair for pair in pairs if pair.new.id not in shown and _changed(pair, runs)]

    earlier = {pair.old.id: pair.old for pair in runs.changes.pairs.values()}
    failures = grouping.by_cause(list(failing.values()), new.run.cases, earlier)
    more, less = (f"Over {percent:g}% {word} estimated cycles" for word in ("more", "fewer"))
    sections = [
        Section(title="Newly failing", tone="bad", groups=failures),
        Section(title=more, tone="bad", groups=grouping.by_op(costlier)),
        Section(
            title="Outputs moved within tolerance", tone="waived", groups=grouping.by_op(moved)
        ),
        Section(title=less, tone="passed", groups=grouping.by_op(cheaper)),
        Section(
            title="Other changes of program or cost", tone="known", groups=grouping.by_op(others)
        ),
    ]
    sections = [section for section in sections if section.groups]
    gaps, outcomes = list(limits.gaps(runs)), list(_outcomes(runs))

    if failing or costlier:
        exit_code, headline = 1, "Regressed"
    elif gaps:
        exit_code = 125
        headline = "Compared only in part" if runs.changes.pairs else "Nothing compared"
    else:
        exit_code, headline = 0, _good_headline(runs, changed=bool(sections or outcomes))
    counts = {
        "newly failing": len(failing),
        "fixed": sum(entry.category is Category.FIXED for entry in runs.entries.values()),
        "costlier": len(costlier),
        "cheaper": len(cheaper),
        "with moved outputs": len(moved),
    }
    return RunComparison(
        exit_code=exit_code,
        headline=headline,
        tally=_tally(runs, counts),
        percent=percent,
        programs=runs.changes.programs(),
        old=_side(old),
        new=_side(new),
        gaps=gaps,
        notes=[*outcomes, *limits.notes(runs)],
        sections=sections,
    )


def _growth(pair: Pair, runs: TwoRuns) -> float:
    if pair.costs and runs.changes.same_cost_model:
        return costs.cycles(*pair.costs).percent
    return 0.0


def _changed(pair: Pair, runs: TwoRuns) -> bool:
    return pair.work_changed or bool(_growth(pair, runs))


def _outcomes(runs: TwoRuns) -> Iterator[Statement]:
    lists, weakened = defaultdict(list), []
    archs = {arch for _, arch in runs.before}
    for key, entry in runs.entries.items():
        if key in runs.newly_failing or entry.arch not in archs:
            continue
        category = entry.category
        if key not in runs.before and category in (Category.KNOWN, Category.CLEAN):
            category = Category.NEW
        lists[category].append(_item(entry.result, [entry.remark]))
        if entry.weakenings:
            weakened.append(_item(entry.result, [f"{w.kind}: {w.text}" for w in entry.weakenings]))
    yield from statement_about("Changed checks, which could hide a failure", weakened)
    for category, title in _LISTS.items():
        yield from statement_about(title, lists[category])


def _item(result: Result, remarks: Sequence[str]) -> str:
    remark = "; ".join(remarks).replace("baseline", "old run")
    return f"{result.id} — {remark}" if remark else result.id


def _good_headline(runs: TwoRuns, *, changed: bool) -> str:
    """It says no more than was compared."""
    pairs = runs.changes.pairs.values()
    passed = [pair for pair in pairs if pair.new.status in (Status.PASSED, Status.CLEAN)]
    if not any(pair.costs for pair in pairs) or not runs.changes.same_cost_model:
        return "No new failure; cost could not be compared"
    if any(entry.weakenings for entry in runs.entries.values()):
        return "No new failure, but checks changed"
    if changed or not all(pair.has_programs and pair.costs for pair in passed):
        return "No regression"
    return "Nothing changed"


def _tally(runs: TwoRuns, counts: dict[str, int]) -> str:
    parts = [f"{plural(len(runs.changes.pairs), 'case')} compared"]
    if (programs := runs.changes.programs()).compared:
        parts.append(f"{plural(programs.changed, 'program')} changed")
    return ", ".join([*parts, *(f"{count:,} {what}" for what, count in counts.items() if count)])


def _side(file: ResultsFile) -> Side:
    origin = wording.origin(file.run.provenance)
    return Side(name=file.name, origin=origin, evidence=wording.evidence(file.run))
