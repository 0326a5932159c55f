"""Gathers and scatters inside UB: by index, by a pattern of places, or by a comparison."""

from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Array, Data, as_lane, merge, move
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import on
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import a3_barrier
from harness.sim.ops.tile.vector.selection import COMPARISONS
from harness.sim.unsupported import UnsupportedError

# The first place that a pattern takes, and the step to the next.
_PATTERNS = {
    "P1111": (0, 1),
    "P0101": (0, 2),
    "P1010": (1, 2),
    "P0001": (0, 4),
    "P0010": (1, 4),
    "P0100": (2, 4),
    "P1000": (3, 4),
}


def indices(core: Core, index: Data) -> Array:
    """As unsigned numbers in one line. An undefined one is reported, and then counts as 0."""
    line = index.reshape(2, index.values.shape[-2] * index.values.shape[-1])
    values = numbers.bits(line.values).astype(np.int64)
    if line.undef is None:
        return values
    core.reporter.require_defined(line.origins, "the address")
    return np.where(line.undef, 0, values)


def _offsets(core: Core, tile: Tile, index: Data, unit: int, size: int) -> Array:
    """Of pieces of `size` bytes, when an index counts `unit` bytes."""
    found = indices(core, index)
    highest = int(found.max(initial=0))
    if highest * unit + size > tile.nbytes:
        last = (tile.nbytes - size) // unit
        message = f"has the index {highest}, but the last in its tile is {last}"
        hint = "an index counts from the start of the physical tile"
        raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, tile.memory.name)
    return found * unit


def _places(op: Op) -> tuple[Any, ...]:
    start, step = _PATTERNS[op.attributes["maskPattern"]]
    if op.attributes.get("axis") == "col":
        return np.s_[..., start::step, :]
    return np.s_[..., start::step]


@tile_op(
    "pto.tgather", pipe="V", when=lambda op: op.operand("indices") is not None, variants="by index"
)
def gather_by_index(op: Op) -> Run:
    def run(
        core: Core, src: Tile, dst: Tile, _: None, index: Tile, tmp: Tile | None, *absent: None
    ) -> None:
        size, chosen = src.dtype.itemsize, read(core, index, dst.valid)
        if op.arch == "a3" and size == 4:  # it makes byte offsets of the indices, in dst or in tmp
            hint = "on a3 a gather cannot work in place"
            regions.spoil(core, dst, "a source that the result overwrites", hint, dst.valid)
        elif op.arch == "a3" and tmp is not None:
            library.spoil_scratch(core, tmp.seen_as(shape=dst.shape), dst.valid)
        a3_barrier(core)
        data = core.memory.gather(src.pointer, src.dtype, _offsets(core, src, chosen, size, size))
        write(core, dst, data.reshape(1, *dst.valid))

    return run


@tile_op(
    "pto.tgather", pipe="V", when=lambda op: "maskPattern" in op.attributes, variants="by pattern"
)
def gather_by_pattern(op: Op) -> Run:
    places = _places(op)
    # pto-isa puts what it takes from the rows end to end, whatever the shape of the result.
    in_one_line = op.attributes.get("axis") != "col" and library.uses_library(op)

    def run(core: Core, src: Tile, dst: Tile, *absent: Tile | None) -> None:
        data = read(core, src)[places]
        if in_one_line:
            dst = dst.seen_as(shape=data.values.shape[-2:])
        write(core, dst, data)

    return run


@tile_op(
    "pto.tgather",
    pipe="V",
    when=lambda op: op.operand("kValue") is not None,
    batch=False,
    variants="by comparison, on a3",
)
def gather_by_comparison(op: Op) -> Run | list[Step]:
    """For each row, the positions of the elements that pass, and how many they are."""
    if op.arch != "a3":
        raise UnsupportedError("by comparison on a5")
    compare, first = COMPARISONS[op.attributes.get("cmpMode", "eq")], op.attributes.get("offset", 0)

    def run(
        core: Core, src: Tile, dst: Tile, counts: Tile, _: None, tmp: Tile, limits: Tile
    ) -> None:
        data, rows = read(core, src), src.valid[0]
        limit = library.read_column(core, limits, rows)
        whole = limit.values.view(f"i{limits.dtype.itemsize}")  # whatever the type of the tile
        passed = compare(data.values, whole.astype(src.dtype))
        origins = merge(numbers.origins_along(data, -1), limit.origins)
        core.reporter.require_defined(origins, "the length")
        # A mask fills tmp. The positions and the limits go after it.
        size = tmp.nbytes + 4 * src.shape[0] * src.shape[1] + rows * src.dtype.itemsize
        library.spoil_scratch_bytes(core, tmp, size)
        for row in range(rows):
            found = np.flatnonzero(passed[row]) + first + row * src.shape[1]
            write(core, dst, Data(found[None].astype(dst.dtype)), (row, 0))
        core.memory.write(counts.pointer, Data(passed.sum(-1).astype(counts.dtype)))

    return library.on_scalar_pipe(run)


