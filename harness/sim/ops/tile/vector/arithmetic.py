"""Ops that make each element from the elements at its own place, and from scalars.

They cover the valid shape of the result, whatever the valid shapes of the sources.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data
from harness.sim.ops.common.formats import fused_multiply_add
from harness.sim.ops.tile.regions import read, spoil, spoil_tail, write
from harness.sim.ops.tile.steps import barrier, on, order
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import element, per_repeat, round_up, type_of
from harness.sim.ops.tile.vector.numbers import BINARY, Function, computed, is_integer
from harness.sim.types import DType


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


@dataclass(frozen=True, kw_only=True)
class _Sequence:
    """An op that takes several instructions on a3, with barriers between them."""

    reads_first: bool = True  # it reads its sources before its first barrier
    works_in_dst: bool = True  # it writes dst before it is done with its sources
    ends_with_barrier: bool = False


_FILLS_DST_FIRST = _Sequence(reads_first=False)
_A3_SEQUENCES = {
    **dict.fromkeys(("pto.tands", "pto.tors", "pto.txors"), _FILLS_DST_FIRST),
    **dict.fromkeys(("pto.tdivs", "pto.trecip"), _FILLS_DST_FIRST),
    **dict.fromkeys(("pto.tfmod", "pto.trem"), _Sequence(ends_with_barrier=True)),
    **dict.fromkeys(
        ("pto.tfmods", "pto.trems"), _Sequence(reads_first=False, ends_with_barrier=True)
    ),
    **dict.fromkeys(("pto.tpow", "pto.tpows", "pto.tprelu"), _Sequence()),
    **dict.fromkeys(("pto.txor", "pto.trsqrt"), _Sequence(works_in_dst=False)),
}
_A3_INTEGER_LOOPS = ("pto.tshl", "pto.tshr", "pto.tdivs", "pto.trecip", "pto.tpow", "pto.tpows")
_A3_NEED_EQUAL_SHAPES = ("pto.tadds", "pto.tsubs", "pto.tmins", "pto.tdivs", "pto.trecip")
_A3_IN_PAIRS_OF_BYTES = tuple(
    f"pto.t{name}" for name in ["and", "or", "xor", "ands", "ors", "xors", "not"]
)


@tile_op(*_FUNCTIONS, pipe="V", varying="all")
def elementwise(op: Op) -> Run | list[Step]:
    held = type_of(op, "dst")
    numbers.require_numbers(held)
    function, names = _function(op), list(op.named)
    a3, loop = op.arch == "a3", held.is_integer and op.name in _A3_INTEGER_LOOPS
    divides_integers = held.is_integer and _FUNCTIONS[op.name] in _DIVISIONS
    sequence = _A3_SEQUENCES.get(op.name) if a3 and not loop else None
    if op.name == "pto.trsqrt" and op.operand("tmp") is None:
        sequence = None

    def run(core: Core, *operands: Any) -> None:
        named = dict(zip(names, operands, strict=True))
        dst, tmp = named.pop("dst"), named.pop("tmp", None)
        sources = list(named.values())
        if a3 and op.name in _A3_NEED_EQUAL_SHAPES and _skipped(core, sources, dst):
            return
        if sequence and op.name == "pto.tdivs" and _is_at(sources[0], dst):
            write(
                core,
                dst,
                computed(_times_inverse(dst.dtype), dst.dtype, *_read(core, sources, dst)),
            )
            return
        if sequence:
            _begin(core, op, sequence, sources, tmp, dst)
        data = _read(core, sources, dst)
        result = computed(function, dst.dtype, *data)
        if divides_integers:
            result = undefined_by_zero(core, result, data[1])
        write(core, dst, result)
        if a3 and held.size == 1 and op.name in _A3_IN_PAIRS_OF_BYTES:
            spoil_tail(core, dst, unit=2)
        if sequence and sequence.ends_with_barrier:
            barrier(core)

    if a3 and loop:
        return library.on_scalar_pipe(run)
    if a3 and function is _power:  # the scalar pipe then mends the special cases
        return [on("V", run), order("V", "S")]
    return run


def _function(op: Op) -> Function:
    function, held = _FUNCTIONS[op.name], type_of(op, "dst")
    if function is np.remainder and held.is_integer and op.arch == "a3":
        return _remainder_through_floats
    exact = op.attributes.get("precisionType") == "high_precision" and op.arch == "a5"
    if held.element in ("f32", "f16") and not exact:
        return _IN_STEPS.get(function, function)
    return function


def _read(core: Core, sources: list[Any], dst: Tile) -> list[Data]:
    data = []
    for source in sources:
        if isinstance(source, Tile):
            data.append(read(core, source, dst.valid))
        else:
            data.append(element(source, dst.dtype))
    return data


def _is_at(source: Any, dst: Tile) -> bool:
    return isinstance(source, Tile) and source.pointer.address == dst.pointer.address


def _times_inverse(dtype: DType) -> Function:
    """How a3 divides a tile by a scalar in place."""
    return lambda x, scalar: x * numbers.widened(numbers.rounded(1 / scalar, dtype))


def _skipped(core: Core, sources: list[Any], dst: Tile) -> bool:
    if all(source.valid == dst.valid for source in sources if isinstance(source, Tile)):
        return False
    hint = "pto-isa skips this op on a3 unless its source and result have equal valid shapes"
    spoil(core, dst, "a result that is never computed", hint, dst.valid)
    return True


def _begin(
    core: Core, op: Op, sequence: _Sequence, sources: list[Any], tmp: Tile | None, dst: Tile
) -> None:
    """All that comes before the last instruction."""
    if sequence.reads_first:
        _read(core, sources, dst)
    if sequence.works_in_dst:
        hint = "on a3 this op cannot work in place: give its result a tile of its own"
        spoil(core, dst, "a source that the result overwrites too early", hint, dst.valid)
    if tmp is not None and all(dst.valid):
        _use_scratch(core, op.name, tmp, dst)
    barrier(core)


def _use_scratch(core: Core, name: str, tmp: Tile, dst: Tile) -> None:
    (rows, cols), size = dst.valid, dst.dtype.itemsize
    if name == "pto.trsqrt":  # a block of ones
        library.spoil_scratch_bytes(core, tmp, library.BLOCK)
    elif name == "pto.tprelu":  # a mask, and the address of its row
        library.spoil_scratch(core, tmp, (rows, round_up(cols, per_repeat(dst)) // 8))
        library.spoil_scratch_bytes(core, tmp, 32 // size, tmp.offset(rows, 0))
    elif name in ("pto.trem", "pto.trems"):  # one row, and for trem a mask after it
        library.spoil_scratch_bytes(core, tmp, cols * size)
        if name == "pto.trem":
            library.spoil_scratch_bytes(core, tmp, round_up(cols, 64) // 8, dst.offset(1, 0))
    else:
        library.spoil_scratch(core, tmp, dst.valid)


def undefined_by_zero(core: Core, quotient: Data, divisor: Data) -> Data:
    """Of integers. The divisor may belong to an element that nobody uses, so this is no fault."""
    if divisor.values.all():
        return quotient
    origin = core.reporter.origin("an integer division by zero")
    return numbers.also_undefined(quotient, (divisor.values == 0) * origin)


@tile_op("pto.taddc", "pto.tsubc", "pto.taddsc", "pto.tsubsc", pipe="V", varying="all")
def add_a_third(op: Op) -> Run:
    """ptoas makes two ops of these, so the first result is rounded, and lies in dst."""
    numbers.require_numbers(type_of(op, "dst"))
    function = BINARY[op.name.removeprefix("pto.t")[:3]]

    def run(core: Core, first: Tile, second: Any, third: Tile, dst: Tile) -> None:
        write(core, dst, computed(function, dst.dtype, *_read(core, [first, second], dst)))
        write(core, dst, computed(np.add, dst.dtype, *_read(core, [dst, third], dst)))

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
        if op.arch == "a3" and _skipped(core, [src], dst):
            return
        x, y = _read(core, [src, dst], dst)
        write(core, dst, computed(multiply_add, dst.dtype, x, element(scalar, src.dtype), y))

    return run
