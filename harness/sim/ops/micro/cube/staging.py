"""Into L1, and from L1 to UB and to the tables of biases and of quantisation parameters."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.layout import strided
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data, move, unsigned
from harness.sim.ops.micro.cube.fractals import BYTE, bits, check_unused, regrouped, swap
from harness.sim.ops.micro.dma import load_bursts, set_loop_counts
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_RELU_TABLE = 1 << 16  # where the ReLU slopes start, among the addresses of FB


@op("pto.set_loop_size_outtol1")
def set_loop_size(op: Op) -> Run:
    def run(core: Core, packed: int) -> None:
        check_unused(packed, 43, 21, "loop count")
        set_loop_counts(core, "outtol1", bits(packed, 21, 22), bits(packed, 0, 21))

    return run


@op("pto.set_loop1_stride_outtol1", "pto.set_loop2_stride_outtol1")
def set_loop_stride(op: Op) -> Run:
    name = op.name.removeprefix("pto.set_")

    def run(core: Core, packed: int) -> None:
        check_unused(packed, 61, 3, "stride")
        core.registers[name] = bits(packed, 0, 40), bits(packed, 40, 21)

    return run


@op(
    "pto.set_mte2_nz_para",
    "pto.set_pad_val_outtol1",
    "pto.set_quant_pre",
    "pto.set_relu_alpha",
    "pto.set_fix_clip_relu",
    "pto.set_fpc",
    "pto.set_loop3_para",
    "pto.set_channel_para",
)
def set_register(op: Op) -> Run:
    """Two operands are the low 40 and the high 24 bits."""
    name = op.name.removeprefix("pto.set_")
    return lambda core, low, high=0: core.registers.update({name: unsigned(low | high << 40, 64)})


def setting(core: Core, name: str) -> int:
    """What `pto.set_<name>` stored. Without it, a card uses what an earlier kernel left."""
    if name not in core.registers:
        raise UnsupportedError(f"without an earlier pto.set_{name}")
    return int(core.registers[name])


@op("pto.copy_gm_to_cbuf", pipe="MTE2")
def copy_gm_to_cbuf(op: Op) -> Run:
    size = op.operands[1].size

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        count, length, gm_stride, l1_stride = fields
        load_bursts(core, "outtol1", size, source, target, (count, length, gm_stride, l1_stride))

    return run


@op(
    "pto.copy_gm_to_cbuf_multi_nd2nz",
    "pto.copy_gm_to_cbuf_multi_dn2nz",
    pipe="MTE2",
    variants="not small-C0",
)
def copy_gm_to_fractals(op: Op) -> Run:
    size, by_rows = op.operands[0].size, op.name.endswith("nd2nz")

    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        _, stride, _, rows, cols, matrix_stride, small = fields
        if small:
            raise UnsupportedError("smallc0_en")
        layout = setting(core, "mte2_nz_para")
        rows, cols = core.field("n_value", rows, 16), core.field("d_value", cols, 21)
        stride = core.field("source stride", stride, 40)
        strides = (core.field("source matrix stride", matrix_stride, 40), stride, size)
        shape = (bits(layout, 0, 16), *((rows, cols) if by_rows else (cols, rows)))
        if 0 not in shape:
            data = core.memory.read(source, UNSIGNED[size], shape, strides)
            data = data if by_rows else swap(data)
            _write_fractals(core, target, data.view(BYTE), layout)

    return run


def _write_fractals(core: Core, target: Pointer, matrices: Data, layout: int) -> None:
    *_, rows, length = matrices.values.shape
    short = -length % BLOCK_BYTES
    if short:
        zeros = np.zeros((*matrices.values.shape[:-1], short), BYTE)
        matrices = move(lambda a: np.concatenate([a, zeros], axis=-1), matrices)
    data = regrouped(matrices.view(UNSIGNED[8]))  # a strip in each row
    row, strip, matrix = (bits(layout, low, 16) * BLOCK_BYTES for low in (16, 32, 48))
    strides: tuple[int, ...] = (matrix, strip, 8)
    if row != BLOCK_BYTES:  # so a strip is not one run
        data, strides = data.reshape(1, -1, 4), (matrix, strip, row, 8)
    core.align(target)
    core.memory.write(target, data, strides)
    if strided(data.values.shape[-len(strides) :], strides, 8).overlaps_itself():
        message = f"writes strips of {rows} rows that overlap in L1, {strip // 32} blocks apart"
        hint = "the stride counts the tile's physical rows, and wraps above 65,535"
        core.reporter.report(Kind.RACE, message, hint, target.memory)


@op("pto.create_cbuf_matrix", pipe="MTE2")
def fill(op: Op) -> Run:
    word = UNSIGNED[op.attributes["fill_word_bits"] // 8]

    def run(core: Core, target: Pointer, value: int, repeats: int, blocks: int, gap: int) -> None:
        length = core.field("block_num", blocks, 15) * BLOCK_BYTES
        shape = core.field("repeat_times", repeats, 15), length // word.itemsize
        stride = length + core.field("destination gap", gap, 15) * BLOCK_BYTES
        core.align(target)
        pattern = np.array(unsigned(value, 8 * word.itemsize), word)
        core.memory.write(target, Data(np.broadcast_to(pattern, shape)), (stride, word.itemsize))

    return run


def _read_bursts(
    core: Core, source: Pointer, fields: tuple[int, ...], unit: int = BLOCK_BYTES
) -> tuple[Data, int]:
    """The bursts that a count, a length and two gaps describe, and the gap to leave in bytes."""
    count = core.field("n_burst", fields[0], 12)
    names = ("len_burst", "source gap", "destination gap")
    length, skip, gap = (
        core.field(n, f, 16) * unit for n, f in zip(names, fields[1:], strict=True)
    )
    core.align(source)
    return core.memory.read(source, BYTE, (count, length), (length + skip, 1)), gap


def _write_bursts(core: Core, target: Pointer, bursts: Data, gap: int) -> None:
    core.align(target)
    core.memory.write(target, bursts, (bursts.values.shape[-1] + gap, 1))


@op("pto.copy_cbuf_to_ubuf", pipe="MTE1")
def copy_cbuf_to_ubuf(op: Op) -> Run:
    """The instruction counts blocks and gaps. ptoas's manual says bytes and strides."""

    def run(core: Core, source: Pointer, target: Pointer, subblock: int, *fields: int) -> None:
        target = core.pointer("ub", target.address, core.field("sub-block", subblock, 1))
        _write_bursts(core, target, *_read_bursts(core, source, fields))

    return run


