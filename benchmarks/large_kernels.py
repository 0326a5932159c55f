"""Kernels for a million elements and more. Each takes its number of rows at run time."""

from functools import cache
from typing import Any

from ptodsl import pto

F16, F32, I32 = (pto.ptr(each, "gm") for each in (pto.f16, pto.f32, pto.i32))


def _jit(arch: str, kind: str, **options: Any) -> Any:
    backend = "vpto" if arch == "a5" else "emitc"
    return pto.jit(target=arch, backend=backend, kernel_kind=kind, **options)


def _order(first: str, second: str) -> None:
    pto.set_flag(first, second, event_id=0)
    pto.wait_flag(first, second, event_id=0)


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
    """y = the sum of the rows of x, added to a tile one at a time."""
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


@cache
def register_sum(height: int = 64, arch: str = "a5") -> Any:
    """y = the sum of the rows of x, float32 [rows, 64], kept in a vector register."""
    size = [height, 64]

    @_jit(arch, "vector", mode="explicit")
    def register_sum(x: F32, y: F32, rows: pto.i32):
        total = pto.alloc_tile(shape=[1, 64], dtype=pto.f32, addr=0)
        a = pto.alloc_tile(shape=size, dtype=pto.f32, addr=256)
        pto.tile.expands(0.0, total)
        for top in range(0, rows, height):
            pto.tile.load(_window(x, [rows, 64], [top, 0], size), a)
            _order("MTE2", "V")
            with pto.vecscope():
                mask, running = pto.pset_b32("PAT_ALL"), pto.vlds(total[0, 0:])
                for row in range(height):
                    running = pto.vadd(running, pto.vlds(a[row, 0:]), mask)
                pto.vsts(running, total[0, 0:], mask)
            _order("V", "MTE2")
        _order("V", "MTE3")
        pto.tile.store(total, _window(y, [1, 64], [0, 0], [1, 64]))

    return register_sum


@cache
def online_softmax(height: int = 16, width: int = 128, arch: str = "a5") -> Any:
    """y = log(sum(exp(x))) down each column of x, with a running maximum and a running sum."""
    size, line = [height, width], [1, width]

    @_jit(arch, "vector")
    def online_softmax(x: F32, y: F32, rows: pto.i32):
        a, b = (pto.alloc_tile(shape=size, dtype=pto.f32) for _ in range(2))
        peak, total, new_peak, part = (pto.alloc_tile(shape=line, dtype=pto.f32) for _ in range(4))
        pto.tile.expands(-1e30, peak)
        pto.tile.expands(0.0, total)
        for row in range(0, rows, height):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.colmax(a, part)
            pto.tile.max(peak, part, new_peak)
            pto.tile.sub(peak, new_peak, part)
            pto.tile.exp(part, part)
            pto.tile.mul(total, part, total)
            pto.tile.colexpandsub(a, new_peak, b)
            pto.tile.exp(b, b)
            pto.tile.colsum(b, part)
            pto.tile.add(total, part, total)
            pto.tile.mov(new_peak, peak)
        pto.tile.log(total, total)
        pto.tile.add(total, peak, total)
        pto.tile.store(total, _window(y, line, [0, 0], line))

    return online_softmax


@cache
def atomic_sum(height: int = 8, width: int = 64, arch: str = "a5") -> Any:
    """y += the square of each tile of x, in GM. The blocks take turns at the tiles."""
    size = [height, width]

    @_jit(arch, "vector", mode="explicit", insert_sync=True)
    def atomic_sum(x: F32, y: F32, rows: pto.i64):
        a, b = (pto.alloc_tile(shape=size, dtype=pto.f32, addr=n << 16) for n in range(2))
        pto.set_atomic_f32()
        pto.set_atomic_add()
        for row in range(pto.get_block_idx() * height, rows, pto.get_block_num() * height):
            pto.tile.load(_window(x, [rows, width], [row, 0], size), a)
            pto.tile.mul(a, a, b)
            pto.tile.store(b, _window(y, size, [0, 0], size))
        pto.set_atomic_none()

    return atomic_sum


@cache
def simt_axpy(threads: int = 1024, arch: str = "a5") -> Any:
    """z = 2 * x + y. Each thread strides over the elements."""

    @_jit(arch, "vector", mode="explicit")
    def simt_axpy(x: F32, y: F32, z: F32, count: pto.i32):
        with pto.simt(threads, 1, 1):
            for at in range(pto.get_tid_x(), count, threads):
                pto.store(2.0 * pto.load(x, at) + pto.load(y, at), z, at)

    return simt_axpy


