"""One simulated core, as ops see it. Every access to memory is checked here."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.faults import CannotBatchError, FaultError, UnsupportedError
from harness.sim.findings import Origin, finding
from harness.sim.ir import Op
from harness.sim.layout import Layout, as_layout, extent, grid, packed, strided
from harness.sim.memory import UNWRITTEN, Memory, at_every_byte
from harness.sim.pipes import Pipe, Signal
from harness.sim.places import overlap, overrun, place, spill
from harness.sim.races import access
from harness.sim.registry import Run
from harness.sim.scopes import Scope
from harness.sim.sides import Mode, Touched
from harness.sim.state import Cluster, Region, Transfer
from harness.sim.types import UNSIGNED, DType
from harness.sim.values import (
    BLOCK_BYTES,
    Array,
    Data,
    Origins,
    Pointer,
    Scalar,
    merge,
    move,
    uniform,
)

Shape = tuple[int, ...]
Atomic = Callable[[Array, Array], Array]
PIPES = {
    "vector": ("S", "V", "MTE2", "MTE3"),
    "cube": ("S", "M", "MTE1", "MTE2", "MTE3", "FIX"),
    "": ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"),
}
_BYTE = UNSIGNED[1]


class Hold(NamedTuple):
    """A `get_buf` that waits for its `rls_buf`."""

    op: Op
    pipe: str
    mode: int


class Setting(NamedTuple):
    """A mode that stays on until it is turned off, also for the next kernel."""

    op: Op
    name: str
    hint: str


class Core:
    batch = 0  # how many iterations run at once; 0 in plain execution

    def __init__(self, cluster: Cluster, entry: Op, subblock: int, name: str) -> None:
        self.cluster = cluster
        self.launch = cluster.launch
        self.entry = entry
        self.kind = entry.core_kind
        self.block: Scalar = cluster.index
        self.subblock = subblock
        self.name = name
        self.op = entry  # the op that is running
        # The runtime starts a kernel with bit 48 set: the cube keeps infinities and NaN.
        self.registers: dict[str, Any] = {"ctrl": 1 << 48, "modes": {}}
        self.pipes = {pipe: Pipe(pipe, name) for pipe in PIPES[self.kind]}
        self.scalar = self.pipe = self.pipes["S"]
        self.scalar.followers = [pipe for pipe in self.pipes.values() if pipe is not self.scalar]
        self.flags: dict[tuple[str, str, int], Signal] = {}
        self.releases: dict[int, dict[Pipe, Signal]] = {}  # the latest of each buffer id
        self.holds: dict[int, Hold] = {}  # by buffer id
        self.touched: Touched = defaultdict(list)  # since the last check for races
        self.awaited: Pipe | None = None  # the pipe that the issue of ops last stalled on
        self.scope: Scope | None = None  # the vector scope that is running
        self.widest_batch = 0
        self._suspects = self.launch.races.marked

    # Memory

    def pointer(self, space: str, address: Scalar, subblock: int | None = None) -> Pointer:
        """Into a local memory. `subblock` picks the UB of one vector core of this block."""
        memory = self.cluster.memory(space, self.subblock if subblock is None else subblock)
        return Pointer(memory, address)

    def read(
        self, pointer: Pointer, dtype: DType, shape: int | Shape, strides: Shape | None = None
    ) -> Data:
        """An array of `shape`. Strides are in bytes; without them it is contiguous."""
        if isinstance(shape, int):
            if shape and not (self.batch or self._suspects):  # the commonest access of all
                memory, size = pointer.memory, shape * dtype.itemsize
                self._touch(memory, pointer.address, size, "reads")
                data = memory.load_run(pointer.address, size, dtype)
                return data if data.undef is None else self._name_unwritten(memory, data)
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
        active = np.ones(offsets.shape, bool) if where is None else self._agreed(where.values)
        chosen = offsets[active].astype(np.int64)
        data = Data(np.empty(0, dtype))
        if len(chosen):
            layout = Layout.at(chosen, dtype.itemsize)
            data = self._load_each(pointer, layout, dtype, "reads")
            if self._suspects:
                data = self._mark_racy(data, pointer, layout, layout.offsets)
        return _spread(self._name_unwritten(pointer.memory, data), active, where)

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
            data, active = _doubt(data, where)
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

    # A batch replaces the next five.

    def _agreed(self, lanes: Array) -> Array:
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
        low, high = (0, layout) if isinstance(layout, int) else extent(layout)
        low, high = address + low, address + high
        if low < 0 or high > memory.size:
            if memory.buffer is not None and mode != "reads":
                self.launch.overrun = spill(memory, address, as_layout(layout))
            message, hint = overrun(memory, address, as_layout(layout), mode)
            raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, memory.name)
        site = self.op, memory, mode, layout
        self.touched[site].append(address)
        if memory.buffer is not None:
            if mode != "reads":
                self._check_store(memory, address, as_layout(layout), mode)
        elif self.scope:
            self.scope.steps.append((site, address))

    def _check_store(self, memory: Memory, address: int, layout: Layout, mode: Mode) -> None:
        assert memory.buffer is not None
        if memory.buffer.role == "in":
            low, high = extent(layout)
            message = f"writes {place(memory, address + low, address + high)}, which is an input"
            self.report(Kind.INPUT_MODIFIED, message, "pass it as InOut if that is meant", memory)
            memory.detach()
        if mode == "writes" and layout.counts and layout.overlaps_itself():
            self.report(Kind.RACE, *overlap(memory, address, layout), memory)

    def _name_unwritten(self, memory: Memory, data: Data) -> Data:
        """Bytes read from an unwritten output get an origin of their own, so they are reported."""
        if memory.origin != UNWRITTEN or data.undef is None:
            return data
        hint = "an Out starts undefined; pass it as InOut if the kernel reads it"
        origin = self.origin(f"the output {memory.name}, read before it was written", hint)
        undef = data.view(_BYTE).shadow
        return Data(data.values, np.where(undef == UNWRITTEN, origin, undef).view(data.undef.dtype))

    def _mark_racy(
        self, data: Data, pointer: Pointer, layout: Layout, offsets: Callable[[], Array]
    ) -> Data:
        if pointer.memory.space == "gm":
            return data
        if (marks := self._suspects.get((self.op, uniform(pointer.address), layout))) is None:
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

    # Checks

    def align(self, pointer: Pointer, size: int = BLOCK_BYTES) -> None:
        if off := uniform(pointer.address % size):
            raise FaultError(
                Kind.MISALIGNED,
                f"uses {pointer.memory.name} byte {pointer.address}, {off} past a multiple of "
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

    def origin(self, what: str, hint: str = "") -> np.uint8:
        """An origin for bytes that the running op leaves undefined."""
        return np.uint8(self.launch.findings.number(Origin(what, hint, self.op)))

    def require_defined(self, origins: Origins, use: str) -> None:
        """Reports undefined elements that decide `use`, such as "the address"."""
        if origins is not None and (number := int(origins.max(initial=0))):
            self.launch.findings.reached(number, self.op, f"{use} of {self.op}")

    def note_mode(self, name: str, hint: str, *, on: bool) -> None:
        """For a mode that the kernel must turn off again before it ends."""
        modes = dict(self.registers["modes"])
        if on:
            modes.setdefault(name, Setting(self.op, name, hint))
        else:
            modes.pop(name, None)
        self.registers["modes"] = modes

    def report(self, kind: Kind, message: str, hint: str, memory: Memory | None = None) -> None:
        """A finding that does not end the run."""
        name = memory.name if memory else ""
        self.launch.findings.add(finding(kind, f"{self.op} {message}", hint, name, self.op))

    # Pipes

    def pipe_named(self, name: str) -> Pipe:
        if name not in self.pipes:
            raise FaultError(
                Kind.ILLEGAL_OP,
                f"uses PIPE_{name}, which a {self.kind} core does not have",
                f"the hardware hangs; this core has {', '.join(self.pipes)}",
            )
        return self.pipes[name]

    def issue(self, name: str, op: Op, run: Run, *operands: Any) -> Any:
        """Runs an op on its pipe, or queues it if that pipe waits."""
        self.op = op
        pipe = self.pipe_named(name)
        if self.touched:
            self.check_races()
        if not pipe.queue:
            return self._execute(pipe, op, run, operands)
        registers = dict(self.registers)
        pipe.queue.append(lambda: self._execute_late(pipe, registers, op, run, operands))
        return None

    def sync(self, op: Op, run: Run, *operands: Any) -> Any:
        self.op = op
        if self.touched:
            self.check_races()
        return run(self, *operands)

    def _execute(self, pipe: Pipe, op: Op, run: Run, operands: tuple[Any, ...]) -> Any:
        outer, self.pipe, self.op = self.pipe, pipe, op
        scope = Scope(op, self.launch.races) if op.name.endswith("vecscope") else None
        self.scope = scope
        try:
            results = run(self, *operands)
        except FaultError as fault:
            fault.op = fault.op or self.op  # queued work runs while another core has the turn
            raise
        finally:
            if scope:
                scope.check(self.touched)
        self.check_races()
        self.pipe, self.scope = outer, None
        return results

    def _execute_late(
        self, pipe: Pipe, issued: dict[str, Any], op: Op, run: Run, operands: tuple[Any, ...]
    ) -> None:
        """Queued work sees the registers as they were when it was issued."""
        self.check_races()
        current, running = self.registers, self.op
        before = issued | pipe.registers
        self.registers = dict(before)
        self._execute(pipe, op, run, operands)
        changes = {k: v for k, v in self.registers.items() if v is not before.get(k)}
        pipe.registers |= changes
        self.registers, self.op = current | changes, running

    def check_races(self) -> None:
        """Hands in what the running pipe has touched."""
        touched, self.touched = self.touched, defaultdict(list)
        self.hand_in(self.pipe, touched)

    def hand_in(self, pipe: Pipe, touched: Touched) -> None:
        launch = self.launch
        pipe.stamp += 1
        for (op, memory, mode, layout), addresses in touched.items():
            launch.races.check(pipe, memory, access(op, mode, layout, tuple(addresses)))
            if memory.buffer is not None:
                launch.count_stores(pipe.name, memory, mode, as_layout(layout), 1)
        if launch.transfers is not None and touched and pipe.name not in ("S", "V", "M"):
            launch.transfers.append(_transfer(self.name, touched))


def _spread(chosen: Data, active: Array, where: Data | None) -> Data:
    """Puts gathered elements into their lanes, with zeros in the others."""

    def fill(source: Array) -> Array:
        lanes = np.zeros((*source.shape[:-1], *active.shape), source.dtype)
        lanes[..., active] = source
        return lanes

    data = move(fill, chosen)
    return data if where is None else _doubt(data, where)[0]


def _doubt(data: Data, where: Data) -> tuple[Data, Array]:
    """An undefined predicate may be either, so its element is moved, and is undefined."""
    if where.undef is None:
        return data, where.values
    active = where.values | (where.undef != 0)
    return Data.of(data.values, merge(data.origins, where.undef)), active


def _transfer(core: str, touched: Touched) -> Transfer:
    regions: dict[bool, list[Region]] = {True: [], False: []}
    for (_, memory, mode, layout), addresses in touched.items():
        regions[mode == "reads"] += [
            Region(memory.name, memory.space, address, as_layout(layout)) for address in addresses
        ]
    op = next(iter(touched))[0]
    return Transfer(op.name, op.line, core, tuple(regions[True]), tuple(regions[False]))
