"""A SIMT function in a batch of blocks or iterations.

Each value is then [threads, 1] or [threads, batch]. Branches must agree in the whole batch. So must
the addresses of an access, but for one shift of them all.
"""

import numpy as np

from harness.sim.dataflow import Dataflow
from harness.sim.ir import Op
from harness.sim.machine.batch.private import common
from harness.sim.machine.faults import CannotBatchError, DivergedError
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.values import Array
from harness.sim.ops.micro.simt.threads import BUILDERS, PerThread, Threads

_MOST_ELEMENTS = 1 << 16  # in a value; larger arrays leave the processor's cache
# Of the ops that only threads run. Those that they share with the scalar pipe all take one.
_TAKE_A_BATCH = (
    *("scf.", "func.call", "arith.select", "pto.get_tid_", "pto.get_block_dim_", "pto.get_laneid"),
    *("pto.load", "pto.ldg", "pto.store", "pto.stg", "pto.syncthreads"),
    *("pto.ftof", "pto.ftoi", "pto.itof", "pto.ceil", "pto.floor", "pto.rint", "pto.round"),
    *("math.", "arith.divf"),
)


def takes_a_batch(function: Op) -> bool:
    for op in Dataflow(function).ops:
        if op.name in BUILDERS and not op.name.startswith(_TAKE_A_BATCH):
            return False
        if any(held.kind in ("vector", "encoded") for held in (*op.operands, *op.results)):
            return False
    return True


def check_width(threads: Threads) -> None:
    if threads.core.batch * len(threads) > _MOST_ELEMENTS:
        raise DivergedError(_MOST_ELEMENTS // len(threads))


def with_axis(value: PerThread) -> PerThread:
    """A batch has no undefined values, so that it needs no shadows."""
    if value.origins is not None and value.origins.any():
        raise CannotBatchError
    return PerThread(value.values.reshape(len(value.values), -1), None, value.memory)


def split(threads: Threads, memory: Memory, addresses: Array) -> tuple[Pointer, Array]:
    """The shift of each item of the batch, and the addresses of the first item."""
    shifts = addresses[0] - addresses[0, 0]
    first = common((addresses - shifts).T, 1)
    is_input = memory.buffer and memory.buffer.role == "in"
    # With one shift for a memory, the hazards of the first item stand for those of all.
    if not is_input and np.any(threads.shifts.setdefault(memory, shifts) != shifts):
        raise CannotBatchError
    return Pointer(memory, shifts), first
