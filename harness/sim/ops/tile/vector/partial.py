"""Ops on two tiles of unequal valid shapes. Where just one is valid, the result is that one."""

from collections.abc import Callable

import numpy as np

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data, select
from harness.sim.ops.tile.regions import read, spoil, write
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import type_of
from harness.sim.ops.tile.vector.numbers import BINARY, computed


def _common(first: Tile, second: Tile) -> tuple[int, int]:
    return min(first.valid[0], second.valid[0]), min(first.valid[1], second.valid[1])


def _write_partial(
    core: Core, src0: Tile, src1: Tile, dst: Tile, combine: Callable[[Data, Data], Data]
) -> None:
    first, second = read(core, src0, _common(src0, dst)), read(core, src1, _common(src1, dst))
    rows, cols = np.minimum(_common(src0, dst), src1.valid)
    both = combine(first[..., :rows, :cols], second[..., :rows, :cols])
    if dst.valid not in (src0.valid, src1.valid):
        hint = "one of the sources must have the valid shape of the result"
        spoil(core, dst, "a result that no source covers", hint, dst.valid)
        if library.on_a3(core):
            return
    if library.on_a3(core) and src0.valid != src1.valid:
        _spoil_copied_rows(core, src0, src1, dst)
    for part in (first, second, both):
        write(core, dst, part)


def _spoil_copied_rows(core: Core, src0: Tile, src1: Tile, dst: Tile) -> None:
    """a3 copies the rows that the smaller source does not fill: whole, or block by block."""
    whole, smaller = src0, src1
    if src0.valid != dst.valid:
        whole, smaller = src1, src0
    (rows, cols), start = dst.valid, 0
    if smaller.valid[1] == cols:
        start = min(smaller.valid[0], rows)
    else:
        library.a3_barrier(core)
    end = library.round_up(cols, library.per_block(dst))
    if whole.shape[1] == dst.shape[1]:
        end = dst.shape[1]
    what = "the columns that a copy writes past the valid ones"
    spoil(core, dst, what, shape=(rows - start, end - cols), at=(start, cols))


@tile_op("pto.tpartadd", "pto.tpartmul", "pto.tpartmax", "pto.tpartmin", pipe="V")
def partial_arithmetic(op: Op) -> Run:
    numbers.require_numbers(type_of(op, "dst"))
    function = BINARY[op.name.removeprefix("pto.tpart")]

    def run(core: Core, src0: Tile, src1: Tile, dst: Tile) -> None:
        _write_partial(core, src0, src1, dst, lambda a, b: computed(function, dst.dtype, a, b))

    return run


@tile_op("pto.tpartargmax", "pto.tpartargmin", pipe="V")
def partial_position(op: Op) -> Run:
    """Of equal values, the first source wins."""
    numbers.require_numbers(type_of(op, "dst"))
    second_wins = np.less if op.name.endswith("max") else np.greater

    def run(
        core: Core, src0: Tile, src1: Tile, index0: Tile, index1: Tile, dst: Tile, dst_index: Tile
    ) -> None:
        shape = _common(src0, src1)
        wins = computed(
            second_wins, np.dtype(bool), read(core, src0, shape), read(core, src1, shape)
        )
        for tiles in ((src0, src1, dst), (index0, index1, dst_index)):
            _write_partial(core, *tiles, lambda a, b: select(wins, b, a))
        library.a3_barrier(core)

    return run
