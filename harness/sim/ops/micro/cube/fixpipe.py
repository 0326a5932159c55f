"""From the accumulator to GM, L1 and UB."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data
from harness.sim.ops.common.unit_flags import fractals_of, unit_flag
from harness.sim.ops.micro.cube.fractals import (
    ACC_BYTES,
    bits,
    ceil_div,
    check_unused,
    read_strips,
    swap,
)
from harness.sim.ops.micro.cube.quantise import convert
from harness.sim.ops.micro.cube.staging import setting
from harness.sim.ops.micro.dma import atomic
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.ops.micro.vector.lanes import joined
from harness.sim.types import DType
from harness.sim.unsupported import UnsupportedError

_SPLIT_CHANNELS, _TO_ROWS, _TO_COLUMNS = 42, 43, 62  # bits of the second packed operand


@op(
    "pto.copy_matrix_cc_to_gm",
    "pto.copy_matrix_cc_to_cbuf",
    "pto.copy_matrix_cc_to_ub",
    variants="nz2nd, nz2dn, nz2nz; quantised to floats and bytes; ReLU, clip, atomics, unit flags",
)
def store_accumulator(op: Op) -> Run:
    store = _store(op)

    def run(core: Core, source: Pointer, target: Pointer, sizes: int, modes: int) -> None:
        check_unused(modes, 20, 9, "source stride")
        flag = bits(modes, 32, 2)
        if not flag:
            core.issue("FIX", op, store, source, target, sizes, modes)
            return
        rows, strips = bits(sizes, 16, 16), ceil_div(bits(sizes, 4, 12), 16)
        fractals = {
            fractal
            for start, _ in _matrices(core, modes)
            for fractal in fractals_of(source.address + start, rows, strips, bits(modes, 0, 16))
        }
        with unit_flag(core, "FIX", flag, fractals):
            core.issue("FIX", op, store, source, target, sizes, modes)

    return run


def _store(op: Op) -> Run:
    dtype, result = op.operands[0].dtype, op.operands[1]

    def run(core: Core, source: Pointer, target: Pointer, sizes: int, modes: int) -> None:
        cols, rows, stride = bits(sizes, 4, 12), bits(sizes, 16, 16), bits(sizes, 32, 32)
        check_unused(sizes, 63, 1, "m, n or destination stride")
        if not rows or not cols:
            return
        destination = bits(modes, 16, 2), bits(modes, 18)
        for start, offset in _matrices(core, modes):
            acc = _read(core, source + start, dtype, (rows, cols), modes)
            data = convert(core, acc, result, modes)
            for place, part in shares(core, target + offset * result.size, data, *destination):
                _write(core, place, part, stride * result.size, modes)

    return run


def _matrices(core: Core, modes: int) -> list[tuple[int, int]]:
    """Where each matrix starts: in bytes of L0C, and in elements of the target.

    ptoas's manual counts the first in 32 bytes, but it has the unit of the source stride.
    """
    if not (bits(modes, _TO_ROWS) or bits(modes, _TO_COLUMNS)):
        return [(0, 0)]
    loop = setting(core, "loop3_para")
    steps = bits(loop, 16, 16) * ACC_BYTES, bits(loop, 32, 32)
    return [(index * steps[0], index * steps[1]) for index in range(bits(loop, 0, 16))]


def _read(core: Core, source: Pointer, dtype: DType, shape: tuple[int, int], modes: int) -> Data:
    rows, cols = shape
    step = bits(setting(core, "channel_para"), 48, 16) if bits(modes, _TO_COLUMNS) else 1
    if not step:
        raise UnsupportedError("nz2dn with a loop0 stride of 0")
    core.align(source, ACC_BYTES)
    stride, strips = bits(modes, 0, 16) * ACC_BYTES, ceil_div(cols, 16)
    raw = read_strips(
        core, source, rows, strips, stride, width=ACC_BYTES, row_stride=step * ACC_BYTES
    )
    return raw.view(dtype)[..., :cols]


def shares(
    core: Core, target: Pointer, data: Data, split: int, whole_to: int = 0
) -> list[tuple[Pointer, Data]]:
    """In UB, the result goes to one vector core or half of it to each."""
    if target.memory.space != "ub":
        return [(target, data)]
    ubs = [core.pointer("ub", target.address, subblock) for subblock in (0, 1)]
    if not split:
        return [(ubs[whole_to], data)]
    if split == 3:
        raise UnsupportedError("dual destination mode 3")
    name, unit = ("m", 2) if split == 1 else ("n", 32)
    size = data.values.shape[split - 3]
    if size % unit:
        message = (
            f"splits {name} = {size} between the vector cores, but it is no multiple of {unit}"
        )
        raise FaultError(Kind.BAD_FIELD, message, "round it up, in a tile with room for that")
    halves = [np.s_[: size // 2], np.s_[size // 2 :]]
    return [
        (ub, data[..., h, :] if split == 1 else data[..., h])
        for ub, h in zip(ubs, halves, strict=True)
    ]


def _write(core: Core, target: Pointer, data: Data, stride: int, modes: int) -> None:
    size, local = data.values.itemsize, target.memory.space != "gm"
    if bits(modes, _TO_COLUMNS):
        data = swap(data)
    elif not bits(modes, _TO_ROWS):
        width = 8 if bits(modes, _SPLIT_CHANNELS) else max(16, BLOCK_BYTES // size)
        data = _strips(_filled(core, data, width) if local else data, width)
    core.align(target, BLOCK_BYTES if local else size)
    if local and data.values.shape[-2] > 1:
        core.align(target + stride)
    core.memory.write(target, data, (stride, size), atomic=None if local else atomic(core, size))


def _filled(core: Core, data: Data, width: int) -> Data:
    """Up to whole strips. Nothing settles whether the rest of the last one is written."""
    *rows, cols = data.values.shape
    if not cols % width:
        return data
    shape = (*rows, -cols % width)
    origin = core.reporter.origin(
        "the columns past n in the last strip", "make n a multiple of the strip"
    )
    return joined(data, Data.of(np.zeros(shape, data.values.dtype), np.full(shape, origin)))


def _strips(data: Data, width: int) -> Data:
    """A row for each strip of `width` columns."""
    cols = data.values.shape[-1]
    if cols % width or (width == 8 and data.values.itemsize != 4):
        raise UnsupportedError(f"nz2nz of {cols} columns in strips of {width}")
    return swap(data.reshape(1, -1, width), -3, -2).reshape(2, -1)
