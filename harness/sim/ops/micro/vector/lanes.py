"""What the ops that compute lane by lane have in common: masks, number formats, definedness."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Array, Data, Mask, Origins, as_lane, merge, move, select
from harness.sim.ops.common import formats
from harness.sim.types import UNSIGNED, DType, Type
from harness.sim.unsupported import UnsupportedError

Active = int | Data  # so many lanes from the first, or a bool for each lane
Compute = Callable[..., Data]
_ARITHMETIC_FORMATS = {"f32": formats.F32, "f16": formats.F16, "bf16": formats.BF16}
_GLOBAL_SATURATION = 1 << 50 | 1 << 53 | 1 << 60


class Numbers(NamedTuple):
    """Between the elements of a register and what NumPy computes with: integers or float32."""

    load: Callable[[Array], Array]
    store: Callable[[Array], Array]


def numbers(held: Type) -> Numbers:
    dtype = held.dtype
    if held.is_integer:
        return Numbers(lambda x: x, lambda x: x.astype(dtype, copy=False))
    if held.element not in _ARITHMETIC_FORMATS:
        raise UnsupportedError(f"on {held.element}")
    form = _ARITHMETIC_FORMATS[held.element]
    if form is formats.F32:
        return Numbers(lambda x: x, lambda x: formats.one_nan(x.astype(dtype, copy=False)))
    storage = form.storage
    return Numbers(
        lambda x: formats.decode(x.view(storage), form),
        lambda x: formats.encode(x, form).view(dtype),
    )


def bits(array: Array) -> Array:
    return array.view(UNSIGNED[array.itemsize])


def active(mask: Mask, lanes: int) -> Active:
    count = mask.prefix(lanes)
    if count is None:
        return mask.lanes(lanes)
    return count


def masked(compute: Compute, chosen: Active, lanes: int, *operands: Data) -> Data:
    """`compute(*operands)` in the chosen lanes, and zero in the others."""
    if isinstance(chosen, Data):
        return select(chosen, compute(*operands))
    if chosen == lanes:
        return compute(*operands)
    return padded(compute(*[operand[..., :chosen] for operand in operands]), lanes)


def padded(data: Data, lanes: int) -> Data:
    """With zeros after it, up to so many lanes."""
    return Data(_pad(data.values, lanes), None if data.undef is None else _pad(data.undef, lanes))


def _pad(array: Array, lanes: int) -> Array:
    whole = np.zeros((*array.shape[:-1], lanes), array.dtype)
    whole[..., : array.shape[-1]] = array
    return whole


def spaced(data: Data, ratio: int, part: int = 0) -> Data:
    """Each element at place `part` of a group of `ratio`, with zeros in the other places."""

    def space(array: Array) -> Array:
        wide = bits(array).astype(UNSIGNED[array.itemsize * ratio], order="C")
        return (wide << 8 * array.itemsize * part if part else wide).view(array.dtype)

    if ratio == 1:
        return data
    return move(space, data)


def joined(*parts: Data) -> Data:
    return move(lambda *arrays: np.concatenate(arrays, axis=-1), *parts)


def interleaved(first: Data, second: Data) -> Data:
    def weave(even: Array, odd: Array) -> Array:
        both = np.empty((*even.shape[:-1], 2 * even.shape[-1]), even.dtype)
        both[..., ::2], both[..., 1::2] = even, odd
        return both

    return move(weave, first, second)


def repeated(data: Data, times: int) -> Data:
    undef = None if data.undef is None else data.undef.repeat(times, axis=-1)
    return Data(data.values.repeat(times, axis=-1), undef)


def highest_origin(origins: Origins) -> Origins:
    """The origin, [..., 1], of what is computed from all these elements."""
    if origins is None:
        return None
    highest: Origins = origins.max(axis=-1, keepdims=True, initial=0)
    return highest


def also_undefined(data: Data, origins: Origins) -> Data:
    """`data`, also undefined wherever `origins` is."""
    if origins is None:
        return data
    return Data.of(data.values, merge(data.origins, origins))


def computed(function: Callable[..., Array]) -> Compute:
    """A function of arrays as one of `Data`: a lane is undefined if it is in any operand."""

    def compute(*operands: Data) -> Data:
        values = function(*[operand.values for operand in operands])
        for operand in operands:
            if operand.undef is not None:
                return Data.of(values, merge(*[each.origins for each in operands]))
        return Data(values)

    return compute


def lanewise(op: Op, compute: Compute, scalar: DType | None = None) -> Run:
    """Runs an op whose operands are vectors, then a scalar if its type is given, then a mask."""
    lanes = op.results[0].lanes

    def run(core: Core, *operands: Any) -> Data:
        *sources, mask = operands
        require_default_modes(core)
        if scalar is not None:
            sources[-1] = as_lane(sources[-1], scalar)
        return masked(compute, active(mask, lanes), lanes, *sources)

    return run


def require_default_modes(core: Core) -> None:
    if core.registers.get("ctrl", 0) & _GLOBAL_SATURATION:
        raise UnsupportedError("with a saturation mode set in CTRL bit 50, 53 or 60")


def illegal(op: Op, hint: str) -> Run:
    """Runs a variant that the core does not have."""

    def run(core: Core, *operands: object) -> None:
        message = f"has no {op.operands[0].element} form on {core.target.name}"
        raise FaultError(Kind.ILLEGAL_OP, message, hint)

    return run
