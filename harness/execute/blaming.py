"""Runs a failed case again at the tile level, to learn whose fault it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness import blame, sim
from harness.blame.kernel_launch import copied
from harness.catalog.arrays import Array, bits
from harness.catalog.launch import Launch
from harness.compiler.shape_checks import ShapePlan
from harness.devices.protocol import DeviceArgument
from harness.devices.simulated import LoweredProgram, SimArgument, sim_arguments
from harness.devices.spec import DeviceSpec
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.launching import Launcher
from harness.execute.locating import to_trace
from harness.execute.oracles import SuiteCheck
from harness.execute.task import Phase, Task
from harness.results import Finding, Kind

# The further runs of a launch end by themselves within its time limit, and within this share of
# that of a compile. They count as a compile, as to pass a deadline would make the failure a hang.
_SHARE_OF_A_COMPILE = 1 / 3


def blame_of(
    context: WorkerContext, task: Task, launcher: Launcher, findings: Sequence[Finding]
) -> blame.Blame | None:
    """`launcher` has run the case. What stops the second run is raised."""
    compiled = launcher.compared or launcher.launched[0]
    programs = [each.program for each in (*compiled.sequence, *launcher.launched)]
    if not blame.can_blame(findings) or not all(isinstance(p, LoweredProgram) for p in programs):
        return None
    finding = findings[0]
    if found := blame.of_a_valid_shape(finding):
        return found
    again = _TileLevelLauncher(context, task, compiled)
    at_tile_level = again.at_tile_level(compiled)
    if compiled.launch.check is None:
        tile_findings = again.compare(at_tile_level, launcher.expected)
    else:
        tile_findings = SuiteCheck(context, task.case).judge(again, at_tile_level)
    runs, wrong = again.runs[: launcher.index_of(finding) + 1], None
    if finding.kind == Kind.MISMATCH and launcher.expected and launcher.outputs and again.outputs:
        wrong = _wrong_only_here(launcher, again, compiled.launch)
    context.enter(Phase.COMPILE)
    found = blame.decide(runs, finding, tile_findings, wrong)
    # One text gave the kernel and the reference. So PTODSL or a pass may as well have changed it.
    if found and found.party == "kernel" and compiled.launch.generated:
        return None
    return found


def _wrong_only_here(launcher: Launcher, again: Launcher, launch: Launch) -> dict[str, Array]:
    """The wrong elements that have another value at the tile level."""
    return {
        name: ~launch.tolerances[name].accepts(data, launcher.expected[name])
        & (bits(data) != bits(again.outputs[name]))
        for name, data in launcher.outputs.items()
        if name in launcher.expected
    }


@dataclass(frozen=True)
class _AtTileLevel(LoweredProgram):
    """Keeps each of its runs."""

    original: LoweredProgram
    kernel: Any
    context: WorkerContext
    seconds: float
    runs: list[blame.TileRun]

    def simulate(
        self,
        args: Sequence[DeviceArgument | SimArgument],
        grid: int,
        listener: sim.Listener | None = None,
    ) -> sim.Outcome:
        self.context.enter(Phase.COMPILE)
        given = sim_arguments(args)
        launch = blame.KernelLaunch(
            program=self.original,
            kernel=self.kernel,
            args=copied(given),
            grid=grid,
            root=self.context.root,
            seconds=self.seconds,
        )
        self.runs.append(blame.TileRun(launch, given))
        return self.runs[-1].outcome


class _TileLevelLauncher(Launcher):
    def __init__(self, context: WorkerContext, task: Task, compiled: CompiledLaunch) -> None:
        assert compiled.source is not None
        spec = DeviceSpec(kind="sim", index=0, arch=compiled.source.arch)
        super().__init__(context, task.case, spec, task.deadlines.run)
        self.runs: list[blame.TileRun] = []
        self._seconds = min(task.deadlines.run, task.deadlines.compile * _SHARE_OF_A_COMPILE)

    def compile(self, launch: Launch) -> CompiledLaunch:
        return self.at_tile_level(super().compile(launch))

    def at_tile_level(self, compiled: CompiledLaunch) -> CompiledLaunch:
        original = compiled.program
        assert isinstance(original, LoweredProgram)
        program = _AtTileLevel(
            original.lowered,
            original.source,
            original.target,
            ShapePlan(),  # the first run has checked the valid shapes
            original.digest,
            original=original,
            kernel=to_trace(compiled.launch.kernel),
            context=self._context,
            seconds=self._seconds,
            runs=self.runs,
        )
        earlier = tuple(map(self.at_tile_level, compiled.earlier))
        return replace(compiled, program=program, earlier=earlier)
