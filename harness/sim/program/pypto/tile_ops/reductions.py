"""Reductions and running sums: vector/reduce.h, pair_binary.h and cumsum.h."""

import numpy as np

from harness.sim.machine.layout import Shape
from harness.sim.machine.values import Data
from harness.sim.ops.tile.tiles import Tile
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import AXES, Tensor, line, planes, tile
from harness.sim.program.pypto.tile_ops.registry import defines

_KINDS = ("Sum", "Max", "Min", "Prod")
_PAIRS = {"TPairSum": "add", "TPairMax": "max", "TPairMin": "min", "TPairProd": "mul"}


@defines(*(f"TRow{kind}Single" for kind in _KINDS))
def along_last_axis(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    if 0 in src.valid:
        return
    name, layout = isa.call.name.removesuffix("Single").lower(), "nd"
    if dst.shape[4] == 1:
        layout = "dn"
    for index in dst.indices(3):
        isa(name, dst.plane(index, layout), src.plane(index), tmp=tmp.whole())


def _across(tensor: Tensor, index: Shape, axis: int, width: int) -> Tile:
    """A tile whose rows are the steps along an axis."""
    shape = tensor.shape[axis], tensor.size_after(axis)
    return tile(tensor.at(index), tensor.element, shape, (tensor.valid[axis], width))


@defines(*(f"TRow{kind}Line" for kind in _KINDS))
def along_other_axis(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor | None = None) -> None:
    [axis] = isa.options
    name = isa.call.name.removesuffix("Line").replace("Row", "Col").lower()
    others = {"tmp": tmp.whole(), "isBinary": True} if tmp else {}
    for index in dst.indices(4):
        if index[axis] == 0:
            tiles = [_across(each, index, axis, each.valid[4]) for each in (dst, src)]
            isa(name, *tiles, **others)


@defines(*_PAIRS)
def join_partial_results(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor) -> None:
    name, tensors = f"tpart{_PAIRS[isa.call.name]}", (dst, src0, src1)
    unequal = (axis for axis in range(AXES) if src0.valid[axis] != src1.valid[axis])
    axis = next(unequal, AXES - dst.rank)
    if axis == 4:
        for tiles in planes(*tensors):
            isa(name, *tiles)
        return
    for index in dst.indices(axis):
        isa(name, *(_across(each, index, axis, each.size_after(axis)) for each in tensors))


@defines("TCumSum")
def running_sum(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    [axis], src = isa.options, dst._replace(pointer=src.pointer)
    if axis == 4:
        isa.order("V", "S")
        data = isa.read(src)
        origins = data.origins
        if origins is not None:
            origins = np.maximum.accumulate(origins, -1)
        isa.write(dst, Data.of(np.add.accumulate(data.values, -1, dst.dtype), origins))
        isa.order("S", "V")
        return
    width, count = dst.size_after(axis), dst.valid[1] if axis == 1 else dst.shape[axis]
    for index in dst.indices(axis):
        sums, rows = (
            [line(each.at((*index, step)), dst.element, width) for step in range(max(count, 1))]
            for each in (dst, src)
        )
        isa("tmov", sums[0], rows[0])
        for step in range(1, count):
            isa.then("tadd", sums[step], sums[step - 1], rows[step])
