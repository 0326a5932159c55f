"""Gathers from a table in GM and scatters to one: of whole rows, or of single elements."""

import math
from typing import NamedTuple

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import on, order
from harness.sim.ops.tile.tiles import Tile, View, in_ub
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.indexed import indices
from harness.sim.unsupported import UnsupportedError


class _Places(NamedTuple):
    """For each valid element of the tile, in one line."""

    offsets: Array  # in bytes
    inside: Data  # false where the op skips the element


def _by_rows(op: Op) -> bool:
    return bool(op.attributes.get("coalesce", "row") == "row")


def _places(core: Core, op: Op, table: View, index: Tile, tile: Tile, outside: str) -> _Places:
    """`outside` says what becomes of an index past the end of the table."""
    if table.layout == "nz" or tile.type.layout not in ("nd", "dn"):
        raise UnsupportedError("with a fractal layout")
    rows, cols = tile.valid
    if _by_rows(op):
        found = indices(core, library.read_column(core, index, rows))
        capacity = math.prod(table.shape[:-1])
    else:
        found = indices(core, read(core, index, tile.valid))
        capacity = math.prod(table.shape)
    inside = (found < capacity) | (outside not in ("zero", "skip"))
    if outside == "clamp":
        found = np.minimum(found, capacity - 1)
    elif outside == "wrap":
        found = found % capacity
    if _by_rows(op):
        # On a5 the rows of the table lie end to end, whatever its strides.
        stride = table.five_axes().strides[-2] if op.arch == "a3" else cols
        found = (found[:, None] * stride + np.arange(cols)).ravel()
        inside = inside.repeat(cols)
    return _Places(found * tile.dtype.itemsize, Data(inside))


def _steps(op: Op, run: Run, pipe: str) -> list[Step]:
    """On a3 the scalar pipe reads the indices, after the other pipes and before them."""
    if op.arch != "a3":
        return [on("V", run)]
    before = [order(other, "S") for other in ("V", "MTE2", "MTE3")]
    return [*before, on(pipe, run), order(pipe, "S")]


@tile_op("pto.mgather", pipe="MTE2", when=in_ub, batch=False, variants="ND tables, into UB")
def mgather(op: Op) -> list[Step]:
    outside = op.attributes.get("gatherOob", "undefined")

    def run(core: Core, table: View, index: Tile, dst: Tile, scratch: None) -> None:
        places = _places(core, op, table, index, dst, outside)
        data = core.memory.gather(table.pointer, dst.dtype, *places).reshape(1, *dst.valid)
        if _by_rows(op):
            library.write_blocks(core, dst, data)
        else:
            write(core, dst, data)

    return _steps(op, run, "MTE2")


@tile_op("pto.mscatter", pipe="MTE3", when=in_ub, batch=False, variants="ND tables")
def mscatter(op: Op) -> list[Step]:
    """Of two elements for one place, the later stays."""
    outside = op.attributes.get("scatterOob", "undefined")
    atomic = op.attributes.get("scatterAtomicOp", "none")

    def run(core: Core, src: Tile, index: Tile, table: View) -> None:
        offsets, inside = _places(core, op, table, index, src, outside)
        data = read(core, src).reshape(2, len(offsets))[inside.values]
        offsets = offsets[inside.values]
        if atomic == "none":
            core.memory.scatter(table.pointer, data, offsets)
            return
        while len(offsets):  # in turns, so that no turn has a place twice
            places, first = np.unique(offsets, return_index=True)
            old = core.memory.claim(table.pointer, src.dtype, places)
            new = numbers.computed(numbers.BINARY[atomic], src.dtype, old, data[first])
            core.memory.scatter(table.pointer, new, places, atomic=True)
            later = np.delete(np.arange(len(offsets)), first)
            data, offsets = data[later], offsets[later]

    return _steps(op, run, "MTE3")
