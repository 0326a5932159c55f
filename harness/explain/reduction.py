"""Finds a smaller launch that fails for the same cause. project.py writes it down."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from harness.blame.recording import OutOfTimeError
from harness.catalog.arrays import Array
from harness.catalog.launch import Launch
from harness.catalog.sequence import last_launch
from harness.errors import CaseError
from harness.execute.attempt import CaseAttempt
from harness.execute.blaming import blame_of
from harness.execute.task import LiveReference
from harness.explain import single_op
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError
from harness.explain.likeness import fail_alike
from harness.explain.tile_transport import CannotSetUpError
from harness.results import Kind

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reduced:
    launch: Launch  # the last of its sequence
    expected: Mapping[str, Array]  # empty if nothing tells
    description: str  # follows the words "It holds"


def smallest(run: CaseRun) -> Reduced:
    """Raises `CannotShowError` if the case has no failure to reproduce."""
    result = run.result
    if not result.findings:
        raise CannotShowError(f"nothing to reduce: {result.id} is {result.status}")
    if result.findings[0].kind in (Kind.BAD_CASE, Kind.BAD_GOLDEN):
        raise CannotShowError(f"nothing to reduce, as no kernel failed: {run.why_not_run}")
    launch, expected = _whole(run)
    if launch.generated:
        launch = _shrunk(run, launch)
        expected = run.context.reference(run.task.case, launch).outputs
        return Reduced(launch, expected, "the generated program, shrunk")
    why = "no template is blamed"
    if result.blame == "kernel":
        why = "the fault is the kernel's"
    if result.blame == "compiler" and result.template:
        why = f"{result.tile_op} cannot be set up alone"
        for alone in _with_the_op_alone(run):
            if _fails_alike(run, alone):
                expected = run.context.reference(run.task.case, alone).outputs
                return Reduced(alone, expected, f"{result.tile_op} alone, with its operands")
            why = f"{result.tile_op} alone does not fail in the same way"
    return Reduced(launch, expected, f"the whole kernel with its inputs, as {why}")


def _shrunk(run: CaseRun, launch: Launch) -> Launch:
    """None of the smaller programs that its generator offers fails alike."""
    while launch.generated:
        candidates = map(last_launch, launch.generated.smaller())
        smaller = next((each for each in candidates if _fails_alike(run, each)), None)
        if smaller is None:
            break
        launch = smaller
    return launch


def _with_the_op_alone(run: CaseRun) -> Iterator[Launch]:
    try:
        blame = blame_of(run.context, run.task, run.launcher, run.result.findings)
        if blame and blame.launch and blame.step:
            yield from single_op.launches(run, blame.launch, blame.step)
    except (CaseError, CannotSetUpError, OutOfTimeError):
        _log.info("the op cannot be set up alone", exc_info=True)


def _fails_alike(run: CaseRun, launch: Launch) -> bool:
    task = replace(run.task, oracle=LiveReference())
    return fail_alike(run.result, CaseAttempt(run.context, task, run.device).run(launch))


def _whole(run: CaseRun) -> tuple[Launch, Mapping[str, Array]]:
    context, case, launcher = run.context, run.task.case, run.launcher
    launch = context.launch(case, run.device.arch)
    if launch.check is not None and launcher.launched:  # a suite makes each launch from the last
        return launcher.launched[launcher.index_of(run.result.findings[0])].launch, {}
    if launcher.expected or launch.reference is None:
        return launch, launcher.expected
    return launch, context.reference(case, launch).outputs
