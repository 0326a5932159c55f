"""From findings to a status. The one place that knows what `known=` means."""

from collections.abc import Sequence
from typing import Any

from harness.catalog.listing import CaseInfo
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


def settle(case: CaseInfo, status: Status, *findings: Finding, **fields: Any) -> Result:
    """The result of a case that ended with `status`, in the light of its `known=`."""
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    unjudged = status in (Status.NO_GOLDEN, Status.STALE_GOLDEN, Status.UNSUPPORTED)
    if case.known is None or unjudged or {Kind.BAD_CASE, Kind.NOT_AS_KNOWN}.intersection(kinds):
        return result_of(case, status, *findings, **fields)
    kind, why = case.known
    # A known fault brings others in its train, but it excuses no hang or crash of another kind.
    if kind in kinds and status == status_of([f for f in findings if f.kind == kind]):
        return result_of(case, Status.KNOWN, *findings, reason=why, **fields)
    instead = f"ended as {status} with {', '.join(kinds)}" if findings else "passed"
    surprise = Finding(
        kind=Kind.NOT_AS_KNOWN,
        message=f"known to fail with {kind} ({why}), but it {instead}",
        hint="" if findings else "if the bug is fixed, remove known= from the case",
        source=case.place,
    )
    return result_of(case, status if findings else Status.FAILED, *findings, surprise, **fields)
