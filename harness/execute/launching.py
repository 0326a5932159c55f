"""The second step of a case: run its programs on guarded buffers."""

from collections.abc import Mapping, Sequence

from harness.catalog.arrays import Array
from harness.catalog.launch import Argument, Launch, Operand
from harness.catalog.listing import CaseInfo
from harness.catalog.tolerance import Exact
from harness.devices.guarded import Guarded, guard
from harness.devices.protocol import DeviceArgument
from harness.devices.spec import DeviceSpec
from harness.execute.compiling import CompiledLaunch, compile_launch
from harness.execute.context import WorkerContext
from harness.execute.judge import judge
from harness.execute.suite_run import FinishedLaunch
from harness.execute.task import Phase
from harness.results import Cost, Finding, Kind


class Launcher:
    """Launches the kernels of one case on one device, and keeps what the last one left."""

    def __init__(
        self, context: WorkerContext, case: CaseInfo, spec: DeviceSpec, timeout: float
    ) -> None:
        self._context, self._case, self._spec, self._timeout = context, case, spec, timeout
        self.last: CompiledLaunch | None = None
        self.outputs: Mapping[str, Array] = {}  # empty if the kernel was stopped
        self.kernel_seconds: float | None = None
        self.costs: list[Cost] = []  # of each simulated launch that ran to its end

    def compile(self, launch: Launch) -> CompiledLaunch:
        return compile_launch(self._context, self._case, launch, self._spec)

    def launch(self, compiled: CompiledLaunch, expected: Mapping[str, Array]) -> FinishedLaunch:
        """`expected` only chooses a poison for each output that cannot pass for it."""
        self.last = compiled
        self._context.enter(Phase.CHECK)
        guarded = guard_all(compiled.launch, compiled.args, expected)
        self._context.enter(Phase.RUN)
        with self._context.reporting_as(self._case, Kind.CRASH, "the launch failed"):
            execution = compiled.program.launch(guarded, compiled.launch.grid, self._timeout)
        self._context.enter(Phase.CHECK)
        self.kernel_seconds = execution.kernel_seconds
        if execution.cost is not None:
            self.costs.append(execution.cost)
        return FinishedLaunch(guarded, execution)

    def compare(self, compiled: CompiledLaunch, expected: Mapping[str, Array]) -> list[Finding]:
        """Launch, check every buffer, and compare the outputs that are in `expected`."""
        step = self.launch(compiled, expected)
        buffers = [arg for arg in dict.fromkeys(step.args) if isinstance(arg, Guarded)]
        if step.execution.completed:
            self.outputs = {b.operand.name: b.data for b in buffers if b.operand.is_output}
        return judge(step.execution, buffers, expected, compiled.launch.tolerances)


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
