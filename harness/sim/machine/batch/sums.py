"""Products that a loop adds to an accumulator, one in each iteration or several.

A batch makes all products at once. Each sum is rounded before the next is added, so only the
additions must keep their order. They wait until the batch stands. That is sound if nothing else
in the loop touches the accumulator's memory.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import DivergedError
from harness.sim.machine.findings import CARRIED
from harness.sim.machine.layout import Layout, Shape
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.memory_access import Atomic, MemoryAccess
from harness.sim.machine.values import Array, Data, Origins, merge
from harness.sim.machine.work import CurrentWork

_MOST_BYTES = 64 << 20  # of the products that one batch holds


class Accumulator(NamedTuple):
    """A matrix in a local memory. `load` gives back what `store` was given."""

    memory: Memory
    place: Hashable  # equal for two that hold the same elements in the same bytes
    load: Callable[[Core], Data]
    store: Callable[[Core, Data], None]
    rounded: Callable[[Array], Array]  # from float64

    def sum_of(self, start: Data, product: Array, origins: Origins) -> Data:
        return Data.of(self.rounded(product + start.values), merge(origins, start.origins))


class _Addition(NamedTuple):
    op: Op
    accumulator: Accumulator
    products: Array  # these two have the batch axis
    origins: Origins


class _NotingAccess(MemoryAccess):
    """It reads the real memory. A write is checked and noted, but not made."""

    def _store(
        self, pointer: Pointer, layout: Layout, data: Data, strides: Shape, atomic: Atomic | None
    ) -> None:
        self._touch(pointer.memory, pointer.address, layout, "writes")


class HeldSums:
    """The additions of one batch of a loop, in the order of the loop's body."""

    def __init__(self) -> None:
        self.enabled = False  # blocks do not share an accumulator, as a loop's iterations do
        self._additions: list[_Addition] = []
        self._bytes = 0
        self.memories: set[Memory] = set()

    def hold(self, core: Core, accumulator: Accumulator, product: Array, origins: Origins) -> None:
        self._bytes += product.nbytes
        if self._bytes > _MOST_BYTES:
            raise DivergedError(core.batch // 2)
        with _accessing(core, _NotingAccess(core.launch, core.work, core.reporter)):
            accumulator.store(core, accumulator.load(core))
        shape = core.batch, *product.shape[-2:]
        if origins is not None:
            origins = np.broadcast_to(origins, shape)
        products = np.broadcast_to(product, shape)
        self._additions.append(_Addition(core.work.op, accumulator, products, origins))
        self.memories.add(accumulator.memory)

    def uses_carried(self) -> bool:
        found = (each.origins for each in self._additions)
        return any(origins is not None and (origins == CARRIED).any() for origins in found)

    def commit(self, core: Core) -> None:
        """Makes the additions in the real memory. Their accesses are noted already."""
        unnoted = CurrentWork(self._additions[0].op, core.work.pipe)
        with _accessing(core, MemoryAccess(core.launch, unnoted, core.reporter)):
            current, running = self._additions[0].accumulator, core.work.op
            total = current.load(core)
            for index in range(len(self._additions[0].products)):
                for op, accumulator, products, origins in self._additions:
                    if accumulator.place != current.place:
                        current.store(core, total)
                        current, total = accumulator, accumulator.load(core)
                    core.work.op = op  # the padding that the next store leaves is from this op
                    if origins is not None:
                        origins = origins[index]
                    total = accumulator.sum_of(total, products[index], origins)
            current.store(core, total)
            core.work.op = running


@contextmanager
def _accessing(core: Core, access: MemoryAccess) -> Iterator[None]:
    own, core.memory = core.memory, access
    try:
        yield
    finally:
        core.memory = own
