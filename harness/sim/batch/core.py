"""A core whose values carry a batch axis. It leaves the real memories and pipes alone."""

from collections import defaultdict, deque
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.batch.private import Private, Window, common
from harness.sim.core import Atomic, Core, Shape
from harness.sim.faults import CannotBatchError, DivergedError
from harness.sim.findings import CARRIED
from harness.sim.ir import Op
from harness.sim.layout import Layout, extent, strided
from harness.sim.memory import Memory
from harness.sim.pipes import Clock
from harness.sim.registry import Run
from harness.sim.sides import Mode, Side, Touched
from harness.sim.types import UNSIGNED, DType
from harness.sim.values import Array, Data, Origins, Pointer, uniform


class Sync(NamedTuple):
    op: Op
    run: Run
    operands: tuple[Any, ...]


class Work(NamedTuple):
    """What a pipe touched. An address in GM is an array, with one for each iteration."""

    pipe: str
    touched: Touched


class Visit(NamedTuple):
    """An access to a buffer that the kernel may write."""

    addresses: Array
    layout: Layout
    strides: Shape
    stored: Data | None  # None for a read
    side: Side
    stamp: int  # this and the clock know only of the syncs inside the iteration
    clock: Clock


class BatchCore(Core):
    def __init__(
        self,
        plain: Core,
        batch: int,
        carried: dict[str, Array],
        rehearsal: "BatchCore | None" = None,
    ) -> None:
        super().__init__(plain.cluster, plain.entry, plain.subblock, plain.name)
        self.batch = batch
        self.registers = dict(plain.registers)
        # Sync ops run on copies, which shows whether any pipe would have to wait.
        self.flags = {
            key: replace(flag, posts=deque(flag.posts), waiters=[])
            for key, flag in plain.flags.items()
        }
        self.holds = dict(plain.holds)
        self.carried = carried
        self.private: dict[Memory, Private] = {}
        self.trace: list[Sync | Work] = []
        self.visits: dict[Memory, list[Visit]] = defaultdict(list)
        for memory, private in rehearsal.private.items() if rehearsal else ():
            self._private(memory).follow(private)

    def tainted(self) -> bool:
        """Whether any result depends on what an earlier iteration left in local memory."""
        stored = (visit.stored for visits in self.visits.values() for visit in visits)
        shadows = (data.origins for data in stored if data and data.undef is not None)
        in_gm = any(np.any(origins == CARRIED) for origins in shadows)
        return in_gm or any(private.tainted() for private in self.private.values())

    def _agreed(self, lanes: Array) -> Array:
        return common(lanes, 1)

    def _load(
        self, pointer: Pointer, layout: Layout, dtype: DType, shape: Shape, strides: Shape
    ) -> Data:
        if pointer.memory.space == "gm":
            self._visit(pointer, layout, strides, None)
            return _load_global(pointer, extent(layout), dtype, shape, strides)
        address, end = self._reach(pointer, layout, "reads")
        window = Window(address, end, UNSIGNED[dtype.itemsize], shape, strides)
        return self._private(pointer.memory).load(window, dtype)

    def _store(
        self, pointer: Pointer, layout: Layout, data: Data, strides: Shape, atomic: Atomic | None
    ) -> None:
        if atomic or (layout.counts and layout.overlaps_itself()):
            raise CannotBatchError
        if pointer.memory.space != "gm":
            bits, shape = UNSIGNED[data.values.itemsize], data.values.shape[-len(strides) :]
            window = Window(*self._reach(pointer, layout, "writes"), bits, shape, strides)
            self._private(pointer.memory).store(window, data)
        else:
            self._visit(pointer, layout, strides, data)

    def _load_each(self, pointer: Pointer, layout: Layout, dtype: DType, mode: Mode) -> Data:
        window = self._scattered(pointer, layout, mode)
        return self._private(pointer.memory).load(window, dtype)

    def _store_each(self, pointer: Pointer, layout: Layout, data: Data, mode: Mode) -> None:
        window = self._scattered(pointer, layout, mode)
        self._private(pointer.memory).store(window, data)

    def _scattered(self, pointer: Pointer, layout: Layout, mode: Mode) -> Window:
        if pointer.memory.space == "gm" or mode == "updates":
            raise CannotBatchError
        (address, end), offsets = self._reach(pointer, layout, mode), layout.offsets()
        return Window(address, end, UNSIGNED[layout.size], offsets.shape, (), address + offsets)

    def _reach(self, pointer: Pointer, layout: Layout, mode: Mode) -> tuple[int, int]:
        address = uniform(pointer.address)
        self._touch(pointer.memory, address, layout, mode)
        return address, address + extent(layout)[1]

    def _private(self, memory: Memory) -> Private:
        if memory not in self.private:
            spare = self.launch.spare.pop(memory.space, np.empty(0, np.uint8))
            self.private[memory] = Private(memory, self.batch, self.carried.get(memory.name), spare)
        return self.private[memory]

    def _visit(self, pointer: Pointer, layout: Layout, strides: Shape, stored: Data | None) -> None:
        memory, (low, high) = pointer.memory, extent(layout)
        addresses = np.broadcast_to(pointer.address, self.batch)
        if (outside := (addresses < -low) | (addresses > memory.size - high)).any():
            raise DivergedError(int(outside.argmax()))
        assert memory.buffer is not None
        side = Side(self.pipe, self.op, "writes" if stored else "reads")
        self.touched[self.op, memory, side.mode, layout].append(addresses)
        if memory.buffer.role != "in":
            when = self.pipe.stamp + 1, dict(self.pipe.clock)
            self.visits[memory].append(Visit(addresses, layout, strides, stored, side, *when))
        elif stored:
            raise CannotBatchError

    def require_defined(self, origins: Origins, use: str) -> None:
        if origins is not None and origins.any():
            raise CannotBatchError

    def report(self, kind: Kind, message: str, hint: str, memory: Memory | None = None) -> None:
        raise CannotBatchError

    def sync(self, op: Op, run: Run, *operands: Any) -> None:
        super().sync(op, run, *operands)
        if any(pipe.queue for pipe in self.pipes.values()):
            raise CannotBatchError
        self.trace.append(Sync(op, run, operands))

    def check_races(self) -> None:
        self.pipe.stamp += 1
        self.trace.append(Work(self.pipe.name, self.touched))
        self.touched = defaultdict(list)


def _load_global(
    pointer: Pointer, bounds: tuple[int, int], dtype: DType, shape: Shape, strides: Shape
) -> Data:
    memory, bits, starts = pointer.memory, UNSIGNED[dtype.itemsize], pointer.address + bounds[0]
    first, last = int(np.min(starts)), int(np.max(starts))
    if first == last:
        return memory.load(first - bounds[0], dtype, shape, strides)
    values = sliding(memory.data, bits, shape, strides)[starts].view(dtype)
    if memory.defined(first, last + bounds[1] - bounds[0]):
        return Data(values)
    undef = sliding(memory.undef, bits, shape, strides)[starts]
    return Data(values, undef if undef.any() else None)


def sliding(raw: Array, bits: DType, shape: Shape, strides: Shape) -> Array:
    """Item N is the array whose lowest byte is byte N."""
    low, high = extent(strided(shape, strides, bits.itemsize))
    return np.ndarray((len(raw) - (high - low) + 1, *shape), bits, raw, -low, (1, *strides))
