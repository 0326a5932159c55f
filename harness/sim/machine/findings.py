"""What a run has found so far, and where its undefined bytes came from."""

from typing import NamedTuple

from harness.results import Finding, Kind
from harness.sim.ir import Op
from harness.sim.machine.memory import UNWRITTEN

MOST = 12  # of one kind
# Where undefined values meet, the highest origin survives. So those that the simulator itself
# must trace to the end are highest.
CARRIED = 255  # in a batch: what the previous iteration left in local memory
RACES = range(192, CARRIED)  # what an access that may race has read or written


class Origin(NamedTuple):
    what: str  # "the rounded tail of a burst"
    hint: str = ""
    op: Op | None = None

    def __str__(self) -> str:
        if self.op:
            return f"{self.what} at {self.op}"
        return self.what


class Findings:
    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], Finding] = {}
        self.fatal: Finding | None = None
        self._numbers: dict[Origin, int] = {}
        self.origins = {UNWRITTEN: Origin("an output that nothing has written yet")}
        self.races: dict[int, Finding] = {}  # by origin; each counts once that reaches something

    def all(self) -> tuple[Finding, ...]:
        """The fault that ended the run comes first, and what harms only the next kernel last."""
        found = sorted(self._found.values(), key=lambda each: each.kind == Kind.LEFTOVER_STATE)
        if self.fatal:
            return self.fatal, *found
        return tuple(found)

    def add(self, finding: Finding) -> None:
        if self.is_new(finding):
            self._found[_key(finding)] = finding

    def is_new(self, finding: Finding) -> bool:
        """Whether adding it would change anything."""
        found = self._found
        return _key(finding) not in found and sum(k[0] == finding.kind for k in found) < MOST

    def names_ops_of(self, finding: Finding) -> bool:
        """Whether one of this kind is about the same ops and buffer, whatever its hint."""
        return any(key[:-1] == _key(finding)[:-1] for key in self._found)

    def number(self, origin: Origin) -> int:
        """The byte that stands for an origin in the shadows."""
        if origin not in self._numbers:
            number = min(len(self.origins) + 1, RACES.start - 1)
            self.origins[number] = origin
            if number == RACES.start - 1:  # a byte has no more numbers, so the last is shared
                self.origins[number] = Origin("one of many undefined sources")
            self._numbers[origin] = number
        return self._numbers[origin]

    def reached(self, number: int, op: Op | None, what: str, buffer: str = "") -> None:
        """Undefined bytes have reached an output, an address or a branch."""
        if number in self.races:
            self.add(self.races[number])
            return
        origin = self.origins[number]
        message = f"{what} depends on {origin}"
        ops = [each for each in (op, origin.op) if each]
        self.add(finding(Kind.UNINITIALISED_READ, message, origin.hint, buffer, *ops))


def _key(finding: Finding) -> tuple[object, ...]:
    return finding.kind, frozenset(finding.ir_lines), finding.buffer, finding.hint


def finding(kind: Kind, message: str, hint: str, buffer: str, *ops: Op) -> Finding:
    return Finding(
        kind=kind,
        message=message,
        hint=hint,
        buffer=buffer,
        op=ops[0].name if ops else "",
        ir_lines=tuple(dict.fromkeys(op.line for op in ops if op.line)),
    )


def lacks(what: str, *ops: Op) -> Finding:
    hint = "run this case on hardware, or add the op: docs/simulator-internals.md"
    return finding(Kind.UNSUPPORTED, f"the simulator lacks {what}", hint, "", *ops[:8])