@op("pto.copy_ubuf_to_cbuf", pipe="MTE3")
def copy_ubuf_to_cbuf(op: Op) -> Run:
    def run(core: Core, source: Pointer, target: Pointer, _: int, *fields: int) -> None:
        _write_bursts(core, target, *_read_bursts(core, source, fields))

    return run


@op("pto.copy_cbuf_to_bt", pipe="MTE1", variants="f32, i32; f16 and bf16 widened")
def copy_cbuf_to_bt(op: Op) -> Run:
    held = op.operands[0]

    def run(core: Core, source: Pointer, target: Pointer, widen: int, *fields: int) -> None:
        if held.element == "f16" and not widen:
            raise UnsupportedError("of f16 without conv_control")
        bursts, gap = _read_bursts(core, source, fields)
        if held.size == 2 and bursts.values.size:
            narrow = bursts.view(held.dtype)
            bursts = Data.of(narrow.values.astype(np.float32), narrow.origins).view(BYTE)
        _write_bursts(core, target, bursts, gap)

    return run


@op("pto.copy_cbuf_to_fbuf", pipe="FIX")
def copy_cbuf_to_fbuf(op: Op) -> Run:
    def run(core: Core, source: Pointer, target: Pointer, *fields: int) -> None:
        if target.address >= _RELU_TABLE:
            target = core.pointer("fb_relu", target.address - _RELU_TABLE)
        _write_bursts(core, target, *_read_bursts(core, source, fields, 2 * BLOCK_BYTES))

    return run
