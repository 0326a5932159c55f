"""From findings to a status. The one place that knows what `known=` means."""

from collections.abc import Sequence
from typing import Any

from harness.catalog.listing import ERROR_KINDS, CaseInfo, Known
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
