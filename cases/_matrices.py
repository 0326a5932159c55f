"""Data for the cube cases. It is all small whole numbers, so every sum is exact in any order."""

import numpy as np

from harness import InOut, skip
from harness.catalog.arrays import as_dtype
from kernels.cube_tiles import Tensor

OUTSIDE = -3  # what a tensor holds around the part in use


def small(rng, shape, dtype):
    return rng.randint(-4, 5, shape).astype(np.float32).astype(as_dtype(dtype))


def times(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def around(shape, order="nd", corner=(3, 5), margin=(2, 19)):
    """A tensor with room for `shape` at `corner`, and a pitch that is no tile's."""
    rows, cols = (sum(parts) for parts in zip(corner, shape, margin, strict=True))
    return Tensor((rows, cols), order, corner)


def placed(matrix, tensor, dtype=None):
    """The memory of `tensor`, with `matrix` at its corner."""
    (row, col), (rows, cols) = tensor.corner, matrix.shape
    whole = np.full(tensor.shape, OUTSIDE, dtype or matrix.dtype)
    whole[row : row + rows, col : col + cols] = matrix
    return whole if tensor.order == "nd" else whole.T.copy()


def result_in(tensor, dtype):
    """An output of which a kernel writes a part, and must leave the rest alone."""
    return InOut("c", placed(np.empty((0, 0)), tensor, dtype))


def strips(matrix, width):
    """NZ order: strips of `width` columns, one after another."""
    return matrix.reshape(len(matrix), -1, width).swapaxes(0, 1).copy()


def needs_a5(arch, what):
    if arch != "a5":
        skip(f"{arch} has no {what}")


def needs_a3(arch):
    if arch != "a3":
        skip("the case shows a bug of ptoas for a3")


def check_types(arch, *dtypes):
    if any("float8" in dtype for dtype in dtypes):
        needs_a5(arch, "8-bit floats")
