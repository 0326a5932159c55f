"""One simulated core: its parts, and how it issues ops to its pipes."""

import math
from typing import Any, NamedTuple

from harness.results import Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.accesses import Touched
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import as_layout
from harness.sim.machine.listener import regions_of
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.memory_access import MemoryAccess
from harness.sim.machine.pipes import Pipe, Pipes
from harness.sim.machine.races import access
from harness.sim.machine.reporter import Reporter
from harness.sim.machine.scopes import Scope
from harness.sim.machine.state import Cluster
from harness.sim.machine.sync_state import SyncState
from harness.sim.machine.values import Scalar, uniform
from harness.sim.machine.work import CurrentWork


class CoreId(NamedTuple):
    block: Scalar  # an array in a batch of blocks
    kind: str  # "vector" or "cube"; empty if the program does not say
    subblock: int  # which vector core of the block
    name: str  # for messages; empty if the launch has one core


class LastingMode(NamedTuple):
    """A mode that stays on until it is turned off, also for the next kernel."""

    op: Op
    name: str
    hint: str


class Core:
    def __init__(self, cluster: Cluster, id: CoreId, op: Op) -> None:
        """`op` counts as running until another starts."""
        self.id = id
        self.cluster = cluster
        self.launch = cluster.launch
        self.target = cluster.launch.target
        self.batch = 0  # how many iterations run at once; 0 in plain execution
        self.pipes = Pipes(self.target.pipes[id.kind], id.kind, id.name)
        self.launch.keep_events(self.pipes.values())
        self.counts = self.launch.counts
        self._foreign = self.target.foreign_memories[id.kind]
        self.sync_state = SyncState()
        self.registers: dict[str, Any] = {"ctrl": self.target.initial_ctrl, "modes": {}}
        self.work = CurrentWork(op, self.pipes.scalar)
        self.reporter = Reporter(self.launch.findings, self.work)
        self.memory = MemoryAccess(self.launch, self.work, self.reporter)
        self.widest_batch = 0  # in the loop that ended last; the loop around it looks at this

    # For ops

    def pointer(self, space: str, address: Scalar, subblock: int | None = None) -> Pointer:
        """Into a local memory. `subblock` picks the UB of one vector core of this block."""
        if subblock is None:
            subblock = self.id.subblock
        return Pointer(self.cluster.memory(space, subblock), address)

    def align(self, pointer: Pointer, size: int = 0) -> None:
        """Ends the run unless the address is a multiple of `size`, by default of a block."""
        size = size or self.target.block_bytes
        excess = uniform(pointer.address % size)
        if excess:
            raise FaultError(
                Kind.MISALIGNED,
                f"uses {pointer.memory.name} byte {pointer.address}, {excess} past a multiple of "
                f"{size}",
                f"this op needs an address that is aligned to {size} bytes, whatever its mask",
                pointer.memory.name,
            )

    def field(self, name: str, value: int, bits: int) -> int:
        """`value`, if it fits an unsigned field of the instruction."""
        if value < 0:
            hint = "clamp the extent at zero: the hardware reads it as a huge number"
            raise FaultError(Kind.BAD_FIELD, f"has a negative {name}: {value}", hint)
        if value >> bits:
            message = f"has {name} = {value}, which does not fit its {bits} bits"
            raise FaultError(Kind.BAD_FIELD, message, "the field wraps; split the transfer")
        return value

    def note_mode(self, name: str, hint: str, *, on: bool) -> None:
        """For a mode that the kernel must turn off again before it ends."""
        modes = dict(self.registers["modes"])  # a copy, as queued work keeps the old registers
        if on:
            modes.setdefault(name, LastingMode(self.work.op, name, hint))
        else:
            modes.pop(name, None)
        self.registers["modes"] = modes

    # Issuing ops. Before it issues one, the scalar pipe has its own accesses checked: they must
    # get their stamp before a later flag can carry it.

    def issue(self, pipe_name: str, op: Op, run: Run, *operands: Any) -> Any:
        """Runs an op on its pipe, or queues it if that pipe waits."""
        self.work.op = op
        pipe = self.pipes[pipe_name]
        if self.work.touched:
            self.check_races()
        issued = self.pipes.scalar.free
        if not pipe.queue:
            return self._execute(pipe, issued, op, run, operands)
        registers = dict(self.registers)
        pipe.queue.append(lambda: self._execute_queued(pipe, issued, registers, op, run, operands))
        return None

    def sync(self, op: Op, run: Run, *operands: Any) -> Any:
        """Runs an op that orders pipes."""
        self.work.op = op
        if self.work.touched:
            if self.work.pipe is not self.pipes.scalar and not self.work.scope:
                self.work.note_barrier()
            self.check_races()
        if self.launch.listener and not self.batch:  # a batch replays its syncs on a plain core
            self.launch.listener.on_sync(self.pipes.scalar, op, operands)
        return run(self, *operands)

    def announce(self, pipe: Pipe, op: Op) -> None:
        """Tells the listener that an op starts."""
        assert self.launch.listener is not None
        self.launch.listener.on_op(pipe, op)

    def spend(self, cycles: int) -> None:
        """Of the scalar pipe."""
        self.pipes.scalar.free += cycles

    def _execute(self, pipe: Pipe, issued: int, op: Op, run: Run, operands: tuple[Any, ...]) -> Any:
        work, scope = self.work, None
        if op.name.endswith("vecscope"):
            scope = Scope(op, self.launch.races)
        issuer = work.pipe
        work.pipe, work.op, work.scope = pipe, op, scope
        if self.launch.listener:
            self.announce(pipe, op)
        try:
            results = run(self, *operands)
        except FaultError as fault:
            fault.op = fault.op or work.op  # queued work runs while another core has the turn
            raise
        finally:
            if scope:
                scope.check(work.touched)
        busy = latency = 0
        if not scope:  # whose code has counted its own instructions and cycles
            busy, latency, moved = self.launch.prices.of(pipe.name, op, work.all_touched())
            self.counts.issued[pipe.name] += 1
            for path, size in moved:
                self.counts.bytes[path] += size
        if work.busy:
            busy, work.busy = busy + math.ceil(work.busy), 0.0
        self._occupy(pipe, op, issued, busy, latency)
        self.check_races()
        work.pipe, work.scope = issuer, None
        return results

    _occupy = staticmethod(Pipe.occupy)  # a batch also notes it

    def _execute_queued(
        self,
        pipe: Pipe,
        issued: int,
        registers: dict[str, Any],
        op: Op,
        run: Run,
        operands: tuple[Any, ...],
    ) -> None:
        """It sees the registers as they were at its issue, and what its pipe has set since."""
        self.check_races()
        current, running = self.registers, self.work.op
        before = registers | pipe.registers
        self.registers = dict(before)
        self._execute(pipe, issued, op, run, operands)
        changes = {k: v for k, v in self.registers.items() if v is not before.get(k)}
        pipe.registers |= changes
        self.registers = current | changes
        self.work.op = running

    def check_races(self) -> None:
        """Of what the running pipe has touched since the last check."""
        work = self.work
        if work.touched:
            if work.pipe is self.pipes.scalar:
                self.spend(self.launch.prices.of_scalar_accesses(work.touched))
            self.check_accesses(work.pipe, work.take_touched())
        else:
            work.pipe.stamp += 1

    def check_accesses(self, pipe: Pipe, touched: Touched) -> None:
        """They count as one step of the pipe, and so have one stamp."""
        launch = self.launch
        pipe.stamp += 1
        for (op, memory, mode, layout), addresses in touched.items():
            if mode == "reads" and memory.buffer is not None and memory.buffer.role == "in":
                continue  # nothing may write an input, so no read of it can race
            launch.races.check(pipe, memory, access(op, mode, layout, tuple(addresses)))
            if memory.buffer is not None:
                launch.count_stores(pipe.name, memory, mode, as_layout(layout), 1)
            elif memory.space in self._foreign and pipe.name not in self._foreign[memory.space]:
                raise self._out_of_reach(pipe, op, memory)
        if launch.listener and touched:
            launch.listener.on_accesses(pipe, regions_of(touched))

    def _out_of_reach(self, pipe: Pipe, op: Op, memory: Memory) -> FaultError:
        fault = FaultError(
            Kind.ILLEGAL_OP,
            f"uses {memory.name}, which PIPE_{pipe.name} of a {self.id.kind} core cannot reach",
            "UB belongs to the vector cores; L1 and L0 belong to the cube core",
            memory.name,
        )
        fault.op = op
        return fault
