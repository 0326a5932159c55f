"""A loop along k runs in batches, with the values and findings of plain execution."""

import re
from functools import cache

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, load, out, run

from harness import sim
from harness.compiler import source
from harness.compiler.lowering import TILE_OPS, lower
from harness.results import Kind
from harness.sim import Buffer
from kernels.cube_tiles import Operands, Tensor, at_run_time, cube_kernel
from kernels.tiles import gm, placing_tiles, tile

STEPS, SIZE = 24, 32
DEPTH = STEPS * SIZE
ARCHS = pytest.mark.parametrize("arch", ["a3", "a5"])


@cache
def k_loop(arch, rows=16, shape="plain"):
    """The lowered text of c = a @ b."""
    in_a, in_b, in_c = Tensor((rows, DEPTH)), Tensor((DEPTH, SIZE)), Tensor((2 * rows, SIZE))

    @cube_kernel(arch)
    def kernel(a: gm("bfloat16"), b: gm("bfloat16"), c: gm("float32")):
        tiles = Operands(arch, ("bfloat16",) * 2, (16, SIZE, SIZE), (rows, SIZE, SIZE))
        acc, other = (tile("acc", (16, SIZE), "float32", valid_shape=[rows, SIZE]) for _ in "ab")

        def fetch(step):
            views = in_a.window(a, (rows, SIZE), (0, step)), in_b.window(b, (SIZE, SIZE), (step, 0))
            return tiles.fetch(*views)

        pto.tile.matmul(*fetch(0), acc)
        pto.tile.matmul(tiles.left, tiles.right, other)
        for step in range(SIZE, DEPTH, SIZE):
            if pto.const_expr(shape == "prefetching"):
                pto.tile.matmul_acc(other, tiles.left, tiles.right, other)
            pto.tile.matmul_acc(acc, *fetch(step), acc)
            if pto.const_expr(shape == "two sums"):
                pto.tile.matmul_acc(other, tiles.left, tiles.right, other)
                pto.tile.matmul_acc(acc, tiles.left, tiles.right, acc)
            if pto.const_expr(shape == "storing"):
                pto.tile.store(acc, in_c.window(c, (rows, SIZE), (rows, 0)))
            if pto.const_expr(shape == "restarting"):
                pto.tile.matmul(tiles.left, tiles.right, acc)
        pto.tile.store(acc, in_c.window(c, (rows, SIZE)))
        if pto.const_expr(shape != "storing"):
            pto.tile.store(other, in_c.window(c, (rows, SIZE), (rows, 0)))

    traced = source.trace(kernel)
    return (lower(traced, TILE_OPS) if arch == "a3" else lower(traced)).text


def both_ways(arch, text, rows=16, undefined=None, grid=1):
    """The batched outcome. The values span so many powers of two that each rounding shows."""
    rng = np.random.RandomState(0)
    a, b = (
        (rng.randn(*shape) * 2.0 ** rng.randint(-8, 8, shape)).astype("bfloat16")
        for shape in ((rows, DEPTH), (DEPTH, SIZE))
    )
    program, seen = load(text, target=sim.TARGETS[arch]), []
    for batching in (False, True):
        c = out((2 * rows, SIZE), np.float32)
        weights = Buffer("b", b, "in" if undefined is None else "scratch", undefined)
        outcome = run(program, a, weights, c, grid=grid, batching=batching)
        marks = {name: each.tobytes() for name, each in outcome.undefined.items()}
        seen.append((outcome.findings, outcome.cost, marks, c.data.tobytes()))
    assert seen[0] == seen[1]
    return outcome


@ARCHS
@pytest.mark.parametrize(("rows", "shape"), [(16, "plain"), (5, "two sums"), (16, "prefetching")])
def test_sums_along_k_are_batched(arch, rows, shape):
    outcome = both_ways(arch, k_loop(arch, rows, shape), rows)
    assert outcome.findings == ()
    assert outcome.batched >= STEPS - 4


@ARCHS
@pytest.mark.parametrize("shape", ["storing", "restarting"])
def test_another_use_of_the_accumulator_sees_each_sum(arch, shape):
    assert both_ways(arch, k_loop(arch, 16, shape)).completed


