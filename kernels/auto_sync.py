"""Sound kernels for which ptoas inserts the wrong synchronisation on a3."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.cube_tiles import Operands, cube_kernel
from kernels.tiles import gm, jit, tile, ub_tile, whole


@cache
def select_after_using_tmp(arch: str) -> Any:
    """y = |x| + x where the mask is set, and 5 elsewhere."""
    shape, mask_shape = (1, 256), (1, 32)

    @jit(arch)
    def select_after_using_tmp(bits: gm("uint8"), x: gm("float32"), y: gm("float32")):
        mask = ub_tile(mask_shape, "uint8")
        source, tmp, total, target = [ub_tile(shape, "float32") for _ in range(4)]
        pto.tile.load(whole(bits, mask_shape), mask)
        pto.tile.load(whole(x, shape), source)
        pto.tile.abs(source, tmp)
        pto.tile.add(tmp, source, total)
        pto.tile.sels(mask, total, 5, target, tmp=tmp)
        pto.tile.store(target, whole(y, shape))

    return select_after_using_tmp


@cache
def ones_times(arch: str) -> Any:
    """c = ones @ b. The ones are made in L1."""
    shape = (16, 16)

    @cube_kernel(arch)
    def ones_times(b: gm("float16"), c: gm("float32")):
        operands = Operands(arch, ("float16", "float16"), (16, 16, 16))
        acc = tile("acc", shape, "float32")
        pto.tile.expands(1, operands.a)
        pto.tile.load(whole(b, shape), operands.b)
        pto.tile.mov(operands.a, operands.left)
        pto.tile.mov(operands.b, operands.right)
        pto.tile.matmul(operands.left, operands.right, acc)
        pto.tile.store(acc, whole(c, shape))

    return ones_times
