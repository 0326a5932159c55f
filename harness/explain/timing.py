"""`explain --trace`: runs the launches again with a timeline."""

from harness.devices.simulated import LoweredProgram
from harness.execute.source_lines import source_lines
from harness.execute.task import Phase
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError
from harness.explain.trace import TimedLaunch, trace_of
from harness.explain.waits import PipeTrace
from harness.sim.machine.cost.timeline import Timeline, recording

_NO_END = "no timeline: the case did not run to its end on the simulator"


def timeline_of(run: CaseRun) -> PipeTrace:
    timed = []
    for index, compiled in enumerate(run.launcher.launched):
        program, grid = compiled.program, compiled.launch.grid
        args = run.launcher.arguments_before(index)
        run.context.enter(Phase.RUN)
        if isinstance(program, LoweredProgram):
            timelines = [Timeline()]
            completed = program.simulate(args, grid, timelines[0]).completed
        else:  # it may call any number of PyPTO kernels
            with recording() as timelines:
                completed = program.launch(args, grid, run.task.deadlines.run).completed
        if not completed:
            raise CannotShowError(_NO_END)
        origins = source_lines(run.context, compiled)
        timed += [TimedLaunch(timeline, origins) for timeline in timelines]
    if not timed:
        raise CannotShowError("no timeline: the case ran no kernel on the simulator")
    return trace_of(timed)
