"""Read the guarded buffers after a launch: overruns, changed inputs, missing and wrong values."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from harness.catalog.arrays import Array, describe
from harness.catalog.tolerance import Tolerance
from harness.devices.guarded import Guarded
from harness.devices.protocol import Execution
from harness.goldens import compare
from harness.goldens.diagnosis import Evidence, diagnose
from harness.results import ErrorMap, Finding, Kind

_DIAGNOSED = (Kind.MISMATCH, Kind.UNWRITTEN_OUTPUT)


def judge(
    execution: Execution,
    buffers: Sequence[Guarded],
    expected: Mapping[str, Array],
    tolerances: Mapping[str, Tolerance],
    used: list[float] | None = None,
) -> list[Finding]:
    """`used` gets, for each output that is compared, the share of its tolerance that it used."""
    findings = [_with_overrun(finding, execution, buffers) for finding in execution.findings]
    # The simulator names the op too, so its word on a buffer stands alone.
    said = {(finding.kind, finding.buffer) for finding in findings}
    inputs = {b.operand.name: b.initial for b in buffers if b.operand.has_contents}
    for buffer in buffers if execution.completed else ():
        name = buffer.operand.name
        tile, hint = execution.tiles.get(name), None
        wrong = None
        if buffer.operand.is_output and name in expected:
            good, share = tolerances[name].measure(buffer.data, expected[name])
            wrong = ~good
            if used is not None:
                used.append(share)
        for finding in _inspect(buffer, wrong, expected.get(name), tolerances.get(name)):
            if finding.map is not None:
                finding = replace(finding, map=replace(finding.map, tile=tile))
            if finding.kind in _DIAGNOSED and wrong is not None and not hint:
                facts = expected[name], wrong, tolerances[name], inputs, tile, buffer.changed()
                hint = diagnose(Evidence(buffer.data, *facts))
                finding = replace(finding, hint=hint)
            if (finding.kind, name) not in said:
                findings.append(finding)
    return findings


def _with_overrun(finding: Finding, execution: Execution, buffers: Sequence[Guarded]) -> Finding:
    """The store was refused and nothing was compared, so this map has no cells."""
    if not (execution.overrun and finding.kind == Kind.OUT_OF_BOUNDS and finding.buffer):
        return finding
    shape = next(each.data.shape for each in buffers if each.operand.name == finding.buffer)
    before, after = execution.overrun
    drawn = ErrorMap(shape=shape, cell=(1, 1), wrong=(), before=before, after=after)
    return replace(finding, map=drawn)


def departures(
    written: Mapping[str, Array], known: Mapping[str, Array], tolerances: Mapping[str, Tolerance]
) -> Iterator[Finding]:
    """Where the outputs are not what a known bug leaves: a new fault may hide behind it."""
    if known and not written:
        message = "the kernel was stopped, so it has no output to hold to known_output"
        yield Finding(kind=Kind.NOT_AS_KNOWN, message=message)
    for name, data in written.items() if known else ():
        if (wrong := ~tolerances[name].accepts(data, known[name])).any():
            found = compare.mismatch(name, data, known[name], wrong, tolerances[name])
            message = f"the known bug has changed: against known_output, {found.message}"
            yield replace(found, kind=Kind.NOT_AS_KNOWN, message=message)


def _inspect(
    buffer: Guarded, wrong: Array | None, expected: Array | None, tolerance: Tolerance | None
) -> Iterator[Finding]:
    if buffer.operand.role == "in" and buffer.made_image is None:
        return  # no device had it in a form that can be written
    name, data = buffer.operand.name, buffer.data
    if not buffer.operand.is_output:
        yield from overrun(buffer, np.zeros(data.shape, bool))
        if buffer.operand.role == "in" and (changed := buffer.changed()).any():
            yield flagged(Kind.INPUT_MODIFIED, name, changed, "were changed, but it is an input")
        return
    unwritten = ~buffer.changed() if buffer.operand.role == "out" else np.zeros(data.shape, bool)
    if wrong is None:
        wrong = unwritten
    # Of wrong single bytes, one in 256 equals the poison by chance.
    if data.itemsize == 1 and np.count_nonzero(unwritten) * 8 < np.count_nonzero(wrong):
        unwritten = np.zeros(data.shape, bool)
    yield from overrun(buffer, wrong)
    if unwritten.any():
        yield flagged(Kind.UNWRITTEN_OUTPUT, name, unwritten, "were never written")
    if expected is not None and tolerance is not None and (wrong := wrong & ~unwritten).any():
        yield compare.mismatch(name, data, expected, wrong, tolerance, unwritten)


def overrun(buffer: Guarded, wrong: Array) -> Iterator[Finding]:
    before, after = buffer.overrun()
    sides = [
        f"{len(hit):,} elements {side} (flat indices {hit[0]} to {hit[-1]})"
        for hit, side in ((before, "before the start"), (after, "past the end"))
        if len(hit)
    ]
    if sides:
        name = buffer.operand.name
        drawn = compare.error_map(wrong) if wrong.size else None
        yield Finding(
            kind=Kind.OUT_OF_BOUNDS,
            message=f"the kernel wrote {' and '.join(sides)}: {name} is {describe(buffer.data)}",
            hint="a store that takes the whole tile, not its valid shape, does this",
            buffer=name,
            map=drawn and replace(drawn, before=len(before), after=len(after)),
        )


def flagged(kind: Kind, name: str, marked: Array, what: str) -> Finding:
    first = compare.element(name, compare.first_places(marked)[0])
    return Finding(
        kind=kind,
        message=f"{compare.share(name, marked)} {what}, {compare.extent(marked)}; first {first}",
        buffer=name,
        map=compare.error_map(marked),
    )
