"""Making, combining and rearranging predicates; comparing and selecting."""

from collections.abc import Callable

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import (
    VECTOR_BYTES,
    Array,
    Data,
    Mask,
    Scalar,
    as_lane,
    select,
    signed,
    unsigned,
)
from harness.sim.ops.micro.vector.bitwise import logic
from harness.sim.ops.micro.vector.lanes import (
    active,
    computed,
    interleaved,
    joined,
    masked,
    numbers,
    spaced,
)
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BOOL = np.dtype(bool)
_HALF = VECTOR_BYTES // 2


def _every_width(*stems: str) -> list[str]:
    return [f"pto.{stem}_b{width}" for stem in stems for width in (8, 16, 32)]


@op(*_every_width("pset", "pge"), variants="PAT_ALL, ALLF, VL<N>, H, Q, M3, M4")
def pattern(op: Op) -> Run:
    """H and Q are the low half and quarter, as on hardware. ptoas's manual says the high ones."""
    name, lanes = op.attributes["pattern"].removeprefix("PAT_"), op.results[0].lanes
    counts = {"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}
    if name in counts:
        mask = Mask.first(counts[name], lanes)
    elif name in ("M3", "M4"):
        mask = Mask.of(np.arange(lanes) % int(name[1]) == 0)
    elif name.startswith("VL") and name[2:].isdigit():
        mask = Mask.first(min(int(name[2:]), lanes), lanes)
    else:
        raise UnsupportedError(f"pattern=PAT_{name}")
    return lambda core: mask


@op(*_every_width("plt"))
def plt(op: Op) -> Run:
    lanes = op.results[0].lanes

    def run(core: Core, count: int) -> tuple[Mask, int]:
        if count < 0:  # the hardware reads it as unsigned
            return Mask.first(lanes, lanes), signed(max(unsigned(count, 32) - lanes, 0), 32)
        if count < lanes:
            return Mask.first(count, lanes), 0
        return whole, count - lanes

    whole = Mask.first(lanes, lanes)
    return run


@op(*_every_width("pltm"))
def pltm(op: Op) -> Run:
    lanes = op.results[0].lanes

    def run(core: Core, index: int, bound: int) -> Mask:
        left = unsigned(bound, 32) - unsigned(index, 16) * lanes
        return Mask.first(min(max(left, 0), lanes), lanes)

    return run


def _both(a: Data, b: Data) -> Data:
    return logic(np.logical_and, False, a, b)


_LOGIC: dict[str, Callable[..., Data]] = {
    "pto.pand": _both,
    "pto.por": lambda a, b: logic(np.logical_or, True, a, b),
    "pto.pxor": lambda a, b: logic(np.logical_xor, None, a, b),
    "pto.pnot": lambda a: Data(~a.values, a.undef),
}


@op(*_LOGIC)
def combine(op: Op) -> Run:
    function = _LOGIC[op.name]
    return lambda core, *masks: Mask(_both(function(*[m.bits for m in masks[:-1]]), masks[-1].bits))


@op("pto.psel")
def psel(op: Op) -> Run:
    return lambda core, chosen, other, mask: Mask(select(mask.bits, chosen.bits, other.bits))


@op("pto.pbitcast")
def pbitcast(op: Op) -> Run:
    return lambda core, mask: mask


def is_higher(part: str) -> bool:
    if part not in ("LOWER", "HIGHER"):
        raise UnsupportedError(f"part={part}")
    return part == "HIGHER"


@op("pto.ppack")
def ppack(op: Op) -> Run:
    zeros, order = Data(np.zeros(_HALF, bool)), -1 if is_higher(op.attributes["part"]) else 1
    return lambda core, mask: Mask(joined(*[mask.lanes(_HALF), zeros][::order]))


@op("pto.punpack")
def punpack(op: Op) -> Run:
    start = _HALF * is_higher(op.attributes["part"])
    return lambda core, mask: Mask(spaced(mask.bits[..., start : start + _HALF], 2))


@op(*_every_width("pintlv", "pdintlv"))
def interleave(op: Op) -> Run:
    """The bits of a lane move together."""
    group = UNSIGNED[int(op.name.rpartition("_b")[2]) // 8]
    function = deinterleave_pair if "pdintlv" in op.name else interleave_pair

    def run(core: Core, a: Mask, b: Mask) -> tuple[Mask, Mask]:
        low, high = function(a.bits.view(group), b.bits.view(group))
        return Mask(low.view(_BOOL)), Mask(high.view(_BOOL))

    return run


def interleave_pair(a: Data, b: Data) -> tuple[Data, Data]:
    both, lanes = interleaved(a, b), a.values.shape[-1]
    return both[..., :lanes], both[..., lanes:]


def deinterleave_pair(a: Data, b: Data) -> tuple[Data, Data]:
    return joined(a[..., ::2], b[..., ::2]), joined(a[..., 1::2], b[..., 1::2])


_COMPARISONS: dict[str, Callable[..., Array]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@op("pto.vcmp", "pto.vcmps", varying=(1,), variants="integers, f16, bf16, f32")
def compare(op: Op) -> Run:
    held, mode = op.operands[0], op.attributes["cmp_mode"]
    if mode not in _COMPARISONS:
        raise UnsupportedError(f"cmp_mode={mode}")
    function, load, lanes = _COMPARISONS[mode], numbers(held).load, held.lanes
    test = computed(lambda a, b: function(load(a), load(b)))

    def run(core: Core, a: Data, b: Data | Scalar, mask: Mask) -> Mask:
        if a is b and held.is_integer:  # an integer equals itself, whatever it is
            a = b = Data(a.values)
        b = b if isinstance(b, Data) else as_lane(b, held.dtype)
        return Mask(spaced(masked(test, active(mask, lanes), lanes, a, b), held.size))

    return run


@op("pto.vsel")
def vsel(op: Op) -> Run:
    held = op.results[0]
    raw, lanes = UNSIGNED[held.size], held.lanes

    def run(core: Core, chosen: Data, other: Data, mask: Mask) -> Data:
        count = mask.prefix(lanes)
        if count is None:
            return select(mask.lanes(lanes), chosen.view(raw), other.view(raw)).view(held.dtype)
        if count == lanes:
            return chosen
        return joined(chosen[..., :count], other[..., count:])

    return run
