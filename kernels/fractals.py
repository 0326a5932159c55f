"""NZ matrices between GM and UB."""

from functools import cache
from typing import Any

from ptodsl import pto

from harness.catalog.arrays import as_dtype
from kernels.cube_tiles import fractal_view
from kernels.tiles import Shape, gm, jit, tile


@cache
def copy_fractals(arch: str, dtype: str, shape: Shape, rows: int, groups: int) -> Any:
    """The first `rows` rows of each strip, from a tensor 16 rows higher to one 64 rows high."""
    width, valid = 32 // as_dtype(dtype).itemsize, (rows, shape[1])

    @jit(arch)
    def copy_fractals(x: gm(dtype), y: gm(dtype)):
        held = tile("vec", shape, dtype, valid_shape=list(valid))
        pto.tile.load(fractal_view(x, valid, width, height=rows + 16, groups=groups), held)
        pto.tile.store(held, fractal_view(y, valid, width, height=64, groups=groups))

    return copy_fractals
