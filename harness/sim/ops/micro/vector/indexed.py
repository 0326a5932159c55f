"""Gathers and scatters of elements, and loads and stores of separate 32-byte blocks."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Mask, Origins, select, unsigned
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.ops.micro.vector.contiguous import addressing, updates
from harness.sim.ops.micro.vector.lanes import also_undefined, bits, repeated, spaced
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_WORD = UNSIGNED[8]  # blocks move as four of these
_WORDS = np.arange(0, BLOCK_BYTES, _WORD.itemsize)


def _requests(core: Core, indices: Data, chosen: Data) -> tuple[Array, Data, Origins]:
    """The indices, which of them to follow, and the lanes whose address is undefined."""
    indices = select(chosen, indices)
    doubt = indices.origins
    core.reporter.require_defined(doubt, "the address")
    sure = chosen.values if doubt is None else chosen.values & (doubt == 0)
    offsets, sure = np.broadcast_arrays(bits(indices.values).astype(np.int64), sure)
    return offsets, Data(sure), doubt


@op("pto.vgather2", "pto.vgather2_bc", pipe="V")
def gather(op: Op) -> Run:
    """An element narrower than its index fills the low bytes of the index's lane."""
    size, lanes, dtype = op.operands[0].size, op.operands[1].lanes, op.results[0].dtype
    if size > op.operands[1].size:
        raise UnsupportedError(f"of {op.operands[0].element} by {op.operands[1].element}")
    ratio = op.operands[1].size // size

    def run(core: Core, base: Pointer, indices: Data, mask: Mask) -> Data:
        core.align(base, size)
        offsets, sure, doubt = _requests(core, indices, mask.lanes(lanes))
        data = also_undefined(core.memory.gather(base, UNSIGNED[size], offsets * size, sure), doubt)
        return spaced(data, ratio).view(dtype)

    return run


@op("pto.vscatter", pipe="V")
def vscatter(op: Op) -> Run:
    size, lanes = op.operands[0].size, op.operands[2].lanes
    step = op.operands[0].lanes // lanes

    def run(core: Core, data: Data, base: Pointer, indices: Data, mask: Mask) -> None:
        core.align(base, size)
        offsets, sure, _ = _requests(core, indices, mask.lanes(lanes))
        data = data.view(UNSIGNED[size])[..., ::step]
        core.memory.scatter(
            base, _contested(core, data, offsets, sure.values), offsets * size, sure
        )

    return run


def _contested(core: Core, data: Data, offsets: Array, chosen: Array) -> Data:
    """Of lanes that go to one address, any may stay. That matters unless they are equal."""
    keys = np.where(chosen, offsets, -1 - np.arange(offsets.shape[-1]))
    if np.diff(np.sort(keys)).all():
        return data
    rivals = keys[..., :, None] == keys[..., None, :]
    values, shadow = data.values, data.shadow
    differ = (values[..., None] != values[..., None, :]) | (
        shadow[..., None] != shadow[..., None, :]
    )
    what, hint = "one of several lanes scattered to one address", "make the indices distinct"
    return also_undefined(data, (rivals & differ).any(axis=-1) * core.reporter.origin(what, hint))


def _gather_blocks(core: Core, base: Pointer, starts: Array, chosen: Data) -> Data:
    starts, _ = np.broadcast_arrays(starts, chosen.values)
    offsets = (starts[..., None] + _WORDS).reshape(*starts.shape[:-1], -1)
    return core.memory.gather(base, _WORD, offsets, repeated(chosen, len(_WORDS)))


@op("pto.vgatherb", pipe="V")
def vgatherb(op: Op) -> Run:
    """The first eight lanes of the offsets and of the mask each stand for a block."""
    dtype = op.results[0].dtype

    def run(core: Core, base: Pointer, offsets: Data, mask: Mask) -> Data:
        core.align(base)
        starts, sure, doubt = _requests(core, offsets[..., :8], mask.lanes(64)[..., :8])
        odd = starts[sure.values & (starts % BLOCK_BYTES != 0)]
        if len(odd):
            message = f"has the offset {odd[0]}, which is no multiple of {BLOCK_BYTES}"
            raise FaultError(Kind.MISALIGNED, message, "its offsets count bytes, not blocks")
        data = _gather_blocks(core, base, starts, sure)
        return also_undefined(data, None if doubt is None else doubt.repeat(4, axis=-1)).view(dtype)

    return run


def _block_starts(stride: int) -> Array:
    return np.arange(8) * int(unsigned(stride, 16)) * BLOCK_BYTES


@op("pto.vsldb", pipe="V")
def vsldb(op: Op) -> Run:
    """A block is loaded whole if any of its lanes is active."""
    dtype, lanes, post_update = op.results[0].dtype, op.results[0].lanes, updates(op)
    address = addressing(op, BLOCK_BYTES, BLOCK_BYTES)

    def run(
        core: Core, base: Pointer, stride: int, offset: int, mask: Mask
    ) -> Data | tuple[Data, Pointer]:
        source, moved = address(core, base, unsigned(offset, 16))
        flags = mask.lanes(lanes).reshape(1, 8, lanes // 8)
        certain = (flags.values & (flags.shadow == 0)).any(axis=-1)
        chosen = Data.of(certain, flags.shadow.max(axis=-1) * ~certain)
        data = _gather_blocks(core, source, _block_starts(stride), chosen).view(dtype)
        if post_update:
            return data, moved
        return data

    return run


@op("pto.vsstb", pipe="V")
def vsstb(op: Op) -> Run:
    held, address = op.operands[0], addressing(op, BLOCK_BYTES, BLOCK_BYTES)
    within = np.arange(0, BLOCK_BYTES, held.size)

    def run(core: Core, data: Data, base: Pointer, stride: int, offset: int, mask: Mask) -> Pointer:
        target, moved = address(core, base, unsigned(offset, 16))
        offsets, chosen = (_block_starts(stride)[:, None] + within).ravel(), mask.lanes(held.lanes)
        data = data.view(UNSIGNED[held.size])
        if not stride:
            data = _contested(core, data, offsets, chosen.values)
        core.memory.scatter(target, data, offsets, chosen)
        return moved

    return run
