"""Go or no-go: applies every rule to the results."""

from collections.abc import Sequence
from datetime import date

from harness.gate import blocking, case_results, categories, notes, performance, waivers
from harness.gate.changes import Changes
from harness.gate.policy import Policy, Waiver
from harness.gate.submission import Submission
from harness.reports import wording
from harness.reports.verdict import (
    GateVerdict,
    ResultsFile,
    Statement,
    statement_about,
)


def judge(
    sources: Sequence[ResultsFile],
    baseline: Sequence[ResultsFile],
    policy: Policy,
    *,
    allow_sim: bool,
    today: date,
) -> GateVerdict:
    sources, baseline = _distinct(sources), _distinct(baseline)
    now, before = case_results.gather(sources), case_results.gather(baseline)
    changes = Changes(sources, baseline, now, before)
    excesses = performance.excesses(changes, policy.cost)
    judged = categories.assign(now, before, policy.slowdown, excesses)
    entries, unused = waivers.apply(policy.waiver, judged, now, today)
    submission = Submission(sources, baseline, now, before, entries, changes, policy, allow_sim)
    expired = [_waiver(waiver) for waiver in policy.waiver if waiver.expires < today]
    reasons = [
        *blocking.reasons(submission),
        *statement_about("Expired waivers", expired),
        *blocking.requirements(submission),
        *performance.slowdown(submission),
        *performance.cost(submission),
    ]
    if not reasons and not submission.proven:
        reasons.append(Statement("No case passed"))
    programs = changes.programs()
    remarks = [
        notes.programs(programs),
        *blocking.weakenings(submission, waived=True),
        *notes.harmless_changes(submission),
        *notes.outcomes(submission),
        *statement_about("Unused waivers", map(_waiver, unused)),
        *notes.caveats(submission),
    ]
    return GateVerdict(
        reasons=tuple(reasons),
        notes=tuple(remarks),
        evidence=_evidence(submission),
        simulated=any(found.simulated for found in now.values()),
        allow_sim=allow_sim,
        entries=tuple(entries),
        sources=tuple(sources),
        baseline=tuple(baseline),
        programs=programs,
    )


def _distinct(sources: Sequence[ResultsFile]) -> list[ResultsFile]:
    """A file given twice is not a repeated run."""
    return [s for i, s in enumerate(sources) if all(s.run != other.run for other in sources[:i])]


def _waiver(waiver: Waiver) -> str:
    return f"{waiver.case} — {waiver.note}"


def _evidence(submission: Submission) -> str:
    sentences = dict.fromkeys(wording.evidence(source.run) for source in submission.sources)
    if submission.allow_sim:
        sentences["--allow-sim lets simulated results count as evidence."] = None
    return " ".join(sentences)
