"""The records of compare.json, from which the other reports are made too."""

from typing import Literal

from msgspec import Struct

from harness.reports.verdict import ProgramCount, Statement
from harness.results import Result


class ProgramDiff(Struct, frozen=True, kw_only=True):
    changes: list[str] = []  # of operands, as in "pto.op: stride=16384 → 128"
    ops: list[str] = []  # what changed, as in "more pto.barrier" or "changed pto.vadd"
    lines: list[str] = []
    note: str = ""  # why there are none, or how to read them


class Member(Struct, frozen=True):
    id: str
    remark: str = ""


class ChangeGroup(Struct, frozen=True, kw_only=True):
    """Cases that changed alike. The smallest comes first, and is the example."""

    title: str  # the cause, or the ops that changed
    extent: str  # how many cases, and how much
    cases: list[Member]
    facts: list[str] = []  # of the example
    failure: Result | None = None
    diff: ProgramDiff = ProgramDiff()


class Section(Struct, frozen=True, kw_only=True):
    title: str
    tone: Literal["bad", "waived", "passed", "known"]  # as in report.css
    groups: list[ChangeGroup]

    @property
    def heading(self) -> str:
        return f"{self.title}: {sum(len(group.cases) for group in self.groups):,}"


class Side(Struct, frozen=True, kw_only=True):
    name: str  # as given on the command line
    origin: str
    evidence: str


class RunComparison(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    exit_code: int
    headline: str
    tally: str
    percent: float
    programs: ProgramCount
    old: Side
    new: Side
    gaps: list[Statement]  # what could not be compared, and might hide a regression
    notes: list[Statement]
    sections: list[Section]

    @property
    def tone(self) -> str:
        return "bad" if self.exit_code else "passed"

    @property
    def evidence(self) -> str:
        if self.old.evidence == self.new.evidence:
            return self.new.evidence
        return f"Old: {self.old.evidence} New: {self.new.evidence}"