@ARCHS
def test_blocks_do_not_share_a_sum(arch):
    assert kinds(both_ways(arch, k_loop(arch), grid=20)) == [Kind.RACE]  # all store the same c


@ARCHS
def test_an_undefined_element_in_a_middle_step_reaches_its_column(arch):
    undefined = np.zeros((DEPTH, SIZE, 2), bool)
    undefined[DEPTH // 2, 7] = True
    outcome = both_ways(arch, k_loop(arch), undefined=undefined.reshape(-1))
    assert kinds(outcome) == [Kind.UNINITIALISED_READ]
    assert np.flatnonzero(outcome.undefined["y"].reshape(32, SIZE, 4).any(axis=(0, 2))) == [7]


def test_the_padding_of_a_sum_is_from_the_last_product():
    in_a, in_b = Tensor((16, DEPTH)), Tensor((DEPTH, SIZE))

    @cube_kernel("a3")
    def kernel(a: gm("bfloat16"), b: gm("bfloat16"), c: gm("float32")):
        tiles = Operands("a3", ("bfloat16",) * 2, (16, SIZE, SIZE), at_run_time(5, SIZE, SIZE))
        acc = tile("acc", (16, SIZE), "float32", valid_shape=at_run_time(16, SIZE))

        def fetch(step):
            views = in_a.window(a, (5, SIZE), (0, step)), in_b.window(b, (SIZE, SIZE), (step, 0))
            return tiles.fetch(*views)

        pto.tile.matmul(*fetch(0), acc)
        for step in range(SIZE, DEPTH, SIZE):
            pto.tile.matmul_acc(acc, *fetch(step), acc)
        pto.tile.store(acc, Tensor((32, SIZE)).window(c, (16, SIZE)))

    outcome = both_ways("a3", lower(source.trace(kernel), TILE_OPS).text)
    assert outcome.batched >= STEPS - 4
    assert "rows and columns at pto.tmatmul.acc" in outcome.findings[0].message


def test_prefetched_operands_are_not_taken_for_gaps():
    """The operands are moved in as small tiles, and multiplied as the corners of larger ones."""
    in_a, in_b = Tensor((SIZE, DEPTH)), Tensor((DEPTH, SIZE))

    @cube_kernel("a3", mode="explicit")
    def kernel(a: gm("bfloat16"), b: gm("bfloat16"), c: gm("float32")):
        with placing_tiles():
            tiles = Operands("a3", ("bfloat16",) * 2, (SIZE, SIZE, SIZE))
        corner = {"addr": 0, "valid_shape": at_run_time(SIZE, SIZE)}
        left = tile("left", (SIZE, 64), "bfloat16", "zz", **corner)
        right = tile("right", (64, 64), "bfloat16", "zn", **corner)
        acc = tile("acc", (SIZE, 64), "float32", **corner)

        def fetch(step):
            pto.pipe_barrier("ALL")
            pto.tile.load(in_a.window(a, (SIZE, SIZE), (0, step)), tiles.a)
            pto.tile.load(in_b.window(b, (SIZE, SIZE), (step, 0)), tiles.b)
            pto.pipe_barrier("ALL")
            pto.tile.mov(tiles.a, tiles.left)
            pto.tile.mov(tiles.b, tiles.right)
            pto.pipe_barrier("ALL")

        fetch(0)
        pto.tile.matmul(left, right, acc)
        pto.pipe_barrier("ALL")
        for step in range(SIZE, DEPTH, SIZE):
            pto.tile.matmul_acc(acc, left, right, acc)
            fetch(step)
        pto.tile.store(acc, Tensor((2 * SIZE, SIZE)).window(c, (SIZE, SIZE)))

    outcome = both_ways("a3", lower(source.trace(kernel), TILE_OPS).text, SIZE)
    assert outcome.findings == ()
    assert outcome.batched >= STEPS - 4


@ARCHS
def test_a_missing_sync_is_found_as_without_batches(arch):
    text, found = k_loop(arch), []
    flags = set(re.findall(r"pto\.set_flag(\[.*\])", text))
    for missing in sorted([*flags, "pto.barrier"]):
        lines = ["" if missing in line else line for line in text.splitlines()]
        found += kinds(both_ways(arch, "\n".join(lines)))
    assert found.count(Kind.RACE) >= 5
