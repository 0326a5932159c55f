"""Filling registers, and moving elements within and between them."""

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, Mask, Scalar, as_lane, move, select, uniform
from harness.sim.ops.micro.vector.lanes import (
    active,
    also_undefined,
    bits,
    highest_origin,
    joined,
    numbers,
    padded,
    repeated,
    spaced,
)
from harness.sim.ops.micro.vector.predicates import deinterleave_pair, interleave_pair, is_higher
from harness.sim.types import UNSIGNED, DType
from harness.sim.unsupported import UnsupportedError


def _lane(op: Op, value: Scalar) -> Data:
    """An integer that fills a register of another type gives its low bits."""
    held = op.results[0]
    stored: DType = UNSIGNED[held.size] if op.operands[0].is_integer else held.dtype
    return as_lane(value, stored).view(held.dtype)


@op("pto.vbr", varying=(0,))
def vbr(op: Op) -> Run:
    lanes = op.results[0].lanes
    return lambda core, value: repeated(_lane(op, value), lanes)


@op("pto.vdup", varying=(0,))
def vdup(op: Op) -> Run:
    lanes = op.results[0].lanes
    index = lanes - 1 if op.attributes.get("position") == "HIGHEST" else 0

    def run(core: Core, value: Data | Scalar, mask: Mask) -> Data:
        lane = value[..., index : index + 1] if isinstance(value, Data) else _lane(op, value)
        chosen = active(mask, lanes)
        if isinstance(chosen, Data):
            return select(chosen, repeated(lane, lanes))
        if chosen == lanes:
            return repeated(lane, lanes)
        return padded(repeated(lane, chosen), lanes)

    return run


@op("pto.vci", varying=(0,), variants="ASC")
def vci(op: Op) -> Run:
    # For DESC, ptoas's manual counts down from the scalar and the vendor's counts down to it.
    order = op.attributes.get("order", "ASC")
    if order != "ASC":
        raise UnsupportedError(f"order={order}")
    held = op.results[0]
    load, store = numbers(held)
    steps = np.arange(held.lanes).astype(held.dtype if held.is_integer else np.float32)

    def run(core: Core, start: Scalar) -> Data:
        lane = as_lane(start, held.dtype)
        return Data.of(store(load(lane.values) + steps), lane.origins)

    return run


@op("pto.vintlv")
def vintlv(op: Op) -> Run:
    return lambda core, a, b: interleave_pair(a, b)


@op("pto.vdintlv")
def vdintlv(op: Op) -> Run:
    return lambda core, a, b: deinterleave_pair(a, b)


def taken(data: Data, indices: Array) -> Data:
    """The elements at these places of the last axis."""
    if indices.ndim == 1:
        return move(lambda array: array.take(indices, axis=-1), data)
    if data.values.ndim == 1:
        return move(lambda array: array.take(indices), data)
    return move(lambda array: np.take_along_axis(array, indices, axis=-1), data)


@op("pto.vselr")
def vselr(op: Op) -> Run:
    """An index past the last lane wraps round."""
    last = op.results[0].lanes - 1
    return lambda core, data, at: also_undefined(taken(data, bits(at.values) & last), at.origins)


@op("pto.vsqz")
def vsqz(op: Op) -> Run:
    """When its result goes to a vstur, it also sets the number of bytes to store."""
    lanes, size = op.results[0].lanes, op.results[0].size
    users = [each for each in (op.parent or op).walk() if op.outputs[0] in each.inputs]
    stored = any(user.name == "pto.vstur" for user in users)

    def run(core: Core, data: Data, mask: Mask) -> Data:
        chosen = mask.lanes(lanes)
        if stored:
            core.reporter.require_defined(chosen.undef, "the length")
            core.registers["sqzn"] = size * uniform(np.atleast_1d(chosen.values.sum(axis=-1)))
        order = np.argsort(~chosen.values, axis=-1, kind="stable")
        kept = taken(select(Data(chosen.values), data), order)
        if chosen.undef is None:
            return kept
        # The lanes kept before the first undefined predicate bit are still in the right place.
        sure = chosen.values & (np.maximum.accumulate(chosen.undef, axis=-1) == 0)
        unsure = np.arange(lanes) >= sure.sum(axis=-1, keepdims=True)
        return also_undefined(kept, unsure * highest_origin(chosen.undef))

    return run


@op("pto.vusqz")
def vusqz(op: Op) -> Run:
    held = op.results[0]

    def run(core: Core, unused: Data, mask: Mask) -> Data:
        earlier = mask.lanes(held.lanes)[..., :-1]
        origins = None if earlier.undef is None else np.maximum.accumulate(earlier.undef, axis=-1)
        counts = Data.of(earlier.values.cumsum(axis=-1, dtype=held.dtype), origins)
        return joined(Data(np.zeros(1, held.dtype)), counts)

    return run


@op("pto.vpack")
def vpack(op: Op) -> Run:
    held, order = op.results[0], -1 if is_higher(op.attributes["part"]) else 1
    zeros = Data(np.zeros(held.lanes // 2, held.dtype))
    return lambda core, data: joined(*[data.view(held.dtype)[..., ::2], zeros][::order])


@op("pto.vzunpack", "pto.vsunpack")
def unpack(op: Op) -> Run:
    lanes, dtype, size = op.results[0].lanes, op.results[0].dtype, op.operands[0].size

    def run(core: Core, data: Data, part: int) -> Data:
        start = core.field("part", part, 1) * lanes
        half = data[..., start : start + lanes]
        if op.name == "pto.vzunpack":
            return spaced(half, 2).view(dtype)
        return Data.of(half.values.view(f"i{size}").astype(dtype), half.origins)

    return run
