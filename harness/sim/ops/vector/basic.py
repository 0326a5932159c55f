"""Contiguous loads and stores, simple masks and addition."""

import numpy as np

from harness.sim.core import Core
from harness.sim.faults import UnsupportedError
from harness.sim.ir import Op
from harness.sim.registry import Run, op
from harness.sim.values import Data, Mask, Pointer, Scalar, as_lane, merge, select, unsigned


@op("pto.plt_b8", "pto.plt_b16", "pto.plt_b32")
def plt(op: Op) -> Run:
    lanes = op.results[0].lanes

    def run(core: Core, count: int) -> tuple[Mask, int]:
        count = unsigned(count, 32)
        return Mask.first(min(count, lanes), lanes), max(count - lanes, 0)

    return run


@op("pto.pset_b8", "pto.pset_b16", "pto.pset_b32", variants="PAT_ALL")
def pset(op: Op) -> Run:
    if op.attributes["pattern"] != "PAT_ALL":
        raise UnsupportedError(f"pattern={op.attributes['pattern']}")
    mask = Mask.first(op.results[0].lanes, op.results[0].lanes)
    return lambda core: mask


@op("pto.vlds", pipe="V", variants="NORM")
def vlds(op: Op) -> Run:
    if (dist := op.attributes.get("dist", "NORM")) != "NORM":
        raise UnsupportedError(f"dist={dist}")
    dtype, lanes, size = op.results[0].dtype, op.results[0].lanes, op.operands[0].size
    post_update = len(op.results) == 2

    def run(core: Core, base: Pointer, offset: int) -> Data | tuple[Data, Pointer]:
        moved = base + offset * size
        source = base if post_update else moved
        core.align(source)
        data = core.read(source, dtype, lanes)
        return (data, moved) if post_update else data

    return run


@op("pto.vsts", pipe="V", variants="NORM")
def vsts(op: Op) -> Run:
    if (dist := op.attributes.get("dist")) not in (None, f"NORM_B{op.operands[0].bits}"):
        raise UnsupportedError(f"dist={dist}")
    lanes, size, post_update = op.operands[0].lanes, op.operands[1].size, bool(op.results)

    def run(core: Core, data: Data, base: Pointer, offset: int, mask: Mask) -> Pointer:
        moved = base + offset * size
        target = base if post_update else moved
        core.align(target)
        if (count := mask.prefix(lanes)) is None:
            core.write(target, data, where=mask.lanes(lanes))
        else:
            core.write(target, data if count == lanes else data[..., :count])
        return moved

    return run


def _add(left: Data, right: Data, mask: Mask, lanes: int) -> Data:
    total = Data.of(np.add(left.values, right.values), merge(left.origins, right.origins))
    return total if mask.prefix(lanes) == lanes else select(mask.lanes(lanes), total)


@op("pto.vadd")
def vadd(op: Op) -> Run:
    lanes = op.results[0].lanes
    return lambda core, left, right, mask: _add(left, right, mask, lanes)


@op("pto.vadds", varying=(1,))
def vadds(op: Op) -> Run:
    dtype, lanes = op.results[0].dtype, op.results[0].lanes

    def run(core: Core, left: Data, right: Scalar, mask: Mask) -> Data:
        return _add(left, as_lane(right, dtype), mask, lanes)

    return run
