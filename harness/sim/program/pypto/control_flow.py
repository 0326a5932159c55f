"""Reads the C++ that starts a kernel's roots: loops, branches, and the expressions of each root."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from harness.sim.program.pypto.expressions import compiled
from harness.sim.unsupported import UnsupportedError

# They prepare a root's start, or concern a cache of the control flow.
_NO_EFFECT = re.compile(
    r"$|//|VALUE_|uint64_t \*exprList|SetExprBatch_|WaitAicoreStart|return 0;"
    r"|RUNTIME_RootStitch\(RUNTIME_FUNCKEY_(CACHESTOP|FINISH)"
)


class Loop(NamedTuple):
    variable: str
    bounds: CodeType
    body: list["Statement"]


class Branch(NamedTuple):
    condition: CodeType
    then: list["Statement"]
    otherwise: list["Statement"]


class StartRoot(NamedTuple):
    number: int


class RenewSlot(NamedTuple):
    """The next root that writes the slot gets new memory for it."""

    number: int


class Barrier:
    """All tasks so far end before any later one starts: `submit_before_loop`."""


Statement = Loop | Branch | StartRoot | RenewSlot | Barrier


@dataclass(frozen=True, kw_only=True)
class ControlFlow:
    source: str  # the file and line of the kernel
    body: list[Statement]
    expressions: dict[int, dict[int, CodeType]]  # by root and index
    symbols: dict[str, int]  # the number of each argument, and 0 for the index of each loop


def read_control_flow(text: str) -> ControlFlow:
    head, found, rest = text.partition("uint64_t ControlFlowEntry(")
    if not found:
        raise UnsupportedError("a way to run a PyPTO compile that left no control flow")
    expressions: dict[int, dict[int, CodeType]] = defaultdict(dict)
    for root, table in re.findall(r"^void SetExprBatch_(\d+)_(.*?)^}", rest, re.M | re.S):
        for index, value in re.findall(r"RUNTIME_SetExpr\(exprList, (\d+), (.*)\);", table):
            expressions[int(root)][int(index)] = compiled(value)
    symbols = dict.fromkeys(re.findall(r"#define (VALUE_\w+)", rest), 0)
    symbols |= {name: int(number) for name, number in re.findall(r"#define (ARG_\w+) (\d+)", rest)}
    lines = (line.strip() for line in rest.splitlines()[1:])
    return ControlFlow(
        source="".join(re.findall(r"^// ([^#].*:\d+)$", head, re.M)),
        body=_block(lines)[0],
        expressions=expressions,
        symbols=symbols,
    )


def _block(lines: Iterator[str]) -> tuple[list[Statement], str]:
    """Also gives the line that closes it."""
    body: list[Statement] = []
    for line in lines:
        if line.startswith("}"):
            return body, line
        if not _NO_EFFECT.match(line):
            body.append(_statement(line, lines))
    return body, ""


def _statement(line: str, lines: Iterator[str]) -> Statement:
    if found := re.fullmatch(r"LOOP\(VAR_(\w+), (.*)\) \{", line):
        return Loop(found[1], compiled(found[2]), _block(lines)[0])
    if found := re.fullmatch(r"if (.*) \{", line):
        then, end = _block(lines)
        otherwise = _block(lines)[0] if "else" in end else []
        return Branch(compiled(found[1]), then, otherwise)
    if found := re.fullmatch(r"RUNTIME_RootStitch\((\d+)ULL\);", line):
        return StartRoot(int(found[1]))
    if found := re.fullmatch(r"RUNTIME_SlotMarkNeedAlloc\((\d+)\);", line):
        return RenewSlot(int(found[1]))
    if line.startswith("RUNTIME_RootStitch(RUNTIME_FUNCKEY_LOOP_BARRIER)"):
        return Barrier()
    raise UnsupportedError(f"PyPTO's control statement {line[:80]}")
