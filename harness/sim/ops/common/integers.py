"""Scalar integer ops. They work alike on Python ints and on int64 arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Scalar, Undefined, signed, uniform, unsigned
from harness.sim.unsupported import UnsupportedError


def _pick(condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
    if type(condition) is np.ndarray:
        return np.where(condition, chosen, other)
    if condition:
        return chosen
    return other


def _divisor(value: Scalar) -> Scalar:
    if not (value.all() if type(value) is np.ndarray else value):
        raise FaultError(Kind.ILLEGAL_OP, "divides by zero", "guard the division")
    return value


def _quotient(left: Scalar, right: Scalar) -> Scalar:
    """Rounds towards zero."""
    floor, rest = divmod(left, _divisor(right))
    return floor + ((rest != 0) & (floor < 0))


def _ceiling(left: Scalar, right: Scalar) -> Scalar:
    floor, rest = divmod(left, _divisor(right))
    return floor + (rest != 0)


def _distance(value: Scalar) -> Scalar:
    return _pick((value < 0) | (value > 64), 64, value)


_WRAPPING: dict[str, Callable[..., Scalar]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": lambda left, right: left << _distance(right),
}
# Each has a signed and an unsigned form: divsi and divui.
_SIGNED: dict[str, Callable[..., Scalar]] = {
    "div": _quotient,
    "rem": lambda left, right: left - _quotient(left, right) * right,
    "ceildiv": _ceiling,
    "floordiv": lambda left, right: left // _divisor(right),
    "max": lambda left, right: _pick(left > right, left, right),
    "min": lambda left, right: _pick(left < right, left, right),
    "shr": lambda left, right: left >> _distance(right),
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_PREDICATES = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)  # as arith numbers them


def scalar_bits(op: Op) -> int:
    if op.results[0].kind != "int":
        raise UnsupportedError(f"on {op.results[0].text}")
    return op.results[0].bits


def reader(bits: int, is_signed: bool) -> Callable[[Scalar], Scalar]:
    """How an op that cares for the sign sees an operand."""
    if not is_signed:
        return lambda value: unsigned(value, bits)
    if bits == 1:
        return operator.neg
    return operator.pos


@op("arith.constant")
def constant(op: Op) -> Run:
    held, value = op.results[0], op.attributes["value"]
    if held.kind == "int":
        value = signed(int(value), held.bits)
    elif held.kind == "float":
        value = held.dtype.type(value)
    elif held.kind == "vector" and isinstance(value, tuple):
        value = np.array(value).astype(held.dtype)
    else:
        raise UnsupportedError(f"of type {held.text}")
    return lambda core: value


@op(*(f"arith.{name}" for name in _WRAPPING), role="scalar", varying="all")
def wrapping(op: Op) -> Run:
    function, bits = _WRAPPING[op.name.removeprefix("arith.")], scalar_bits(op)
    limit = (1 << (bits - 1)) * (bits > 1)

    def run(core: Core, left: Scalar, right: Scalar) -> Scalar:
        result = function(left, right)
        if type(result) is int and -limit <= result < limit:
            return result
        return signed(result, bits)

    return run


@op(
    *(f"arith.{name}si" for name in _SIGNED),
    *(f"arith.{name}ui" for name in _SIGNED if name != "floordiv"),
    role="scalar",
    varying="all",
)
def with_sign(op: Op) -> Run:
    function, bits = _SIGNED[op.name.removeprefix("arith.")[:-2]], scalar_bits(op)
    read = reader(bits, op.name.endswith("si"))
    return lambda core, left, right: signed(function(read(left), read(right)), bits)


@op("arith.cmpi", role="scalar", varying="all")
def compare(op: Op) -> Run:
    scalar_bits(op)
    predicate = op.attributes["predicate"]
    function, read = _PREDICATES[predicate], reader(op.operands[0].bits, predicate < 6)
    return lambda core, left, right: function(read(left), read(right)) * 1


@op(
    "arith.index_cast",
    "arith.extsi",
    "arith.trunci",
    "arith.index_castui",
    "arith.extui",
    role="scalar",
    varying="all",
)
def resize(op: Op) -> Run:
    source, bits = op.operands[0].bits, scalar_bits(op)
    if source < bits and op.name.endswith("ui"):
        return lambda core, value: unsigned(value, source)
    if 1 < source <= bits:
        return lambda core, value: value
    read, limit = reader(source, is_signed=True), (1 << (bits - 1)) * (bits > 1)
    return lambda core, x: x if type(x) is int and 1 < x < limit else signed(read(x), bits)


@op("arith.mulsi_extended", "arith.mului_extended", "arith.addui_extended", role="scalar")
def extended(op: Op) -> Run:
    bits, high = scalar_bits(op), op.results[1].bits
    read = reader(bits, op.name == "arith.mulsi_extended")
    function = operator.add if op.name == "arith.addui_extended" else operator.mul

    def run(core: Core, left: int, right: int) -> tuple[int, int]:
        result = function(read(left), read(right))
        return signed(result, bits), signed(result >> bits, high)

    return run


@op("math.absi", role="scalar", varying="all")
def absolute(op: Op) -> Run:
    bits = scalar_bits(op)
    return lambda core, value: signed(abs(value), bits)


@op("arith.select", role="load", varying="all")
def select(op: Op) -> Run:
    """Only the chosen operand has to be defined."""
    is_number = op.results[0].kind in ("int", "float")

    def run(core: Core, condition: Scalar, chosen: Any, other: Any) -> Any:
        if type(condition) is Undefined:
            result = run(core, condition.value, chosen, other)
            if not is_number:
                core.reporter.require_defined(np.array(condition.origin, np.uint8), "the condition")
                return result
            return Undefined(getattr(result, "value", result), condition.origin)
        if type(chosen) is Pointer and chosen.memory is other.memory:
            return Pointer(chosen.memory, _pick(condition, chosen.address, other.address))
        if not is_number or Undefined in (type(chosen), type(other)):
            condition = uniform(condition)
        return _pick(condition, chosen, other)

    return run
