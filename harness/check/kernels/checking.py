"""One entry of a .pto file as a case: plan a launch, run it, and say how much that has shown."""

import numpy as np
from msgspec.structs import replace

from harness.catalog.arrays import Array
from harness.catalog.launch import Launch, PtoFile
from harness.check.kernels import assumptions
from harness.check.kernels.plan import Plan, plan_launch
from harness.check.kernels.reading import Kernel, pto_text
from harness.check.settings import Settings
from harness.devices.guarded import Guarded
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.investigation import investigate
from harness.execute.launching import Launcher
from harness.execute.suite_run import FinishedLaunch
from harness.execute.task import Phase, Task
from harness.execute.verdict import result_of, status_of
from harness.results import Finding, Kind, Result, Status


def check_kernel(context: WorkerContext, task: Task, spec: DeviceSpec, given: Settings) -> Result:
    kernel: Kernel | None = None
    try:
        context.enter(Phase.COMPILE)
        text = pto_text(context.root, task.case.file, given.arch)
        kernel = text.kernel(task.case.name, context.root, given)
        plan = plan_launch(context, kernel, given)
        return _check(context, task, spec, plan)
    except CaseError as error:
        assumed = assumptions.of_compile(kernel, kernel.source, given) if kernel else []
        return result_of(task.case, error.status, error.finding, assumed=tuple(assumed))


def _check(context: WorkerContext, task: Task, spec: DeviceSpec, plan: Plan) -> Result:
    context.enter(Phase.SETUP)
    values = plan.choice.scalars | {each.name: each.operand() for each in plan.buffers}
    args = [values[name] for name in plan.kernel.names]
    source = plan.program.source
    launch = Launch(PtoFile(source.place, source.entry), *args, grid=plan.choice.grid)
    launcher = Launcher(context, task.case, spec, task.deadlines.run)
    finished = launcher.launch(CompiledLaunch(launch, plan.program, args, source), {})
    stored, cost = _stored(finished), finished.execution.cost
    findings = [*finished.execution.findings]
    if not any(each.kind == Kind.OUT_OF_BOUNDS for each in findings):
        findings = [*_overflows(plan), *findings]
    result = result_of(
        task.case,
        status_of(findings) if findings else Status.CLEAN,
        *findings,
        program=plan.program.digest,
        level=plan.program.target.level,
    )
    if cost is not None:
        result = replace(result, cost=cost)
    if findings:
        result = investigate(context, task, launcher, result)
        result = assumptions.with_doubts(result, plan)
    elif not stored:
        result = result_of(task.case, Status.NOT_RUN, assumptions.nothing_stored(plan))
    else:
        result = replace(result, reason="; ".join(assumptions.unchecked(plan)))
    result = replace(result, assumed=tuple(assumptions.of_launch(plan, stored)))
    if plan.settings.write_case is not None:
        from harness.check.kernels.writing import write_case

        result = write_case(result, plan, stored)
    return result


def _stored(finished: FinishedLaunch) -> dict[str, int]:
    """The outputs that the kernel has stored to, each with how many elements have changed."""
    stored = {}
    for buffer in finished.args:
        if isinstance(buffer, Guarded) and buffer.operand.is_output:
            name = buffer.operand.name
            count = _changed(buffer, finished.execution.undefined.get(name))
            if count or name in finished.execution.tiles:
                stored[name] = count
    return stored


def _changed(buffer: Guarded, undefined: Array | None) -> int:
    if buffer.operand.has_contents:
        return int(np.count_nonzero(buffer.changed()))
    if undefined is None:
        return buffer.data.size
    return buffer.data.size - int(np.count_nonzero(undefined)) // buffer.data.itemsize


def _overflows(plan: Plan) -> list[Finding]:
    """The simulator checks the ends of a buffer. An access can leave its view inside them."""
    uses = plan.survey.buffers
    if any(uses[each.name].indexes and each.role != "in" for each in plan.buffers):
        return []  # the survey took those indexes for constant
    return [
        Finding(
            kind=Kind.OUT_OF_BOUNDS,
            message=(
                f"{op.name} leaves its view of {found.buffer}: on axis {found.axis} it takes "
                f"{found.size} from index {found.start}, but the view's extent is {found.extent}"
            ),
            hint="check the offset, and trim the sizes and the valid shape of a tail",
            buffer=found.buffer,
            op=op.name,
            source=f"{plan.kernel.file}:{op.line}",
        )
        for op, found in plan.survey.overflows.items()
    ]
