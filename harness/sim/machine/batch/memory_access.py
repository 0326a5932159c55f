"""Memory as a batch sees it. Local stores go to private copies, and stores to GM are held back."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from harness.sim.machine.accesses import Accessor, Mode
from harness.sim.machine.batch.private import PrivateMemory, Window, common
from harness.sim.machine.batch.sums import HeldSums
from harness.sim.machine.faults import CannotBatchError, DivergedError
from harness.sim.machine.findings import CARRIED
from harness.sim.machine.layout import Layout, Shape, extent, strided
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.memory_access import Atomic, MemoryAccess
from harness.sim.machine.pipes import Clock
from harness.sim.machine.reporter import Reporter
from harness.sim.machine.state import LaunchState
from harness.sim.machine.values import Array, Data, uniform
from harness.sim.machine.work import CurrentWork
from harness.sim.types import UNSIGNED, DType


class GlobalAccess(NamedTuple):
    """An access to a buffer that the kernel may write."""

    addresses: Array
    layout: Layout
    strides: Shape
    stored: Data | None  # None for a read
    accessor: Accessor
    stamp: int  # this and the clock know only of the syncs inside the iteration
    clock: Clock
    atomic: Atomic | None


class LoggedAccess(NamedTuple):
    window: Window | None  # None outside UB
    data: Data
    writes: bool


class BatchMemoryAccess(MemoryAccess):
    def __init__(
        self,
        launch: LaunchState,
        work: CurrentWork,
        reporter: Reporter,
        batch: int,
        carried: dict[str, Array],
    ) -> None:
        super().__init__(launch, work, reporter)
        self.batch = batch
        self.carried = carried  # by the name of a memory, as `PrivateMemory` takes it
        self.private: dict[Memory, PrivateMemory] = {}
        self.in_gm: dict[Memory, list[GlobalAccess]] = defaultdict(list)
        self.log: list[LoggedAccess] | None = None  # if a list, it keeps every access
        self.sums = HeldSums()

    def take_log(self) -> list[LoggedAccess]:
        assert self.log is not None
        taken, self.log = self.log, []
        return taken

    def can_hold_sums(self, memory: Memory) -> bool:
        """Not if this iteration has started a sum of its own, or the op may race."""
        may_race = any(op is self._work.op for op, _, _ in self._suspects)
        return self.sums.enabled and memory not in self.private and not may_race

    def follow(self, first_run: "BatchMemoryAccess") -> None:
        """Starts each iteration with what the one before it left in `first_run`."""
        for memory, private in first_run.private.items():
            self.private_of(memory).follow(private)

    def uses_carried(self) -> bool:
        """Whether any result depends on what an earlier iteration left in local memory."""
        stored = (access.stored for accesses in self.in_gm.values() for access in accesses)
        shadows = (data.origins for data in stored if data and data.undef is not None)
        reached_gm = any(np.any(origins == CARRIED) for origins in shadows)
        if reached_gm or self.sums.uses_carried():
            return True
        return any(private.uses_carried() for private in self.private.values())

    def _agreed(self, lanes: Array) -> Array:
        return common(lanes, 1)

    def _load(
        self, pointer: Pointer, layout: Layout, dtype: DType, shape: Shape, strides: Shape
    ) -> Data:
        if pointer.memory.space == "gm":
            self._note_in_gm(pointer, layout, strides, None)
            data = _load_global(pointer, extent(layout), dtype, shape, strides)
            self._log(pointer, None, data, writes=False)
            return data
        address, end = self._reach(pointer, layout, "reads")
        window = Window(address, end, UNSIGNED[dtype.itemsize], shape, strides)
        return self._load_local(pointer, window, dtype)

    def _store(
        self, pointer: Pointer, layout: Layout, data: Data, strides: Shape, atomic: Atomic | None
    ) -> None:
        is_local = pointer.memory.space != "gm"
        if (atomic and is_local) or (layout.counts and layout.overlaps_itself()):
            raise CannotBatchError
        if is_local:
            bits, shape = UNSIGNED[data.values.itemsize], data.values.shape[-len(strides) :]
            window = Window(*self._reach(pointer, layout, "writes"), bits, shape, strides)
            self._store_local(pointer, window, data)
        else:
            self._note_in_gm(pointer, layout, strides, data, atomic)
            self._log(pointer, None, data, writes=True)

    def _load_each(self, pointer: Pointer, layout: Layout, dtype: DType, mode: Mode) -> Data:
        if pointer.memory.space == "gm" and mode == "reads":
            self._note_in_gm(pointer, layout, (), None)
            shifts = np.broadcast_to(pointer.address, self.batch)
            data = pointer.memory.load_each(np.add.outer(shifts, layout.offsets()), dtype)
            self._log(pointer, None, data, writes=False)
            return data
        window = self._scattered(pointer, layout, mode)
        return self._load_local(pointer, window, dtype)

    def _store_each(self, pointer: Pointer, layout: Layout, data: Data, mode: Mode) -> None:
        if pointer.memory.space == "gm" and mode == "writes":
            self._note_in_gm(pointer, layout, (), data)
            self._log(pointer, None, data, writes=True)
            return
        window = self._scattered(pointer, layout, mode)
        self._store_local(pointer, window, data)

    def _load_local(self, pointer: Pointer, window: Window, dtype: DType) -> Data:
        data = self.private_of(pointer.memory).load(window, dtype)
        self._log(pointer, window, data, writes=False)
        return data

    def _store_local(self, pointer: Pointer, window: Window, data: Data) -> None:
        self.private_of(pointer.memory).store(window, data)
        self._log(pointer, window, data, writes=True)

    def _log(self, pointer: Pointer, window: Window | None, data: Data, *, writes: bool) -> None:
        if self.log is not None:
            in_ub = pointer.memory.space == "ub"
            self.log.append(LoggedAccess(window if in_ub else None, data, writes))

    def _scattered(self, pointer: Pointer, layout: Layout, mode: Mode) -> Window:
        if pointer.memory.space == "gm" or mode == "updates":
            raise CannotBatchError
        address, end = self._reach(pointer, layout, mode)
        offsets = layout.offsets()
        return Window(address, end, UNSIGNED[layout.size], offsets.shape, (), address + offsets)

    def _reach(self, pointer: Pointer, layout: Layout, mode: Mode) -> tuple[int, int]:
        address = uniform(pointer.address)
        self._touch(pointer.memory, address, layout, mode)
        return address, address + extent(layout)[1]

    def private_of(self, memory: Memory) -> PrivateMemory:
        if memory not in self.private:
            if memory in self.sums.memories:
                raise CannotBatchError
            spare = self._launch.batching.spare.pop(memory.space, np.empty(0, np.uint8))
            self.private[memory] = PrivateMemory(
                memory, self.batch, self.carried.get(memory.name), spare
            )
        return self.private[memory]

    def _note_in_gm(
        self,
        pointer: Pointer,
        layout: Layout,
        strides: Shape,
        stored: Data | None,
        atomic: Atomic | None = None,
    ) -> None:
        memory, (low, high) = pointer.memory, extent(layout)
        addresses = np.broadcast_to(pointer.address, self.batch)
        outside = (addresses < -low) | (addresses > memory.size - high)
        if outside.any():  # plain execution reports it, after the iterations before it
            raise DivergedError(int(outside.argmax()))
        assert memory.buffer is not None
        work = self._work
        mode: Mode = "writes" if stored else "reads"
        accessor = Accessor(work.pipe, work.op, "updates" if atomic else mode)
        work.touched[work.op, memory, accessor.mode, layout].append(addresses)
        if memory.buffer.role != "in":
            when = work.pipe.stamp + 1, dict(work.pipe.clock)
            self.in_gm[memory].append(
                GlobalAccess(addresses, layout, strides, stored, accessor, *when, atomic)
            )
        elif stored:
            raise CannotBatchError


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
