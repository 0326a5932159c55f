"""Kernels for a million elements and more. Each takes its number of rows at run time."""

from functools import cache
from typing import Any

from ptodsl import pto

F16, F32 = pto.ptr(pto.f16, "gm"), pto.ptr(pto.f32, "gm")


def _jit(arch: str, kind: str) -> Any:
    return pto.jit(target=arch, backend="vpto" if arch == "a5" else "emitc", kernel_kind=kind)


def _window(pointer: Any, shape: list[Any], at: list[Any], size: list[int]) -> Any:
    view = pto.make_tensor_view(pointer, shape=shape, strides=[shape[1], 1])
    return pto.partition_view(view, offsets=at, sizes=size)


@cache
def add(height: int = 8, width: int = 64, arch: str = "a5") -> Any:
    """z = x + y, all float32 [rows, width]."""
    size = [height, width]

    @_jit(arch, "vector")
    def add(x: F32, y: F32, z: F32, rows: pto.i32):
        a, b, c = (pto.alloc_tile(shape=size, dtype=pto.f32) for _ in range(3))
        for row in range(0, rows, height):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.load(_window(y, [rows, width], [row, 0], size), b)
            pto.tile.add(a, b, c)
            pto.tile.store(c, _window(z, [rows, width], [row, 0], size))

    return add


@cache
def softmax(height: int = 8, width: int = 1024, arch: str = "a5") -> Any:
    """y = the softmax of each row of x, both float32 [rows, width]."""
    size = [height, width]

    @_jit(arch, "vector")
    def softmax(x: F32, y: F32, rows: pto.i32):
        a, b, scratch = (pto.alloc_tile(shape=size, dtype=pto.f32) for _ in range(3))
        per_row = pto.alloc_tile(shape=[height, 8], dtype=pto.f32, valid_shape=[height, 1])
        for row in range(0, rows, height):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.rowmax(a, per_row, tmp=scratch)
            pto.tile.rowexpand(per_row, scratch)
            pto.tile.sub(a, scratch, b)
            pto.tile.exp(b, b)
            pto.tile.rowsum(b, per_row, tmp=scratch)
            pto.tile.rowexpand(per_row, scratch)
            pto.tile.div(b, scratch, b)
            pto.tile.store(b, _window(y, [rows, width], [row, 0], size))

    return softmax


@cache
def convert(height: int = 8, width: int = 256, arch: str = "a5") -> Any:
    """y = x rounded from float32 to float16, both [rows, width]."""
    size = [height, width]

    @_jit(arch, "vector")
    def convert(x: F32, y: F16, rows: pto.i32):
        a, b = (pto.alloc_tile(shape=size, dtype=dtype) for dtype in (pto.f32, pto.f16))
        for row in range(0, rows, height):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.cvt(a, b, rmode=pto.RoundMode.RINT)
            pto.tile.store(b, _window(y, [rows, width], [row, 0], size))

    return convert


@cache
def accumulation(width: int = 64, arch: str = "a5") -> Any:
    """y = the sum of the rows of x, one at a time: the simulator cannot batch such a loop."""
    size = [1, width]

    @_jit(arch, "vector")
    def accumulation(x: F32, y: F32, rows: pto.i32):
        a, total = (pto.alloc_tile(shape=size, dtype=pto.f32) for _ in range(2))
        pto.tile.expands(0.0, total)
        for row in range(0, rows, 1):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.add(total, a, total)
        pto.tile.store(total, _window(y, size, [0, 0], size))

    return accumulation


def _matrix(pointer: Any, rows: Any, cols: int, at: list[Any], size: int) -> Any:
    """Loads into L1 take only views of rank 5."""
    view = pto.make_tensor_view(
        pointer, shape=[1, 1, 1, rows, cols], strides=[rows * cols] * 3 + [cols, 1], layout="ND"
    )
    return pto.partition_view(view, offsets=[0, 0, 0, *at], sizes=[1, 1, 1, size, size])


def _cube_tile(space: str, size: int, arch: str) -> Any:
    outer, inner = ("RowMajor", "ColMajor") if space == "right" else ("ColMajor", "RowMajor")
    if (space, arch) == ("left", "a3"):
        outer = "RowMajor"
    dtype, fractal = (pto.f32, 1024) if space == "acc" else (pto.f16, 512)
    layout = {"blayout": outer, "slayout": inner, "fractal_size": fractal}
    return pto.alloc_tile(shape=[size, size], dtype=dtype, memory_space=space, **layout)


@cache
def matmul(depth: int = 512, width: int = 1024, size: int = 128, arch: str = "a5") -> Any:
    """c = a @ b in square tiles: float16 [rows, depth] by [depth, width], to float32."""

    @_jit(arch, "cube")
    def matmul(a: F16, b: F16, c: F32, rows: pto.i32):
        spaces = ("mat", "mat", "left", "right", "acc")
        a_l1, b_l1, left, right, acc = (_cube_tile(space, size, arch) for space in spaces)
        for row in range(0, rows, size):
            for col in range(0, width, size):
                for k in range(0, depth, size):
                    pto.tile.load(_matrix(a, rows, depth, [row, k], size), a_l1)
                    pto.tile.load(_matrix(b, depth, width, [k, col], size), b_l1)
                    pto.tile.mov(a_l1, left)
                    pto.tile.mov(b_l1, right)
                    if k == 0:
                        pto.tile.matmul(left, right, acc)
                    else:
                        pto.tile.matmul_acc(acc, left, right, acc)
                pto.tile.store(acc, _matrix(c, rows, width, [row, col], size))

    return matmul
