"""Arithmetic on the elements of tiles. Floats are correctly rounded, and keep their subnormals."""

from collections.abc import Callable

import numpy as np

from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, Origins, merge
from harness.sim.ops.common import formats
from harness.sim.types import FLOATS, UNSIGNED, DType, Type
from harness.sim.unsupported import UnsupportedError

Function = Callable[..., Array]
_FORMATS = {FLOATS[name]: formats.BY_ELEMENT[name] for name in ("f32", "f16", "bf16")}


def require_numbers(held: Type) -> None:
    if not held.is_integer and not (held.is_float and held.dtype in _FORMATS):
        raise UnsupportedError(f"on {held.element}")


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def widened(x: Array) -> Array:
    """What NumPy computes with: integers as they are, and floats as float32."""
    form = _FORMATS.get(x.dtype)
    if form is None:
        return x
    return formats.decode(x.view(form.storage), form)


def rounded(x: Array, dtype: DType) -> Array:
    """Back in the type of a tile. Integers wrap."""
    if dtype not in _FORMATS:
        return x.astype(dtype, copy=False)
    return formats.encode(x, _FORMATS[dtype]).view(dtype)


def computed(function: Function, dtype: DType, *operands: Data) -> Data:
    """An element of the result is undefined if it is in any operand."""
    values = rounded(function(*[widened(operand.values) for operand in operands]), dtype)
    return Data.of(values, merge(*[operand.origins for operand in operands]))


def origins_along(data: Data, axis: int) -> Origins:
    """The origins of what is computed from all the elements along an axis."""
    origins = data.origins
    if origins is None:
        return None
    highest: Origins = origins.max(axis, keepdims=True)
    return highest


def also_undefined(data: Data, origins: Origins) -> Data:
    if origins is None:
        return data
    return Data.of(data.values, merge(data.origins, origins))


def undefined_by_zero(core: Core, quotient: Data, divisor: Data) -> Data:
    """Of integers. The divisor may belong to an element that nobody uses, so this is no fault."""
    if divisor.values.all():
        return quotient
    origin = core.reporter.origin("an integer division by zero")
    return also_undefined(quotient, (divisor.values == 0) * origin)


def bits(x: Array) -> Array:
    return x.view(UNSIGNED[x.itemsize])


def maximum(a: Array, b: Array) -> Array:
    """+0 counts as larger than -0. NumPy's choice depends on the host."""
    larger: Array = np.maximum(a, b)
    if is_integer(larger) or larger.all():
        return larger
    return np.where((a == 0) & (b == 0), a + b, larger)


def minimum(a: Array, b: Array) -> Array:
    smaller: Array = np.minimum(a, b)
    if is_integer(smaller) or smaller.all():
        return smaller
    return np.where((a == 0) & (b == 0), -(-a - b), smaller)


def divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    if is_integer(b):
        quotient: Array = (a - np.fmod(a, b)) // b
        return quotient
    return np.asarray(a / b)


def in_float64(function: Function) -> Function:
    """NumPy's float32 routines differ from one host to the next."""
    return lambda *arrays: function(*[x.astype(np.float64) for x in arrays]).astype(np.float32)


# By the end of an op's name, as in tadd, tadds, tpartadd and trowexpandadd.
BINARY: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": divide,
    "max": maximum,
    "min": minimum,
}
exp = in_float64(np.exp)
