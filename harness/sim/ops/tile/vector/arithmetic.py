"""Ops that make each element from the elements at its own place, and from scalars.

They cover the valid shape of the result, whatever the valid shapes of the sources.
"""

from typing import Any

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array
from harness.sim.ops.common.formats import fused_multiply_add
from harness.sim.ops.tile.regions import write
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import a3_sequences, numbers
from harness.sim.ops.tile.vector.library import element, read_operands, type_of
from harness.sim.ops.tile.vector.numbers import BINARY, Function, computed, is_integer


def _relu(x: Array) -> Array:
    return numbers.maximum(x, np.zeros(1, x.dtype))


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(x > 0, x, x * slope)


def _power(base: Array, exponent: Array) -> Array:
    if not is_integer(base):
        return np.asarray(numbers.in_float64(np.power)(base, exponent))
    whole = np.power(base, np.maximum(exponent, 0))
    fraction = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, fraction, whole)


def _fmod_in_steps(a: Array, b: Array) -> Array:
    """Each step rounds, so a large quotient leaves no exact remainder."""
    return np.asarray(a - np.trunc(a / b) * b)


def _remainder_in_steps(a: Array, b: Array) -> Array:
    rest = a - np.floor(a / b) * b
    return np.asarray(np.where(rest * b < 0, rest + b, rest))


def _remainder_through_floats(a: Array, b: Array) -> Array:
    """a3 has no integer division. This is exact up to 2**24."""
    x, y = a.astype(np.float32), b.astype(np.float32)
    rest = x.astype(np.int64) - np.floor(x / y).astype(np.int64) * y.astype(np.int64)
    rest = rest.astype(np.int32).astype(np.float32)
    return np.asarray(np.where(rest * y < 0, rest + y, rest), np.int64)


# Each has a second form, whose name ends in "s", with a scalar for one operand.
_OF_TWO: dict[str, Function] = BINARY | {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "fmod": np.fmod,
    "rem": np.remainder,
    "pow": _power,
}
_FUNCTIONS: dict[str, Function] = {
    **{f"pto.t{name}{form}": function for name, function in _OF_TWO.items() for form in ("", "s")},
    "pto.tabs": np.abs,
    "pto.tneg": np.negative,
    "pto.tnot": np.invert,
    "pto.trelu": _relu,
    "pto.texp": numbers.exp,
    "pto.tlog": numbers.in_float64(np.log),
    "pto.tsqrt": np.sqrt,
    "pto.trsqrt": numbers.in_float64(lambda x: 1 / np.sqrt(x)),
    "pto.trecip": lambda x: numbers.divide(np.ones(1, x.dtype), x),
    "pto.tlrelu": _leaky,
    "pto.tprelu": _leaky,
    "pto.taddrelu": lambda a, b: _relu(a + b),
}
_IN_STEPS: dict[Function, Function] = {np.fmod: _fmod_in_steps, np.remainder: _remainder_in_steps}
_DIVISIONS = (numbers.divide, np.fmod, np.remainder)


@tile_op(*_FUNCTIONS, pipe="V", varying="all")
def elementwise(op: Op) -> Run | list[Step]:
    held = type_of(op, "dst")
    numbers.require_numbers(held)
    function, names = _function(op), list(op.named)
    divides_integers = held.is_integer and _FUNCTIONS[op.name] in _DIVISIONS

    def compute(core: Core, sources: list[Any], tmp: Tile | None, dst: Tile) -> None:
        data = read_operands(core, sources, dst)
        result = computed(function, dst.dtype, *data)
        if divides_integers:
            result = numbers.undefined_by_zero(core, result, data[1])
        write(core, dst, result)

    whole = a3_sequences.around(op, compute) if op.arch == "a3" else compute

    def run(core: Core, *operands: Any) -> None:
        named = dict(zip(names, operands, strict=True))
        dst, tmp = named.pop("dst"), named.pop("tmp", None)
        whole(core, list(named.values()), tmp, dst)

    if op.arch == "a3":
        return a3_sequences.on_its_pipes(op, run)
    return run


def _function(op: Op) -> Function:
    function, held = _FUNCTIONS[op.name], type_of(op, "dst")
    if function is np.remainder and held.is_integer and op.arch == "a3":
        return _remainder_through_floats
    exact = op.attributes.get("precisionType") == "high_precision" and op.arch == "a5"
    if held.element in ("f32", "f16") and not exact:
        return _IN_STEPS.get(function, function)
    return function


@tile_op("pto.taddc", "pto.tsubc", "pto.taddsc", "pto.tsubsc", pipe="V", varying="all")
def add_a_third(op: Op) -> Run:
    """ptoas makes two ops of these, so the first result is rounded, and lies in dst."""
    numbers.require_numbers(type_of(op, "dst"))
    function = BINARY[op.name.removeprefix("pto.t")[:3]]

    def run(core: Core, first: Tile, second: Any, third: Tile, dst: Tile) -> None:
        write(core, dst, computed(function, dst.dtype, *read_operands(core, [first, second], dst)))
        write(core, dst, computed(np.add, dst.dtype, *read_operands(core, [dst, third], dst)))

    return run


@tile_op("pto.taxpy", pipe="V", varying="all")
def taxpy(op: Op) -> Run:
    held = type_of(op, "dst")
    numbers.require_numbers(held)

    def multiply_add(a: Array, b: Array, c: Array) -> Array:
        if held.is_integer:
            return np.asarray(a * b + c)
        return fused_multiply_add(a, b, c)

    def run(core: Core, src: Tile, scalar: Any, dst: Tile) -> None:
        if op.arch == "a3" and a3_sequences.skipped(core, [src], dst):
            return
        x, y = read_operands(core, [src, dst], dst)
        write(core, dst, computed(multiply_add, dst.dtype, x, element(scalar, src.dtype), y))

    return run
