"""The kernels of a Qwen3 decode layer. Tensors in GM are bfloat16, and sums are float32."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.cube_tiles import Operands, Sizes, Tensor, accumulator_of, cube_kernel
from kernels.models import ROWS, Rows, floats, made
from kernels.tiles import Shape, gm, jit, tile, window

EPSILON = 1e-6
CHUNK = 512  # columns of a vector tile
CUBE_TILE = (16, 128, 128)  # m, k, n: two sets of these fill L0B
narrow = gm("bfloat16")


def _share(length: int, step: int) -> tuple[Any, int, Any]:
    """The range of this core, when all take turns."""
    core, cores = pto.cast(pto.get_block_idx(), pto.i32), pto.cast(pto.get_block_num(), pto.i32)
    return core * step, length, cores * step


def _load(rows: Rows, pointer: Any, shape: Shape, at: Any) -> Any:
    staged = rows("bfloat16")
    pto.tile.load(window(pointer, shape, at, (rows.count, rows.cols)), staged)
    return made(pto.tile.cvt, staged, like=rows)


def _store(rows: Rows, values: Any, pointer: Any, shape: Shape, at: Any) -> None:
    staged = rows("bfloat16")
    pto.tile.cvt(values, staged, rmode=pto.RoundMode.RINT)
    pto.tile.store(staged, window(pointer, shape, at, (rows.count, rows.cols)))


def _times_weight(rows: Rows, x: Any, weight: Any, length: int, col: Any) -> Any:
    row = _load(Rows(1, rows.cols), weight, (1, length), (0, col))
    return made(pto.tile.colexpandmul, x, row, like=rows)


@cache
def projection(
    arch: str,
    sizes: Sizes,
    result: str = "bfloat16",
    *,
    dtype: str = "bfloat16",
    tiles: Sizes = CUBE_TILE,
    order: str = "nd",
) -> Any:
    """y = x @ w. Cores take turns at columns, and go along k through two sets of tiles."""
    (rows, depth, cols), (m, k, n) = sizes, tiles
    in_x, in_w, in_y = Tensor((rows, depth)), Tensor((depth, cols), order), Tensor((rows, cols))

    @cube_kernel(arch)
    def projection(x: gm(dtype), w: gm(dtype), y: gm(result)):
        sets = [Operands(arch, (dtype, dtype), tiles, orders=("nd", order)) for _ in range(2)]
        acc = tile("acc", (m, n), accumulator_of(dtype))

        def fetch(number: int, row: Any, step: Any, col: Any) -> tuple[Any, Any]:
            views = in_x.window(x, (m, k), (row, step)), in_w.window(w, (k, n), (step, col))
            return sets[number].fetch(*views)

        first, end, stride = _share(cols, n)
        for col in range(first, end, stride):
            for row in range(0, rows, m):
                for step in range(0, depth, 2 * k):
                    left, right = fetch(0, row, step, col)
                    if step == 0:
                        pto.tile.matmul(left, right, acc)
                    else:
                        pto.tile.matmul_acc(acc, left, right, acc)
                    pto.tile.matmul_acc(acc, *fetch(1, row, step + k, col), acc)
                pto.tile.store(acc, in_y.window(y, (m, n), (row, col)))

    return projection


@cache
def rms_norm(arch: str, shape: Shape) -> Any:
    """Goes over each row twice: for the sum of its squares, and to scale it."""
    length, cols = shape

    @jit(arch)
    def rms_norm(x: narrow, weight: narrow, y: narrow):
        rows = Rows(ROWS, CHUNK)
        first, end, stride = _share(length, ROWS)
        for row in range(first, end, stride):
            squares = made(pto.tile.expands, 0.0, like=rows)
            for col in range(0, cols, CHUNK):
                part = _load(rows, x, shape, (row, col))
                pto.tile.add(squares, made(pto.tile.mul, part, part, like=rows), squares)
            mean = rows.reduce(pto.tile.rowsum, squares)
            pto.tile.muls(mean, 1 / cols, mean)
            pto.tile.adds(mean, EPSILON, mean)
            pto.tile.sqrt(mean, mean)
            roots = rows.spread(mean)
            for col in range(0, cols, CHUNK):
                part = _load(rows, x, shape, (row, col))
                unit = made(pto.tile.rowexpanddiv, part, roots, like=rows)
                _store(rows, _times_weight(rows, unit, weight, cols, col), y, shape, (row, col))

    return rms_norm


@cache
def norm_and_rope(arch: str, tokens: int, heads: int, width: int) -> Any:
    """RMSNorm of each head of x [tokens, heads, width]. Then RoPE, which turns its halves."""
    shape, half = (tokens * heads, width), width // 2

    @jit(arch)
    def norm_and_rope(x: narrow, weight: narrow, cos: floats, sin: floats, y: narrow):
        rows = Rows(ROWS, half)

        def times(a: Any, b: Any) -> Any:
            return made(pto.tile.colexpandmul, a, b, like=rows)

        first, end, stride = _share(tokens * heads, ROWS)
        for row in range(first, end, stride):
            angles = (tokens, half), (row // heads, 0), (1, half)
            c, s = (
                Rows(1, half).load(window(cos, *angles)),
                Rows(1, half).load(window(sin, *angles)),
            )
            low, high = _load(rows, x, shape, (row, 0)), _load(rows, x, shape, (row, half))
            squares = made(pto.tile.mul, low, low, like=rows)
            pto.tile.add(squares, made(pto.tile.mul, high, high, like=rows), squares)
            mean = rows.reduce(pto.tile.rowsum, squares)
            pto.tile.muls(mean, 1 / width, mean)
            pto.tile.adds(mean, EPSILON, mean)
            pto.tile.sqrt(mean, mean)
            roots = rows.spread(mean)
            pto.tile.rowexpanddiv(low, roots, low)
            pto.tile.rowexpanddiv(high, roots, high)
            a = _times_weight(rows, low, weight, width, 0)
            b = _times_weight(rows, high, weight, width, half)
            _store(
                rows, made(pto.tile.sub, times(a, c), times(b, s), like=rows), y, shape, (row, 0)
            )
            turned = made(pto.tile.add, times(b, c), times(a, s), like=rows)
            _store(rows, turned, y, shape, (row, half))

    return norm_and_rope


@cache
def scores(arch: str, pairs: int, group: int, length: int, width: int) -> Any:
    """q k^T for each pair of a token and a KV head. `group` query heads share that head."""
    m, _, n = CUBE_TILE
    in_q, in_k = Tensor((pairs * group, width)), Tensor((width, pairs * length), "dn")
    in_y = Tensor((pairs * group, length))

    @cube_kernel(arch)
    def scores(q: narrow, k: narrow, y: floats):
        valid = group, width, n
        operands = Operands(arch, ("bfloat16",) * 2, (m, width, n), valid, ("nd", "dn"))
        acc = tile("acc", (m, n), "float32", valid_shape=[group, n])
        first, end, stride = _share(pairs, 1)
        for pair in range(first, end, stride):
            for col in range(0, length, n):
                queries = in_q.window(q, (group, width), (pair * group, 0))
                keys = in_k.window(k, (width, n), (0, pair * length + col))
                pto.tile.matmul(*operands.fetch(queries, keys), acc)
                pto.tile.store(acc, in_y.window(y, (group, n), (pair * group, col)))

    return scores


@cache
def softmax(arch: str, shape: Shape, scale: float) -> Any:
    @jit(arch)
    def softmax(x: floats, y: narrow):
        rows = Rows(ROWS, shape[1])
        first, end, stride = _share(shape[0], ROWS)
        for row in range(first, end, stride):
            part = rows.load(window(x, shape, (row, 0), (ROWS, shape[1])))
            scaled = made(pto.tile.muls, part, scale, like=rows)
            _store(rows, rows.softmax(scaled), y, shape, (row, 0))

    return softmax


@cache
def weighted_values(arch: str, pairs: int, group: int, length: int, width: int) -> Any:
    m, k, _ = CUBE_TILE
    in_p, in_v = Tensor((pairs * group, length)), Tensor((pairs * length, width))
    in_y = Tensor((pairs * group, width))

    @cube_kernel(arch)
    def weighted_values(p: narrow, v: narrow, y: narrow):
        operands = Operands(arch, ("bfloat16",) * 2, (m, k, width), (group, k, width))
        acc = tile("acc", (m, width), "float32", valid_shape=[group, width])
        first, end, stride = _share(pairs, 1)
        for pair in range(first, end, stride):
            for step in range(0, length, k):
                weights = in_p.window(p, (group, k), (pair * group, step))
                values = in_v.window(v, (k, width), (pair * length + step, 0))
                left, right = operands.fetch(weights, values)
                if step == 0:
                    pto.tile.matmul(left, right, acc)
                else:
                    pto.tile.matmul_acc(acc, left, right, acc)
            pto.tile.store(acc, in_y.window(y, (group, width), (pair * group, 0)))

    return weighted_values


@cache
def add_residual(arch: str, shape: Shape) -> Any:
    @jit(arch)
    def add_residual(sums: floats, residual: narrow, y: narrow):
        rows = Rows(ROWS, CHUNK)
        first, end, stride = _share(shape[1], CHUNK)
        for col in range(first, end, stride):
            for row in range(0, shape[0], ROWS):
                part = rows.load(window(sums, shape, (row, col), (ROWS, CHUNK)))
                pto.tile.add(part, _load(rows, residual, shape, (row, col)), part)
                _store(rows, part, y, shape, (row, col))

    return add_residual


@cache
def swiglu(arch: str, shape: Shape) -> Any:
    """y = gate * up / (1 + exp(-gate))."""

    @jit(arch)
    def swiglu(gate: narrow, up: narrow, y: narrow):
        rows = Rows(ROWS, CHUNK)
        first, end, stride = _share(shape[1], CHUNK)
        for col in range(first, end, stride):
            for row in range(0, shape[0], ROWS):
                g, u = _load(rows, gate, shape, (row, col)), _load(rows, up, shape, (row, col))
                divisor = made(pto.tile.muls, g, -1.0, like=rows)
                pto.tile.exp(divisor, divisor)
                pto.tile.adds(divisor, 1.0, divisor)
                pto.tile.mul(g, u, u)
                _store(rows, made(pto.tile.div, u, divisor, like=rows), y, shape, (row, col))

    return swiglu
