"""Which line of the kernel each call of a leaf comes from."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath

import msgspec

from harness.results import Finding
from harness.sim.ir import Op
from harness.sim.program.pypto.output import GraphOp

_NO_CODE = ("VIEW", "ASSEMBLE", "RESHAPE", "BIND_TENSOR", "NOP", "HUB")
_INSIDE_PYPTO = re.compile(r"/pypto/(frontend/parser/|operator\.py$)")
_SYNC = ("SYNC_", "BAR.", "PHASE")


@dataclass(eq=False, repr=False, kw_only=True)
class SourceOp(Op):
    """Its `line` is the number that `Sources` has for its source."""

    label: str

    def __repr__(self) -> str:
        return self.label

    def part(self, name: str) -> "SourceOp":
        """One of the ops of pto-isa that this call is made of."""
        return replace(self, name=name, attributes={}, inputs=[], named={})


class Sources:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._ops: dict[tuple[str, str, Op], SourceOp] = {}

    def op(self, name: str, source: str, parent: Op) -> SourceOp:
        """One for all the copies that tiling and unrolling have made of a call."""
        key = name, source, parent
        if key not in self._ops:
            number = self._numbers.setdefault(source, len(self._numbers) + 1)
            label = f"{name} ({PurePath(source).name})" if source else name
            self._ops[key] = SourceOp(name, number, {}, parent, label=label)
        return self._ops[key]

    def placed(self, finding: Finding) -> Finding:
        sources = list(self._numbers)
        source = " and ".join(sources[number - 1] for number in finding.ir_lines)
        return msgspec.structs.replace(finding, source=source, ir_lines=())


def sources_of_calls(ops: list[GraphOp]) -> list[str]:
    """For each op that becomes a call, and is no sync. A source may be empty.

    PyPTO records none for the loads and stores that it adds. A load gets the line that uses its
    tile, and a store the line that computed it.
    """
    sources = [_own_source(op) for op in ops]
    users: dict[int, str] = {}
    for index, op in reversed(list(enumerate(ops))):
        sources[index] = sources[index] or _first(users, op.ooperands)
        users |= dict.fromkeys(op.ioperands, sources[index])
    makers: dict[int, str] = {}
    for index, op in enumerate(ops):
        sources[index] = sources[index] or _first(makers, op.ioperands)
        makers |= dict.fromkeys(op.ooperands, sources[index])
    return [source for source, op in zip(sources, ops, strict=True) if _is_call(op.opcode)]


def _own_source(op: GraphOp) -> str:
    if not op.file or _INSIDE_PYPTO.search(op.file):
        return ""
    return f"{op.file}:{op.line}"


def _first(sources: dict[int, str], tensors: list[int]) -> str:
    return next((sources[tensor] for tensor in tensors if sources.get(tensor)), "")


def _is_call(opcode: str) -> bool:
    return not (opcode in _NO_CODE or opcode.startswith(_SYNC) or opcode.endswith("_ALLOC"))
