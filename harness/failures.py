"""Is this the same failure? Results whose keys are equal fail in the same way.

There are three keys, from the widest to the narrowest:

- `symptoms` follows one case through many commits, in which the op at fault may change.
- `cause_key` joins different cases of one run. It is the text of `Result.cause`.
- `signature` compares one case with its baseline, where any change counts.
"""

import re
from collections.abc import Hashable

from harness.results import Finding, Kind, Result, Status

NEVER_JUDGED = (Status.NO_GOLDEN, Status.STALE_GOLDEN, Status.NOT_RUN)

# Each of these kinds covers any number of faults, which only the message tells apart.
_TOLD_BY_MESSAGE = (Kind.COMPILE_ERROR, Kind.UNSUPPORTED, Kind.CRASH)
# These follow from another finding, if there is one.
_SECONDARY = frozenset({Kind.NONDETERMINISTIC, Kind.NOT_AS_KNOWN})
_ANY_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
# Indices, addresses and counts. Six digits in a row are a device's error code, and stay.
_NUMBER_BUT_NO_CODE = re.compile(r"\[[\d, :]+\]|0x[0-9a-f]+|(?<!\d)\d{1,5}(?:,\d{3})*(?!\d)")


def symptoms(result: Result) -> frozenset[str]:
    """Two failures of a case are related if they share one."""
    found = frozenset(map(_symptom, result.findings))
    return found - _SECONDARY or found


def cause_key(result: Result) -> str:
    """Cases of one function share a cause. So do any whose blame or message names the cause."""
    if result.cause:
        return result.cause
    first = _first_finding(result)
    if result.status in NEVER_JUDGED or first.kind in (*_TOLD_BY_MESSAGE, Kind.DEVICE_ERROR):
        return _key_by_message(result)
    at = f" at {first.op}" if first.op else ""
    return f"{_sort(result)}{at} in {result.family}"


def shared_cause_key(result: Result) -> str:
    """Functions share a cause if the same op is blamed in the same words.

    With no op there is no such link: one mismatch need have nothing to do with another.
    """
    if _first_finding(result).op and not result.cause:
        return _key_by_message(result)
    return cause_key(result)


def signature(result: Result) -> Hashable:
    """Most messages are left out: they hold times and addresses that differ from run to run."""
    findings = frozenset(
        (finding.kind, finding.buffer, finding.op, _wrong_elements(finding))
        for finding in result.findings
    )
    return result.status, findings


def _symptom(finding: Finding) -> str:
    if finding.kind in (*_TOLD_BY_MESSAGE, Kind.BAD_CASE):
        return _ANY_NUMBER.sub("#", f"{finding.kind}: {finding.message}")
    if finding.kind == Kind.DEADLOCK:  # a card shows it as a timeout
        return Kind.TIMEOUT
    return finding.kind


def _key_by_message(result: Result) -> str:
    first = _first_finding(result)
    message = _NUMBER_BUT_NO_CODE.sub("#", first.message).replace(" (IR line #)", "")
    at = f" at {first.op}" if first.op not in message else ""
    return f"{_sort(result)}{at}: {message}"


def _sort(result: Result) -> str:
    """Such as "mismatch", or "hang (deadlock)"."""
    kind = _first_finding(result).kind
    if kind in ("", result.status):
        return result.status.value
    if result.status is Status.FAILED:
        return kind
    return f"{result.status} ({kind})"


def _first_finding(result: Result) -> Finding:
    return result.findings[0] if result.findings else Finding(kind="", message=result.reason)


def _wrong_elements(finding: Finding) -> int | None:
    return sum(map(sum, finding.map.wrong)) if finding.map else None
