"""A core whose values carry a batch axis. It leaves the real memories and pipes alone."""

from typing import Any, NamedTuple

from harness.results import Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.accesses import Touched
from harness.sim.machine.batch.memory_access import BatchMemoryAccess
from harness.sim.machine.core import Core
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
        self.sync_state = plain.sync_state.copy()
        self.reporter = _BatchReporter(self.launch.findings, self.work)
        self.memory = BatchMemoryAccess(self.launch, self.work, self.reporter, batch, carried)
        self.trace: list[SyncStep | AccessStep | OpStep] = []  # to replay on the plain core

    def sync(self, op: Op, run: Run, *operands: Any) -> None:
        super().sync(op, run, *operands)
        if not self.pipes.idle():
            raise CannotBatchError
        self.trace.append(SyncStep(op, run, operands))

    def announce(self, pipe: Pipe, op: Op) -> None:
        self.trace.append(OpStep(pipe.name, op))

    def check_races(self) -> None:
        self.work.pipe.stamp += 1
        self.trace.append(AccessStep(self.work.pipe.name, self.work.take_touched()))
