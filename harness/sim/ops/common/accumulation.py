"""Adds a matrix product to the cube's accumulator, at either level."""

from harness.sim.machine.batch.memory_access import BatchMemoryAccess
from harness.sim.machine.batch.sums import Accumulator
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Origins


def accumulate(core: Core, accumulator: Accumulator, product: Array, origins: Origins) -> None:
    access = core.memory
    if isinstance(access, BatchMemoryAccess) and access.can_hold_sums(accumulator.memory):
        access.sums.hold(core, accumulator, product, origins)
    else:
        accumulator.store(core, accumulator.sum_of(accumulator.load(core), product, origins))
