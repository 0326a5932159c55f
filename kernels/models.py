"""The vector kernels of a transformer layer, in float32. Cores take turns at tiles of rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ptodsl import pto

from kernels.tiles import gm, jit, ub_tile, whole, window

ROWS = 8
EVEN, ODD = ({"axis": "row", "mask_pattern": pattern} for pattern in ("P0101", "P1010"))
floats = gm("float32")


def padded(cols: int) -> int:
    return -(-cols // 8) * 8


def made(op: Callable[..., None], *operands: Any, like: Any, **options: Any) -> Any:
    """A new tile, with what `op` makes of the operands."""
    result = like()
    op(*operands, result, **options)
    return result


class Rows:
    """Makes tiles for up to 8 rows of `cols` elements, of which `count` are valid."""

    def __init__(self, count: Any, cols: int) -> None:
        self.count, self.cols = count, cols

    def __call__(self, dtype: str = "float32") -> Any:
        return ub_tile((ROWS, padded(self.cols)), dtype, (self.count, self.cols))

    def load(self, view: Any) -> Any:
        return made(pto.tile.load, view, like=self)

    def reduce(self, op: Callable[..., None], source: Any) -> Any:
        return made(op, source, like=Rows(self.count, 1), tmp=self())

    def spread(self, column: Any) -> Any:
        """A block of 8 for each row, as the ops that expand rows take it."""
        return made(pto.tile.rowexpand, column, like=Rows(self.count, 8))

    def softmax(self, scores: Any) -> Any:
        largest = self.spread(self.reduce(pto.tile.rowmax, scores))
        powers = made(pto.tile.rowexpandsub, scores, largest, like=self)
        pto.tile.exp(powers, powers)
        total = self.spread(self.reduce(pto.tile.rowsum, powers))
        return made(pto.tile.rowexpanddiv, powers, total, like=self)

    def rms_normalised(self, x: Any, epsilon: float) -> Any:
        mean = self.reduce(pto.tile.rowsum, made(pto.tile.mul, x, x, like=self))
        pto.tile.muls(mean, 1 / self.cols, mean)
        pto.tile.adds(mean, epsilon, mean)
        pto.tile.sqrt(mean, mean)
        return made(pto.tile.rowexpanddiv, x, self.spread(mean), like=self)

    def times_row(self, x: Any, pointer: Any) -> Any:
        row = Rows(1, self.cols).load(whole(pointer, (1, self.cols)))
        return made(pto.tile.colexpandmul, x, row, like=self)


def by_rows(arch: str, name: str, shape: tuple[int, int], body: Callable[..., Any]) -> Any:
    """y = body(rows, x, weight). Whole tiles are shared out; the first core takes the tail."""
    (length, cols), tail = shape, shape[0] % ROWS

    def step(x: Any, weight: Any, y: Any, start: Any, count: int) -> None:
        rows, part = Rows(count, cols), (shape, (start, 0), (count, cols))
        pto.tile.store(body(rows, rows.load(window(x, *part)), weight), window(y, *part))

    @jit(arch, name=name)
    def kernel(x: floats, weight: floats, y: floats):
        core, cores = pto.cast(pto.get_block_idx(), pto.i32), pto.cast(pto.get_block_num(), pto.i32)
        if pto.const_expr(length >= ROWS):
            for start in range(core * ROWS, length - tail, cores * ROWS):
                step(x, weight, y, start, ROWS)
        if pto.const_expr(tail > 0):  # noqa: SIM102 (the outer test is made while tracing)
            if core == 0:
                step(x, weight, y, length - tail, tail)

    return kernel


@cache
def softmax(arch: str, shape: tuple[int, int]) -> Any:
    """Of x plus one row, which may mask columns with minus infinity."""

    def body(rows: Rows, x: Any, mask: Any) -> Any:
        row = Rows(1, rows.cols).load(whole(mask, (1, rows.cols)))
        return rows.softmax(made(pto.tile.colexpandadd, x, row, like=rows))

    return by_rows(arch, "softmax", shape, body)


@cache
def rms_norm(arch: str, shape: tuple[int, int], epsilon: float) -> Any:
    def body(rows: Rows, x: Any, weight: Any) -> Any:
        return rows.times_row(rows.rms_normalised(x, epsilon), weight)

    return by_rows(arch, "rms_norm", shape, body)


@cache
def rope(arch: str, shape: tuple[int, int, int]) -> Any:
    """Turns the pairs (even, odd) of x [heads, S, width]. A core takes a head."""
    _, length, width = shape
    angles = (length, width // 2)

    def step(x: Any, cos: Any, sin: Any, y: Any, head: Any, start: int) -> None:
        count = min(ROWS, length - start)
        rows, half = Rows(count, width), Rows(count, width // 2)
        part = (shape, (head, start, 0), (1, count, width))
        c, s = (half.load(window(t, angles, (start, 0), (count, half.cols))) for t in (cos, sin))
        pairs = rows.load(window(x, *part))

        def times(a: Any, b: Any) -> Any:
            return made(pto.tile.mul, a, b, like=half)

        even = made(pto.tile.gather, pairs, like=half, **EVEN)
        odd = made(pto.tile.gather, pairs, like=half, **ODD)
        first = made(pto.tile.sub, times(even, c), times(odd, s), like=half)
        second = made(pto.tile.add, times(odd, c), times(even, s), like=half)
        # A scatter leaves zeros in the other places.
        first = made(pto.tile.scatter, first, like=rows, **EVEN)
        second = made(pto.tile.scatter, second, like=rows, **ODD)
        pto.tile.store(made(pto.tile.add, first, second, like=rows), window(y, *part))

    @jit(arch)
    def rope(x: floats, cos: floats, sin: floats, y: floats):
        for start in pto.static_range(0, length, ROWS):
            step(x, cos, sin, y, pto.get_block_idx(), start)

    return rope


@cache
def attention_step(arch: str, heads: int, length: int, width: int) -> Any:
    """One new token: softmax(q K^T / sqrt(width)) V, with K and V as [heads, width, length]."""

    def cached_rows(matrix: Any, head: Any, start: int) -> Any:
        part = window(matrix, (heads, width, length), (head, start, 0), (1, ROWS, length))
        return Rows(ROWS, length).load(part)

    def column(vector: Any, head: Any, start: int) -> Any:
        return window(vector, (heads, width, 1), (head, start, 0), (1, ROWS, 1))

    @jit(arch)
    def attention_step(q: floats, k: floats, v: floats, y: floats):
        head, rows, row = pto.get_block_idx(), Rows(ROWS, length), Rows(1, length)
        scores = made(pto.tile.expands, 0, like=row)
        for start in range(0, width, ROWS):
            query = rows.spread(Rows(ROWS, 1).load(column(q, head, start)))
            terms = made(pto.tile.rowexpandmul, cached_rows(k, head, start), query, like=rows)
            pto.tile.add(scores, made(pto.tile.colsum, terms, like=row), scores)
        weights = row.softmax(made(pto.tile.muls, scores, width**-0.5, like=row))
        for start in range(0, width, ROWS):
            terms = made(pto.tile.colexpandmul, cached_rows(v, head, start), weights, like=rows)
            pto.tile.store(rows.reduce(pto.tile.rowsum, terms), column(y, head, start))

    return attention_step
