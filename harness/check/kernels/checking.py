"""One entry of a .pto file as a case: plan a launch, run it, and say how much that has shown."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from harness.catalog.arrays import Array
from harness.catalog.launch import Launch, PtoFile
from harness.check.kernels import assumptions
from harness.check.kernels.plan import Plan, plan_launches
from harness.check.kernels.reading import Kernel, pto_text
from harness.check.kernels.writing import write_case
from harness.check.settings import Settings
from harness.devices.guarded import Guarded
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.launching import Launcher
from harness.execute.source_lines import source_lines, with_sources
from harness.execute.suite_run import FinishedLaunch
from harness.execute.task import Phase, Task
from harness.execute.verdict import result_of, status_of
from harness.results import Finding, Kind, Result, Status
from harness.sim.ir import Op


class _Checked(NamedTuple):
    plan: Plan
    result: Result
    stored: dict[str, int]


def check_kernel(context: WorkerContext, task: Task, spec: DeviceSpec, given: Settings) -> Result:
    kernel: Kernel | None = None
    try:
        context.enter(Phase.COMPILE)
        text = pto_text(context.root, task.case.file, given.arch)
        kernel = text.kernel(task.case.name, context.root, given)
        plans = plan_launches(context, kernel, given)
        plan, result, stored = _with_tail(partial(_check, context, task, spec), plans)
        return write_case(result, plan, stored) if given.write_case else result
    except CaseError as error:
        from harness.blame.known_bugs import of_a_refusal  # a clean a3 kernel needs no blame

        assumed = assumptions.of_compile(kernel, kernel.source, given) if kernel else []
        result = result_of(task.case, error.status, error.finding, assumed=tuple(assumed))
        known_bug = of_a_refusal(error.finding)
        return known_bug.applied(result) if known_bug else result


def _with_tail(check: Callable[[Plan], _Checked], plans: Iterator[Plan]) -> _Checked:
    """A kernel need not take every size. So most findings in a tail do not fail it."""
    usual = check(next(plans))
    if usual.result.status is not Status.CLEAN:
        return usual
    result = usual.result
    for plan in plans:
        tail = check(plan)
        findings = tail.result.findings
        overruns = any(each.kind == Kind.OUT_OF_BOUNDS for each in findings)
        if tail.result.blame == "compiler" or (overruns and plan.choice.is_trimmed_tail):
            return tail
        result = assumptions.with_tail(result, plan, findings)
        if findings:
            break
    return usual._replace(result=result)


def _check(context: WorkerContext, task: Task, spec: DeviceSpec, plan: Plan) -> _Checked:
    context.enter(Phase.SETUP)
    values = plan.choice.scalars | {each.name: each.operand() for each in plan.buffers}
    args, source = [values[name] for name in plan.kernel.names], plan.program.source
    launch = Launch(PtoFile(source.place, source.entry), *args, grid=plan.choice.grid)
    compiled = CompiledLaunch(launch, plan.program, args, source)
    finished = Launcher(context, task.case, spec, task.deadlines.run).launch(compiled, {})
    stored, execution = _stored(finished), finished.execution
    findings, blame, not_compared = execution.findings, None, ""
    has_two_levels = plan.program.target.level == "micro" and any(map(_is_tile_op, plan.kernel.ops))
    if findings or has_two_levels:
        from harness.check.kernels.levels import compare_levels

        findings, blame, not_compared = compare_levels(context, task, plan, finished)
    lines = source_lines(context, compiled) if any(f.ir_lines for f in execution.findings) else {}
    findings = with_sources(findings, lines, task.case.place)
    if not any(each.kind == Kind.OUT_OF_BOUNDS for each in findings):
        findings = (*_overflows(plan), *findings)
    fields: dict[str, Any] = {"program": plan.program.digest, "level": plan.program.target.level}
    if findings:
        result = result_of(task.case, status_of(findings), *findings, **fields)
        result = assumptions.with_doubts(blame.applied(result) if blame else result, plan)
    elif stored:
        reason = "; ".join(assumptions.unchecked(plan, not_compared))
        result = result_of(task.case, Status.CLEAN, reason=reason, **fields)
    else:
        result = result_of(task.case, Status.NOT_RUN, assumptions.nothing_stored(plan))
    assumed = tuple(assumptions.of_launch(plan, stored))
    return _Checked(plan, replace(result, assumed=assumed, cost=execution.cost or UNSET), stored)


def _is_tile_op(op: Op) -> bool:
    """Not one that only asks for a tile's address or shape."""
    has_tile = any(each.kind == "tile" for each in op.operands)
    return (
        has_tile and op.name.startswith(("pto.t", "pto.mgather", "pto.mscatter")) and not op.results
    )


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
