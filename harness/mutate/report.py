"""The figures of a mutation run, for the terminal and as mutants.json."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from harness.mutate.baseline import Baseline
from harness.mutate.judging import MutantOutcome, MutantVerdict
from harness.mutate.mutants import Mutant
from harness.reports.text import listed, one_line, plural, printable

Judged = Sequence[tuple[Mutant, MutantVerdict]]


def taking_part(baseline: Baseline) -> Iterator[str]:
    yield f"Passed or known without a mutant: {plural(len(baseline.cases), 'case')}"
    if baseline.left_out:
        named = [one_line(f"{case} ({status})") for case, status in baseline.left_out.items()]
        yield f"Left out: {listed(named, 3)}"


def opening(baseline: Baseline, mutants: Sequence[Mutant]) -> Iterator[str]:
    yield from taking_part(baseline)
    reached = sum(bool(baseline.requests_for(mutant)) for mutant in mutants)
    yield f"Possible mutants whose code is executed: {share(reached, len(mutants))}"


def entry(mutant: Mutant, verdict: MutantVerdict) -> str:
    line = f"{verdict.outcome:<13} {mutant.file}:{mutant.start[0]} ({mutant.fault})"
    if verdict.outcome is MutantOutcome.CAUGHT and not verdict.named:
        line += " (its op is not named)"
    missed = verdict.outcome in (MutantOutcome.SURVIVED, MutantOutcome.UNJUDGED)
    return one_line(line + ending(verdict), 240) + (f"\n{printable(mutant.diff)}" if missed else "")


def ending(verdict: MutantVerdict) -> str:
    if verdict.finding:
        return f" {verdict.case}: {verdict.finding.kind}: {verdict.finding.message}"
    if verdict.outcome is MutantOutcome.SURVIVED:
        return f" {plural(verdict.runs, 'case')} passed with another program"
    return ""


def shares(judged: Sequence[MutantVerdict], seed: int, effect: str) -> Iterator[str]:
    counts = Counter(verdict.outcome for verdict in judged)
    tally = ", ".join(
        f"{counts[outcome]:,} {outcome}" for outcome in MutantOutcome if counts[outcome]
    )
    yield f"{plural(len(judged), 'mutant')} of seed {seed}: {tally}"
    yield f"Reached: {share(len(judged) - counts[MutantOutcome.NOT_REACHED], len(judged))}"
    changed = sum(
        counts[each]
        for each in (MutantOutcome.CAUGHT, MutantOutcome.SURVIVED, MutantOutcome.UNJUDGED)
    )
    yield f"Caught: {share(counts[MutantOutcome.CAUGHT], changed)} {effect}"


def closing(judged: Judged, seed: int) -> Iterator[str]:
    yield from shares([verdict for _, verdict in judged], seed, "that compile to another program")
    caught = [verdict for _, verdict in judged if verdict.outcome is MutantOutcome.CAUGHT]
    named = share(sum(verdict.named for verdict in caught), len(caught))
    yield f"Blamed on the compiler and an op of the changed template: {named} that were caught"


def common_record(
    baseline: Baseline, judged: Sequence[MutantVerdict], seed: int, drawn: int
) -> dict[str, Any]:
    counts = Counter(verdict.outcome for verdict in judged)
    return {
        "format": 1,
        "simulated": True,
        "seed": seed,
        "interrupted": len(judged) < drawn,
        "cases": len(baseline.cases),
        "left_out": baseline.left_out,
        "counts": {outcome.value: counts[outcome] for outcome in MutantOutcome},
    }


def record(
    baseline: Baseline, mutants: Sequence[Mutant], judged: Judged, seed: int, drawn: int
) -> dict[str, Any]:
    unreached: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for mutant in mutants:
        if not baseline.requests_for(mutant):
            unreached[mutant.file][mutant.function or "<module>"].add(mutant.start[0])
    return common_record(baseline, [verdict for _, verdict in judged], seed, drawn) | {
        "mutated": "templates",
        "possible": len(mutants),
        "named": sum(v.named for _, v in judged if v.outcome is MutantOutcome.CAUGHT),
        "mutants": [_described(*each) for each in judged],
        "unreached": {
            file: {function: sorted(lines) for function, lines in functions.items()}
            for file, functions in unreached.items()
        },
    }


def _described(mutant: Mutant, verdict: MutantVerdict) -> dict[str, Any]:
    place = {"file": mutant.file, "line": mutant.start[0], "function": mutant.function}
    return place | {"fault": mutant.fault, "diff": mutant.diff} | verdict._asdict()


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")
