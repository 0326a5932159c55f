"""C++'s literals and operators, with its promotions and conversions.

What the language leaves undefined is refused: a compiler may make anything of it.
"""

import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from harness.catalog.suites.host.values import (
    BOOL,
    INT,
    TYPES,
    CPointer,
    CType,
    Number,
    UnreadableError,
)

_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|\d+)(u?)(l{0,2}|z)(u?)")
_FLOAT = re.compile(r"(0x[\da-f.]+p[-+]?\d+|[\d.]+(?:e[-+]?\d+)?)(f?)")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}
_OF_FLOATS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_OF_INTEGERS = _OF_FLOATS | {
    "/": lambda a, b: int(Fraction(a, b)),
    "%": lambda a, b: a - int(Fraction(a, b)) * b,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def literal(text: str) -> Number:
    if text[0] in "+-":  # the parser takes the sign for a part of the literal
        return unary(text[0], literal(text[1:]))
    digits = text.lower().replace("'", "")
    if found := _INTEGER.fullmatch(digits):
        return _integer(found[1], unsigned=bool(found[2] or found[4]), long=bool(found[3]))
    if found := _FLOAT.fullmatch(digits):
        return _float(found[1], single=bool(found[2]))
    raise UnreadableError(f"the literal {text}")


def _integer(digits: str, *, unsigned: bool, long: bool) -> Number:
    """It has the first type that holds it. A decimal one is unsigned only if it says so."""
    value = int(re.sub(r"^0(?=\d)", "0o", digits), 0)
    names = ["long", "unsigned long"]
    if not long:
        names = ["int", "unsigned", *names]
    if unsigned:
        names = names[1::2]
    elif not digits.startswith("0"):
        names = names[::2]
    for name in names:
        if value in TYPES[name].range:
            return Number(value, TYPES[name])
    raise UnreadableError(f"the literal {digits}, which no integer type holds")


def _float(digits: str, *, single: bool) -> Number:
    is_hex = digits.startswith("0x")
    value = float.fromhex(digits) if is_hex else float(digits)
    if not single:
        return Number(value, TYPES["double"])
    # Rounding to double first can make a tie. An odd last bit keeps the side that it is on.
    if not is_hex and Fraction(digits) != value and not np.float64(value).view(np.int64) & 1:
        value = float(np.nextafter(value, np.inf if Fraction(digits) > value else -np.inf))
    return TYPES["float"].number(Number(value, TYPES["double"]))


def promoted(held: CType) -> CType:
    if held.is_float and held.size < 4:  # compilers differ in the precision that they use
        raise UnreadableError(f"arithmetic in {held.name}")
    return INT if held.size < 4 else held


def common(left: CType, right: CType) -> CType:
    """The type that both operands of an operator are converted to."""
    if floats := [held for held in (left, right) if held.is_float]:
        return promoted(max(floats, key=lambda held: held.size))
    return max(promoted(left), promoted(right), key=lambda held: held.range.stop)


def unary(sign: str, operand: Any) -> Number:
    if sign == "!":
        return truth(not operand)
    held = promoted(operand.type)
    if operand.value is None:
        return Number(None, held)
    value = _UNARY[sign](operand.value)
    return Number(value, held) if held.is_float else _in_range(value, held)


def truth(holds: object) -> Number:
    return Number(int(bool(holds)), BOOL)


def binary(sign: str, left: Any, right: Any) -> Any:
    if not (isinstance(left, Number) and isinstance(right, Number)):
        return _with_pointer(sign, left, right)
    if sign in ("<<", ">>"):
        return _shifted(sign, left, right)
    held = common(left.type, right.type)
    a, b = held.number(left).value, held.number(right).value
    if a is None or b is None:
        return Number(None, BOOL if sign in _COMPARISONS else held)
    if sign in _COMPARISONS:
        return truth(_COMPARISONS[sign](a, b))
    if held.is_float:
        with np.errstate(all="ignore"):
            return Number(float(_OF_FLOATS[sign](*np.array([a, b], held.dtype))), held)
    if sign in "/%" and b == 0:
        raise UnreadableError("a division by zero, which C++ leaves undefined")
    if sign == "%":  # undefined where the quotient is
        _in_range(_OF_INTEGERS["/"](a, b), held)
    return _in_range(_OF_INTEGERS[sign](a, b), held)


def _in_range(value: int, held: CType) -> Number:
    """An unsigned result wraps."""
    if held.range.start < 0 and value not in held.range:
        raise UnreadableError(f"an overflow of {held.name} to {value}, which C++ leaves undefined")
    return Number(held.wrapped(value), held)


def _shifted(sign: str, left: Number, count: Number) -> Number:
    held = promoted(left.type)
    if left.value is None or count.value is None:
        return Number(None, held)
    if not 0 <= count.value < 8 * held.size:
        raise UnreadableError(
            f"a shift of {held.name} by {count.value}, which C++ leaves undefined"
        )
    value = left.value << count.value if sign == "<<" else left.value >> count.value
    return Number(held.wrapped(value), held)


def _with_pointer(sign: str, left: Any, right: Any) -> Any:
    match sign, left, right:
        case "+", CPointer(), Number():
            return left + (right.value or 0)
        case "+", Number(), CPointer():
            return right + (left.value or 0)
        case "-", CPointer(), Number():
            return left - (right.value or 0)
        case "-", CPointer(), CPointer() if left.block is right.block:
            return Number((left.offset - right.offset) // left.target.size, TYPES["ptrdiff_t"])
        case _, CPointer(), CPointer() if left.block is right.block:
            return truth(_COMPARISONS[sign](left.offset, right.offset))
        case "==" | "!=", _, _:
            return truth(_COMPARISONS[sign](left, right))
        case "+", str(), str():
            return left + right
    raise UnreadableError(f"the operator {sign} on a pointer or a string")
