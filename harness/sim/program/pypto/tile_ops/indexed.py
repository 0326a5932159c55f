"""Gathers and scatters: vector/gather.h, scatter.h, indexadd.h, index_outcast.h and onehot.h."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from harness.sim.machine.layout import Shape
from harness.sim.machine.values import Array, Data, Scalar, as_lane
from harness.sim.ops.tile.vector.numbers import computed
from harness.sim.program.pypto.issuer import Issuer, check_indices
from harness.sim.program.pypto.tensors import (
    AXES,
    Tensor,
    five,
    line,
    retyped,
    tile,
    view,
)
from harness.sim.program.pypto.tile_ops.registry import defines
from harness.sim.program.pypto.tile_ops.transfers import matrix_view
from harness.sim.unsupported import UnsupportedError

_COMBINE = {1: np.add, 2: np.multiply}


def _offsets(tensor: Tensor, axis: int, indices: Array) -> Array:
    """In elements: each index in its own place, except on one axis."""
    check_indices(indices, tensor, axis)
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return np.asarray(sum(map(np.multiply, places, tensor.strides)))


def _gather(isa: Issuer, src: Tensor, offsets: Array) -> Data:
    data = isa.core.memory.gather(src.pointer, src.dtype, offsets.ravel() * src.dtype.itemsize)
    return data.reshape(1, *offsets.shape)


def _scatter(isa: Issuer, dst: Tensor, offsets: Array, data: Data, combine: Any = None) -> None:
    """One element after another, so that those with one index add up."""
    memory, offsets = isa.core.memory, offsets.ravel() * dst.dtype.itemsize
    data = data.reshape(AXES, offsets.size)
    if combine is not None:
        offsets, which = np.unique(offsets, return_inverse=True)
        old = memory.gather(dst.pointer, dst.dtype, offsets)
        values, undefined = old.values.copy(), old.shadow.copy()
        combine.at(values, which, data.values)
        np.maximum.at(undefined, which, data.shadow)
        data = Data.of(values, Data(values, undefined).origins)
    memory.scatter(dst.pointer, data, offsets)


@defines("TgatherElement")
def gather_elements(isa: Issuer, dst: Tensor, src: Tensor, index: Tensor, tmp: Tensor) -> None:
    [axis] = isa.options
    isa.order("V", "S")
    offsets = _offsets(src, axis, isa.defined(isa.read(index)))
    if index.dtype.itemsize == 8:
        isa.write(dst, _gather(isa, src, offsets))
        isa.order("S", "V")
        return
    whole = tile(src.pointer, src.element, (prod(src.shape[:4]), src.shape[4]))
    chosen = index._replace(pointer=tmp.pointer)
    scratch = chosen.row((0, 0, 0, 0, index.shape[4]))
    for row in index.indices(4):
        isa.order("V", "S")
        isa.core.memory.write(tmp.pointer, Data(offsets[row].astype(index.dtype)))
        isa.order("S", "V")
        result = dst.row(row, index.valid[4])
        isa("tgather", result, whole, indices=chosen.row(()), tmp=scratch)


@defines("TscatterElementS", "Tscatter")
def scatter(isa: Issuer, dst: Tensor, index: Tensor, src: Any, tmp: Tensor | None = None) -> None:
    axis, mode = isa.options[:2]
    isa.order("V", "S")
    offsets = _offsets(dst, axis, isa.defined(isa.read(index)))
    if isinstance(src, Tensor):
        data = isa.read(src, index.valid)
    else:
        data = Data(np.broadcast_to(as_lane(src, dst.dtype).values, index.valid))
    _scatter(isa, dst, offsets, data, _COMBINE.get(mode))
    isa.order("S", "V")


@defines("TIndexAdd")
def add_at_indices(
    isa: Issuer, dst: Tensor, _: Tensor, src: Tensor, index: Tensor, tmp: Tensor, alpha: Scalar
) -> None:
    (axis, alpha_type), scaled = isa.options, abs(alpha - 1) > 1e-6
    # PyPTO widens 8-bit and some 16-bit tensors first, and rounds each sum back to their type.
    if alpha_type != dst.cpp_type:
        raise UnsupportedError(f"on {alpha_type}")
    if 0 in dst.valid:
        return
    isa.order("V", "S")
    indices = np.array(isa.indices(index.pointer, index.dtype, src.valid[axis]), np.int64)
    check_indices(indices, dst, axis)
    if axis == 4:
        data = isa.read(src)
        if scaled:
            data = computed(np.multiply, src.dtype, data, as_lane(alpha, src.dtype))
            isa.write(src, data)
        _scatter(isa, dst, _offsets(dst, 4, np.broadcast_to(indices, src.valid)), data, np.add)
        isa.order("S", "V")
        return
    for place in src.indices(axis + 1):
        isa.order("V", "S")
        isa.order("S", "V")
        total = line(
            dst.at((*place[:-1], int(indices[place[-1]]))), dst.element, dst.size_after(axis)
        )
        part = line(src.at(place), src.element, src.size_after(axis))
        if scaled:
            isa("tmuls", part, part, alpha)
            isa.barrier()
        isa("tadd", total, total, part)


@defines("TOneHot")
def one_hot(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    if 0 in dst.valid_matrix:
        return
    for index in dst.indices(3):
        plane = dst.plane(index)
        isa("texpands", retyped(plane, "i32") if dst.element == "i64" else plane, 0)
        isa.order("V", "S")
        ones = np.array(isa.indices(src.at((0, *index)), src.dtype, dst.valid[3]))
        check_indices(ones, dst, 4)
        offsets = (np.arange(len(ones)) * dst.shape[4] + ones) * dst.dtype.itemsize
        isa.core.memory.scatter(plane.pointer, Data(np.ones(len(ones), dst.dtype)), offsets)
    isa.order("S", "V")


@defines("Tgather")
def gather_from_gm(
    isa: Issuer, dst: Tensor, src: Tensor, index: Tensor, start: Shape, index_start: Shape
) -> None:
    """`dst` is taken to have the four axes of `src`, with the two of `index` in place of one."""
    axis, *places = isa.options
    valid, strides = (tuple(each[place] for place in places) for each in (dst.valid, dst.strides))
    pitch, dst = dst.shape[4], dst._replace(shape=valid, valid=valid, strides=strides)
    src = src._replace(pointer=src.at(five(start, 0)))
    index = index._replace(pointer=index.at(five(index_start, 0)))
    indices = isa.defined(isa.read(index, (1, 1, 1, *valid[axis : axis + 2])))[0, 0, 0]
    check_indices(indices, src, axis + 1)
    if axis == 3:
        first_axes = np.indices((*valid[:3], 1, 1), sparse=True)[:3]
        offsets = sum(map(np.multiply, first_axes, src.strides[1:4])) + indices
        isa.write(dst, _gather(isa, src, offsets))
        isa.order("S", "MTE2")
        return
    shape = (1 if axis == 2 else valid[3]), valid[4]
    for place in dst.indices(4 if axis == 2 else 3):
        chosen = int(indices[place[axis], place[axis + 1]])
        pointer = src.at((0, *place[:axis], chosen, *place[axis + 2 :]))
        result = tile(dst.at(place), dst.element, (shape[0], pitch), shape)
        isa("tload", result, matrix_view(src, pointer, shape))


def paged_rows(
    isa: Issuer, count: int, index: Tensor, start: Shape, table: Tensor, table_start: Shape
) -> Iterator[int]:
    """The row of each index, through a table of pages."""
    [page], pages = isa.options, table.at(five(table_start, 0))
    for row in isa.indices(index.at(five(start, 0)), index.dtype, count):
        [found] = isa.indices(pages + row // page * table.dtype.itemsize, table.dtype, 1)
        yield found * page + row % page


@defines("TgatherInUB")
def gather_pages(
    isa: Issuer,
    dst: Tensor,
    src: Tensor,
    index: Tensor,
    table: Tensor,
    start: Shape,
    index_start: Shape,
    table_start: Shape,
) -> None:
    rows = paged_rows(isa, dst.valid[3], index, index_start, table, table_start)
    for number, row in enumerate(rows):
        part = matrix_view(src, src.at((0, 0, 0, start[0] + row, start[1])), (1, dst.valid[4]))
        isa("tload", dst.row((0, 0, 0, number)), part)


@defines("TIndexOutcast")
def store_rows(isa: Issuer, dst: Tensor, src: Tensor, index: Tensor, start: Shape) -> None:
    """A negative index skips its row."""
    if isa.options[0] != 2:
        raise UnsupportedError(f"with the cache mode {isa.options[0]}")
    if 0 in (*src.valid[1:3], src.valid[4], *index.valid_matrix):
        return
    isa.order("MTE2", "S")
    length, size = src.valid[4], src.dtype.itemsize
    for batch in range(index.valid[3]):
        rows = isa.indices(index.at((0, 0, 0, batch)), index.dtype, index.valid[4])
        for number, row in enumerate(rows):
            if row >= 0:
                source = src.pointer + (batch * src.shape[2] + number) * src.shape[4] * size
                part = view(dst.pointer + row * length * size, dst.element, (length,), (1,))
                isa("tstore", part, line(source, src.element, length))


@defines("TIndexPut")
def put(
    isa: Issuer, dst: Tensor, start: Shape, src: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor
) -> None:
    """Each of the first axes of `dst` has a tensor of indices."""
    accumulate, count = isa.options
    mode, first = "atomic_add" if accumulate else "atomic_none", AXES - dst.rank
    isa.order("MTE3", "S")
    places = [isa.indices(each.pointer, a.dtype, a.valid[4]) for each in (a, b, c, d)[:count]]
    for axis, indices in enumerate(places, first):
        check_indices(np.array(indices), dst, axis)
    base, shape = (
        dst._replace(pointer=dst.at(five(start, 0))),
        five(src.valid[AXES + 1 - src.rank :]),
    )
    # A single value is first copied to the start of the tile, which is on a block.
    singles = isa.core.memory.read(src.pointer, src.dtype, a.valid[4] * (src.rank == 1))
    for number, place in enumerate(zip(*places, strict=True)):
        pointer = src.at((*(0,) * (AXES - src.rank), number))
        if src.rank == 1:
            pointer = src.pointer
            isa.core.memory.write(pointer, singles[number : number + 1])
        isa.order("S", "MTE3")
        values = tile(
            pointer, src.element, (shape[2] * shape[3], src.shape[4]), (shape[3], shape[4])
        )
        part = view(base.at((*(0,) * first, *place)), dst.element, shape, dst.strides)
        isa("tstore", part, values, atomicType=mode)
        isa.order("MTE3", "S")
    isa.core.memory.write(src.pointer, singles[:1])
    isa.order("S", "MTE3")
