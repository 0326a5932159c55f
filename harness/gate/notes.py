"""What the gate says that stops nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from harness.gate import weakening
from harness.gate.submission import Submission
from harness.reports import wording
from harness.reports.text import listed, plural
from harness.reports.verdict import (
    Category,
    ProgramCount,
    ResultsFile,
    Statement,
    WeakeningKind,
    statement_about,
)


def programs(count: ProgramCount) -> Statement:
    if not count.compared:
        return Statement("It is not known how many programs changed: no baseline has them")
    changed = plural(count.changed, "program")
    return Statement(f"{changed} changed since the baseline, of {count.compared:,} compared")


def harmless_changes(submission: Submission) -> Iterator[Statement]:
    goldens, known = [], []
    for entry in submission.entries:
        key = (entry.result.id, entry.arch)
        old = submission.before.get(key)
        if old and not old.skipped:
            change = weakening.golden_change(entry.result, old.worst)
            if change and all(each.kind is not WeakeningKind.GOLDEN for each in entry.weakenings):
                goldens.append(submission.name(key, change))
        elif submission.baseline and entry.category is Category.KNOWN:
            known.append(submission.name(key, entry.result.reason))
    yield from statement_about(
        "Goldens changed, of kernels that write what they wrote before", goldens
    )
    yield from statement_about("New cases that are known failures", known)


def outcomes(submission: Submission) -> Iterator[Statement]:
    waived, fixed, recorded = defaultdict(list), [], []
    for entry in submission.entries:
        key = (entry.result.id, entry.arch)
        if entry.waiver:
            waived[entry.waiver].append(submission.name(key))
        if entry.category is Category.FIXED:
            fixed.append(submission.name(key, entry.remark))
        if wording.is_recorded(entry.result):
            recorded.append(submission.name(key, entry.result.golden_origin))
    yield from statement_about(
        "Waivers in use", (f"{why} — {listed(ids, 1)}" for why, ids in waived.items())
    )
    yield from statement_about("Goldens recorded from a device, not from a reference", recorded)
    yield from statement_about("Fixed since the baseline", fixed)


def caveats(submission: Submission) -> Iterator[Statement]:
    runs = [source.run for source in submission.sources]
    yield from statement_about(
        "Runs with uncommitted changes", submission.files(lambda r: r.provenance.dirty)
    )
    yield from statement_about(
        "Runs of no known commit", submission.files(lambda r: not r.provenance.commit)
    )
    yield from statement_about("Runs of selected cases only", _selections(submission.sources))
    yield from statement_about(
        "Devices quarantined or lost",
        (wording.event_line(e) for r in runs for e in r.events if e.kind in ("quarantine", "lost")),
    )
    yield from statement_about(
        "Baselines that are incomplete",
        (s.name for s in submission.baseline if s.run.interrupted or s.run.problem),
    )
    yield from statement_about("Baselines of selected cases only", _selections(submission.baseline))
    yield from statement_about(
        "Runs that are their own baseline", (s.name for s in submission.baseline if s.run in runs)
    )
    if submission.policy.slowdown and not submission.files(wording.is_hardware):
        yield Statement("Slowdown was not judged: simulated time says nothing about it")
    if submission.policy.cost and not submission.files(wording.is_simulated):
        yield Statement("Cost was not judged: only the simulator counts it")
    if not submission.baseline:
        yield Statement("No baseline was given, so missing or weakened cases cannot be noticed")


def _selections(files: Iterable[ResultsFile]) -> Iterator[str]:
    for file in files:
        if filters := wording.filters(file.run.provenance):
            yield f"{file.name}: {filters}"
