"""A failure of PyPTO's compiler as a finding."""

import re
from pathlib import Path

from msgspec.structs import replace
from pypto.frontend.parser.error import ParserError

from harness.catalog.loading import finding_from
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_NOISE = re.compile(r"\x1b\[[0-9;]*m|^\S+\.so[.\d]*\(.*\n?|^libstdc.*\n?", re.MULTILINE)
# "Errcode: F21004!\ntile shape not set, func Operation, file operation.cpp, line 184"
_ASSERTION = re.compile(r"Errcode: \w+!\n(.*?)\s*, func ", re.DOTALL)
# "[ERROR] PYPTO(7):2027-01-04 18:30:22.809 [pass.cpp:79][PASS]:[Pass.Function]:Run pass failed."
_LOGGED = re.compile(r"^\[ERROR\] PYPTO.*\]:(.+)", re.MULTILINE)


def compile_error(name: str, place: str, error: BaseException) -> CaseError:
    """The parser wraps an exception several times. The first one has the kernel's line."""
    while isinstance(error, ParserError):
        if line := getattr(error.node, "lineno", None):
            place = f"{place.rpartition(':')[0]}:{line}"
        if error.__context__ is None:
            break
        error = error.__context__
    if isinstance(error, CaseError):
        return error
    context = f"{name} does not compile"
    if assertion := _ASSERTION.match(str(error)):
        error = RuntimeError(assertion[1]).with_traceback(error.__traceback__)
    finding = finding_from(error, Path.cwd(), Kind.COMPILE_ERROR, context, place)
    return CaseError(Status.COMPILE_ERROR, finding)


def with_log(finding: Finding, printed: str) -> Finding:
    """A pass says only that it has failed. The cause is the first error in the log."""
    message = finding.message
    if logged := _LOGGED.search(printed):
        message = f"{message} {logged[1].strip()}"
    detail = _NOISE.sub("", f"{printed}{finding.detail}")
    return replace(finding, message=message, detail=detail[:8000])
