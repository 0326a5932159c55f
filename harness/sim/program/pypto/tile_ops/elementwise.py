"""Ops that are one op of pto-isa for each plane: vector/unary.h, binary.h, cast.h and others."""

from collections.abc import Iterator

from harness.a3_conversions import empty_conversion
from harness.results import Kind
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Scalar, as_lane
from harness.sim.ops.tile.tiles import Tile
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import ELEMENTS, Tensor, planes, scalar_type
from harness.sim.program.pypto.tile_ops.registry import defines

_UNARY = {
    "TExp": "texp",
    "TRsqrt": "trsqrt",
    "TSqrt": "tsqrt",
    "TAbs": "tabs",
    "TReciprocal": "trecip",
    "TBitwiseNot": "tnot",
    "TLog": "tlog",
}
_ROUNDING = {"TCeil": "CEIL", "TFloor": "FLOOR", "TTrunc": "TRUNC"}
_BROADCASTING = {f"T{name}": name.lower() for name in ("Add", "Sub", "Mul", "Div", "Max", "Min")}
_BINARY = {"TBitwiseAnd": "tand", "TBitwiseOr": "tor", "TRemainder": "trem"}
_WITH_SCALAR = {
    **{f"{name}S": f"t{kind}s" for name, kind in _BROADCASTING.items()},
    **{f"{name}S": f"{op}s" for name, op in _BINARY.items()},
    "TModS": "tfmods",
    "TLReLU": "tlrelu",
}
_MODES = ("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")


def typed(isa: Issuer, value: Scalar) -> Scalar:
    """A scalar operand, in the type that the call names for it."""
    for option in isa.options:
        if option in ELEMENTS:
            return as_lane(value, scalar_type(ELEMENTS[option]).dtype).values[0]
    return value


def convert(isa: Issuer, dst: Tile, src: Tile, mode: str = "NONE", **attributes: str) -> None:
    for message, hint in empty_conversion(src.type.element, dst.type.element):
        raise FaultError(Kind.ILLEGAL_OP, message, hint)
    isa("tcvt", dst, src, rmode=mode, **attributes)


@defines(*_UNARY)
def unary(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    for tiles in planes(dst, src):
        isa(_UNARY[isa.call.name], *tiles)


@defines("TRelu")
def relu(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    for result, source in planes(dst, src):
        isa("tmaxs", result, source, 0)


@defines(*_ROUNDING)
def to_whole_numbers(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    for result, source in planes(dst, src):
        convert(isa, result, source, _ROUNDING[isa.call.name])


@defines("TCast")
def cast(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    mode, saturation = _MODES[isa.options[0]], "ON" if "ON" in isa.options else "OFF"
    for result, source in planes(dst, src._replace(valid=dst.valid)):
        convert(isa, result, source, mode, sat_mode=saturation)


def _broadcast_side(isa: Issuer) -> int:
    """Which source has one value for each row: 1 or 2, or 0 if neither."""
    return ("LEFT_OPERAND" in isa.options) + 2 * ("RIGHT_OPERAND" in isa.options)


def _operands(isa: Issuer, *tensors: Tensor) -> Iterator[list[Tile]]:
    layouts, side = ["nd"] * 3, _broadcast_side(isa)
    if side and tensors[side].shape[4] == 1:
        layouts[side] = "dn"
    for index in tensors[0].indices(3):
        yield [each.plane(index, layout) for each, layout in zip(tensors, layouts, strict=True)]


@defines(*_BROADCASTING)
def arithmetic(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    prefix = "trowexpand" if _broadcast_side(isa) else "t"
    for tiles in _operands(isa, dst, src0, src1):
        isa(prefix + _BROADCASTING[isa.call.name], *tiles)


@defines(*_BINARY)
def binary(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    for tiles in _operands(isa, dst, src0, src1):
        isa(_BINARY[isa.call.name], *tiles)


@defines("TMod")
def modulo(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    for result, first, second in _operands(isa, dst, src0, src1):
        if not _broadcast_side(isa):
            isa("tfmod", result, first, second)
            continue
        isa("trowexpanddiv", result, first, second)
        isa.then("tcvt", result, result, rmode="TRUNC")
        isa.then("trowexpandmul", result, result, second)
        isa.then("trowexpandsub", result, first, result)


@defines("TExpandExpDif")
def exp_of_difference(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    if _broadcast_side(isa) or src0.valid_matrix != src1.valid_matrix:
        name = "trowexpandexpdif" if _broadcast_side(isa) else "tcolexpandexpdif"
        for tiles in _operands(isa, dst, src0, src1):
            isa(name, *tiles)
        return
    for tiles in planes(dst, src0, src1):
        isa("tsub", *tiles)
    isa.barrier()
    for tiles in planes(dst, dst):
        isa("texp", *tiles)


@defines(*_WITH_SCALAR)
def with_scalar(isa: Issuer, dst: Tensor, src: Tensor, value: Scalar) -> None:
    name = _WITH_SCALAR[isa.call.name]
    if name == "tsubs":
        name, value = "tadds", -value
    for result, source in planes(dst, src):
        isa(name, result, source, typed(isa, value))


@defines("TBitwiseXor")
def xor(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    for *tiles, scratch in planes(dst, src0, src1, tmp):
        isa("txor", *tiles, tmp=scratch)


@defines("TBitwiseXorS")
def xor_with_scalar(isa: Issuer, dst: Tensor, src: Tensor, value: int, tmp: Tensor) -> None:
    for result, source, scratch in planes(dst, src, tmp):
        isa("txors", result, source, value, tmp=scratch)


@defines("TBitlshiftS", "TBitrshiftS")
def shift_by_scalar(isa: Issuer, dst: Tensor, src: Tensor, count: int) -> None:
    bits = 8 * dst.dtype.itemsize
    if not 0 <= count <= bits:
        count = bits
    for result, source in planes(dst, src):
        isa("tshls" if "lshift" in isa.call.name else "tshrs", result, source, count)


@defines("TVecDup")
def fill(isa: Issuer, dst: Tensor, value: Scalar) -> None:
    for [result] in planes(dst):
        isa("texpands", result, typed(isa, value))
