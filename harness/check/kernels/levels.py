"""With no reference, the tile level is what an a5 kernel's micro-ops are compared with."""

from dataclasses import replace

from harness import sim
from harness.blame import Blame, KernelLaunch, NotComparedError, second_opinion
from harness.check.kernels.plan import Plan
from harness.devices.guarded import Guarded
from harness.devices.protocol import DeviceArgument
from harness.execute.context import WorkerContext
from harness.execute.suite_run import FinishedLaunch
from harness.execute.task import Phase, Task
from harness.results import Finding, Kind

_LEVELS_DIFFER = Finding(kind=Kind.MISMATCH, message="the two levels differ on equal inputs")


def compare_levels(
    context: WorkerContext, task: Task, plan: Plan, finished: FinishedLaunch
) -> tuple[tuple[Finding, ...], Blame | None, str]:
    """Gives all findings, whose fault they are, and why the levels were not compared."""
    context.enter(Phase.COMPILE)
    findings = finished.execution.findings
    launch = KernelLaunch(
        program=plan.program,
        kernel=None,
        args=[_as_before(arg) for arg in finished.args],
        grid=plan.choice.grid,
        root=context.root,
        seconds=min(task.deadlines.run, task.deadlines.compile / 2),
    )
    try:
        blame = second_opinion(launch, findings)
    except NotComparedError as error:
        return findings, None, str(error)
    if blame and not findings:
        return (blame.finding,), replace(blame, finding=_LEVELS_DIFFER), ""
    return findings, blame, ""


def _as_before(arg: DeviceArgument) -> sim.Buffer | int | float:
    if isinstance(arg, Guarded):
        return sim.Buffer(arg.operand.name, arg.initial, arg.operand.role)
    return arg
