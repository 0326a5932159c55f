"""From what a compiler printed to a finding that names the function and the op at fault."""

import re
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, NamedTuple

from ptoas.mlir import ir

from harness.compiler.source import Source, functions, parse, symbol, walk
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_LOG_LINES = 60
_ERROR_AT = re.compile(r'^(loc\("[^"]*":\d+:\d+\)): error', re.MULTILINE)
_A3_BACKEND = 'on a3 the backend vpto builds only simple kernels: pass backend="emitc" to @pto.jit'
_NO_KIND = (
    "ptoas cannot tell which core runs the module: give the module itself a pto.kernel_kind, "
    "and a mixed kernel a nested module or a pto.section for each kind"
)


class OpPlace(NamedTuple):
    source: Source
    position: int  # in a walk of the source, or of `lowered`
    lowered: str = ""
    form: str = ""  # of `lowered`


class RefusedOpError(CaseError):
    """One op is at fault."""

    def __init__(self, status: Status, finding: Finding, place: OpPlace) -> None:
        super().__init__(status, finding)
        self.place = place


def rejection(source: Source, log: str, given: str = "", tool: str = "ptoas") -> CaseError:
    """`given` is the text that the tool got."""
    # MLIR's first line only announces the second, and one warning can repeat dozens of times.
    log = log.replace("Verification failed:\n", "Verification failed: ")
    lines = list(dict.fromkeys(log.splitlines()))
    # When a template raises, ptoas's own error line only says that a query failed.
    raised = (line for above, line in pairwise(lines) if above.endswith("Python exception:"))
    first = next(chain(raised, (line for line in lines if "error" in line.lower())), lines[0])
    hint = ""
    if "only kernel submodules" in first:
        hint = _NO_KIND
    elif (source.arch, source.backend) == ("a3", "vpto"):
        hint = _A3_BACKEND
    subject, index = source.entry, None
    with suppress(ir.MLIRError):  # a source that cannot be read has no ops to name
        subject, index = _rejected(source, log, given)
    finding = Finding(
        kind=Kind.COMPILE_ERROR,
        message=f"{tool} rejects {subject}: {first.strip()[:400]}",
        detail="\n".join(line[:1000] for line in lines[:_LOG_LINES]),
        hint=hint,
        source=source.place,
    )
    if index is None:
        return CaseError(Status.COMPILE_ERROR, finding)
    return RefusedOpError(Status.COMPILE_ERROR, finding, OpPlace(source, index))


def _rejected(source: Source, log: str, given: str) -> tuple[str, int | None]:
    """What to call it, and the index of the op in a walk of the source."""
    whole, unit = parse(source.text, source.arch), parse(given, source.arch)
    error = _ERROR_AT.search(log)
    location = error and error[1].replace('"kernel.pto"', '"-"')
    for function in functions(unit.operation):
        for position, op in enumerate([function, *walk(function)]):
            if str(op.location) == location:
                return symbol(function), _index_in(whole, function, position)
    if {symbol(each) for each in functions(whole.operation)} == {source.entry}:
        return source.entry, None
    return f"the module of {source.entry}", None


def _index_in(whole: Any, copy: Any, position: int) -> int | None:
    """A unit has copies of the source's functions."""
    names = [op.name for op in walk(copy)]
    for function in functions(whole.operation):
        if symbol(function) == symbol(copy) and [op.name for op in walk(function)] == names:
            return walk(whole.operation).index(function) + position
    return None
