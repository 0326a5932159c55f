"""Bursts between GM and UB, and inside UB."""

from collections.abc import Callable

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Scalar, as_lane, move
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BYTE = UNSIGNED[1]
# Widths as ptoas packs the fields into the instruction.
_COUNT_BITS, _UB_STRIDE_BITS, _GM_STRIDE_BITS, _PADDING_BITS = 21, 21, 40, 6
_ATOMIC_TYPES = dict(enumerate(["float32", "float16", "int16", "int32", "int8", "bfloat16"], 1))
_ATOMIC_OPS = (np.add, np.maximum, np.minimum)
_TAIL_HINT = (
    "a burst into UB writes whole {}-byte blocks: give the load a pad value, or keep the tail out "
    "with a mask or the valid shape"
)


@op("pto.set_loop_size_outtoub", "pto.set_loop_size_ubtoout")
def set_loop_size(op: Op) -> Run:
    """The outer count comes first, as ptoas emits and packs it; its manual has them swapped."""
    way = op.name.removeprefix("pto.set_loop_size_")

    def run(core: Core, outer: int, inner: int) -> None:
        outer = core.field("loop2 count", outer, _COUNT_BITS)
        set_loop_counts(core, way, outer, core.field("loop1 count", inner, _COUNT_BITS))

    return run


def set_loop_counts(core: Core, way: str, outer: int, inner: int) -> None:
    core.registers[f"loop_size_{way}"] = outer, inner
    # They hold for every later transfer until they are reset (Ascend C's SetLoopModePara).
    hint = "set both counts back to 1: the next kernel's transfers would loop too"
    core.note_mode(f"loop mode for {way}", hint, on=(outer, inner) != (1, 1))


@op(*(f"pto.set_loop{n}_stride_{way}" for n in (1, 2) for way in ("outtoub", "ubtoout")))
def set_loop_stride(op: Op) -> Run:
    """The GM stride comes first in both directions, as ptoas emits and packs it."""
    name = op.name.removeprefix("pto.set_")

    def run(core: Core, gm: int, ub: int) -> None:
        gm = core.field("GM stride", gm, _GM_STRIDE_BITS)
        core.registers[name] = gm, core.field("UB stride", ub, _UB_STRIDE_BITS)

    return run


@op("pto.set_mov_pad_val")
def set_pad_value(op: Op) -> Run:
    dtype = op.operands[0].dtype

    def run(core: Core, value: Scalar) -> None:
        core.registers["pad"] = as_lane(value, dtype).values.tobytes()

    return run


def _bursts(
    core: Core, way: str, count: int, length: int, gm_stride: int, ub_stride: int
) -> tuple[Shape, Shape, Shape]:
    """The shape of a transfer in bytes, with its strides in GM and in UB."""
    local = "L1" if way.endswith("l1") else "UB"
    shape = [
        core.field("n_burst", count, _COUNT_BITS),
        core.field("len_burst", length, _COUNT_BITS),
    ]
    gm = [core.field("GM stride", gm_stride, _GM_STRIDE_BITS), 1]
    ub = [core.field(f"{local} stride", ub_stride, _UB_STRIDE_BITS), 1]
    outer, inner = core.registers.get(f"loop_size_{way}", (1, 1))
    for level, repeats in ((1, inner), (2, outer)):
        if repeats != 1:
            steps = core.registers.get(f"loop{level}_stride_{way}", (0, 0))
            shape, gm, ub = [repeats, *shape], [steps[0], *gm], [steps[1], *ub]
    block = core.target.block_bytes
    for axis, repeats in enumerate(shape[:-1]):
        stride = ub[axis]
        compact = axis == len(shape) - 2 and stride == length  # rows with no gap count as one
        if repeats > 1 and stride % block and not compact:
            message = (
                f"steps {stride} bytes from row to row in {local}, which is no multiple of {block}"
            )
            hint = f"pad the tile's rows to {block} bytes"
            raise FaultError(Kind.MISALIGNED, message, hint, local)
    return tuple(shape), tuple(gm), tuple(ub)


