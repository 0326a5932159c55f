"""From findings to a status: the one place that decides one, or changes it afterwards."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harness.catalog.listing import ERROR_KINDS, CaseInfo, Known
from harness.execute.task import NONDETERMINISTIC, Compiled
from harness.results import Finding, Kind, Result, Status

# The first that applies wins; any other finding is a plain failure.
_STATUS_OF = {
    Kind.UNSUPPORTED: Status.UNSUPPORTED,
    Kind.COMPILE_ERROR: Status.COMPILE_ERROR,
    Kind.DEADLOCK: Status.HANG,
    Kind.TIMEOUT: Status.HANG,
    Kind.CRASH: Status.CRASH,
    Kind.DEVICE_ERROR: Status.CRASH,
}


def result_of(case: CaseInfo, status: Status, *findings: Finding, **fields: Any) -> Result:
    return Result(
        id=case.id, status=status, findings=findings, params=case.params, tags=case.tags, **fields
    )


def not_run(case: CaseInfo, why: str) -> Result:
    return result_of(case, Status.NOT_RUN, Finding(kind=Kind.NOT_RUN, message=why))


def only_compiled(case: CaseInfo, compiled: Compiled, arch: str) -> Result:
    """How `--compile-only` reports it."""
    reason = f"compiled for {arch}, not run"
    if not compiled.program:
        reason = "a callable kernel has nothing to compile"
    fields = {"program": compiled.program, "tolerance": compiled.tolerance}
    return result_of(case, Status.SKIPPED, reason=reason, **fields)


def as_unchanged(result: Result) -> Result:
    """How `--changed` reports a case that it leaves out. It keeps only what identifies the case."""
    names = ("id", "params", "tags", "tolerance", "golden", "golden_origin", "program")
    kept = {name: getattr(result, name) for name in (*names, "fingerprint")}
    reason = "unchanged since it last passed"
    return Result(status=Status.SKIPPED, reason=reason, unchanged=True, **kept)


def status_of(findings: Sequence[Finding]) -> Status:
    kinds = {finding.kind for finding in findings}
    usual = Status.FAILED if findings else Status.PASSED
    return next((status for kind, status in _STATUS_OF.items() if kind in kinds), usual)


def settle(
    case: CaseInfo, status: Status, *findings: Finding, raised: bool = False, **fields: Any
) -> Result:
    """The result of a case that ended with `status`, in the light of its `known=`.

    `raised` says that the finding is an exception of the project's own code.
    """
    kinds = {finding.kind for finding in findings}
    unjudged = status in (Status.NO_GOLDEN, Status.STALE_GOLDEN, Status.UNSUPPORTED)
    if case.known is None or unjudged or kinds & {Kind.BAD_CASE, Kind.NOT_AS_KNOWN}:
        return result_of(case, status, *findings, **fields)
    difference = _difference(case.known, findings, raised=raised)
    if difference is None:
        return result_of(case, Status.KNOWN, *findings, reason=case.known.why, **fields)
    instead, hint = difference
    expected = " or ".join(case.known.kinds)
    surprise = Finding(
        kind=Kind.NOT_AS_KNOWN,
        message=f"known to fail with {expected} ({case.known.why}), but {instead}",
        hint=hint,
        source=case.place,
    )
    return result_of(case, status if findings else Status.FAILED, *findings, surprise, **fields)


def _difference(
    known: Known, findings: Sequence[Finding], *, raised: bool
) -> tuple[str, str] | None:
    """How the findings are not the known ones, and what to do about it."""
    if not findings:
        return "it passed", "if the bug is fixed, remove known= from the case"
    others = dict.fromkeys(each.kind for each in findings if each.kind not in known.kinds)
    if others:
        hint = "if the same bug causes them all, name each: known=((kind, kind), why)"
        return f"it ended with {', '.join(others)}", hint
    errors = [each for each in findings if each.kind in ERROR_KINDS]
    if any(known.error not in each.message for each in errors):
        return f"its error does not say {known.error!r}", ""
    if raised and not known.error:
        hint = "if this exception is the known bug, give a part of its message as known_error="
        return "it raised a Python exception", hint
    return None


def combine(case: CaseInfo, results: Sequence[Result]) -> Result:
    """The one result that a case's attempts add up to."""
    bad = [result for result in results if not result.status.acceptable]
    lead = (bad or results)[0]
    if len(results) == 1:
        return lead
    variants = len({result.outputs for result in results if result.outputs})
    varied = f"; {variants} different outputs" if variants > 1 else ""
    if len(bad) == len(results):
        return replace(lead, reason=f"{_tally(bad, results)}{varied}")
    if bad:
        message = f"{_tally(bad, results)}{varied}"
    elif varied and lead.status is Status.PASSED and NONDETERMINISTIC not in case.tags:
        message = (
            f"{len(results)} runs were within tolerance, but gave {variants} different outputs"
        )
    else:
        return lead
    finding = Finding(kind=Kind.NONDETERMINISTIC, message=message, source=case.place)
    return replace(lead, status=Status.FLAKY, findings=(*lead.findings, finding))


def harming_cards(case: CaseInfo, result: Result, cards: Sequence[str]) -> Result:
    """The result of an attempt that was shown to have taken these cards down."""
    message = f"{' and '.join(cards)} failed their canaries after this case"
    finding = Finding(kind=Kind.DEVICE_ERROR, message=message, source=case.place)
    status = Status.CRASH if result.status.acceptable else result.status
    return replace(result, status=status, findings=(*result.findings, finding))


def _tally(bad: Sequence[Result], results: Sequence[Result]) -> str:
    runs = Counter(result.device for result in results)
    failures = Counter(result.device for result in bad)
    places = ", ".join(f"{device} {count}/{runs[device]}" for device, count in failures.items())
    return f"failed in {len(bad)} of {len(results)} runs ({places})"
