"""Sorting and merging in UB. A record is a score in 4 bytes, then its index in 4."""

from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Origins, signed
from harness.sim.ops.micro.vector.lanes import (
    also_undefined,
    highest_origin,
    interleaved,
    joined,
    numbers,
    spaced,
)
from harness.sim.ops.micro.vector.rearrangement import taken
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_RECORD, _INDEX = UNSIGNED[8], UNSIGNED[4]
_GROUP = 32


def _scores(records: Data, held: Type) -> tuple[Array, Origins]:
    """Their values, and the origin of an order that is made from them."""
    scores = records.view(held.dtype)[..., :: _RECORD.itemsize // held.size]
    values = numbers(held).load(scores.values)
    if (np.isnan(values) & (scores.shadow == 0)).any():
        raise UnsupportedError("with a NaN score")
    return values, highest_origin(scores.origins)


def _falling(scores: Array) -> Array:
    """Of equal scores the earlier stays first."""
    return np.argsort(-scores, axis=-1, kind="stable")


def _score_type(op: Op) -> Type:
    if not op.operands[1].is_float:
        raise UnsupportedError(f"on {op.operands[1].element}")
    return op.operands[1]


@op("pto.vbitsort", pipe="V", variants="f16, bf16, f32")
def vbitsort(op: Op) -> Run:
    held = _score_type(op)

    def run(core: Core, target: Pointer, source: Pointer, indices: Pointer, repeats: int) -> None:
        count = core.field("repeat count", repeats, 8) * _GROUP
        for pointer in (target, source, indices):
            core.align(pointer)
        if not count:
            return
        scores = spaced(core.memory.read(source, held.dtype, count), 4 // held.size).view(_INDEX)
        records = interleaved(scores, core.memory.read(indices, _INDEX, count)).view(_RECORD)
        groups = records.reshape(1, repeats, _GROUP)
        values, doubt = _scores(groups, held)
        core.memory.write(
            target, also_undefined(taken(groups, _falling(values)), doubt).reshape(2, count)
        )

    return run


@op("pto.vmrgsort4", pipe="V", batch=False, variants="f16, f32")
def vmrgsort4(op: Op) -> Run:
    held = _score_type(op)

    def run(core: Core, target: Pointer, *operands: Any) -> None:
        *sources, counts, config = operands
        repeats, valid, stops = config & 0xFF, config >> 8 & 15, bool(config >> 12 & 1)
        if valid not in (3, 7, 15):
            message = f"marks the lists {valid:04b} as valid"
            raise FaultError(Kind.BAD_FIELD, message, "it merges the first two, three or four")
        lengths = [counts >> 16 * n & 0xFFFF for n in range(valid.bit_count())]
        if repeats > 1 and (stops or lengths != lengths[:1] * 4):
            message = f"repeats a merge of lists of {lengths} records{' that stops early' * stops}"
            raise FaultError(Kind.BAD_FIELD, message, "only four whole lists of one length repeat")
        core.align(target)
        core.registers["vms4_sr"] = None
        for repeat in range(repeats):
            skip = repeat * sum(lengths) * _RECORD.itemsize
            lists = [_list(core, s + skip, n) for s, n in zip(sources, lengths, strict=False)]
            core.memory.write(target + skip, _merge(core, lists, held, stops))

    return run


def _list(core: Core, source: Pointer, length: int) -> Data:
    core.align(source, _RECORD.itemsize)
    return core.memory.read(source, _RECORD, length)


def _merge(core: Core, lists: list[Data], held: Type, stops: bool) -> Data:
    """With `stops` it ends when a list runs out, and notes how much it took from each."""
    records, lengths = joined(*lists), [len(each.values) for each in lists]
    scores, doubt = _scores(records, held)
    owners = np.repeat(np.arange(len(lists)), lengths)
    if doubt is None and ((scores[1:] > scores[:-1]) & (owners[1:] == owners[:-1])).any():
        what = "a merge of lists that are not sorted"
        doubt = np.array([core.reporter.origin(what, "each list must have falling scores")])
    order = _falling(scores)
    if stops:
        if not all(lengths):
            raise UnsupportedError("that stops at the end of an empty list")
        core.reporter.require_defined(doubt, "the length")
        order = order[: np.argsort(order)[np.cumsum(lengths) - 1].min() + 1]
        core.registers["vms4_sr"] = tuple(np.bincount(owners[order], minlength=4).tolist())
    return also_undefined(taken(records, order), doubt)


@op("pto.get_vms4_sr", pipe="V", batch=False)
def get_vms4_sr(op: Op) -> Run:
    def run(core: Core) -> tuple[int, ...]:
        counts = core.registers.get("vms4_sr")
        if counts is None:
            raise UnsupportedError("without a vmrgsort4 that stops at the end of a list")
        return tuple(signed(count, 16) for count in counts)

    return run