@op("pto.copy_gm_to_ubuf", pipe="MTE2")
def copy_gm_to_ubuf(op: Op) -> Run:
    size = op.operands[1].size

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        _, count, length, left, right, padded, _, gm_stride, ub_stride = fields
        bursts = count, length, gm_stride, ub_stride
        load_bursts(core, "outtoub", size, source, target, bursts, (left, right, padded))

    return run


def load_bursts(
    core: Core,
    way: str,
    size: int,
    source: Pointer,
    target: Pointer,
    bursts: Shape,
    padding: Shape = (0, 0, 0),
) -> None:
    """From GM into UB or L1, in whole blocks. `size` is that of an element."""
    (count, length, _, stride), (left, right, padded) = bursts, padding
    shape, gm, local = _bursts(core, way, *bursts)
    left = core.field("left padding", left, _PADDING_BITS) * size
    right = core.field("right padding", right, _PADDING_BITS) * size
    if 0 in shape:
        return
    core.align(target)
    rows = core.memory.read(source, _BYTE, shape, gm)
    if count > 1 and stride % core.target.block_bytes:
        rows, length = rows.reshape(2, 1, count * length), count * length
    right += -(left + length + right) % core.target.block_bytes
    if left or right:
        before, after = (_filler(core, rows, n, size, padded) for n in (left, right))
        rows = move(lambda *parts: np.concatenate(parts, axis=-1), before, rows, after)
    core.memory.write(target, rows, local)


def _filler(core: Core, rows: Data, length: int, size: int, padded: int) -> Data:
    """What a burst writes beside its data: the pad value, or else its first element."""
    shape = (*rows.values.shape[:-1], length)
    if padded and "pad" in core.registers:
        pad = np.frombuffer(core.registers["pad"].ljust(size, b"\0")[:size], np.uint8)
        return Data(np.broadcast_to(np.resize(pad, length), shape))
    values = rows.values[..., np.arange(length) % min(size, rows.values.shape[-1])]
    what = "padding with no pad value set" if padded else "the rounded tail of a burst"
    return Data.of(
        values,
        np.full(length, core.reporter.origin(what, _TAIL_HINT.format(core.target.block_bytes))),
    )


@op("pto.copy_ubuf_to_gm", pipe="MTE3", variants="atomic add, max and min")
def copy_ubuf_to_gm(op: Op) -> Run:
    size = op.operands[1].size

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        _, count, length, _, gm_stride, ub_stride = fields
        shape, gm, ub = _bursts(core, "ubtoout", count, length, gm_stride, ub_stride)
        if 0 in shape:
            return
        core.align(source)
        rows = core.memory.read(source, _BYTE, shape, ub)
        combine = atomic(core, size)
        if not combine:
            core.memory.write(target, rows, gm)
        elif length % size:
            raise UnsupportedError("that is atomic on part of an element")
        else:
            core.memory.write(target, rows.view(UNSIGNED[size]), (*gm[:-1], size), atomic=combine)

    return run


def atomic(core: Core, size: int) -> Callable[[Array, Array], Array] | None:
    """How a store of elements of `size` bytes combines with GM, if CTRL says that it does."""
    ctrl = core.registers.get("ctrl", 0)
    kind = ctrl >> 6 & 7
    if not kind:
        return None
    dtype, index = np.dtype(_ATOMIC_TYPES.get(kind, "u8")), ctrl >> 9 & 3
    if dtype.itemsize != size or index >= len(_ATOMIC_OPS):
        raise UnsupportedError(f"atomic op {index} of type {kind} on {size}-byte elements")
    return lambda old, new: _ATOMIC_OPS[index](old.view(dtype), new.view(dtype)).view(new.dtype)


@op("pto.copy_ubuf_to_ubuf", pipe="V")
def copy_ubuf_to_ubuf(op: Op) -> Run:
    def run(core: Core, source: Pointer, target: Pointer, _: int, *fields: int) -> None:
        names = ("n_burst", "len_burst", "source gap", "destination gap")
        count, *blocks = (core.field(n, f, 16) for n, f in zip(names, fields, strict=True))
        length, source_gap, target_gap = (each * core.target.block_bytes for each in blocks)
        core.align(source)
        core.align(target)
        rows = core.memory.read(source, _BYTE, (count, length), (length + source_gap, 1))
        core.memory.write(target, rows, (length + target_gap, 1))

    return run
