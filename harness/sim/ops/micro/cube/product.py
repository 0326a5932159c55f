"""The matrix product.

Each product is summed in float64 and rounded once, into the accumulator. ptoas's manual gives no
order of summation, so a sum that float32 cannot hold exactly needs a tolerance on any device.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.batch.sums import Accumulator
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Origins, merge, move
from harness.sim.ops.common import formats
from harness.sim.ops.common.accumulation import accumulate
from harness.sim.ops.common.formats import Format
from harness.sim.ops.common.unit_flags import fractals_of, unit_flag
from harness.sim.ops.latencies import product_cycles
from harness.sim.ops.micro.cube.fractals import (
    ACC_BYTES,
    BYTE,
    FRACTAL_BYTES,
    ROWS,
    bits,
    ceil_div,
    check_unused,
    positive,
    read_strips,
    swap,
    write_strips,
)
from harness.sim.ops.micro.cube.operands import nibbles
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.types import DType, Type
from harness.sim.unsupported import UnsupportedError

_FORMATS = formats.BY_ELEMENT | {"hif8": formats.E4M3}  # until a bit of CTRL says otherwise
_HIF8, _TF32, _TF32_AWAY, NO_SATURATION = 45, 46, 47, 48  # bits of CTRL
_NO_GEMV, _FROM_BIAS, _FROM_ZERO = 61, 62, 63  # bits of the packed operand
_GROUP = 32  # elements that share an MX scale
_SCALES = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan)


@dataclass(frozen=True, slots=True)
class _Factor:
    """One side of a product, with k along its rows."""

    values: Array  # of float64
    origins: Origins


@op(
    *(f"pto.mad{mx}{bias}_raw" for mx in ("", "_mx") for bias in ("", "_bias")),
    variants="i8, f16, bf16, f32, tf32, fp8, hif8; MX of fp8 and fp4; gemv; unit flags",
)
def mad(op: Op) -> Run:
    multiply = _multiplier(op)

    def run(core: Core, a: Pointer, b: Pointer, c: Pointer, *rest: Pointer | int) -> None:
        *bias, packed = rest
        assert isinstance(packed, int)
        operands = (a, b, c, bias[0] if bias else None, packed)
        check_unused(packed, 36, 19, "m, k or n")
        flag = bits(packed, 55, 2)
        if not flag:
            core.issue("M", op, multiply, *operands)
            return
        rows, strips = (
            ceil_div(bits(packed, 0, 12), ROWS) * ROWS,
            ceil_div(bits(packed, 24, 12), 16),
        )
        with unit_flag(core, "M", flag, fractals_of(c.address, rows, strips, rows)):
            core.issue("M", op, multiply, *operands)

    return run


def _multiplier(op: Op) -> Run:
    left, right, result = op.operands[:3]
    scaled = "mx" in op.name
    floats = result.element == "f32" and {left.element, right.element} <= _FORMATS.keys()
    integers = result.element in ("i32", "si32") and {left.element, right.element} <= {"i8", "si8"}
    if not (floats or integers):
        raise UnsupportedError(f"of {left.element} and {right.element} into {result.element}")

    def run(
        core: Core, a: Pointer, b: Pointer, c: Pointer, bias: Pointer | None, packed: int
    ) -> None:
        m, k, n = (positive(name, bits(packed, 12 * i, 12)) for i, name in enumerate("mkn"))
        core.work.busy += product_cycles(m, k, n, _bits(left))
        gemv = m == 1 and not bits(packed, _NO_GEMV)
        # The cube works on whole fractals. What it makes of their padding is as undefined as that.
        rows, cols = ceil_div(m, ROWS) * ROWS, ceil_div(n, ROWS) * ROWS
        first = _factor(core, a, left, 1 if gemv else rows, k, scaled)
        second = _factor(core, b, right, cols, k, scaled)
        total, origins = first.values @ second.values.mT, _reach(first, second, integers)
        core.align(c, FRACTAL_BYTES)
        accumulator = _accumulator(core, c, result.dtype, (rows, cols), gemv)
        if bits(packed, _FROM_ZERO):
            accumulator.store(core, Data.of(accumulator.rounded(total), origins))
        elif bits(packed, _FROM_BIAS):
            start = core.memory.read(bias or core.pointer("bt", 0), result.dtype, (1, cols))
            accumulator.store(core, accumulator.sum_of(start, total, origins))
        else:
            accumulate(core, accumulator, total, origins)

    return run


def _bits(held: Type) -> int:
    """Of one number. An element may pack two."""
    form = _FORMATS.get(held.element)
    return form.bits if form else held.bits


def _factor(core: Core, source: Pointer, held: Type, rows: int, k: int, scaled: bool) -> _Factor:
    """A gemv's single row is contiguous, which is NZ order with strips one row high."""
    form = _FORMATS.get(held.element)
    width = _bits(held)
    core.align(source, FRACTAL_BYTES)
    raw = read_strips(core, source, rows, ceil_div(k * width, 256), rows * BLOCK_BYTES)
    storage = form.storage if form else held.dtype
    codes = nibbles(raw) if width == 4 else raw.view(storage)
    codes = codes[..., :k]
    if form:
        values = _numbers(codes.values, form, core.registers["ctrl"])
    else:
        values = codes.values.astype(np.float64)
    if not scaled:
        return _Factor(values, codes.origins)
    scales = _scales(core, source, rows, k)
    return _Factor(values * _SCALES[scales.values], merge(codes.origins, scales.origins))


