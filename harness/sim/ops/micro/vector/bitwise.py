"""Logic, shifts, and integer arithmetic with a second result."""

from collections.abc import Callable

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, Mask, Scalar, as_lane, merge
from harness.sim.ops.micro.vector.lanes import (
    active,
    also_undefined,
    bits,
    computed,
    lanewise,
    masked,
)
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BYTE = UNSIGNED[1]


def logic(function: Callable[..., Array], deciding: int | None, a: Data, b: Data) -> Data:
    """On bytes or bools. One that is defined and equals `deciding` settles the result alone."""
    values, origins = function(a.values, b.values), merge(a.undef, b.undef)
    if origins is not None and deciding is not None:
        for each in (a, b):
            origins = origins * ((each.values != deciding) | (each.shadow != 0))
    return Data.of(values, origins)


_LOGIC: dict[str, tuple[Callable[..., Array], int | None]] = {
    "pto.vand": (np.bitwise_and, 0),
    "pto.vor": (np.bitwise_or, 0xFF),
    "pto.vxor": (np.bitwise_xor, None),
}


@op(*_LOGIC)
def of_two(op: Op) -> Run:
    rule, dtype = _LOGIC[op.name], op.results[0].dtype
    return lanewise(op, lambda a, b: logic(*rule, a.view(_BYTE), b.view(_BYTE)).view(dtype))


@op("pto.vnot")
def vnot(op: Op) -> Run:
    return lanewise(op, lambda a: Data((~bits(a.values)).view(a.values.dtype), a.undef))


def _shift(core: Core, left: bool, data: Data, counts: Data) -> Data:
    """A count past the width shifts every bit out. The vendor leaves a negative one undefined."""
    function = np.left_shift if left else np.right_shift
    limited = np.minimum(bits(counts.values), 64).astype(data.values.dtype)
    values = function(data.values, limited)
    doubt = counts.origins
    negative = counts.values < 0
    if negative.any():
        doubt = merge(doubt, negative * core.reporter.origin("a shift by a negative count"))
    if data.undef is None or not (left or values.dtype.kind == "u"):
        return Data.of(values, merge(data.origins, doubt))
    # A byte of the result takes bits from at most two bytes of the source.
    near, far = (function(data.undef, bits(limited + up) & 0x78).view(_BYTE) for up in (0, 7))
    return also_undefined(Data(values, np.maximum(near, far).view(data.undef.dtype)), doubt)


@op("pto.vshl", "pto.vshr", "pto.vshls", "pto.vshrs", varying=(1,))
def shift(op: Op) -> Run:
    lanes, left, amount = op.results[0].lanes, "shl" in op.name, op.operands[1]
    dtype = np.dtype(f"i{amount.size}")

    def run(core: Core, data: Data, count: Data | Scalar, mask: Mask) -> Data:
        counts = count.view(dtype) if isinstance(count, Data) else as_lane(count, dtype)
        chosen = active(mask, lanes)
        return masked(lambda *both: _shift(core, left, *both), chosen, lanes, data, counts)

    return run


def _require_32_bits(op: Op) -> None:
    if op.results[0].bits != 32 or not op.results[0].is_integer:
        raise UnsupportedError(f"on {op.results[0].element}")


def _halves(wide: Data) -> tuple[Data, Data]:
    words = wide.view(UNSIGNED[4])
    return words[..., ::2], words[..., 1::2]


@op("pto.vmull", variants="32-bit integers")
def vmull(op: Op) -> Run:
    _require_32_bits(op)
    dtype = op.results[0].dtype
    multiply = computed(lambda a, b: a.astype(f"{dtype.kind}8") * b)

    def run(core: Core, a: Data, b: Data, mask: Mask) -> tuple[Data, Data]:
        low, high = _halves(masked(multiply, active(mask, 64), 64, a, b))
        return low.view(dtype), high.view(dtype)

    return run


@op("pto.vaddc", "pto.vaddcs", "pto.vsubc", "pto.vsubcs", variants="32-bit integers")
def with_carry(op: Op) -> Run:
    """A difference is a + ~b + 1, so its carry is set when nothing was borrowed."""
    _require_32_bits(op)
    dtype, subtracts = op.results[0].dtype, "sub" in op.name
    no_carry = Data(np.array([subtracts]))
    add = computed(lambda a, b, c: bits(a).astype(np.uint64) + bits(~b if subtracts else b) + c)

    def run(core: Core, a: Data, b: Data, *masks: Mask) -> tuple[Data, Mask]:
        carry = masks[0].lanes(64) if len(masks) == 2 else no_carry
        low, high = _halves(masked(add, active(masks[-1], 64), 64, a, b, carry))
        return low.view(dtype), Mask.of(high.values != 0, high.origins)

    return run
