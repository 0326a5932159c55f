"""A core whose values carry a batch axis. It leaves the real memories and pipes alone."""

from typing import Any, NamedTuple

from harness.results import Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.accesses import Touched
from harness.sim.machine.batch.memory_access import BatchMemoryAccess
from harness.sim.machine.core import Core
from harness.sim.machine.cost.counts import Counts
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.reporter import Reporter
from harness.sim.machine.values import Array, Origins


class SyncStep(NamedTuple):
    op: Op
    run: Run
    operands: tuple[Any, ...]


class AccessStep(NamedTuple):
    """What a pipe touched. An address in GM is an array, with one for each iteration."""

    pipe: str
    touched: Touched


class OpStep(NamedTuple):
    """Only for a listener."""

    pipe: str
    op: Op


class _TimedWork(NamedTuple):
    pipe: Pipe
    op: Op
    busy: int
    latency: int


class _BatchReporter(Reporter):
    """A batch runs on guesses, so it reports nothing. If the fault is real, a plain run will."""

    def require_defined(self, origins: Origins, use: str) -> None:
        if origins is not None and origins.any():
            raise CannotBatchError

    def report(self, kind: Kind, message: str, hint: str, memory: Memory) -> None:
        raise CannotBatchError


class BatchCore(Core):
    memory: BatchMemoryAccess

    def __init__(self, plain: Core, batch: int, carried: dict[str, Array]) -> None:
        super().__init__(plain.cluster, plain.id, plain.work.op)
        self.batch = batch
        self.registers = dict(plain.registers)
        # Sync ops run on copies, which shows whether any pipe would have to wait.
        self.sync_state = plain.sync_state.copy(self.pipes)
        for pipe, original in zip(self.pipes.values(), plain.pipes.values(), strict=True):
            pipe.free, pipe.done = original.free, original.done
        self.counts = Counts()  # of one iteration
        self.reporter = _BatchReporter(self.launch.findings, self.work)
        self.memory = BatchMemoryAccess(self.launch, self.work, self.reporter, batch, carried)
        self.trace: list[SyncStep | AccessStep | OpStep] = []  # to replay on the plain core
        self._timed: list[SyncStep | _TimedWork | int] = []  # a number is cycles of the scalar pipe

    def sync(self, op: Op, run: Run, *operands: Any) -> None:
        super().sync(op, run, *operands)
        if not self.pipes.idle():
            raise CannotBatchError
        step = SyncStep(op, run, operands)
        self.trace.append(step)
        self._timed.append(step)

    def spend(self, cycles: int) -> None:
        super().spend(cycles)
        self._timed.append(cycles)

    def _occupy(self, pipe: Pipe, op: Op, issued: int, busy: int, latency: int) -> None:
        pipe.occupy(op, issued, busy, latency)
        self._timed.append(_TimedWork(pipe, op, busy, latency))

    def time_again(self) -> None:
        """Moves the times of its own pipes on by one more iteration."""
        scalar = self.pipes.scalar
        for step in self._timed:
            if isinstance(step, int):
                scalar.free += step
            elif isinstance(step, SyncStep):
                step.run(self, *step.operands)
            else:
                step.pipe.occupy(step.op, scalar.free, step.busy, step.latency)

    def announce(self, pipe: Pipe, op: Op) -> None:
        self.trace.append(OpStep(pipe.name, op))

    def check_races(self) -> None:
        if self.work.pipe is self.pipes.scalar and self.work.touched:
            self.spend(self.launch.prices.of_scalar_accesses(self.work.touched))
        self.work.pipe.stamp += 1
        self.trace.append(AccessStep(self.work.pipe.name, self.work.take_touched()))
