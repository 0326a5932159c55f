"""Judge the launches of a case one by one. An output is compared after the last that gets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from harness.catalog.arrays import Array
from harness.catalog.launch import Operand
from harness.devices.guarded import Guarded
from harness.devices.protocol import Execution
from harness.execute.buffers import undefined_bytes
from harness.execute.compiling import CompiledLaunch
from harness.execute.judge import judge
from harness.results import Finding, Kind


@dataclass
class _UndefinedStore:
    """Undefined values in an output. They do no harm if a later launch replaces them all."""

    finding: Finding
    operand: Operand
    remaining: Array  # marks the elements that still hold them


class SequenceFindings:
    def __init__(self, compiled: CompiledLaunch, expected: Mapping[str, Array]) -> None:
        self._sequence, self._expected = compiled.sequence, expected
        self._tolerances = compiled.launch.tolerances
        self._last_use = {
            arg: index
            for index, each in enumerate(self._sequence)
            for arg in each.args
            if isinstance(arg, Operand)
        }
        self._undefined_stores: list[_UndefinedStore] = []
        self.findings: list[Finding] = []
        self.used: list[float] = []  # of each output, the share of its tolerance
        self.outputs: dict[str, Array] = {}  # those that no further launch gets

    def add(self, index: int, buffers: Sequence[Guarded], execution: Execution) -> None:
        """Take in a launch that has just ended."""
        unfinished: dict[str, Guarded] = {}
        for buffer in buffers if execution.completed else ():
            operand = buffer.operand
            if not operand.is_output:
                continue
            self._narrow_undefined_stores(buffer, execution)
            if self._last_use[operand] > index:
                unfinished[operand.name] = buffer
            else:
                self._finish(buffer)
        judged = [_as_scratch(each) if each in unfinished.values() else each for each in buffers]
        for finding in judge(execution, judged, self._expected, self._tolerances, self.used):
            finding = self._labelled(finding, index)
            if finding.kind == Kind.UNINITIALISED_READ and finding.buffer in unfinished:
                buffer = unfinished[finding.buffer]
                stored = _undefined_elements(buffer, execution)
                self._undefined_stores.append(_UndefinedStore(finding, buffer.operand, stored))
            else:
                self.findings.append(finding)

    def _narrow_undefined_stores(self, buffer: Guarded, execution: Execution) -> None:
        for store in self._undefined_stores:
            if store.operand is buffer.operand:
                store.remaining &= _undefined_elements(buffer, execution)

    def _finish(self, output: Guarded) -> None:
        operand = output.operand
        if operand.where is not None:
            output.data[...] = operand.masked(output.data)
        self.outputs[operand.name] = output.data
        for store in self._undefined_stores:
            if store.operand is operand and store.remaining.any():
                self.findings.append(store.finding)

    def _labelled(self, finding: Finding, index: int) -> Finding:
        source = self._sequence[index].source
        return labelled(finding, index, len(self._sequence), source.entry if source else "")


def labelled(finding: Finding, index: int, count: int, entry: str = "") -> Finding:
    """Says which of `count` launches it is in."""
    if count == 1:
        return finding
    which = f"launch {index + 1} of {count}"
    if entry:
        which += f" ({entry})"
    return msgspec.structs.replace(finding, launch=index + 1, message=f"{which}: {finding.message}")


def _as_scratch(buffer: Guarded) -> Guarded:
    """Only its guard bands are checked."""
    return replace(buffer, operand=Operand(buffer.operand.name, buffer.operand.data, "scratch"))


def _undefined_elements(output: Guarded, execution: Execution) -> Array:
    """Those in which a kernel has stored an undefined value."""
    data, operand = output.data, output.operand
    marked = undefined_bytes(output, execution).reshape(*data.shape, data.itemsize).any(axis=-1)
    if operand.role == "out":
        marked = marked & output.changed()  # the others are unwritten
    return operand.masked(np.asarray(marked))