def _numbers(codes: Array, form: Format, ctrl: int) -> Array:
    if form.bits == 8 and bits(ctrl, _HIF8):
        form = formats.HIF8
    values = formats.decode_wide(codes, form)
    if not bits(ctrl, NO_SATURATION) and not np.isfinite(values).all():
        largest = formats.decode(np.array([form.largest], form.storage), form)[0]
        values = np.nan_to_num(values, posinf=largest, neginf=-largest)
    if form is formats.F32 and bits(ctrl, _TF32):
        fraction, exponent = np.frexp(values)
        rounded = formats.ROUNDINGS["A" if bits(ctrl, _TF32_AWAY) else "R"](fraction * 2**11)
        values = np.ldexp(rounded, exponent - 11)
    return values


def _scales(core: Core, data: Pointer, rows: int, k: int) -> Data:
    """The scale of each element."""
    source = core.pointer(f"{data.memory.space}_mx", data.address >> 4)
    pairs, height = ceil_div(k, 2 * _GROUP), min(rows, ROWS)
    scales = core.memory.read(source, BYTE, (rows // height, pairs, height, 2))
    return move(lambda a: a.repeat(_GROUP, -1)[..., :k], swap(scales, -3, -2).reshape(4, rows, -1))


def _reach(first: _Factor, second: _Factor, integers: bool) -> Origins:
    """Which sums hold an undefined element. A zero hides an integer, but no float: think of NaN."""

    def spread(side: _Factor, other: _Factor) -> Origins:
        if side.origins is None:
            return None
        worst: Array = side.origins.max(axis=-1, keepdims=True)
        if not integers:
            return worst
        counts = (
            other.values != 0
            if other.origins is None
            else (other.values != 0) | (other.origins != 0)
        )
        met = (side.origins != 0).astype(np.float32) @ counts.mT.astype(np.float32)
        return np.where(met > 0, worst, 0).astype(np.uint8)

    by_column = spread(second, first)
    return merge(spread(first, second), None if by_column is None else by_column.mT)


def _accumulator(
    core: Core, c: Pointer, dtype: DType, shape: tuple[int, int], gemv: bool
) -> Accumulator:
    (rows, cols), saturate = shape, not bits(core.registers["ctrl"], NO_SATURATION)

    def load(core: Core) -> Data:
        data = read_strips(core, c, rows, cols // 16, rows * ACC_BYTES, width=ACC_BYTES).view(dtype)
        if gemv:
            return data[..., :1, :]
        return data

    def store(core: Core, data: Data) -> None:
        if gemv:
            data = _fill_fractal(core, data)
        write_strips(core, c, data, rows * ACC_BYTES, ACC_BYTES)

    place = c.address, dtype, shape, gemv
    return Accumulator(c.memory, place, load, store, partial(_rounded, dtype, saturate))


def _rounded(dtype: DType, saturate: bool, total: Array) -> Array:
    if dtype.kind == "i":
        return total.astype(np.int64).astype(dtype)
    # BLAS libraries differ in the sign of a zero sum.
    values: Array = (total + 0.0).astype(dtype)
    if np.isfinite(values).all():
        return values
    if saturate:
        return np.nan_to_num(values)
    return formats.one_nan(values)


def _fill_fractal(core: Core, row: Data) -> Data:
    values = row.values.repeat(ROWS, axis=-2)
    origins = np.full(values.shape, core.reporter.origin("the rows below a gemv's result"))
    origins[..., :1, :] = 0 if row.origins is None else row.origins
    return Data.of(values, origins)
