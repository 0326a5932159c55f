"""Arithmetic, lane by lane.

Floats are correctly rounded. The hardware's exp, ln, sqrt and div are within one ulp of that.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.values import Array, Data, merge
from harness.sim.ops.common.formats import flushed, fused_multiply_add
from harness.sim.ops.micro.vector.lanes import Compute, bits, computed, illegal, lanewise, numbers
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

Function = Callable[..., Array]


def has_zero(x: Array) -> bool:
    """Whether a float in it is +0 or -0."""
    return x.dtype.kind == "f" and bool(np.count_nonzero(x == 0))


def maximum(a: Array, b: Array) -> Array:
    """Hosts disagree on which zero is larger. The result is negative only if both are."""
    result: Array = np.maximum(a, b)
    if has_zero(result):
        result = (bits(result) & (bits(a) & bits(b) | 0x7FFFFFFF)).view(np.float32)
    return result


def minimum(a: Array, b: Array) -> Array:
    result: Array = np.minimum(a, b)
    if has_zero(result):
        result = (bits(result) | (bits(a) | bits(b)) & 0x80000000).view(np.float32)
    return result


def exp(x: Array) -> Array:
    """Through float64, because NumPy's float32 routines differ from one host to the next."""
    result: Array = np.exp(x.astype(np.float64))
    return result


def _log(x: Array) -> Array:
    result: Array = np.log(x.astype(np.float64))
    return result


# Ascend C's table of precisions for the 950: these instructions have no subnormals, as operands
# or as results, while add and multiply do. Its modes that keep them are made in software.
_FLUSHING = (exp, _log, np.sqrt, np.divide)


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(np.signbit(x), x * slope, x)


def _multiply_add(a: Array, b: Array, c: Array) -> Array:
    if a.dtype.kind == "f":
        return fused_multiply_add(a, b, c)
    total: Array = a * b + c
    return total


def _rounded(function: Function, held: Type) -> Function:
    load, store = numbers(held)
    if held.is_integer:
        return function
    if function in _FLUSHING:
        return lambda *arrays: flushed(store(function(*[load(flushed(x)) for x in arrays])))
    if held.size == 4:
        return lambda *arrays: store(function(*arrays))
    return lambda *arrays: store(function(*map(load, arrays)))


@cache
def _table(function: Function, held: Type) -> Array:
    """The result for every 16-bit float."""
    return _rounded(function, held)(np.arange(1 << 16, dtype=np.uint16).view(held.dtype))


def _wrapping(function: Function) -> Compute:
    """Carries only move up, so a byte of the result depends on no higher byte of an operand.

    TileOps counts on that when it multiplies pairs of bytes as 16-bit integers.
    """

    def compute(*operands: Data) -> Data:
        values = function(*[operand.values for operand in operands])
        undef = merge(*[_by_byte(each.undef) for each in operands if each.undef is not None])
        if undef is None:
            return Data(values)
        undef = np.broadcast_to(undef, (*values.shape, values.itemsize)).copy()
        for byte in range(1, values.itemsize):
            np.maximum(undef[..., byte], undef[..., byte - 1], out=undef[..., byte])
        return Data(values, undef.view(UNSIGNED[values.itemsize])[..., 0])

    return compute


def _by_byte(undef: Array) -> Array:
    return undef[..., None].view(np.uint8)


def _run(op: Op, function: Function) -> Run:
    held = op.results[0]
    scalar = None if op.operands[-2].kind == "vreg" else held.dtype
    if held.is_integer and function in (np.add, np.subtract, np.multiply, np.negative):
        return lanewise(op, _wrapping(function), scalar)
    if len(op.operands) == 2 and held.is_float and held.size == 2:
        return lanewise(op, computed(lambda x: _table(function, held).take(bits(x), mode="wrap")))
    return lanewise(op, computed(_rounded(function, held)), scalar)


_OF_ANY: dict[str, Function] = {
    "pto.vabs": np.abs,
    "pto.vneg": np.negative,
    "pto.vrelu": lambda x: maximum(x, np.zeros(1, x.dtype)),
    "pto.vadd": np.add,
    "pto.vsub": np.subtract,
    "pto.vmax": maximum,
    "pto.vmin": minimum,
    "pto.vmula": lambda total, a, b: _multiply_add(a, b, total),
    "pto.vmadd": _multiply_add,
}
_WITH_SCALAR: dict[str, Function] = {
    "pto.vadds": np.add,
    "pto.vmuls": np.multiply,
    "pto.vmaxs": maximum,
    "pto.vmins": minimum,
}
_OF_FLOATS: dict[str, Function] = {
    "pto.vexp": exp,
    "pto.vln": _log,
    "pto.vsqrt": np.sqrt,
    "pto.vprelu": _leaky,
}
_ANY, _FLOATS = "integers, f16, bf16, f32", "f16, f32"


@op(*_OF_ANY, variants=_ANY)
def of_any(op: Op) -> Run:
    return _run(op, _OF_ANY[op.name])


@op(*_WITH_SCALAR, varying=(1,), variants=_ANY)
def with_scalar(op: Op) -> Run:
    return _run(op, _WITH_SCALAR[op.name])


@op("pto.vmul", variants="16- and 32-bit integers, f16, bf16, f32")
def vmul(op: Op) -> Run:
    if op.results[0].size == 1:
        return illegal(op, "widen the operands to 16 bits")
    return _run(op, np.multiply)


def _run_on_floats(op: Op, function: Function) -> Run:
    if op.results[0].element not in ("f16", "f32"):
        return illegal(op, "it exists for f16 and f32 only; convert the operands")
    return _run(op, function)


@op(*_OF_FLOATS, variants=_FLOATS)
def of_floats(op: Op) -> Run:
    return _run_on_floats(op, _OF_FLOATS[op.name])


@op("pto.vdiv", variants=_FLOATS)
def vdiv(op: Op) -> Run:
    if op.results[0].is_integer:
        return illegal(op, "the hardware hangs; ptoas should have expanded it in software")
    precision = op.attributes.get("precisionType", "intrinsic")
    if precision not in ("intrinsic", "precision_1ulp_ftz_true"):
        raise UnsupportedError(f"precisionType={precision}")
    return _run_on_floats(op, np.divide)


@op("pto.vlrelu", varying=(1,), variants=_FLOATS)
def vlrelu(op: Op) -> Run:
    return _run_on_floats(op, _leaky)


@op("pto.vaxpy", varying=(2,), variants=_FLOATS)
def vaxpy(op: Op) -> Run:
    return _run_on_floats(op, lambda x, y, alpha: fused_multiply_add(x, alpha, y))
