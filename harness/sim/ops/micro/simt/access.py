"""What threads do with memory, with their private buffers and with short vectors."""

import re

import numpy as np

from harness.results import Kind
from harness.sim.ir import Op
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import POISON, Memory, Pointer
from harness.sim.machine.values import Array, Data, merge
from harness.sim.ops.common import formats
from harness.sim.ops.micro.simt import atomics, batches
from harness.sim.ops.micro.simt.flow import shared, steering
from harness.sim.ops.micro.simt.handovers import ThreadAccess
from harness.sim.ops.micro.simt.threads import PerThread, Step, Threads, threaded, widened
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_PRIVATE = "private"
_TIES_AWAY = 4
ATOMIC_OPS = [f"pto.atomic_{name}" for name in atomics.NAMES]


def _size(held: Type) -> int:
    return held.size * (held.lanes or 1)


def _places(
    threads: Threads, base: PerThread, index: PerThread | None, held: Type
) -> tuple[Memory, Array]:
    """The memory, and each thread's address in it."""
    memory, size = base.memory, _size(held)
    assert memory is not None
    addresses = steering(threads, base, "the address")
    if index is not None:
        addresses = addresses + steering(threads, index, "the address") * size
    if memory.space != _PRIVATE:
        unit = min(size & -size, 8)
        excess = addresses & unit - 1
        if np.count_nonzero(excess):
            threads.core.align(Pointer(memory, int(addresses.flat[excess.argmax()])), unit)
        return memory, addresses
    own = memory.size // threads.total
    for at in np.flatnonzero((addresses < 0) | (addresses + size > own))[:1]:
        message = f"reaches byte {addresses[at]} of thread {threads.ids[at]}'s {own}-byte buffer"
        raise FaultError(Kind.OUT_OF_BOUNDS, message)
    return memory, addresses + threads.ids * own


def _elements(addresses: Array, held: Type) -> Array:
    if not held.lanes:
        return addresses
    return (addresses[:, None] + np.arange(held.lanes) * held.size).ravel()


@threaded("pto.load", "pto.ldg", "llvm.load")
def load(op: Op) -> Step:
    held = op.results[0]
    dtype = held.dtype

    def step(threads: Threads, base: PerThread, index: PerThread | None = None) -> PerThread:
        memory, addresses = _places(threads, base, index, held)
        if memory.space == _PRIVATE:
            return PerThread.of(memory.load_each(_elements(addresses, held), dtype), held)
        start = Pointer(memory, 0)
        if threads.core.batch:
            start, addresses = batches.split(threads, memory, addresses)
        data = threads.core.memory.gather(start, dtype, _elements(addresses, held))
        threads.hazards.note(ThreadAccess(op, memory, "reads", threads.ids, addresses, _size(held)))
        if threads.core.batch:
            return PerThread(widened(data.values).T, data.origins)
        return PerThread.of(data, held)

    return step


@threaded("pto.store", "pto.stg", "llvm.store")
def store(op: Op) -> Step:
    value_first = op.name == "llvm.store"
    held = op.operands[0 if value_first else 2]

    def step(threads: Threads, base: PerThread, index: PerThread | None, value: PerThread) -> None:
        memory, addresses = _places(threads, base, index, held)
        if threads.core.batch:
            start, addresses = batches.split(threads, memory, addresses)
            rows = value.values.T.astype(held.dtype, order="C")
            data = Data(rows[0] if len(rows) == 1 else rows)
        else:
            start, data = Pointer(memory, 0), value.data(held).reshape(2, -1)
        if memory.space == _PRIVATE:
            memory.store_each(_elements(addresses, held), data)
            return
        threads.core.memory.scatter(start, data, _elements(addresses, held))
        access = ThreadAccess(op, memory, "writes", threads.ids, addresses, _size(held))
        threads.hazards.note(access._replace(written=data.values.tobytes()))

    if value_first:
        return lambda threads, value, base: step(threads, base, None, value)
    return step


@threaded(*ATOMIC_OPS)
def atomic(op: Op) -> Step:
    """Threads that meet at an address take their turns in the order of their ids."""
    held, name = op.operands[1], op.name.removeprefix("pto.atomic_")
    dtype = UNSIGNED[held.size] if op.attributes.get("signedness") == "unsigned" else held.dtype

    def step(threads: Threads, base: PerThread, *operands: PerThread) -> PerThread:
        memory, addresses = _places(threads, base, None, held)
        start, elements = Pointer(memory, 0), _elements(addresses, held)
        found = PerThread.of(threads.core.memory.claim(start, dtype, elements), held)
        before, *given = (each.data(held).values.view(dtype) for each in (found, *operands))
        old, new = atomics.in_turns(name, addresses, before, given)
        origins = _shared_origins(addresses, merge(found.origins, *(e.origins for e in operands)))
        threads.core.memory.scatter(
            start, Data.of(new, origins).reshape(2, -1), elements, atomic=True
        )
        threads.hazards.note(
            ThreadAccess(op, memory, "updates", threads.ids, addresses, _size(held))
        )
        return PerThread.of(Data.of(old, origins), held)

    return step


