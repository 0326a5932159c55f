"""Parts of a transformer layer that need both kinds of core. They pass their work through GM.

Each matrix that the cube reads or writes is padded to whole fractals.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ptodsl import pto

from kernels.cube import Tensors, multiply_tail, tail_product
from kernels.cube_tiles import Sizes, Tensor, accumulator_of
from kernels.models import ROWS, Rows, floats, made
from kernels.tiles import Shape, gm, jit, placing_tiles, ub_tile, window

halves = gm("float16")
SCORED, WEIGHTED = 0, 1  # flags between the cores of a block
SECOND_CORE = 16  # the cube core adds this to a flag, to mean the second vector core


def in_fractals(dtype: str, *sizes: int) -> tuple[int, ...]:
    unit = 32 if dtype == "int8" else 16
    return tuple(-(-size // unit) * unit for size in sizes)


def tiles_and_tensors(dtype: str, sizes: Sizes) -> tuple[Sizes, Tensors]:
    m, k, n = in_fractals(dtype, *sizes)
    return (m, k, n), (Tensor((m, k)), Tensor((k, n)), Tensor((m, n)))


def product(arch: str, dtype: str, sizes: Sizes) -> Any:
    dtypes = dtype, dtype, accumulator_of(dtype)
    return tail_product(arch, dtypes, *tiles_and_tensors(dtype, sizes))


def share_rows(length: int, core: Any, step: Callable[[int, int], None]) -> None:
    """Two cores take turns at tiles of rows. `step` gets the first row and the count."""
    for number, start in enumerate(range(0, length, ROWS)):
        with pto.if_(core == number % 2) as branch, branch.then_:
            step(start, min(ROWS, length - start))


def weigh(shape: Shape, width: int, scores: Any, weights: Any, core: Any) -> None:
    """weights = softmax(scores / sqrt(width)), in float16."""
    length, cols = shape
    padded = in_fractals("float16", *shape)

    def step(start: int, count: int) -> None:
        rows, part = Rows(count, cols), (padded, (start, 0), (count, cols))
        scaled = made(pto.tile.muls, rows.load(window(scores, *part)), width**-0.5, like=rows)
        narrow = ub_tile((ROWS, padded[1]), "float16", (count, cols))
        pto.tile.cvt(rows.softmax(scaled), narrow)
        pto.tile.store(narrow, window(weights, *part))

    share_rows(length, core, step)


@cache
def attention_weights(arch: str, rows: int, length: int, width: int) -> Any:
    """For a grid of 2."""

    @jit(arch)
    def attention_weights(scores: floats, weights: halves):
        weigh((rows, length), width, scores, weights, pto.get_block_idx())

    return attention_weights


def meet() -> None:
    """a3 has no flags within a block, so there all cores wait for each other."""
    pto.syncall(mode="hard", core_type="mix")


def wait_for_weights(arch: str) -> None:
    """On the cube core, after it has stored the scores."""
    if arch == "a3":
        meet()
        meet()
        return
    for core in range(2):
        pto.set_intra_block(pto.Pipe.FIX, SCORED + core * SECOND_CORE)
    for core in range(2):
        pto.wait_intra_block(pto.Pipe.MTE2, WEIGHTED + core * SECOND_CORE)


@contextmanager
def between_the_products(arch: str) -> Iterator[None]:
    """On a vector core."""
    if arch == "a3":
        meet()
        yield
        meet()
        return
    pto.wait_intra_block(pto.Pipe.MTE2, SCORED)
    yield
    pto.set_intra_block(pto.Pipe.MTE3, WEIGHTED)


@cache
def mixed_attention(
    arch: str, rows: int, length: int, width: int, *, own_pointers: bool = True
) -> Any:
    """y = softmax(q k / sqrt(width)) v in one block. k comes as [width, length].

    The scores and the weights come twice, once for each kind of core. Without `own_pointers`,
    ptoas sees that both sections use them, and orders the sections with flags.
    """

    def multiply(sizes: Sizes, pointers: Any, valid: Any) -> None:
        layout = tiles_and_tensors("float16", sizes)
        multiply_tail(arch, ("float16", "float16"), *layout, pointers, valid)

    backend = "vpto" if arch == "a5" else "emitc"

    @pto.jit(target=arch, backend=backend, mode="explicit", insert_sync=True)
    def attention(
        q: halves,
        k: halves,
        v: halves,
        scores: floats,
        weights: halves,
        same_scores: floats,
        same_weights: halves,
        y: floats,
        m: pto.i32,
        n: pto.i32,
    ):
        with pto.section("cube"), placing_tiles():
            multiply((rows, width, length), (q, k, scores), (m, width, n))
            wait_for_weights(arch)
            multiply((rows, length, width), (weights, v, y), (m, n, width))
        with pto.section("vector"), placing_tiles():
            pointers = (same_scores, same_weights) if own_pointers else (scores, weights)
            with between_the_products(arch):
                weigh((rows, length), width, *pointers, pto.get_subblock_idx())

    return attention


@cache
def scaled_norm(arch: str, shape: Shape, epsilon: float) -> Any:
    """RMSNorm of the sums of an int8 product, times a scale for each column. For a grid of 2."""
    length, cols = shape

    @jit(arch)
    def scaled_norm(sums: gm("int32"), scales: floats, weight: floats, y: floats):
        def step(start: int, count: int) -> None:
            rows, part = Rows(count, cols), ((start, 0), (count, cols))
            integers = rows("int32")
            pto.tile.load(window(sums, in_fractals("int8", *shape), *part), integers)
            x = rows.times_row(made(pto.tile.cvt, integers, like=rows), scales)
            result = rows.times_row(rows.rms_normalised(x, epsilon), weight)
            pto.tile.store(result, window(y, shape, *part))

        share_rows(length, pto.get_block_idx(), step)

    return scaled_norm
