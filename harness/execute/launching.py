"""The second step of a case: run its programs on guarded buffers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harness.catalog.arrays import Array
from harness.catalog.launch import Argument, Launch
from harness.catalog.listing import CaseInfo
from harness.devices.protocol import DeviceArgument, Execution
from harness.devices.simulated import LoweredProgram
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.buffers import CaseBuffers, buffers_among
from harness.execute.compiling import CompiledLaunch, bind_arguments, compile_launch
from harness.execute.context import WorkerContext
from harness.execute.sequence_findings import SequenceFindings, labelled
from harness.execute.suite_run import FinishedLaunch
from harness.execute.task import Phase
from harness.program_texts import ProgramText
from harness.results import Cost, Finding, Kind


class Launcher:
    """Launches the kernels of one case on one device, and keeps what they left."""

    def __init__(
        self, context: WorkerContext, case: CaseInfo, spec: DeviceSpec, timeout: float
    ) -> None:
        self._context, self._case, self._spec, self._timeout = context, case, spec, timeout
        self.compared: CompiledLaunch | None = None
        self.launched: list[CompiledLaunch] = []  # all that were started
        self.expected: Mapping[str, Array] = {}
        self.outputs: Mapping[str, Array] = {}  # empty if a kernel was stopped
        self.kernel_seconds: float | None = None  # of all launches together
        self.tolerance_used: float | None = None
        self.level = ""  # at which the simulator ran the last launch
        self.called: list[str] = []  # digests of the programs that callable kernels have run
        self.called_texts: list[ProgramText] = []
        self.costs: list[Cost] = []  # of each simulated launch that ran to its end

    @property
    def last(self) -> CompiledLaunch | None:
        return self.launched[-1] if self.launched else None

    def compile(self, launch: Launch) -> CompiledLaunch:
        """With the launches before it."""
        compiled: list[CompiledLaunch] = []
        for index, each in enumerate(launch.sequence):
            with _naming_launch(index, len(launch.sequence)):
                compiled.append(self._compile_or_reuse(each, compiled))
        return replace(compiled[-1], earlier=tuple(compiled[:-1]))

    def _compile_or_reuse(self, launch: Launch, done: list[CompiledLaunch]) -> CompiledLaunch:
        for earlier in done:
            # A kernel without a source, such as PyPTO's, is compiled for its arguments.
            if earlier.launch.kernel is launch.kernel and earlier.source is not None:
                args = bind_arguments(self._context, self._case, launch, earlier.source)
                return replace(earlier, launch=launch, args=args)
        return compile_launch(self._context, self._case, launch, self._spec)

    def launch(self, compiled: CompiledLaunch, expected: Mapping[str, Array]) -> FinishedLaunch:
        """One launch, on buffers of its own. Nothing is checked."""
        self._context.enter(Phase.CHECK)
        args = guard_all(compiled.launch, compiled.args, expected)
        return FinishedLaunch(args, self._run_and_count(compiled, args))

    def compare(self, compiled: CompiledLaunch, expected: Mapping[str, Array]) -> list[Finding]:
        """Run all launches, check every buffer, and compare the outputs that are in `expected`."""
        self.compared, self.expected = compiled, expected
        buffers = CaseBuffers(compiled.launch, expected)
        judged = SequenceFindings(compiled, expected)
        self._context.enter(Phase.CHECK)
        for index, each in enumerate(compiled.sequence):
            args = buffers.arguments(each.args)
            with _naming_launch(index, len(compiled.sequence)):
                execution = self._run_and_count(each, args)
            judged.add(index, buffers_among(args), execution)
            if index == len(compiled.earlier) and execution.completed:
                self.outputs = judged.outputs
            elif _allows_another_launch(execution):
                buffers.keep(args, execution)
            else:
                break
        self.tolerance_used = max(judged.used, default=None)
        return judged.findings

    def index_of(self, finding: Finding) -> int:
        """In `launched`, of the launch that it is about."""
        return (finding.launch or len(self.launched)) - 1

    def arguments_before(self, index: int) -> list[DeviceArgument]:
        """New buffers, as `launched[index]` got them. It runs the launches before that again."""
        wanted = self.launched[index]
        if self.compared is None:
            return guard_all(wanted.launch, wanted.args, {})
        buffers = CaseBuffers(self.compared.launch, self.expected)
        for earlier in self.launched[:index]:
            args = buffers.arguments(earlier.args)
            buffers.keep(args, self._run(earlier, args))
        return buffers.arguments(wanted.args)

    def _run_and_count(self, compiled: CompiledLaunch, args: Sequence[DeviceArgument]) -> Execution:
        self.launched.append(compiled)
        execution = self._run(compiled, args)
        if execution.kernel_seconds is not None:
            self.kernel_seconds = (self.kernel_seconds or 0.0) + execution.kernel_seconds
        if execution.program:
            self.called.append(execution.program)
            self.called_texts += execution.texts
        if isinstance(compiled.program, LoweredProgram):
            self.level = compiled.program.target.level
        self.level = execution.level or self.level
        if execution.cost is not None:
            self.costs.append(execution.cost)
        return execution

    def _run(self, compiled: CompiledLaunch, args: Sequence[DeviceArgument]) -> Execution:
        self._context.enter(Phase.RUN)
        with self._context.reporting_as(self._case, Kind.CRASH, "the launch failed"):
            execution = compiled.program.launch(args, compiled.launch.grid, self._timeout)
        self._context.enter(Phase.CHECK)
        return execution


def guard_all(
    launch: Launch, args: Sequence[Argument], expected: Mapping[str, Array]
) -> list[DeviceArgument]:
    """For a launch that has none before it."""
    return CaseBuffers(launch, expected).arguments(args)


def _allows_another_launch(execution: Execution) -> bool:
    harmed_card = any(finding.kind == Kind.DEVICE_ERROR for finding in execution.findings)
    return execution.completed and not harmed_card


@contextmanager
def _naming_launch(index: int, count: int) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        error.finding = labelled(error.finding, index, count)
        raise
