"""From L1 to L0A and L0B. Both hold a matrix in NZ order with k along its rows: a, and b turned."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data
from harness.sim.ops.micro.cube.fractals import (
    BYTE,
    FRACTAL_BYTES,
    ROWS,
    WORD,
    positive,
    swap,
)
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.types import UNSIGNED

_FIELDS = {
    "m_start": 16,
    "k_start": 16,
    "m_step": 8,
    "k_step": 8,
    "src_stride": 16,
    "dst_stride": 16,
}


def _checked(core: Core, fields: tuple[int, ...]) -> list[int]:
    values = [
        core.field(n, f, width) for (n, width), f in zip(_FIELDS.items(), fields, strict=False)
    ]
    positive("m_step", values[2])
    positive("k_step", values[3])
    return values


@op(
    *(f"pto.load_cbuf_to_{side}{packing}" for side in ("ca", "cb") for packing in ("", "_s4")),
    pipe="MTE1",
)
def load_operand(op: Op) -> Run:
    width = 4 if op.name.endswith("s4") else op.operands[0].bits

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        row, strip, fractals, strips, source_stride, target_stride = _checked(core, fields)
        core.align(source)
        core.align(target, FRACTAL_BYTES)
        source += (strip * source_stride + row) * FRACTAL_BYTES
        shape = strips, fractals * FRACTAL_BYTES // WORD.itemsize
        data = core.memory.read(source, WORD, shape, (source_stride * FRACTAL_BYTES, WORD.itemsize))
        if fields[6] if width == 4 else op.attributes.get("transpose"):
            data = _transposed(data.view(BYTE), width).view(WORD)
        core.memory.write(target, data, (target_stride * FRACTAL_BYTES, WORD.itemsize))

    return run


def _transposed(strips: Data, width: int) -> Data:
    """The strips of the transposed matrix."""
    count, length = strips.values.shape[-2:]
    per_block = BLOCK_BYTES * 8 // width
    rows, cols, side = length // BLOCK_BYTES, count * per_block, max(ROWS, per_block)
    if rows % side or cols % side:
        message = f"transposes {rows}x{cols} elements, but works in squares of {side}"
        raise FaultError(Kind.BAD_FIELD, message, "round m_step and k_step up to whole squares")
    elements = nibbles(strips) if width == 4 else strips.view(UNSIGNED[width // 8])
    squares = elements.reshape(1, -1, per_block, per_block)
    turned = swap(swap(squares, -4, -3)).reshape(3, -1)
    if width > 4:
        return turned.view(BYTE)
    low, high = turned[..., ::2], turned[..., 1::2]
    return Data.of(low.values | high.values << 4, np.maximum(low.shadow, high.shadow))


def nibbles(packed: Data) -> Data:
    """Each byte as two, its low half first."""
    values = np.stack([packed.values & 15, packed.values >> 4], axis=-1)
    undef = None if packed.undef is None else packed.undef.repeat(2, axis=-1)
    return Data(values.reshape(*values.shape[:-2], -1), undef)


@op("pto.load_cbuf_to_ca_mx", "pto.load_cbuf_to_cb_mx", pipe="MTE1")
def load_scales(op: Op) -> Run:
    """A block holds two scales for each of 16 rows. The target's address is the data's, over 16."""
    space = f"{op.operands[1].space}_mx"

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        row, col, rows, blocks, source_stride, target_stride = _checked(core, fields)
        core.align(source)
        source += (row * source_stride + col) * BLOCK_BYTES
        shape = rows, blocks * BLOCK_BYTES
        scales = core.memory.read(source, BYTE, shape, (source_stride * BLOCK_BYTES, 1))
        core.memory.write(
            core.pointer(space, target.address), scales, (target_stride * BLOCK_BYTES, 1)
        )

    return run
