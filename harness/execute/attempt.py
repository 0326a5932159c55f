"""One case on one device: compile its launches, and let an oracle judge it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

from msgspec.structs import replace

from harness import program_texts
from harness.catalog.case import SkipError
from harness.catalog.launch import Launch
from harness.devices.protocol import Program
from harness.devices.simulated import LoweredProgram
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError, RaisedError
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.fingerprint import fingerprint, of_compile_error
from harness.execute.investigation import investigate
from harness.execute.launching import Launcher
from harness.execute.oracles import Comparison, oracle_for, refuse_needless_recording
from harness.execute.suite_run import later_launches
from harness.execute.task import NPU_ONLY, SIM_ONLY, Task
from harness.execute.verdict import as_unchanged, result_of, settle, status_of
from harness.goldens.digests import joint_digest, outputs_digest, with_masks
from harness.program_texts import ProgramText
from harness.results import Result, Status
from harness.sim.machine.printout import Printout, printing

T = TypeVar("T")


class CaseAttempt:
    """Each step gives a `Result` if the case ends there."""

    def __init__(self, context: WorkerContext, task: Task, spec: DeviceSpec) -> None:
        self._context, self._task, self._spec = context, task, spec
        self._case = task.case
        self._fields: dict[str, Any] = {}  # of the result, as they become known
        self.launcher = Launcher(context, task.case, spec, task.deadlines.run)
        self.printout = Printout()

    def run(self, launch: Launch | None = None) -> Result:
        """All steps. Given `launch`, the case need not be listed in any file."""
        software = self._context.open(self._spec)
        compiled = self.compile(launch)
        if isinstance(compiled, Result):
            return compiled
        return self.judge(compiled, software)

    def compile(self, launch: Launch | None = None) -> CompiledLaunch | Result:
        return self._step(lambda: self._compile(launch))

    def compile_all(self) -> CompiledLaunch | Result:
        """Also the further launches of a suite's case, as nothing is built once a card is open."""

        def step() -> CompiledLaunch:
            first = self._compile(None)
            for later in later_launches(first.launch):
                self.launcher.compile(later)
            return first

        return self._step(step)

    def judge(self, compiled: CompiledLaunch, software: Mapping[str, str]) -> Result:
        return self._step(lambda: self._judge(compiled, software))

    def _step(self, step: Callable[[], T]) -> T | Result:
        try:
            return step()
        except SkipError as skipped:
            return result_of(self._case, Status.SKIPPED, reason=str(skipped))
        except CaseError as error:
            if error.status is Status.COMPILE_ERROR and not self._fields:
                self._fields["fingerprint"] = of_compile_error(
                    self._case, error.finding, self._spec
                )
            raised = isinstance(error, RaisedError)
            result = settle(self._case, error.status, error.finding, raised=raised, **self._fields)
            return investigate(self._context, self._task, self.launcher, result)

    def _compile(self, launch: Launch | None) -> CompiledLaunch:
        tags, simulated = self._case.tags, self._spec.simulated
        if SIM_ONLY in tags and not (simulated or self._task.include_sim_only):
            raise SkipError("it runs on a card only with --include-sim-only")
        if NPU_ONLY in tags and simulated:
            raise SkipError("it needs an NPU")
        launch = launch or self._context.launch(self._case, self._spec.arch)
        refuse_needless_recording(self._task, launch)
        compiled = self.launcher.compile(launch)
        self._fields.update(program=compiled.digest, tolerance=tolerance_text(launch))
        self._keep_program(compiled.sequence)
        return compiled

    def _judge(self, compiled: CompiledLaunch, software: Mapping[str, str]) -> Result:
        case, fields = self._case, self._fields
        oracle = oracle_for(self._context, self._task, compiled.launch, self._spec)
        if isinstance(oracle, Comparison):
            fields["golden"] = with_masks(oracle.golden.digest, compiled.launch)
            fields["golden_origin"] = oracle.golden.origin
        fields["fingerprint"] = fingerprint(case, compiled, oracle, self._spec, software)
        if fields["fingerprint"] and fields["fingerprint"] == self._task.passed_before:
            return as_unchanged(result_of(case, Status.PASSED, **fields))
        with printing(self.printout):
            findings = oracle.judge(self.launcher, compiled)
        if not findings and self.launcher.tolerance_used is not None:
            fields["tolerance_used"] = self.launcher.tolerance_used
        fields["level"] = self.launcher.level
        self._add_later_programs(compiled)
        if self.launcher.outputs:
            fields["outputs"] = with_masks(outputs_digest(self.launcher.outputs), compiled.launch)
        if self.launcher.costs:
            fields["cost"] = reduce(operator.add, self.launcher.costs)
        result = settle(case, status_of(findings), *findings, **fields)
        if result.status.acceptable:  # a failure gets all that its process printed
            result = replace(result, output=self.printout.tail)
        return investigate(self._context, self._task, self.launcher, result)

    def _add_later_programs(self, compiled: CompiledLaunch) -> None:
        """Those that a suite's check asked for, or a callable kernel called."""
        launches = [*compiled.sequence, *self.launcher.launched[len(compiled.sequence) :]]
        if self.launcher.called or len(launches) > len(compiled.sequence):
            built = [each.program.digest for each in launches if each.program.digest]
            self._fields["program"] = joint_digest([*built, *self.launcher.called])
            self._keep_program(launches)

    def _keep_program(self, launches: Sequence[CompiledLaunch]) -> None:
        digest = self._fields["program"]
        if digest and self._task.keep_program:
            texts = [text for each in launches if (text := text_of(each.program))]
            program_texts.keep(digest, [*texts, *self.launcher.called_texts])


def text_of(program: Program) -> ProgramText | None:
    """A card's binary has none, nor has a function."""
    if isinstance(program, LoweredProgram):
        return ProgramText("mlir", program.lowered.text)
    return getattr(program, "text", None)  # the class of a PyPTO kernel would import torch


def tolerance_text(launch: Launch) -> str:
    if launch.check is not None:
        return "the suite's own check"
    texts = {name: repr(tolerance) for name, tolerance in launch.tolerances.items()}
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return "; ".join(f"{name}: {text}" for name, text in texts.items())