@cache
def simt_histogram(threads: int = 1024, arch: str = "a5") -> Any:
    """y[v] += 1 for each v in x."""

    @_jit(arch, "vector", mode="explicit")
    def simt_histogram(x: I32, y: I32, count: pto.i32):
        with pto.simt(threads, 1, 1):
            for at in range(pto.get_tid_x(), count, threads):
                pto.atomic_add(pto.addptr(y, pto.load(x, at)), pto.i32(1))

    return simt_histogram


def _matrix(pointer: Any, rows: Any, cols: int, at: list[Any], size: int) -> Any:
    """Loads into L1 take only views of rank 5."""
    view = pto.make_tensor_view(
        pointer, shape=[1, 1, 1, rows, cols], strides=[rows * cols] * 3 + [cols, 1], layout="ND"
    )
    return pto.partition_view(view, offsets=[0, 0, 0, *at], sizes=[1, 1, 1, size, size])


def _cube_tile(space: str, size: int, arch: str, **place: int) -> Any:
    outer, inner = ("RowMajor", "ColMajor") if space == "right" else ("ColMajor", "RowMajor")
    if (space, arch) == ("left", "a3"):
        outer = "RowMajor"
    dtype, fractal = (pto.f32, 1024) if space == "acc" else (pto.f16, 512)
    layout = {"blayout": outer, "slayout": inner, "fractal_size": fractal, **place}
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


@cache
def mixed(width: int = 1024, size: int = 128, arch: str = "a5") -> Any:
    """c = relu(a @ b / 8) + x: float16 [rows, size] by [size, width], to float32.

    The cube core hands each tile of the product to the vector cores through two slots in GM.
    """
    half, filled, freed, second_core = [size // 2, size], 0, 1, 16

    @pto.jit(target=arch, mode="explicit")
    def mixed(a: F16, b: F16, x: F32, ring: F32, c: F32, rows: pto.i32):
        with pto.section("cube"):
            a_l1, b_l1 = (_cube_tile("mat", size, arch, addr=n << 17) for n in range(2))
            left, right, acc = (_cube_tile(s, size, arch, addr=0) for s in ("left", "right", "acc"))
            for row in range(0, rows, size):
                for col in range(0, width, size):
                    pto.tile.load(_matrix(a, rows, size, [row, 0], size), a_l1)
                    pto.tile.load(_matrix(b, size, width, [0, col], size), b_l1)
                    _order("MTE2", "MTE1")
                    _order("M", "MTE1")
                    pto.tile.mov(a_l1, left)
                    pto.tile.mov(b_l1, right)
                    _order("MTE1", "MTE2")
                    _order("MTE1", "M")
                    _order("FIX", "M")
                    pto.tile.matmul(left, right, acc)
                    _order("M", "FIX")
                    pto.wait_intra_block(pto.Pipe.FIX, freed)
                    pto.wait_intra_block(pto.Pipe.FIX, freed + second_core)
                    slot = [col % (2 * size), 0]
                    pto.tile.store(acc, _matrix(ring, 2 * size, size, slot, size))
                    pto.set_intra_block(pto.Pipe.FIX, filled)
                    pto.set_intra_block(pto.Pipe.FIX, filled + second_core)
            for number in pto.static_range(4):
                pto.wait_intra_block(pto.Pipe.FIX, freed + number % 2 * second_core)
        with pto.section("vector"):
            p, q = (pto.alloc_tile(shape=half, dtype=pto.f32, addr=n << 16) for n in range(2))
            own = pto.get_subblock_idx() * half[0]
            pto.set_intra_block(pto.Pipe.MTE2, freed)
            pto.set_intra_block(pto.Pipe.MTE2, freed)
            for row in range(0, rows, size):
                for col in range(0, width, size):
                    pto.wait_intra_block(pto.Pipe.MTE2, filled)
                    slot = [col % (2 * size) + own, 0]
                    pto.tile.load(_window(ring, [2 * size, size], slot, half), p)
                    pto.set_intra_block(pto.Pipe.MTE2, freed)
                    pto.tile.load(_window(x, [rows, width], [row + own, col], half), q)
                    _order("MTE2", "V")
                    pto.tile.muls(p, 0.125, p)
                    pto.tile.relu(p, p)
                    pto.tile.add(p, q, p)
                    _order("V", "MTE3")
                    pto.tile.store(p, _window(c, [rows, width], [row + own, col], half))
                    _order("MTE3", "MTE2")

    return mixed
