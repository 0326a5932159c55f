"""From the two levels' findings to a `Blame`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from harness.blame import rounding, tile_program
from harness.blame.kernel_launch import KernelLaunch
from harness.blame.recording import OutOfTimeError
from harness.blame.records import Blame
from harness.blame.templates import OF_VALUES, LevelComparison
from harness.blame.tile_run import TileRun
from harness.errors import CaseError
from harness.results import Finding, Kind
from harness.sim.machine.values import Array

Wrong = Mapping[str, Array] | None  # marks the wrong elements of each output, if that is known

_OF_A_RUN = frozenset(
    {
        *(Kind.MISMATCH, Kind.UNWRITTEN_OUTPUT, Kind.UNINITIALISED_READ, Kind.INPUT_MODIFIED),
        *(Kind.OUT_OF_BOUNDS, Kind.MISALIGNED, Kind.BAD_FIELD, Kind.ILLEGAL_OP),
        *(Kind.RACE, Kind.DEADLOCK, Kind.LEFTOVER_STATE, Kind.DEVICE_ERROR),
    }
)


class NotComparedError(Exception):
    """The levels could not be compared. The argument says why."""


def can_blame(findings: Sequence[Finding]) -> bool:
    """Whether a kernel ran and did wrong."""
    return bool(findings) and findings[0].kind in _OF_A_RUN


def of_a_valid_shape(finding: Finding) -> Blame | None:
    """The check of valid shapes reads only the kernel's own ops, so it needs no second run."""
    if finding.kind != Kind.OUT_OF_BOUNDS or finding.ir_lines or not finding.op:
        return None
    shown = Finding(kind=finding.kind, message="the kernel itself gives this valid shape")
    return Blame(party="kernel", finding=shown, tile_op=finding.op)


def second_opinion(launch: KernelLaunch, findings: Sequence[Finding]) -> Blame | None:
    """For a launch that has no reference. `findings` are those of its first run.

    Without findings, a `Blame` says that the levels differ. Then it may raise `NotComparedError`.
    """
    try:
        if not findings:
            return _difference_alone(launch)
        if not can_blame(findings):
            return None
        if blame := of_a_valid_shape(findings[0]):
            return blame
        run = TileRun(launch)
        return decide([run], findings[0], run.outcome.findings)
    except (CaseError, OutOfTimeError) as error:
        if findings:
            return None
        why = error.finding.message if isinstance(error, CaseError) else "it takes too long"
        raise NotComparedError(why) from None


def decide(
    runs: Sequence[TileRun], finding: Finding, tile_findings: Sequence[Finding], wrong: Wrong = None
) -> Blame | None:
    """`runs` end with the launch of `finding`, the first of the case. Raises `OutOfTimeError`."""
    if not any(run.launch.has_two_levels for run in runs):
        return _of_the_tile_level(runs, finding)
    if not tile_findings:
        return _of_the_lowering(runs, finding, wrong)
    if not can_blame(tile_findings):
        return None
    alike = next((each for each in tile_findings if _is_alike(each, finding)), None)
    has_other_values = wrong is None or any(each.any() for each in wrong.values())
    if alike and has_other_values and finding.kind == Kind.MISMATCH:
        if difference := _first_difference(runs, wrong):
            return _of_both(alike, difference)
        if runs[-1].launch.fuses:
            return None
    if alike:
        return _of_the_tile_level(runs, alike)
    return _of_both(tile_findings[0])


def _of_both(other: Finding, difference: Blame | None = None) -> Blame:
    """The tile level fails with `other`, which does not explain the first run."""
    message = f"at the tile level it fails too, but in another way: {other.kind}: {other.message}"
    shown = Finding(kind=other.kind, message=message, hint=other.hint)
    if difference:
        found = difference.finding
        known = difference.known_bug and f"the known bug of {difference.known_bug}"
        lines = f"the levels first differ here: {found.message}", known, found.hint
        shown = replace(shown, detail="\n".join(filter(None, lines)), source=found.source)
    return Blame(party="", finding=shown)


def _is_alike(first: Finding, second: Finding) -> bool:
    return (first.kind, first.launch) == (second.kind, second.launch)


def _of_the_tile_level(runs: Sequence[TileRun], finding: Finding) -> Blame | None:
    for run in runs:
        if blame := tile_program.overwritten_tile(run, finding):
            return blame
    return tile_program.blame_for(runs[-1], finding)


def _first_difference(runs: Sequence[TileRun], wrong: Wrong) -> Blame | None:
    for run in runs:
        levels = _compared(run, wrong if run is runs[-1] else None)
        if levels and (blame := levels.first_difference(to_the_end=False)):
            return blame
    return None


def _compared(run: TileRun, wrong: Wrong) -> LevelComparison | None:
    if not run.launch.has_two_levels:
        return None
    return LevelComparison.of(run, wrong)


def _of_the_lowering(runs: Sequence[TileRun], finding: Finding, wrong: Wrong) -> Blame | None:
    """The tile level is right."""
    with suppress(OutOfTimeError):
        if blame := _op_at_fault(runs, finding, wrong):
            return blame
    names = {op.name for run in runs for op in run.ops.values() if op.name.startswith("pto.")}
    if finding.kind == Kind.MISMATCH and any(map(rounding.may_round, names)):
        return None
    message = "at the tile level, the kernel is right; the op at fault was not found"
    return Blame(party="compiler", finding=Finding(kind=finding.kind, message=message))


def _op_at_fault(runs: Sequence[TileRun], finding: Finding, wrong: Wrong) -> Blame | None:
    of_values, only_rounding, levels = finding.kind in OF_VALUES, None, None
    for run in runs:
        levels = _compared(run, wrong if run is runs[-1] else None)
        if levels is None:
            continue
        blame = levels.first_difference(to_the_end=of_values)
        if blame is None and of_values:
            blame = levels.op_without_code()
        if blame is not None:  # a known bug must not hide a new one
            return levels.beside(blame, finding) or blame
        only_rounding = only_rounding or levels.rounding()
    if finding.kind == Kind.MISMATCH:
        return only_rounding
    return levels.op_of(finding) if levels else None


def _difference_alone(launch: KernelLaunch) -> Blame | None:
    if not launch.has_two_levels:
        raise NotComparedError("the kernel has only one level")
    run = TileRun(launch)
    if not run.outcome.completed:
        raise NotComparedError(f"at the tile level, {run.outcome.findings[0].message}")
    levels = LevelComparison.of(run, None)
    if levels is None:
        raise NotComparedError("its micro-ops cannot be paired with its tile ops")
    blame = levels.first_difference(to_the_end=True) or levels.op_without_code()
    if blame is None and not run.recording.whole:
        raise NotComparedError(
            f"only its first {len(run.recording.steps):,} tile ops were compared"
        )
    return blame
