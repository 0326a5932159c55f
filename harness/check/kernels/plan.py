"""All that is decided about a kernel's launch before it runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.check.kernels import given
from harness.check.kernels.buffers import BufferPlan, BufferPlanner
from harness.check.kernels.choosing import Choice, Chooser
from harness.check.kernels.compiling import compile_kernel
from harness.check.kernels.reading import Kernel
from harness.check.kernels.survey import KernelSurvey
from harness.check.settings import Settings
from harness.devices.simulated import LoweredProgram
from harness.execute.context import WorkerContext
from harness.execute.task import Phase
from harness.sim.ir import Op


@dataclass(frozen=True, kw_only=True)
class Plan:
    kernel: Kernel
    settings: Settings
    program: LoweredProgram
    vpto_error: str  # why the program was built with emitc instead
    choice: Choice
    used: set[str]  # the parameters that some op takes
    free: list[str]  # the assumed scalars and indexes among them, and `GRID` if that is assumed
    survey: KernelSurvey
    unreached: dict[Op, set[str]]  # with the parameters that decide whether each runs
    buffers: list[BufferPlan]


def plan_launches(context: WorkerContext, kernel: Kernel, settings: Settings) -> Iterator[Plan]:
    """The usual one, and then any with a tail. Raises `CaseError`."""
    given.check_scalars(kernel, settings)
    program, vpto_error = compile_kernel(kernel, settings)
    context.enter(Phase.SETUP)
    inputs = given.read_inputs(kernel, settings)
    chooser = Chooser(kernel, settings, inputs)
    for choice, survey in chooser.choices():
        unreached = chooser.unreached(survey)
        context.enter(Phase.RUN)
        planner = BufferPlanner(kernel, settings, inputs, choice)
        yield Plan(
            kernel=kernel,
            settings=settings,
            program=program,
            vpto_error=vpto_error,
            choice=choice,
            used=chooser.used,
            free=chooser.free,
            survey=survey,
            unreached={op: chooser.deciding(op) for op in unreached},
            buffers=planner.plan(survey, program, trust=not (survey.sampled and unreached)),
        )
