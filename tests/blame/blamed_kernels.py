"""Kernels for the tests of blame. A project imports this file as `kernels.blamed`."""

import numpy as np
from ptodsl import pto

from harness import Launch, Out

F32 = pto.ptr(pto.f32, "gm")
ROWS, COLS = 8, 64


def jit(arch, **options):
    backend = "vpto" if arch == "a5" else "emitc"
    return pto.jit(target=arch, backend=backend, kernel_kind="vector", ast_rewrite=False, **options)


def view(pointer, row=0, rows=ROWS, pitch=COLS):
    whole = pto.make_tensor_view(pointer, shape=[1 << 20, COLS], strides=[pitch, 1])
    return pto.partition_view(whole, offsets=[row, 0], sizes=[rows, COLS])


def tile(rows=ROWS, cols=COLS, **options):
    return pto.alloc_tile(shape=[rows, cols], dtype=pto.f32, **options)


def numbers(rows=ROWS):
    return np.arange(1, rows * COLS + 1, dtype="float32").reshape(rows, COLS) % 97 + 1


def launch(arch, body, reference, rows=ROWS, grid=1, tolerance=None, **options):
    """`body(x, y)` is the kernel, and `reference(x)` its result."""

    @jit(arch, **options)
    def kernel(x: F32, y: F32):
        body(x, y)

    x = numbers(rows)
    chosen = {"tolerance": tolerance} if tolerance else {}
    y = Out("y", x.shape, x.dtype)
    return Launch(kernel, x, y, grid=grid, reference=lambda: reference(x), **chosen)


def through(*ops, trips=1):
    """Each op takes a tile and the tile for its result. Every block works on rows of its own."""

    def body(x, y):
        tiles = [tile() for _ in range(len(ops) + 1)]
        first = pto.get_block_idx() * (trips * ROWS)
        with pto.for_(0, trips * ROWS, step=ROWS) as row:
            pto.tile.load(view(x, first + row), tiles[0])
            for op, source, result in zip(ops, tiles, tiles[1:], strict=False):
                op(source, result)
            pto.tile.store(tiles[-1], view(y, first + row))

    return body


def with_scalar(name, scalar):
    return lambda source, result: getattr(pto.tile, name)(source, scalar, result)


def flag(first, second):
    pto.set_flag(first, second, event_id=0)
    pto.wait_flag(first, second, event_id=0)
