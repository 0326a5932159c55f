"""How ops read and write memory. Every access is checked here.

An access is checked in three ways:

- Bounds, at once. An access outside its memory ends the run.
- Undefined bytes. A read gives them with their origin, and a write stores that origin. To read them
  is no fault, because vector loads often read past their data and mask it later. The fault is
  when they reach an output, an address or a branch.
- Order. The access is only noted here. races.py gets the notes when the op has ended.
"""

from collections.abc import Callable

import numpy as np

from harness.results import Kind
from harness.sim.machine.accesses import Mode
from harness.sim.machine.faults import CannotBatchError, FaultError
from harness.sim.machine.layout import Layout, Shape, as_layout, extent, grid, packed, strided
from harness.sim.machine.memory import UNWRITTEN, Memory, Pointer, at_every_byte
from harness.sim.machine.places import overlap, overrun, place, spill
from harness.sim.machine.reporter import Reporter
from harness.sim.machine.state import LaunchState
from harness.sim.machine.values import Array, Data, merge, move, uniform
from harness.sim.machine.work import CurrentWork
from harness.sim.types import UNSIGNED, DType
from harness.sim.unsupported import UnsupportedError

Atomic = Callable[[Array, Array], Array]
_BYTE = UNSIGNED[1]


class MemoryAccess:
    def __init__(self, launch: LaunchState, work: CurrentWork, reporter: Reporter) -> None:
        self.batch = 0  # as of the core
        self._launch = launch
        self._work = work
        self._reporter = reporter
        self._suspects = launch.races.marked  # empty in the first run

    def read(
        self, pointer: Pointer, dtype: DType, shape: int | Shape, strides: Shape | None = None
    ) -> Data:
        """An array of `shape`. Strides are in bytes; without them it is contiguous."""
        if isinstance(shape, int):
            if shape and not (self.batch or self._suspects):  # the commonest access of all
                memory, size = pointer.memory, shape * dtype.itemsize
                self._touch(memory, pointer.address, size, "reads")
                data = memory.load_run(pointer.address, size, dtype)
                if data.undef is None:
                    return data
                return self._name_unwritten(memory, data)
            shape = (shape,)
        if 0 in shape:
            return Data(np.empty(shape, dtype))
        strides = strides or packed(shape, dtype.itemsize)
        layout = strided(shape, strides, dtype.itemsize)
        data = self._load(pointer, layout, dtype, shape, strides)
        if self._suspects:
            data = self._mark_racy(data, pointer, layout, lambda: grid(shape, strides))
        return self._name_unwritten(pointer.memory, data)

    def write(
        self,
        pointer: Pointer,
        data: Data,
        strides: Shape | None = None,
        *,
        where: Data | None = None,
        atomic: Atomic | None = None,
    ) -> None:
        """Writes the last `len(strides)` axes of `data`; without strides, its last axis.

        `where` has a bool for each element of a contiguous write. `atomic(old, new)` gives
        the values to leave in GM.
        """
        size = data.values.itemsize
        if not data.values.size:
            return
        if where is not None:
            self.scatter(pointer, data, np.arange(data.values.shape[-1]) * size, where)
        elif strides or atomic or self.batch or self._suspects:
            strides = strides or (size,)
            shape = data.values.shape[-len(strides) :]
            layout = strided(shape, strides, size)
            if self._suspects:
                data = self._mark_changes(data, pointer, layout, lambda: grid(shape, strides))
            self._store(pointer, layout, data, strides, atomic)
        else:
            self._touch(pointer.memory, pointer.address, data.values.nbytes, "writes")
            pointer.memory.store_run(pointer.address, data)

    def gather(
        self, pointer: Pointer, dtype: DType, offsets: Array, where: Data | None = None
    ) -> Data:
        """The elements at these byte offsets, [..., N]. Inactive ones are 0 and touch nothing."""
        offsets = self._agreed(offsets)
        if where is None and offsets.ndim == 1:
            return self._gather_all(pointer, dtype, offsets)
        active = np.ones(offsets.shape, bool)
        if where is not None:
            active = self._agreed(where.values)
        return _spread(self._gather_all(pointer, dtype, offsets[active]), active, where)

    def _gather_all(self, pointer: Pointer, dtype: DType, offsets: Array) -> Data:
        if not len(offsets):
            return Data(np.empty(0, dtype))
        layout = Layout.at(offsets, dtype.itemsize)
        data = self._load_each(pointer, layout, dtype, "reads")
        if self._suspects:
            data = self._mark_racy(data, pointer, layout, layout.offsets)
        return self._name_unwritten(pointer.memory, data)

    def scatter(
        self,
        pointer: Pointer,
        data: Data,
        offsets: Array,
        where: Data | None = None,
        *,
        atomic: bool = False,
    ) -> None:
        """Writes elements at these byte offsets. Of two at one address, the later one stays."""
        offsets = self._agreed(offsets)
        if where is not None:
            data, active = _under_mask(data, where)
            active = self._agreed(active)
            data, offsets = data[..., active], offsets[active]
        if offsets.size:
            layout = Layout.at(offsets, data.values.itemsize)
            if self._suspects:
                data = self._mark_changes(data, pointer, layout, layout.offsets)
            self._store_each(pointer, layout, data, "updates" if atomic else "writes")

    def claim(self, pointer: Pointer, dtype: DType, offsets: Array) -> Data:
        """The reading half of an atomic update, which `scatter(atomic=True)` completes."""
        data = self._load_each(pointer, Layout.at(offsets, dtype.itemsize), dtype, "updates")
        return self._name_unwritten(pointer.memory, data)

    # `BatchMemoryAccess` replaces the next five methods.

    def _agreed(self, lanes: Array) -> Array:
        """Offsets or a mask, which must be the same in a whole batch."""
        return lanes

    def _load(
        self, pointer: Pointer, layout: Layout, dtype: DType, shape: Shape, strides: Shape
    ) -> Data:
        self._touch(pointer.memory, pointer.address, layout, "reads")
        return pointer.memory.load(pointer.address, dtype, shape, strides)

    def _store(
        self, pointer: Pointer, layout: Layout, data: Data, strides: Shape, atomic: Atomic | None
    ) -> None:
        memory, address = pointer.memory, pointer.address
        self._touch(memory, address, layout, "updates" if atomic else "writes")
        if atomic:
            if layout.overlaps_itself():
                raise UnsupportedError("that is atomic, with rows that overlap")
            old = memory.load(address, data.values.dtype, data.values.shape, strides)
            old = self._name_unwritten(memory, old)
            data = Data.of(atomic(old.values, data.values), merge(old.origins, data.origins))
        memory.store(address, data, strides)

    def _load_each(self, pointer: Pointer, layout: Layout, dtype: DType, mode: Mode) -> Data:
        self._touch(pointer.memory, pointer.address, layout, mode)
        return pointer.memory.load_each(pointer.address + layout.offsets(), dtype)

    def _store_each(self, pointer: Pointer, layout: Layout, data: Data, mode: Mode) -> None:
        self._touch(pointer.memory, pointer.address, layout, mode)
        pointer.memory.store_each(pointer.address + layout.offsets(), data)

    def _touch(self, memory: Memory, address: int, layout: Layout | int, mode: Mode) -> None:
        """Checks the bounds now, and notes the access for the checks of order."""
        if isinstance(layout, int):
            low, high = 0, layout
        else:
            low, high = extent(layout)
        if address + low < 0 or address + high > memory.size:
            if memory.buffer is not None and mode != "reads":
                self._launch.overrun = spill(memory, address, as_layout(layout))
            message, hint = overrun(memory, address, as_layout(layout), mode)
            raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, memory.name)
        work = self._work
        site = work.op, memory, mode, layout
        work.touched[site].append(address)
        if memory.buffer is not None:
            if mode != "reads":
                self._check_store(memory, address, as_layout(layout), mode)
        elif work.scope:
            work.scope.steps.append((site, address))

    def _check_store(self, memory: Memory, address: int, layout: Layout, mode: Mode) -> None:
        assert memory.buffer is not None
        if memory.buffer.role == "in":
            low, high = extent(layout)
            message = f"writes {place(memory, address + low, address + high)}, which is an input"
            self._reporter.report(
                Kind.INPUT_MODIFIED, message, "pass it as InOut if that is meant", memory
            )
            memory.detach()
        if mode == "writes" and layout.counts and layout.overlaps_itself():
            self._reporter.report(Kind.RACE, *overlap(memory, address, layout), memory)

    def _name_unwritten(self, memory: Memory, data: Data) -> Data:
        """Bytes read from an unwritten output get an origin of their own, so they are reported."""
        if memory.origin != UNWRITTEN or data.undef is None:
            return data
        hint = "an Out starts undefined; pass it as InOut if the kernel reads it"
        what = f"the output {memory.name}"
        if memory.buffer is not None and memory.buffer.role == "scratch":
            what, hint = f"the scratch memory {memory.name}", "a Scratch starts undefined"
        if memory.buffer is not None and memory.buffer.role == "inout":
            what, hint = f"the undefined part of {memory.name}", "write it before this launch"
        origin = self._reporter.origin(f"{what}, read before it was written", hint)
        undef = data.view(_BYTE).shadow
        return Data(data.values, np.where(undef == UNWRITTEN, origin, undef).view(data.undef.dtype))

    def _mark_racy(
        self, data: Data, pointer: Pointer, layout: Layout, offsets: Callable[[], Array]
    ) -> Data:
        """In the second run: makes undefined the bytes on which this access may race."""
        if pointer.memory.space == "gm":
            return data
        marks = self._suspects.get((self._work.op, uniform(pointer.address), layout))
        if marks is None:
            return data
        racy = at_every_byte(marks, data.shadow.dtype)[offsets() - extent(layout)[0]].view(_BYTE)
        undef = np.maximum(racy, data.view(_BYTE).shadow)
        return Data(data.values, undef.view(data.shadow.dtype))

    def _mark_changes(
        self, data: Data, pointer: Pointer, layout: Layout, offsets: Callable[[], Array]
    ) -> Data:
        """Of a store that may be overtaken. That does no harm where it changes nothing."""
        marked = self._mark_racy(data, pointer, layout, offsets)
        if marked is data:
            return data
        if self.batch:
            raise CannotBatchError
        old = pointer.memory.load_each(pointer.address + offsets(), data.shadow.dtype)
        changes = old.values != data.values.view(old.values.dtype)
        return Data(data.values, np.where(changes, marked.shadow, data.shadow))


def _spread(chosen: Data, active: Array, where: Data | None) -> Data:
    """Puts gathered elements into their lanes, with zeros in the others."""

    def fill(source: Array) -> Array:
        lanes = np.zeros((*source.shape[:-1], *active.shape), source.dtype)
        lanes[..., active] = source
        return lanes

    data = move(fill, chosen)
    if where is None:
        return data
    return _under_mask(data, where)[0]


def _under_mask(data: Data, where: Data) -> tuple[Data, Array]:
    """An undefined predicate may be either, so its element is moved, and is undefined."""
    if where.undef is None:
        return data, where.values
    active = where.values | (where.undef != 0)
    return Data.of(data.values, merge(data.origins, where.undef)), active
