"""Elementwise ops that PyPTO makes of several ops of pto-isa, or of a loop on the scalar pipe."""

import numpy as np

from harness.sim.machine.values import Data, Scalar, as_lane, as_scalar
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector.library import round_up
from harness.sim.ops.tile.vector.numbers import computed
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import Tensor, line, planes, retyped, scalar_type, tile
from harness.sim.program.pypto.tile_ops.elementwise import convert, typed
from harness.sim.program.pypto.tile_ops.registry import defines
from harness.sim.unsupported import UnsupportedError

# Sign clamps to the smallest number, and then scales that to 1.
_SIGN_STEPS = {"f16": (2.0**-24, (4096, 4096)), "f32": (2.0**-126, (2.0**62, 2.0**62, 4))}


@defines("TExp2")
def exp2(isa: Issuer, dst: Tensor, tmp: Tensor, tmp2: Tensor, src: Tensor) -> None:
    for result, wide, factor, source in planes(dst, tmp, tmp2, src):
        exponent = factor
        if src.element != "f32":
            convert(isa, wide, source)
            isa.barrier()
            source = exponent = wide
        isa("texpands", factor, 2)
        isa.then("tlog", factor, factor)
        isa.then("tmul", exponent, source, factor)
        if src.element in ("f16", "bf16"):
            isa.then("texp", factor, exponent)
            isa.then("tcvt", result, factor, rmode="RINT")
        else:
            isa.then("texp", result, exponent)
        if src.element == "f32":
            isa.barrier()


@defines("TExpm1")
def expm1(isa: Issuer, dst: Tensor, tmp: Tensor, src: Tensor) -> None:
    for result, wide, source in planes(dst, tmp, src):
        if src.element == "f32":
            isa("texp", result, source)
            isa.then("tadds", result, result, -1)
            continue
        convert(isa, wide, source)
        isa.then("texp", wide, wide)
        if src.element in ("f16", "bf16"):
            isa.then("tadds", wide, wide, -1)
            isa.then("tcvt", result, wide, rmode="RINT")
        else:
            isa.then("tadds", result, wide, -1)


@defines("TRound")
def round_to_decimals(isa: Issuer, dst: Tensor, tmp: Tensor, src: Tensor, scale: float) -> None:
    scale = typed(isa, scale)
    for result, wide, source in planes(dst, tmp, src):
        if src.element == "f32":
            isa("tmuls", source, source, scale)
            isa.then("tcvt", source, source, rmode="RINT")
            isa.then("tdivs", result, source, scale)
            continue
        convert(isa, wide, source)
        isa.then("tmuls", wide, wide, scale)
        isa.then("tcvt", wide, wide, rmode="RINT")
        isa.then("tmuls", wide, wide, np.float32(1) / scale)
        isa.then("tcvt", result, wide, rmode="RINT")


@defines("TRemainderRS")
def remainder_of_scalar(isa: Issuer, dst: Tensor, src: Tensor, value: Scalar, tmp: Tensor) -> None:
    for result, source, filled in planes(dst, src, tmp):
        isa("texpands", filled, typed(isa, value))
        isa.then("trem", result, filled, source)