def _shared_origins(addresses: Array, origins: Array | None) -> Array | None:
    """Threads at one address may come in any order, so they share what is undefined."""
    if origins is None:
        return None
    places = np.unique(addresses, return_inverse=True)[1]
    worst = np.zeros(len(addresses), np.uint8)
    np.maximum.at(worst, places, origins.reshape(len(addresses), -1).max(axis=1))
    shared: Array = worst[places, None]
    return shared


def _element_size(op: Op) -> int:
    text = str(op.attributes["elem_type"])
    found = re.fullmatch(r"(?:i|f|bf)(8|16|32|64)", text)
    if not found:
        raise UnsupportedError(f"of {text}")
    return int(found[1]) // 8


@threaded("llvm.alloca")
def private_buffer(op: Op) -> Step:
    size = _element_size(op)

    def step(threads: Threads, count: PerThread) -> PerThread:
        raw = np.full(threads.total * int(count.values.max()) * size, POISON, np.uint8)
        origin = int(threads.core.reporter.origin("a thread's buffer, read before it was written"))
        return PerThread(np.zeros(len(threads), np.int64), None, Memory("", _PRIVATE, raw, origin))

    return step


@threaded("llvm.getelementptr")
def element_pointer(op: Op) -> Step:
    size, indices = _element_size(op), op.attributes["rawConstantIndices"]
    if len(indices) != 1:
        raise UnsupportedError("with several indices")

    def step(threads: Threads, base: PerThread, index: PerThread | None = None) -> PerThread:
        index = index or PerThread.same(indices[0], len(threads))
        return PerThread(
            base.values + index.values * size, merge(base.origins, index.origins), base.memory
        )

    return step


@threaded("llvm.mlir.undef", "llvm.mlir.poison", "ub.poison")
def undefined(op: Op) -> Step:
    held = op.results[0]
    return lambda threads: threads.undefined(held, "a value that was never set")


@threaded("llvm.extractelement")
def extract(op: Op) -> Step:
    def step(threads: Threads, vector: PerThread, lane: PerThread) -> PerThread:
        return vector[_lane(threads, lane, vector)]

    return step


@threaded("llvm.insertelement")
def insert(op: Op) -> Step:
    def step(threads: Threads, vector: PerThread, value: PerThread, lane: PerThread) -> PerThread:
        values, origins, at = (
            vector.values.copy(),
            vector.shadow.copy(),
            _lane(threads, lane, vector),
        )
        values[at], origins[at] = value.values, value.shadow
        return PerThread(values, origins if origins.any() else None)

    return step


def _lane(threads: Threads, lane: PerThread, vector: PerThread) -> tuple[Array, Array]:
    lanes, count = steering(threads, lane, "the lane"), vector.values.shape[1]
    if ((lanes < 0) | (lanes >= count)).any():
        raise FaultError(Kind.OUT_OF_BOUNDS, f"names a lane that a vector of {count} does not have")
    return np.arange(len(threads)), lanes


@threaded("arith.bitcast", "llvm.bitcast", "pto.bitcast", "builtin.unrealized_conversion_cast")
def bitcast(op: Op) -> Step:
    source, target = op.operands[0], op.results[0]
    if source.kind == target.kind == "ptr":
        return lambda threads, pointer: pointer
    if (
        len(op.operands) != 1
        or _size(source) != _size(target)
        or "ptr" in (source.kind, target.kind)
    ):
        raise UnsupportedError(f"from {source.text} to {target.text}")
    return lambda threads, value: PerThread.of(value.data(source), target)


@threaded("pto.ftof")
def convert(op: Op) -> Step:
    """A pair of hif8 is one scalar, and its float32 are two lanes."""
    source, target = op.operands[0], op.results[0]
    if "hif8x2" not in (source.element, target.element):
        return shared(op)
    if {source.element, target.element} != {"hif8x2", "f32"}:
        raise UnsupportedError(f"from {source.text} to {target.text}")
    if source.is_float and op.attributes.get("roundingmode") != _TIES_AWAY:
        raise UnsupportedError("to hif8 with a rounding other than ties away")
    saturate = op.attributes.get("saturation") == "sat"

    def step(threads: Threads, value: PerThread) -> PerThread:
        if source.is_float:
            codes = formats.encode(value.values, formats.HIF8, "A", saturate)
            return PerThread.of(Data.of(codes, value.origins), target)
        pair = value.data(source).view(UNSIGNED[1])
        return PerThread(formats.decode(pair.values, formats.HIF8), pair.origins)

    return step
