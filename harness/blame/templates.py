"""Which tile op the compiler has lowered wrongly."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.blame import known_bugs
from harness.blame.comparison import Difference, OpComparison
from harness.blame.description import describe, strays
from harness.blame.kernel_lines import place_of
from harness.blame.marking import MarkedProgram, marked
from harness.blame.operands import described, holds
from harness.blame.pairing import template_of
from harness.blame.recording import TileStep
from harness.blame.records import Blame
from harness.blame.tile_run import TileRun
from harness.blame.unsuitable import unsuitable_operands
from harness.blame.written_kernel import written_kernel
from harness.results import Finding, Kind
from harness.sim.machine.values import Array

OF_VALUES = (Kind.MISMATCH, Kind.UNWRITTEN_OUTPUT, Kind.UNINITIALISED_READ)
_FEW_STEPS = 100  # to look past each known bug takes another run


class LevelComparison:
    """Of one launch."""

    def __init__(self, run: TileRun, program: MarkedProgram, wrong: Mapping[str, Array] | None):
        self._run, self._program, self._wrong = run, program, wrong
        self.comparison = OpComparison(run, program)

    @staticmethod
    def of(run: TileRun, wrong: Mapping[str, Array] | None) -> "LevelComparison | None":
        """None if the levels cannot be paired."""
        program = marked(run)
        if program is None:
            return None
        return LevelComparison(run, program, wrong)

    def first_difference(self, *, to_the_end: bool) -> Blame | None:
        """Of those that count. Without `to_the_end`, only the first steps are compared."""
        found = self.comparison.first_that_counts(self._wrong)
        if found is None and to_the_end and not self._run.recording.whole:
            self._run.record_more()
            self.comparison = OpComparison(self._run, self._program)
            found = self.comparison.first_that_counts(self._wrong)
        if found is None:
            return None
        return self.op_without_code() or self._of_a_difference(found)

    def beside(self, known: Blame, finding: Finding) -> Blame | None:
        """Another fault than this known bug, and than any further one."""
        if not known.known_bug or len(self._run.recording.steps) > _FEW_STEPS:
            return None
        excused: set[int] = set()
        blame: Blame | None = known
        while blame and blame.known_bug and blame.step and blame.step.op.line not in excused:
            excused.add(blame.step.op.line)
            self.comparison = OpComparison(self._run, self._program, excused)
            blame = self.first_difference(to_the_end=False)
        if blame is None and finding.kind not in OF_VALUES:
            blame = self.op_of(finding)
        if blame is None or blame.known_bug or not blame.step or blame.step.op.line in excused:
            return None
        return blame

    def op_without_code(self) -> Blame | None:
        lowered = set(self._program.tile_lines.values())
        for step in self._run.recording.steps.values():
            writes = any(not each.undefined.all() for each in step.written)
            if writes and template_of(step.op) and step.op.line not in lowered:
                message = f"{step.op.name} is lowered to nothing that touches memory"
                return self._blame(step, Kind.MISMATCH, message)
        return None

    def rounding(self) -> Blame | None:
        """For a launch in which no difference counts."""
        step = self.comparison.rounded
        if step is None or not self._run.recording.whole:
            return None
        shown = Finding(
            kind=Kind.MISMATCH,
            message=f"the tile level passes, and differs only by rounding, first in {step.op.name}",
            hint="the tolerance may be too tight",
            source=place_of(self._run, step.op),
        )
        return Blame(party="", finding=shown)

    def op_of(self, finding: Finding) -> Blame | None:
        """The tile op whose micro-ops the sanitizer has named."""
        lines = list(dict.fromkeys(filter(None, map(self._tile_line, finding.ir_lines))))
        if finding.kind == Kind.UNINITIALISED_READ:  # the last is where the bytes come from
            lines = lines[-1:]
        if len(lines) > 1:
            lines = self._straying(lines)
        if len(lines) != 1:
            return None
        op, steps = self._run.ops[lines[0]], self.comparison
        step = steps.step_under_way(op.line) or steps.last_steps.get(op.line)
        if step is None:
            return None
        message = f"the micro-ops of {op.name} do this; at the tile level, the kernel is right"
        return self._blame(step, finding.kind, message)

    def _tile_line(self, line: int) -> int:
        """0 for a micro-op that no template made."""
        if line in self._program.tile_lines:
            return self._program.tile_lines[line]
        launch = self._run.launch
        origin = launch.micro_origins.get(line)
        if origin is None or not origin.tile_op:
            return 0
        alike = (n for n, each in launch.tile_origins.items() if each.site == origin.site)
        return next((n for n in alike if n in self._run.ops and template_of(self._run.ops[n])), 0)

    def _straying(self, lines: Sequence[int]) -> list[int]:
        """Of two ops that race, the one that leaves its bytes. Many only read past them."""
        steps, accesses = self.comparison.last_steps, self.comparison.accesses
        for writes in (True, False):
            found = [
                line
                for line in lines
                if line in steps and strays(accesses[line], steps[line].accesses, writes=writes)
            ]
            if found:
                return found
        return []

    def _of_a_difference(self, found: Difference) -> Blame:
        step, launch = found.step, self._run.launch
        tmp = step.operands.get("tmp")
        if found.stray and tmp and holds(tmp, found.memory, found.addresses).all():
            shown = Finding(
                kind="overwritten-tile",
                message=f"{step.op.name} overwrites its tmp ({described(tmp)}), "
                "and the kernel then uses what was there",
                hint="give the op a tmp of its own",
                source=place_of(self._run, step.op),
            )
            if written_kernel(launch.source).places_tiles:
                return Blame(party="kernel", finding=shown, tile_op=step.op.name, launch=launch)
            return Blame(party="", finding=shown, launch=launch)
        return self._blame(step, Kind.MISMATCH, describe(found), found)

    def _blame(
        self, step: TileStep, kind: str, message: str, found: Difference | None = None
    ) -> Blame:
        launch, name = self._run.launch, step.op.name
        executions = [f"execution {step.count + 1}"] if step.count else []
        if when := " on ".join(filter(None, (*executions, step.core))):
            message += f" ({when})"
        made = [line for line, of in self._program.tile_lines.items() if of == step.op.line]
        shown = Finding(
            kind=kind,
            message=message,
            op=name,
            ir_lines=tuple(made),
            source=place_of(self._run, step.op),
        )
        if kind in (Kind.MISMATCH, Kind.RACE) and (hint := unsuitable_operands(step)):
            return Blame(party="", finding=replace(shown, hint=hint), launch=launch)
        template = template_of(step.op)
        blame = Blame(
            party="compiler",
            finding=shown,
            tile_op=name,
            template=template,
            cause=f"{name} ({template})",
            step=step,
            launch=launch,
        )
        return known_bugs.of_a_template(blame, found)