@tile_op("pto.tgatherb", pipe="V")
def tgatherb(op: Op) -> Run:
    """Each offset, in bytes, names a block."""

    def run(core: Core, src: Tile, offsets: Tile, dst: Tile) -> None:
        (rows, cols), size, block = dst.valid, dst.dtype.itemsize, library.per_block(dst)
        blocks = -(-cols // block)
        if op.arch == "a3":
            chosen = _a3_offsets(core, offsets, dst, blocks)
        else:
            chosen = read(core, offsets, (rows, blocks))
        starts = _offsets(core, src, chosen, 1, library.BLOCK)
        for start in np.unique(starts % library.BLOCK).tolist():
            core.align(src.pointer + start)
        each = (starts[..., None] + size * np.arange(block)).reshape(*starts.shape[:-1], -1)
        data = core.memory.gather(src.pointer, dst.dtype, each).reshape(1, rows, blocks * block)
        write(core, dst, data[..., :cols])

    return run


def _a3_offsets(core: Core, offsets: Tile, dst: Tile, blocks: int) -> Data:
    """a3 gathers eight blocks at a time. The offsets of short last groups lie end to end."""
    rows, cols = dst.valid
    whole, rest = divmod(cols, library.per_repeat(dst))
    if rest:
        shape = rows, library.per_repeat(dst) - rest
        regions.spoil(core, dst, "the rest of a group of blocks", shape=shape, at=(0, cols))
    last = read(core, offsets.seen_as(shape=(rows, 8)), (rows, blocks - 8 * whole), (whole, 0))
    return library.joined(read(core, offsets, (rows, 8 * whole)), last)


def _clear(core: Core, src: Tile, dst: Tile, index: Tile | None) -> None:
    """A scatter first clears the whole physical result."""
    regions.fill(core, dst, as_lane(0, dst.dtype), dst.shape)


def _clear_and_scatter(op: Op, scatter: Run) -> list[Step]:
    if op.arch == "a3":
        return [on("V", _clear), *library.on_scalar_pipe(scatter)]
    return [on("V", _clear), on("V", scatter)]


@tile_op(
    "pto.tscatter", pipe="V", when=lambda op: op.operand("indexes") is not None, variants="by index"
)
def scatter_by_index(op: Op) -> list[Step]:
    def run(core: Core, src: Tile, dst: Tile, index: Tile) -> None:
        size = dst.dtype.itemsize
        offsets = _offsets(core, dst, read(core, index), size, size)
        data = read(core, src, index.valid).reshape(2, offsets.shape[-1])
        core.memory.scatter(dst.pointer, data, offsets)

    return _clear_and_scatter(op, run)


@tile_op(
    "pto.tscatter", pipe="V", when=lambda op: "maskPattern" in op.attributes, variants="by pattern"
)
def scatter_by_pattern(op: Op) -> Run | list[Step]:
    places, step = _places(op), _PATTERNS[op.attributes["maskPattern"]][1]
    axis = -2 if op.attributes.get("axis") == "col" else -1

    def spaced(x: Array) -> Array:
        wide = np.zeros_like(x).repeat(step, axis)
        wide[places] = x
        return wide

    def run(core: Core, src: Tile, dst: Tile, index: None) -> None:
        write(core, dst, move(spaced, read(core, src)))

    if step == 1:
        return lambda core, src, dst, index: library.write_blocks(core, dst, read(core, src))
    return _clear_and_scatter(op, run)
