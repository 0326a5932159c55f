"""The figures of a run of pass mutants, for the terminal and as mutants.json."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.mutate import report
from harness.mutate.baseline import Baseline
from harness.mutate.judging import MutantOutcome, MutantVerdict
from harness.mutate.pass_rules import Rule
from harness.reports.text import one_line, plural, printable

Judged = Sequence[tuple[Rule, MutantVerdict]]

_EXAMPLE_LINES = 16


def opening(baseline: Baseline) -> Iterator[str]:
    yield from report.taking_part(baseline)
    count = sum(bool(case.sites) for case in baseline.cases)
    yield f"Passing, with sync or placement by ptoas: {plural(count, 'case')}"


def entry(rule: Rule, verdict: MutantVerdict) -> str:
    lines = [one_line(f"{verdict.outcome:<13} {rule}.{report.ending(verdict)}", 300)]
    if verdict.outcome in (MutantOutcome.SURVIVED, MutantOutcome.UNJUDGED):
        meaning = verdict.departure or "it is the same in every launch"
        example = verdict.example.splitlines()[:_EXAMPLE_LINES]
        lines += [f"    Meaning: {meaning}", *(f"    {printable(each[:140])}" for each in example)]
    return "\n".join(lines)


def closing(judged: Judged, seed: int) -> Iterator[str]:
    verdicts = [verdict for _, verdict in judged]
    yield from report.shares(verdicts, seed, "that change a program")
    counts = _counts(verdicts)
    caught = report.share(counts["caught_of_those"], counts["meaning_changed"])
    yield f"Caught: {caught} that change a program's meaning"
    blamed = report.share(counts["blamed_on_compiler"], len(_caught(verdicts)))
    yield f"Blamed on the compiler: {blamed} that were caught"
    if counts["blamed_on_kernel"]:
        yield f"Wrongly blamed on the kernel: {counts['blamed_on_kernel']}"


def record(baseline: Baseline, judged: Judged, seed: int, drawn: int) -> dict[str, Any]:
    verdicts = [verdict for _, verdict in judged]
    mutants = [
        {"fault": rule.fault, "rule": str(rule)} | verdict._asdict() for rule, verdict in judged
    ]
    common = report.common_record(baseline, verdicts, seed, drawn)
    return common | _counts(verdicts) | {"mutated": "passes", "mutants": mutants}


def _caught(verdicts: Sequence[MutantVerdict]) -> list[MutantVerdict]:
    return [each for each in verdicts if each.outcome is MutantOutcome.CAUGHT]


def _counts(verdicts: Sequence[MutantVerdict]) -> dict[str, int]:
    changed = [each for each in verdicts if each.departure]
    return {
        "meaning_changed": len(changed),
        "caught_of_those": len(_caught(changed)),
        "blamed_on_compiler": sum(each.blame == "compiler" for each in _caught(verdicts)),
        "blamed_on_kernel": sum(each.blame == "kernel" for each in _caught(verdicts)),
    }
