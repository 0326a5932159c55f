"""One case on one device: set up, compile, run, check."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import harness
from harness.catalog.arrays import Array
from harness.catalog.case import SkipError
from harness.catalog.launch import Argument, Launch, Operand
from harness.catalog.tolerance import Exact
from harness.devices.guarded import Guarded, guard
from harness.devices.protocol import DeviceArgument, Execution, Program
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError, RaisedError
from harness.execute.bench import Bench
from harness.execute.checked import Step, Trial, later_launches
from harness.execute.judge import departures, judge
from harness.execute.task import NPU_ONLY, SIM_ONLY, Phase, Task
from harness.execute.verdict import result_of, settle, status_of
from harness.goldens import store
from harness.results import Finding, Kind, Result, Status


class CaseAttempt:
    def __init__(self, bench: Bench, task: Task, spec: DeviceSpec) -> None:
        self._bench, self._task, self._spec = bench, task, spec
        self._case = task.case
        self._facts: dict[str, Any] = {}  # fields of the result, as they become known
        self._last: tuple[Launch, Program]  # to run
        self._written: dict[str, Array] = {}
        self.kernel_seconds: float | None = None

    def result(self) -> Result:
        try:
            return self._steps()
        except SkipError as skipped:
            self._facts.clear()  # with a program it would count as compiled or passed before
            return self._skipped(str(skipped))
        except CaseError as error:
            raised = isinstance(error, RaisedError)
            return settle(self._case, error.status, error.finding, raised=raised, **self._facts)

    def _steps(self) -> Result:
        task, spec = self._task, self._spec
        if SIM_ONLY in self._case.tags and not (spec.simulated or task.include_sim_only):
            return self._skipped("it runs on a card only with --include-sim-only")
        if NPU_ONLY in self._case.tags and spec.simulated:
            return self._skipped("it needs an NPU")
        software = {} if task.compile_only else self._bench.open(spec)
        launch = self._bench.launch(self._case, spec.arch)
        if task.record_to is not None and (launch.check or launch.reference):
            return self._skipped("it has a reference or a check of its own")
        program, args = self._bench.build(self._case, launch, spec)
        self._facts.update(program=program.digest, tolerance=_tolerance_text(launch))
        if task.compile_only:
            for later in later_launches(launch):
                self._bench.build(self._case, later, spec)
            return self._compiled(program)
        if launch.check is not None:
            return self._settled(self._run_checked(Trial(launch.check), launch, program, args))
        if task.record_to is not None:
            return self._record(task.record_to, launch, program, args)
        known_output = self._bench.known_output(self._case, launch)
        golden = self._golden(launch)
        if golden is not None:
            self._facts.update(golden=golden.digest, golden_origin=golden.origin)
            if program.digest:
                others = software, store.outputs_digest(known_output)
                self._facts["fingerprint"] = self._fingerprint(launch, golden, others)
                if self._facts["fingerprint"] == task.passed_before:
                    return self._skipped("unchanged since it last passed", unchanged=True)
        findings = self._run(launch, program, args, golden.outputs if golden else {})
        if golden is None and not findings:
            raise self._bad_golden(self._look_up(launch))
        if findings:
            findings += departures(self._written, known_output, launch.tolerances)
        return self._settled(findings)

    def _settled(self, findings: Sequence[Finding]) -> Result:
        result = settle(self._case, status_of(findings), *findings, **self._facts)
        origins = {}
        if self._task.locate and not result.status.well and any(f.ir_lines for f in findings):
            origins = self._bench.origins(self._case, *self._last)

        def placed(finding: Finding) -> Finding:
            lines = dict.fromkeys(filter(None, map(origins.get, finding.ir_lines)))
            return replace(
                finding, source=" and ".join(lines) or finding.source or self._case.place
            )

        return replace(result, findings=tuple(map(placed, result.findings)))

    def _record(
        self, folder: Path, launch: Launch, program: Program, args: Sequence[Argument]
    ) -> Result:
        found = self._look_up(launch)
        if not store.may_record(found):
            raise self._bad_golden(found)
        if not (findings := self._run(launch, program, args, {})):
            spec = self._spec
            store.write_draft(folder, self._case.id, launch, self._written, spec.name, spec.arch)
        return self._settled(findings)

    def _skipped(self, reason: str, *, unchanged: bool = False) -> Result:
        return result_of(
            self._case, Status.SKIPPED, reason=reason, unchanged=unchanged, **self._facts
        )

    def _compiled(self, program: Program) -> Result:
        if not program.digest:
            return self._skipped("a callable kernel has nothing to compile")
        return self._skipped(f"compiled for {self._spec.arch}, not run")

    def _launch(
        self,
        launch: Launch,
        program: Program,
        args: Sequence[Argument],
        expected: Mapping[str, Array],
    ) -> tuple[list[DeviceArgument], Execution]:
        self._bench.enter(Phase.CHECK)
        self._last = launch, program
        guarded = guard_all(launch, args, expected)
        self._bench.enter(Phase.RUN)
        with self._bench.blaming(self._case, Kind.CRASH, "the launch failed"):
            execution = program.launch(guarded, launch.grid, self._task.deadlines.run)
        self._bench.enter(Phase.CHECK)
        self.kernel_seconds = execution.kernel_seconds
        return guarded, execution

    def _run_checked(
        self, trial: Trial, launch: Launch, program: Program, args: Sequence[Argument]
    ) -> list[Finding]:
        """A case of an existing suite, which may launch several kernels."""
        bench, case = self._bench, self._case
        self._facts.update(tolerance="the suite's own check")
        with bench.blaming(case, Kind.BAD_CASE, "the suite's check failed to run"):
            while following := trial.advance(Step(*self._launch(launch, program, args, {}))):
                launch = following
                program, args = bench.build(case, launch, self._spec)
            findings = trial.findings()
        if outputs := trial.outputs():
            self._facts["outputs"] = store.outputs_digest(outputs)
        return findings

    def _run(
        self,
        launch: Launch,
        program: Program,
        args: Sequence[Argument],
        expected: Mapping[str, Array],
    ) -> list[Finding]:
        guarded, execution = self._launch(launch, program, args, expected)
        buffers = [arg for arg in dict.fromkeys(guarded) if isinstance(arg, Guarded)]
        if execution.completed:
            self._written = {b.operand.name: b.data for b in buffers if b.operand.role != "in"}
            self._facts["outputs"] = store.outputs_digest(self._written)
        return judge(execution, buffers, expected, launch.tolerances)

    def _golden(self, launch: Launch) -> store.Golden | None:
        """None if there can be none. The kernel then runs, as it may fail without one."""
        if self._task.live and launch.reference is not None:
            golden = self._bench.reference(self._case, launch)
            return store.Golden(
                case=golden.case, outputs=golden.outputs, inputs=golden.inputs, origin="live"
            )
        found = self._look_up(launch)
        if found.state == "current" or (found.state == "missing" and launch.reference is None):
            return found.golden
        raise self._bad_golden(found)

    def _look_up(self, launch: Launch) -> store.Found:
        self._bench.enter(Phase.CHECK)
        return store.look_up(self._bench.root, self._case.id, launch, self._spec.arch)

    def _bad_golden(self, found: store.Found) -> CaseError:
        finding = Finding(
            kind=Kind.BAD_GOLDEN,
            message=f"the golden {found.problem}",
            hint=found.advice,
            detail=str(found.path),
            source=self._case.place,
        )
        return CaseError(Status.STALE_GOLDEN if found.golden else Status.NO_GOLDEN, finding)

    def _fingerprint(self, launch: Launch, golden: store.Golden, others: object) -> str:
        device = (self._spec.kind, self._spec.arch, others, _own_digest())
        parts = (self._facts, golden.inputs, launch.grid, self._case.known, device)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def guard_all(
    launch: Launch, args: Sequence[Argument], expected: Mapping[str, Array]
) -> list[DeviceArgument]:
    """An output that is passed twice is one buffer."""
    operands = dict.fromkeys(arg for arg in args if isinstance(arg, Operand))
    buffers = {
        operand: guard(
            operand,
            number,
            expected.get(operand.name),
            launch.tolerances.get(operand.name, Exact()),
        )
        for number, operand in enumerate(operands)
    }
    return [buffers[arg] if isinstance(arg, Operand) else arg for arg in args]


def _tolerance_text(launch: Launch) -> str:
    texts = {name: repr(tolerance) for name, tolerance in launch.tolerances.items()}
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return "; ".join(f"{name}: {text}" for name, text in texts.items())


@cache
def _own_digest() -> str:
    """Of the harness itself: its simulator and its checks decide verdicts too."""
    files = sorted(Path(harness.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
