"""`explain --trace`: runs the launches again with a timeline."""

from harness.execute.source_lines import source_lines
from harness.execute.task import Phase
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError
from harness.explain.trace import TimedLaunch, trace_of
from harness.explain.waits import Trace
from harness.sim.machine.cost.timeline import Timeline

_NO_END = "no timeline: the case did not run to its end on the simulator"


def timeline_of(run: CaseRun) -> Trace:
    timed = []
    for index, compiled in enumerate(run.launcher.launched):
        simulate = getattr(compiled.program, "simulate", None)
        if simulate is None:
            raise CannotShowError("no timeline: the simulator cannot run this kernel by itself")
        timeline, args = Timeline(), run.launcher.arguments_before(index)
        run.context.enter(Phase.RUN)
        if not simulate(args, compiled.launch.grid, timeline).completed:
            raise CannotShowError(_NO_END)
        timed.append(TimedLaunch(timeline, source_lines(run.context, compiled)))
    if not timed:
        raise CannotShowError(_NO_END)
    return trace_of(timed)
