"""Kernels that walk a tensor in tiles which do not divide it."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.tiles import Shape, gm, jit, ub_tile, window

HEADS, TILE_ROWS, WIDTH = 128, 8, 64


@cache
def assemble(arch: str, batch: int, length: int, trimmed: bool) -> Any:
    """Writes [batch, 128, length, 64] in tiles [1, 128, 8, 64], from a source of whole tiles.

    Unless `trimmed`, the last tile is stored whole, however few of its rows are valid.
    """
    source = (batch, HEADS, -(-length // TILE_ROWS) * TILE_ROWS, WIDTH)
    strides = [HEADS * length * WIDTH, length * WIDTH, WIDTH, 1]

    @jit(arch)
    def assemble(x: gm("float16"), y: gm("float16"), s: pto.i32):
        # With an extent that comes at run time, no verifier sees a tile that is too large.
        target = pto.make_tensor_view(y, shape=[batch, HEADS, s, WIDTH], strides=strides)
        for b in range(batch):
            for start in pto.static_range(0, length, TILE_ROWS):
                rows = min(TILE_ROWS, length - start) if pto.const_expr(trimmed) else TILE_ROWS
                at, size = (b, 0, start, 0), (1, HEADS, rows, WIDTH)
                held = ub_tile((HEADS * TILE_ROWS, WIDTH), "float16", (HEADS * rows, WIDTH))
                pto.tile.load(window(x, source, at, size), held)
                pto.tile.store(held, target, offsets=at, sizes=size)

    return assemble


@cache
def add_one(arch: str, dtype: str, shape: Shape, pitch: int | None) -> Any:
    """Over the corner of a matrix that is `pitch` wide, or with None over all of a matrix."""

    @jit(arch)
    def add_one(x: gm(dtype), y: gm(dtype), rows: pto.i32, cols: pto.i32):
        matrix = (rows, cols if pto.const_expr(pitch is None) else pitch)
        for row in range(0, rows, shape[0]):
            for col in range(0, cols, shape[1]):
                valid = [pto.min(rows - row, shape[0]), pto.min(cols - col, shape[1])]
                before, after = ub_tile(shape, dtype, valid), ub_tile(shape, dtype, valid)
                pto.tile.load(window(x, matrix, (row, col), valid), before)
                pto.tile.adds(before, 1, after)
                pto.tile.store(after, window(y, matrix, (row, col), valid))

    return add_one


@cache
def two_pitches(arch: str, pitches: tuple[int, int]) -> Any:
    """Stores one column of one tile twice, into tensors of different widths."""

    @jit(arch)
    def two_pitches(x: gm("uint32"), first: gm("uint32"), second: gm("uint32")):
        held = ub_tile((3, 8), "uint32", (3, 1))
        pto.tile.load(window(x, (3, 8), (0, 0), (3, 1)), held)
        pto.tile.store(held, window(first, (3, pitches[0]), (0, 0), (3, 1)))
        pto.tile.store(held, window(second, (3, pitches[1]), (0, 0), (3, 1)))

    return two_pitches
