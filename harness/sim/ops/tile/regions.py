"""Reads and writes a rectangle of a tile. Whatever the layout, data is [..., rows, columns]."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from harness.sim.machine.core import Core
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import POISON, Pointer
from harness.sim.machine.values import Array, Data, in_order, move
from harness.sim.ops.tile.tiles import Axis, Pair, Tile
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_BYTE = UNSIGNED[1]
_SCRATCH_HINT = "the op may leave anything there: keep nothing in it that is needed later"
_TAIL_HINT = "the op writes whole blocks: keep these bytes out with the valid shape, or refill them"


def read(core: Core, tile: Tile, shape: Pair | None = None, at: Pair = (0, 0)) -> Data:
    """By default the valid region. It may pass the edge of the tile, as on the hardware."""
    shape, dtype = shape or tile.valid, tile.dtype
    if tile.layout == "nd" or 0 in shape:
        start, strides = _row_major(tile, at)
        return core.memory.read(start, dtype, shape, strides)
    bands = []
    for pieces in _pieces(tile.axes, shape, at):
        parts = []
        for piece in pieces:
            stored = core.memory.read(tile.pointer + piece.offset, dtype, *piece.stored)
            parts.append(move(piece.from_memory, stored))
        bands.append(_joined(parts, axis=-1))
    return _joined(bands, axis=-2)


def write(core: Core, tile: Tile, data: Data, at: Pair = (0, 0)) -> None:
    assert data.values.itemsize == tile.dtype.itemsize
    shape = data.values.shape[-2:]
    if tile.layout == "nd" or 0 in shape:
        start, strides = _row_major(tile, at)
        core.memory.write(start, data, strides)
        return
    for pieces in _pieces(tile.axes, shape, at):
        for piece in pieces:
            part = move(piece.to_memory, data)
            core.memory.write(tile.pointer + piece.offset, part, piece.stored[1])


def fill(core: Core, tile: Tile, lane: Data, shape: Pair | None = None, at: Pair = (0, 0)) -> None:
    """`lane` is one element, [..., 1]. By default it fills the valid region."""
    region = shape or tile.valid
    filled = move(lambda a: np.broadcast_to(a[..., None], (*a.shape[:-1], *region)), lane)
    write(core, tile, filled, at)


def pad_value(held: Type) -> Data:
    """What the type of a tile asks to have outside the valid region, as one lane."""
    dtype = held.dtype
    if held.pad in ("null", "zero"):
        return Data(np.zeros(1, dtype))
    if held.is_integer:
        return Data(np.array([getattr(ml_dtypes.iinfo(dtype), held.pad)], dtype))
    if held.element not in ("f16", "bf16", "f32"):
        raise UnsupportedError(f"with the pad {held.pad} of {held.element}")
    return Data(np.array([np.inf if held.pad == "max" else -np.inf], dtype))


def spoil(
    core: Core,
    tile: Tile | None,
    what: str,
    hint: str = "",
    shape: Pair | None = None,
    at: Pair = (0, 0),
) -> None:
    """Writes undefined bytes, by default over the whole tile. `what` names them in a finding."""
    if tile is not None:
        lane = undefined(core, tile.dtype.itemsize, what, hint or _SCRATCH_HINT)
        fill(core, tile, lane.view(tile.dtype), shape or tile.shape, at)


def spoil_tail(core: Core, tile: Tile, shape: Pair | None = None, unit: int = 32) -> None:
    """After each row of the region, up to a multiple of `unit` bytes. Of "dn", each column."""
    rows, cols = shape or tile.valid
    what, elements = "the rest of a block after the valid region", unit // tile.dtype.itemsize
    if tile.layout == "dn":
        tail, at = (-rows % elements, cols), (rows, 0)
    else:
        tail, at = (rows, -cols % elements), (0, cols)
    if 0 not in tail:
        spoil(core, tile, what, _TAIL_HINT, tail, at)


def spoil_bytes(core: Core, pointer: Pointer, size: int, what: str, hint: str = "") -> None:
    core.memory.write(pointer, undefined(core, size, what, hint or _SCRATCH_HINT))


def undefined(core: Core, size: int, what: str, hint: str) -> Data:
    """So many undefined bytes."""
    origin = core.reporter.origin(what, hint)
    return Data(np.full(size, POISON, _BYTE), np.full(size, origin, _BYTE))


def _row_major(tile: Tile, at: Pair) -> tuple[Pointer, Shape]:
    size = tile.dtype.itemsize
    pitch = tile.shape[1] * size
    return Pointer(tile.memory, tile.address + at[0] * pitch + at[1] * size), (pitch, size)


class _Span(NamedTuple):
    """Rows, or columns, that lie on a grid: a part of one fractal, or whole fractals."""

    part: slice  # of the region
    offset: int
    counts: Pair  # fractals, and rows in each
    strides: Pair


def _spans(axis: Axis, start: int, length: int) -> Iterator[_Span]:
    done = 0
    while done < length:
        counts = (length - done) // axis.group, axis.group
        inside = (start + done) % axis.group
        if inside or not counts[0]:
            counts = 1, min(axis.group - inside, length - done)
        end = done + counts[0] * counts[1]
        strides = axis.group_stride, axis.stride
        yield _Span(slice(done, end), axis.offset(start + done), counts, strides)
        done = end


class _Piece:
    """A rectangle that one strided access can reach."""

    def __init__(self, rows: _Span, cols: _Span) -> None:
        self.offset = rows.offset + cols.offset
        self._part = rows.part, cols.part
        self._shape = rows.part.stop - rows.part.start, cols.part.stop - cols.part.start
        grid = zip(rows.counts + cols.counts, rows.strides + cols.strides, strict=True)
        axes = [axis for axis in grid if axis[0] != 1] or [(1, cols.strides[1])]
        self._counts = tuple(count for count, _ in axes)
        # In the order of memory, so that the checks see long runs of bytes.
        self._order = sorted(range(len(axes)), key=lambda index: -axes[index][1])
        self._back = np.argsort(self._order).tolist()
        # A region stays column by column if it is stored so. To turn it is the slowest copy.
        self._by_columns = rows.strides[1] < cols.strides[1]
        if self._by_columns:
            row_axes = sum(count != 1 for count in rows.counts)
            self._back = self._back[row_axes:] + self._back[:row_axes]
        counts, strides = zip(*(axes[index] for index in self._order), strict=True)
        self.stored: tuple[Shape, Shape] = counts, strides

    def from_memory(self, stored: Array) -> Array:
        batch = stored.shape[: -len(self._back)]
        split = in_order(_transposed(stored, self._back))
        if self._by_columns:
            return split.reshape(*batch, *self._shape[::-1]).mT
        return split.reshape(*batch, *self._shape)

    def to_memory(self, region: Array) -> Array:
        rows, cols = self._part
        split = region[..., rows, cols].reshape(*region.shape[:-2], *self._counts)
        return in_order(_transposed(split, self._order))


def _transposed(array: Array, order: list[int]) -> Array:
    """`order` is of the last axes."""
    if array.ndim == len(order):
        return array.transpose(order)
    return array.transpose([0] + [axis + 1 for axis in order])


@lru_cache(maxsize=1024)
def _pieces(axes: tuple[Axis, Axis], shape: Pair, at: Pair) -> list[list[_Piece]]:
    """At most three bands of three pieces: the edges of a region may cut through fractals."""
    columns = list(_spans(axes[1], at[1], shape[1]))
    return [[_Piece(rows, cols) for cols in columns] for rows in _spans(axes[0], at[0], shape[0])]


def _joined(parts: list[Data], axis: int) -> Data:
    if len(parts) == 1:
        return parts[0]
    return move(lambda *arrays: np.concatenate(arrays, axis=axis), *parts)
