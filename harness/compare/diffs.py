"""The diff of a case's program, from the texts that two report folders carry."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from harness.compare.records import ProgramDiff
from harness.gate import costs
from harness.gate.changes import Pair
from harness.program_texts import ProgramText
from harness.reports import ir_diff
from harness.reports.programs import NoProgramsError, Programs, read_programs

_NOT_KEPT = "No IR diff: a report folder holds only programs that were simulated on its own host."
_SAME_TEXT = "The IR that was simulated is the same. The compiler, or a later step of it, changed."
_UNREADABLE = "The installed ptoas cannot read this IR, so this is a diff of its plain text."


class ProgramDiffs:
    """ptoas reads the IR in another process, as it may abort on that of another version."""

    def __init__(self, old: Path, new: Path) -> None:
        self._paths = old, new
        self._programs: Programs | None = None
        self._problems: list[str] = []
        self._diffs: dict[tuple[str, str], ProgramDiff] = {}
        self._reader = ProcessPoolExecutor(1)

    def close(self) -> None:
        self._reader.shutdown()

    def of(self, pair: Pair) -> ProgramDiff:
        digests = pair.old.program, pair.new.program
        if not pair.has_programs:
            return ProgramDiff(note="No IR diff: one of the runs has no program for this case.")
        if not pair.program_changed:
            return ProgramDiff(note="The program is the same.")
        if digests not in self._diffs:
            self._diffs[digests] = self._diff(*digests)
        return self._diffs[digests]

    def _diff(self, old_digest: str, new_digest: str) -> ProgramDiff:
        programs = self._read()
        old, new = programs.get(old_digest), programs.get(new_digest)
        if not old or not new:
            why = ". ".join(self._problems)
            return ProgramDiff(note=f"No IR diff: {why}." if why else _NOT_KEPT)
        if old == new:
            return ProgramDiff(note=_SAME_TEXT)
        try:
            diff = self._reader.submit(_normalised_diff, old, new).result()
        except BrokenProcessPool:
            diff, self._reader = None, ProcessPoolExecutor(1)
        if diff is None:
            return ProgramDiff(lines=_plain_diff(old, new), note=_UNREADABLE)
        if not diff.lines:  # only names, or the order of constants
            return ProgramDiff(lines=_plain_diff(old, new), note="No op or operand changed.")
        return diff

    def _read(self) -> Programs:
        if self._programs is None:
            self._programs = {}
            for path in self._paths:
                try:
                    self._programs |= read_programs(path)
                except NoProgramsError as error:
                    self._problems.append(str(error))
        return self._programs


def _normalised_diff(old: Sequence[ProgramText], new: Sequence[ProgramText]) -> ProgramDiff | None:
    from ptoas.mlir.ir import MLIRError

    from harness.compiler.listing import normalised

    try:
        changes, lines = ir_diff.compare(normalised(old), normalised(new))
    except MLIRError:
        return None
    if any(each.language != "mlir" for each in new):  # its words are no ops and operands
        return ProgramDiff(lines=lines)
    counted = costs.changed_ops(ir_diff.ops_in(lines, "-"), ir_diff.ops_in(lines, "+"))
    edited = (f"changed {each.partition(': ')[0]}" for each in changes if ": " in each)
    ops = [*(each.direction for each in counted), *dict.fromkeys(edited)]
    return ProgramDiff(changes=changes, ops=ops, lines=lines)


def _plain_diff(old: Sequence[ProgramText], new: Sequence[ProgramText]) -> list[str]:
    before, after = ("\n".join(each.text for each in texts).splitlines() for texts in (old, new))
    return ir_diff.compare(before, after)[1]
