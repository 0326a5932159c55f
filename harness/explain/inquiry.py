"""The worker's side of `explain`."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.devices.spec import DeviceSpec
from harness.execute.context import WorkerContext
from harness.execute.task import Task
from harness.explain import listings, project, reduction, saving, timing, values
from harness.explain.case_run import run_case
from harness.explain.explanation import CannotShowError, ExplainRequest, Explanation


def inquire(
    context: WorkerContext, task: Task, device: DeviceSpec, request: ExplainRequest
) -> Explanation:
    run = run_case(context, task, device)
    explanation = Explanation(result=run.result, printed=run.printed, fault=listings.fault(run))

    @contextmanager
    def noting_problem() -> Iterator[None]:
        try:
            yield
        except CannotShowError as error:
            explanation.problems.append(str(error))

    if request == ExplainRequest():
        explanation.listings = listings.of_launches(run)
        if run.launcher.launched and not explanation.listings:
            explanation.notes.append("There is no IR to list for this kind of kernel.")
    shown = None
    if request.at:
        with noting_problem():
            shown = values.after_line(run, request.at)
            explanation.values = shown.text
    if request.save:
        with noting_problem():
            explanation.notes.append(saving.save(request.save, run, shown))
    if request.trace:
        with noting_problem():
            explanation.trace = timing.timeline_of(run)
    if request.reduce:
        with noting_problem():
            reduced = reduction.smallest(run)
            project.write(request.reduce, run, reduced)
            explanation.reduced = reduced.description
    return explanation