@defines("TPow")
def power(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    """It has the steps that later releases of pto-isa have in TPOW."""
    for *tiles, scratch in planes(dst, src0, src1, tmp):
        isa("tpow", *tiles, tmp=scratch)
        isa.order("S", "V")


@defines("TGcd", "TGcdS")
def gcd(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor | int) -> None:
    isa.order("V", "S")
    first = isa.read(dst._replace(pointer=src0.pointer))
    if isinstance(src1, Tensor):
        second = isa.read(dst._replace(pointer=src1.pointer))
    else:
        second = as_lane(src1, dst.dtype)
    isa.write(dst, computed(np.gcd, dst.dtype, first, second))
    isa.order("S", "V")


@defines("THypot")
def hypot(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    length = src0.valid[4]
    large = line(tmp.pointer, "f32", length)
    small = line(tmp.pointer + round_up(4 * length, 32), "f32", length)
    for index in src0.indices(4):
        result, a, b = dst.row(index), src0.row(index), src1.row(index, length)
        if src0.element == "f32":
            isa("tabs", a, a)
            isa("tabs", b, b)
            isa.then("tmax", large, a, b)
            isa("tmin", small, a, b)
            isa.then("tadds", large, large, 1e-9)
            isa.then("tdiv", small, small, large)
            isa.then("tmul", small, small, small)
            isa.then("tadds", small, small, 1)
            isa.then("tsqrt", small, small)
            isa.then("tmul", result, large, small)
        else:
            convert(isa, large, a)
            convert(isa, small, b)
            isa.then("tmul", large, large, large)
            isa("tmul", small, small, small)
            isa.then("tadd", large, large, small)
            isa.then("tsqrt", large, large)
            isa.then("tcvt", result, large, rmode="NONE")
        isa.barrier()


def _scratch_like(tmp: Tensor, source: Tile, element: str) -> Tile:
    shape = source.shape[0], round_up(source.shape[1], 16)
    return tile(tmp.pointer, element, shape, source.valid)


@defines("TSign")
def sign(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    if src.element not in ("i8", "i16", "i32", *_SIGN_STEPS):
        raise UnsupportedError(f"on {src.element}")
    for result, source in planes(dst, src):
        if src.element == "i8":
            wide = _scratch_like(tmp, source, "f16")
            convert(isa, wide, source)
            isa.barrier()
            _sign(isa, wide, wide)
            isa.then("tcvt", result, wide, rmode="NONE")
        else:
            _sign(isa, result, source)


def _sign(isa: Issuer, dst: Tile, src: Tile) -> None:
    smallest, factors = _SIGN_STEPS.get(src.type.element, (1, ()))
    isa("tmins", src, src, smallest)
    steps = [("tmaxs", -smallest), *(("tmuls", factor) for factor in factors)]
    for name, value in steps[:-1]:
        isa.then(name, src, src, value)
    name, value = steps[-1]
    isa.then(name, dst, src, value)


@defines("TSignbit")
def sign_bit(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    size = src.dtype.itemsize
    if src.cpp_type == "uint8_t" or size > 4:
        raise UnsupportedError(f"on {src.element}")
    for result, source in planes(dst, src):
        bits, as_float = (_scratch_like(tmp, source, each) for each in ("ui16", "f16"))
        if size == 4:
            isa("tshrs", retyped(source, "ui32"), retyped(source, "ui32"), 31)
            isa.then("tcvt", retyped(bits, "i16"), retyped(source, "i32"), rmode="NONE")
        elif size == 2:
            isa("tshrs", bits, retyped(source, "ui16"), 15)
        else:
            convert(isa, as_float, retyped(source, "i8"))
            isa.then("tshrs", bits, bits, 15)
        isa.then("tcvt", result, as_float, rmode="CEIL")


@defines("TCopysign")
def copy_sign(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    bits = 8 * dst.dtype.itemsize
    alike = [dst._replace(pointer=each.pointer) for each in (src0, src1, tmp)]
    for tiles in planes(dst, *alike):
        result, value, signs, mask = (retyped(each, "ui16") for each in tiles)
        whole_mask = retyped(mask, f"ui{bits}")
        isa("texpands", whole_mask, (1 << bits - 1) - 1)
        isa.then("tand", value, value, mask)
        isa.then("texpands", whole_mask, 1 << bits - 1)
        isa.then("tand", signs, signs, mask)
        isa.then("tor", result, value, signs)


@defines("TIsFinite")
def is_finite(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    (rows, cols), size = src.matrix, src.dtype.itemsize
    if scalar_type(src.element).is_integer:
        raise UnsupportedError(f"on {src.element}")
    shape, valid = (rows, cols * size // 2), src.valid_matrix
    bits, mask = tile(tmp.pointer, "i16", shape, valid), 0x7F80 if src.element == "bf16" else 0x7C00
    for index in dst.indices(3):
        # The header steps through the source in units of two bytes, and for f32 with dst's strides.
        halves = src._replace(cpp_type="int16_t").at(index)
        if src.element == "f32":
            wide = src._replace(strides=dst.strides)
            narrow = wide._replace(cpp_type="half").at(index)
            convert(isa, tile(narrow, "f16", shape, valid), wide.plane(index))
            isa.barrier()
        isa("tands", bits, tile(halves, "i16", shape, valid), mask)
        isa.then("tsubs", bits, bits, mask)
        isa.then("tmaxs", bits, bits, -1)
        isa.then("tmuls", bits, bits, -1)
        result = dst._replace(valid=src.valid).plane(index)
        isa.then("tcvt", result, retyped(bits, "f16"), rmode="CEIL")
        isa.barrier()


def _clamp_counts(isa: Issuer, dst: Tile, counts: Tile, tmp: Tile) -> None:
    """A count that is negative or too large becomes the width of an element."""
    most = 8 * dst.dtype.itemsize
    isa("texpands", tmp, most)
    isa.then("tsub", tmp, tmp, counts)
    isa.then("tor", tmp, tmp, counts)
    isa.then("tshrs", tmp, tmp, most)
    isa.then("tnot", dst, tmp)
    isa.then("tand", counts, counts, dst)
    isa.then("texpands", dst, most)
    isa.then("tand", tmp, tmp, dst)
    isa.then("tor", counts, counts, tmp)


def _shift_op(isa: Issuer) -> str:
    return "tshl" if "lshift" in isa.call.name else "tshr"


@defines("TBitlshift", "TBitrshift")
def shift(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    for result, source, counts, scratch in planes(dst, src0, src1, tmp):
        _clamp_counts(isa, result, counts, scratch)
        isa.then(_shift_op(isa), result, source, counts)


@defines("TSBitlshift", "TSBitrshift")
def shift_a_scalar(isa: Issuer, dst: Tensor, src: Tensor, value: int, tmp: Tensor) -> None:
    for result, counts, scratch in planes(dst, src, tmp):
        _clamp_counts(isa, result, counts, scratch)
        isa.then("texpands", result, value)
        isa.then(_shift_op(isa), result, result, counts)


@defines("TPRelu")
def leaky_relu(isa: Issuer, dst: Tensor, src: Tensor, weight: Tensor, tmp: Tensor) -> None:
    [axis] = isa.options
    if axis == 4:
        weights = weight.row((), src.valid[4])
        mask = line(tmp.pointer, "ui8", round_up(src.shape[4], 256) // 8)
        for index in dst.indices(4):
            isa("tprelu", dst.row(index), src.row(index), weights, tmp=mask)
        return
    isa.order("V", "S", event=axis)
    slopes = isa.core.memory.read(weight.pointer, weight.dtype, dst.valid[axis])
    for index in dst.indices(axis + 1):
        slope = as_scalar(slopes[index[axis] : index[axis] + 1])
        if axis == 3:
            isa("tlrelu", dst.row(index), src.row(index), slope)
        else:
            isa("tlrelu", dst.plane(index), src.plane(index), slope)


@defines("TTriUL")
def triangle(isa: Issuer, dst: Tensor, src: Tensor, diagonal: int) -> None:
    for result, source in planes(dst, dst._replace(pointer=src.pointer)):
        isa("ttri", result, diagonal, upperOrLower=isa.options[0])
        isa.then("tmul", result, result, source)


@defines("TRange")
def count_up(
    isa: Issuer, dst: Tensor, size: int, start: Scalar, step: Scalar, first: Scalar
) -> None:
    """The scalar pipe fills a block. Sums then fill a repeat by blocks, and the rest by repeats."""
    start, step, first = (as_lane(each, dst.dtype).values for each in (start, step, first))
    block, repeat = 32 // dst.dtype.itemsize, 256 // dst.dtype.itemsize
    values = start + step * first + step * np.arange(min(size, block), dtype=dst.dtype)
    isa.core.memory.write(dst.pointer, Data(values))
    isa.order("S", "V")
    for unit, end in ((block, min(size, repeat)), (repeat, size)):
        for done in range(unit, end, unit):
            result, source = (
                line(dst.at((0, 0, 0, 0, at)), dst.element, min(unit, end - done))
                for at in (done, done - unit)
            )
            isa("tadds", result, source, (step * unit)[0])
            isa.barrier()
