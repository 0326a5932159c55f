"""Sound kernels that ptoas fuses wrongly. Each is a generated program, shrunk."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.pass_bugs import SHAPE, floats, loaded, part
from kernels.programs.extra_ops import subview
from kernels.tiles import jit, ub_tile

WIDE = 8, 128


def with_fusion(fused: bool) -> Any:
    return jit("a5", ptoas_flags=("--enable-op-fusion=true",) if fused else ())


def narrow() -> Any:
    """Its rows have gaps, so each op becomes a loop that fusion can join."""
    return ub_tile(WIDE, "float32", SHAPE)


@cache
def fuse_into_a_subview(fused: bool) -> Any:
    """y += 2 x for one part, and 3 x moved down four rows by subviews that overlap."""

    @with_fusion(fused)
    def fuse_into_a_subview(x: floats, y: floats, n: pto.i32):
        parent = ub_tile((16, 128), "float32")
        source, twice = narrow(), narrow()
        pto.tile.expands(0.0, parent)
        pto.tile.load(part(x, 0), source)
        pto.tile.add(source, source, twice)
        pto.tile.add(twice, source, subview(parent, 8, WIDE, SHAPE))
        total = loaded(y, 0, narrow())
        pto.tile.add(total, subview(parent, 4, WIDE, SHAPE), total)
        pto.tile.add(total, twice, total)
        pto.tile.store(total, part(y, 0))

    return fuse_into_a_subview


@cache
def fuse_a_reduction(fused: bool) -> Any:
    """Each element of one part of y gains the sum of |x| over its row."""

    @with_fusion(fused)
    def fuse_a_reduction(x: floats, y: floats, n: pto.i32):
        source, size = loaded(x, 0), ub_tile(SHAPE, "float32")
        pto.tile.abs(source, size)
        tmp, sums = ub_tile(SHAPE, "float32"), ub_tile(SHAPE, "float32", (8, 1))
        pto.tile.rowsum(size, sums, tmp=tmp)
        pto.tile.rowexpand(sums, size)
        pto.tile.max(size, size, size)
        total = loaded(y, 0)
        pto.tile.add(total, size, total)
        pto.tile.store(total, part(y, 0))

    return fuse_a_reduction


@cache
def fuse_across_a_load(fused: bool) -> Any:
    """y += x for one part. The load replaces a sum that nothing reads."""

    @with_fusion(fused)
    def fuse_across_a_load(x: floats, y: floats, n: pto.i32):
        first, replaced = loaded(x, 1, narrow()), narrow()
        pto.tile.add(first, first, replaced)
        pto.tile.load(part(x, 0), replaced)
        second, zero = loaded(x, 2, narrow()), narrow()
        pto.tile.sub(second, second, zero)
        total = loaded(y, 0, narrow())
        pto.tile.add(total, replaced, total)
        pto.tile.add(total, zero, total)
        pto.tile.store(total, part(y, 0))

    return fuse_across_a_load


@cache
def fuse_across_a_store(fused: bool) -> Any:
    """y = 2 x for one part. The tile is used again after its store."""

    @with_fusion(fused)
    def fuse_across_a_store(x: floats, y: floats, n: pto.i32):
        tile = loaded(x, 0, narrow())
        pto.tile.muls(tile, 2.0, tile)
        pto.tile.store(tile, part(y, 0))
        pto.tile.sub(tile, tile, tile)
        pto.tile.max(tile, tile, narrow())

    return fuse_across_a_store


@cache
def fuse_across_another_op(fused: bool) -> Any:
    """y += -4 |x| for one part. The first and the last op are fused, and tabs is not."""

    @with_fusion(fused)
    def fuse_across_another_op(x: floats, y: floats, n: pto.i32):
        tile, twice = loaded(x, 0), ub_tile(SHAPE, "float32")
        pto.tile.muls(tile, -2.0, twice)
        pto.tile.abs(twice, tile)
        pto.tile.muls(tile, -2.0, tile)
        total = loaded(y, 0)
        pto.tile.add(total, tile, total)
        pto.tile.store(total, part(y, 0))

    return fuse_across_another_op


@cache
def fuse_in_a_loop_of_one_trip(fused: bool) -> Any:
    """y = 4 x for one part."""

    @with_fusion(fused)
    def fuse_in_a_loop_of_one_trip(x: floats, y: floats, n: pto.i32):
        tile = loaded(x, 0)
        for _ in range(1):
            pto.tile.add(tile, tile, tile)
            pto.tile.add(tile, tile, tile)
        pto.tile.store(tile, part(y, 0))

    return fuse_in_a_loop_of_one_trip


@cache
def fuse_in_a_repeated_branch(fused: bool) -> Any:
    """With n = 1, y = 4 x for one part. ptoas removes the inner branch, as it is always taken."""

    @with_fusion(fused)
    def fuse_in_a_repeated_branch(x: floats, y: floats, n: pto.i32):
        if n < 2:
            tile = loaded(x, 0)
            if n < 2:
                pto.tile.add(tile, tile, tile)
                pto.tile.add(tile, tile, tile)
            pto.tile.store(tile, part(y, 0))

    return fuse_in_a_repeated_branch
