"""A core whose values carry a batch axis. It leaves the real memories and pipes alone."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.batch.private import Private, Window, common
from harness.sim.core import Core, Shape, Touched, doubt, spread
from harness.sim.faults import CannotBatchError, DivergedError
from harness.sim.findings import CARRIED
from harness.sim.ir import Op
from harness.sim.layout import Layout, extent, grid, packed, strided
from harness.sim.memory import Memory
from harness.sim.races import Mode
from harness.sim.registry import Run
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


class BatchCore(Core):
    def __init__(self, plain: Core, batch: int, carried: dict[Memory, Array]) -> None:
        super().__init__(plain.cluster, plain.entry, plain.subblock, plain.name)
        self.batch = batch
        self.registers = dict(plain.registers)
        # Sync ops run on copies, which shows whether any pipe would have to wait.
        self.flags = {
            key: replace(flag, posts=deque(flag.posts), waiters=[])
            for key, flag in plain.flags.items()
        }
        self.carried = carried
        self.private: dict[Memory, Private] = {}
        self.trace: list[Sync | Work] = []
        self.visits: dict[Memory, list[Visit]] = defaultdict(list)

    def read(
        self, pointer: Pointer, dtype: DType, shape: int | Shape, strides: Shape | None = None
    ) -> Data:
        shape = (shape,) if isinstance(shape, int) else shape
        if 0 in shape:
            return Data(np.empty(shape, dtype))
        strides = strides or packed(shape, dtype.itemsize)
        layout = strided(shape, strides, dtype.itemsize)
        if pointer.memory.space == "gm":
            return self._read_global(pointer, dtype, shape, strides, layout)
        address, end = self._reach(pointer, layout, "reads")
        window = Window(address, end, UNSIGNED[dtype.itemsize], shape, strides)
        data = self._private(pointer.memory).load(window, dtype)
        return (
            self._mark_racy(data, address, layout, grid(shape, strides)) if self._suspects else data
        )

    def write(
        self,
        pointer: Pointer,
        data: Data,
        strides: Shape | None = None,
        *,
        where: Data | None = None,
        atomic: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        if atomic:
            raise CannotBatchError
        if where is not None or not data.values.size:
            super().write(pointer, data, where=where)
            return
        size = data.values.itemsize
        strides = strides or (size,)
        shape = data.values.shape[-len(strides) :]
        layout = strided(shape, strides, size)
        if layout.counts and layout.overlaps_itself():
            raise CannotBatchError
        if pointer.memory.space == "gm":
            if data.undef is not None and (data.view(UNSIGNED[1]).shadow == CARRIED).any():
                raise CannotBatchError
            self._visit(pointer, layout, strides, data)
        else:
            window = Window(*self._reach(pointer, layout, "writes"), UNSIGNED[size], shape, strides)
            self._private(pointer.memory).store(window, data)

    def gather(
        self, pointer: Pointer, dtype: DType, offsets: Array, where: Data | None = None
    ) -> Data:
        offsets = common(offsets, 1)
        active = np.ones(offsets.shape, bool) if where is None else common(where.values, 1)
        chosen = offsets[active].astype(np.int64)
        data = Data(np.empty(0, dtype))
        if len(chosen):
            window = self._scattered(pointer, chosen, dtype.itemsize, "reads")
            data = self._private(pointer.memory).load(window, dtype)
            if self._suspects:
                layout = Layout.at(chosen, dtype.itemsize)
                data = self._mark_racy(data, window.address, layout, chosen)
        return spread(data, active, where)

    def scatter(
        self,
        pointer: Pointer,
        data: Data,
        offsets: Array,
        where: Data | None = None,
        *,
        atomic: bool = False,
    ) -> None:
        if atomic:
            raise CannotBatchError
        if where is not None:
            data, active = doubt(data, where)
            active = common(active, 1)
            data, offsets = data[..., active], offsets[..., active]
        if offsets.size:
            offsets = common(offsets, 1).astype(np.int64)
            window = self._scattered(pointer, offsets, data.values.itemsize, "writes")
            self._private(pointer.memory).store(window, data)

    def _scattered(self, pointer: Pointer, offsets: Array, size: int, mode: Mode) -> Window:
        if pointer.memory.space == "gm":
            raise CannotBatchError
        address, end = self._reach(pointer, Layout.at(offsets, size), mode)
        return Window(address, end, UNSIGNED[size], offsets.shape, (), address + offsets)

    def _reach(self, pointer: Pointer, layout: Layout, mode: Mode) -> tuple[int, int]:
        address = uniform(pointer.address)
        self._touch(pointer.memory, address, layout, mode)
        return address, address + extent(layout)[1]

    def _private(self, memory: Memory) -> Private:
        if memory not in self.private:
            spare = self.launch.spare.pop(memory.space, np.empty(0, np.uint8))
            self.private[memory] = Private(memory, self.batch, self.carried.get(memory), spare)
        return self.private[memory]

    def _read_global(
        self, pointer: Pointer, dtype: DType, shape: Shape, strides: Shape, layout: Layout
    ) -> Data:
        memory, bits = pointer.memory, UNSIGNED[dtype.itemsize]
        self._visit(pointer, layout, strides, None)
        address = pointer.address
        if type(address) is np.ndarray and (address == address[0]).all():
            address = int(address[0])
        low, high = extent(layout)
        values, undef = (sliding(raw, bits, shape, strides) for raw in (memory.data, memory.undef))
        values = np.array(values[address + low], copy=True if type(address) is int else None)
        if memory.defined(int(np.min(address)) + low, int(np.max(address)) + high):
            return Data(values.view(dtype))
        return self._name_unwritten(
            memory, Data(values.view(dtype), undef[address + low].copy())[...]
        )

    def _visit(self, pointer: Pointer, layout: Layout, strides: Shape, stored: Data | None) -> None:
        memory, (low, high) = pointer.memory, extent(layout)
        addresses = np.broadcast_to(pointer.address, self.batch)
        if (outside := (addresses < -low) | (addresses > memory.size - high)).any():
            raise DivergedError(int(outside.argmax()))
        assert memory.buffer is not None
        self.touched[self.op, memory, "writes" if stored else "reads", layout].append(addresses)
        if memory.buffer.role != "in":
            self.visits[memory].append(Visit(addresses, layout, strides, stored))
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
        self.trace.append(Work(self.pipe.name, self.touched))
        self.touched = defaultdict(list)


def sliding(raw: Array, bits: DType, shape: Shape, strides: Shape) -> Array:
    """Item N is the array whose lowest byte is byte N."""
    low, high = extent(strided(shape, strides, bits.itemsize))
    return np.ndarray((len(raw) - (high - low) + 1, *shape), bits, raw, -low, (1, *strides))
