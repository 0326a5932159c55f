"""Streams of unaligned loads and stores, and the address register AR.

The hardware moves whole blocks, and keeps the part of a block that a stream has not finished
in an `!pto.align` value.
"""

from typing import NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import VECTOR_BYTES, Data, Mask, uniform
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.ops.micro.vector.contiguous import addressing, packed, updates
from harness.sim.ops.micro.vector.lanes import also_undefined, joined
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BYTE = UNSIGNED[1]


@op("pto.vldas", pipe="V")
def vldas(op: Op) -> Run:
    """The state of a load stream is the number of the block that it holds."""
    return lambda core, source: source.address // BLOCK_BYTES


@op("pto.vldus", pipe="V")
def vldus(op: Op) -> Run:
    held, size, count = op.results[0], op.results[0].size, len(op.results)

    def run(
        core: Core, source: Pointer, block: int, step: int = VECTOR_BYTES // size
    ) -> tuple[Data | int | Pointer, ...]:
        core.align(source, size)
        data, moved = core.memory.read(source, held.dtype, held.lanes), source + step * size
        if uniform(source.address // BLOCK_BYTES - block):
            what = "the start of an unaligned load whose state holds another block"
            stale = np.arange(held.lanes) * held.size < uniform(-source.address % BLOCK_BYTES)
            data = also_undefined(
                data, stale * core.reporter.origin(what, "prime it with vldas at this address")
            )
        return (data, moved.address // BLOCK_BYTES, moved)[:count]

    return run


class Pending(NamedTuple):
    """The state of a store stream: bytes that it has not written yet, and where they end."""

    data: Data
    end: int


_EMPTY = Pending(Data(np.empty(0, _BYTE)), 0)


@op("pto.init_align")
def init_align(op: Op) -> Run:
    return lambda core: _EMPTY


def _held(state: Pending, target: Pointer) -> int:
    """The number of pending bytes, which must end where the stream goes on."""
    count: int = state.data.values.shape[-1]
    if count and state.end != uniform(target.address):
        message = (
            f"continues at {target.memory.name} byte {target.address} an unaligned store that "
            f"ended at byte {state.end}"
        )
        raise FaultError(Kind.MISALIGNED, message, "flush it there with vstas, then start anew")
    return count


def _append(core: Core, state: Pending, target: Pointer, data: Data) -> Pending:
    start = target + -_held(state, target)
    stream = joined(state.data, data)
    end = uniform(target.address) + data.values.shape[-1]
    finished = max(stream.values.shape[-1] - end % BLOCK_BYTES, 0)
    core.memory.write(start, stream[..., :finished])
    return Pending(stream[..., finished:], end)


def _flush(core: Core, state: Pending, target: Pointer) -> None:
    core.memory.write(target + -_held(state, target), state.data)


@op("pto.vstus", pipe="V")
def vstus(op: Op) -> Run:
    size, post_update = op.operands[2].size, updates(op)

    def run(
        core: Core, state: Pending, count: int, data: Data, target: Pointer
    ) -> Pending | tuple[Pending, Pointer]:
        length = core.field("count", count, 31) * size
        if length > VECTOR_BYTES:
            raise UnsupportedError("with a count of more than one register")
        core.align(target, size)
        state = _append(core, state, target, data.view(_BYTE)[..., :length])
        if post_update:
            return state, target + length
        return state

    return run


@op("pto.pstu", pipe="V")
def pstu(op: Op) -> Run:
    """Stores one bit for each lane."""
    lanes = op.operands[1].lanes

    def run(core: Core, state: Pending, mask: Mask, target: Pointer) -> tuple[Pending, Pointer]:
        core.align(target, lanes // 8)
        return _append(core, state, target, packed(mask.lanes(lanes))), target + lanes // 8

    return run


@op("pto.vstas", pipe="V")
def vstas(op: Op) -> Run:
    address = addressing(op, op.operands[1].size, 1)

    def run(core: Core, state: Pending, base: Pointer, offset: int) -> Pointer:
        target, moved = address(core, base, offset)
        _flush(core, state, target)
        return moved

    return run


def _register(core: Core, name: str, hint: str) -> int:
    if name not in core.registers:
        raise FaultError(Kind.UNINITIALISED_READ, f"uses {name.upper()}, which nothing set", hint)
    value: int = core.registers[name]
    return value


def _ar(core: Core) -> int:
    return _register(core, "ar", "it keeps what an earlier kernel left; clear it with sprclr")


@op("pto.vstur", pipe="V", batch=False)
def vstur(op: Op) -> Run:
    advances = op.attributes["mode"] == "POST_UPDATE"

    def run(core: Core, state: Pending, data: Data, base: Pointer) -> Pending:
        offset, length = _ar(core), _register(core, "sqzn", "store the result of a vsqz")
        core.registers["ar"] = offset + length * advances
        return _append(core, state, base + offset, data.view(_BYTE)[..., :length])

    return run


@op("pto.vstar", pipe="V", batch=False)
def vstar(op: Op) -> Run:
    return lambda core, state, base: _flush(core, state, base + _ar(core))


def _require_ar(op: Op) -> None:
    if op.attributes["spr"] != "AR":
        raise UnsupportedError(f"spr={op.attributes['spr']}")


@op("pto.sprclr", pipe="V", batch=False, variants="AR")
def sprclr(op: Op) -> Run:
    _require_ar(op)
    return lambda core: core.registers.update(ar=0)


@op("pto.sprsti", "pto.sprsts", pipe="V", batch=False, variants="AR")
def store_register(op: Op) -> Run:
    _require_ar(op)
    address = addressing(op, 4 if op.name == "pto.sprsti" else 1, 4)

    def run(core: Core, base: Pointer, offset: int) -> Pointer:
        target, moved = address(core, base, offset)
        core.memory.write(target, Data(np.array([_ar(core)], np.uint32)))
        return moved

    return run
