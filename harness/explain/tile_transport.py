"""How a kernel gives a tile of any memory its contents, and brings them back to GM."""

import numpy as np

from harness.catalog.arrays import Array, DType
from harness.catalog.launch import Out
from harness.explain.kernel_text import ELEMENTS, KernelText, TextValue
from harness.sim.ops.tile.printing import addresses_of
from harness.sim.ops.tile.tiles import Tile

_BYTE, _SUM = np.dtype(np.int8), np.dtype(np.int32)
_BLOCK = 32  # bytes: the width of a fractal
_MOST_BLOCKS = 1024  # that one matrix product copies
# The order in which tiles get their contents: each memory is filled by way of those after it.
FILLING_ORDER = ("l0c", "l0a", "l0b", "l1", "ub")


class CannotSetUpError(Exception):
    """The op cannot be run alone."""


def fill(text: KernelText, tile: Tile, declared: TextValue, values: Array) -> None:
    """`values` has the shape of the whole tile."""
    space = tile.type.space
    if space == "ub":
        text.load("vec", tile.address, _as_stored(tile, values))
    elif space == "l1" and tile.layout == "nz" and tile.dtype.name in ELEMENTS:
        text.load("mat", tile.address, values)
    elif space == "l1":  # one column of fractals lies in memory as it does in GM
        text.load("mat", tile.address, _as_stored(tile, values).view(_BYTE).reshape(-1, _BLOCK))
    elif space in ("l0a", "l0b") and tile.dtype.name in ELEMENTS:
        text.load_operand(declared, values)
    elif space == "l0c" and tile.dtype == np.float32 and tile.shape[0] % tile.inner[0] == 0:
        left = text.load_operand(text.plain_tile("left", 0, tile.shape, tile.dtype), values)
        right = text.identity("right", tile.shape[1], tile.dtype)
        text.multiply(left, right, text.plain_tile("acc", tile.address, tile.shape, tile.dtype))
    else:
        raise CannotSetUpError(f"it reads {tile.type.text}")


def show(text: KernelText, tile: Tile, declared: TextValue, name: str, *, whole: bool) -> None:
    """Adds outputs for the valid region, or for the whole tile."""
    counts = np.zeros(tile.shape, bool)
    rows, cols = tile.shape if whole else tile.valid
    counts[:rows, :cols] = True
    # The bytes of a mask are those of its element's.
    marks = _as_stored(tile, (counts * -1).astype(f"i{tile.dtype.itemsize}").view(tile.dtype))
    space = tile.type.space
    if space == "ub":
        where = marks.view(f"i{marks.itemsize}") != 0
        stored = text.plain_tile("vec", tile.address, marks.shape, marks.dtype)
        text.store(stored, Out(name, marks.shape, marks.dtype, where=where))
    elif space == "l0c":
        text.store(declared, Out(name, tile.valid, tile.dtype))
    elif space in ("l1", "l0a", "l0b"):
        blocks = marks.view(_BYTE).reshape(-1, _BLOCK) != 0
        for first in range(0, len(blocks), _MOST_BLOCKS):
            part = blocks[first : first + _MOST_BLOCKS]
            address = tile.address + first * _BLOCK
            _show_bytes(text, space, address, part, f"{name}_bytes_{first * _BLOCK}")
    else:
        raise CannotSetUpError(f"it writes {tile.type.text}")


def _show_bytes(text: KernelText, space: str, address: int, where: Array, name: str) -> None:
    """Only a matrix product leads from these memories to GM. With the identity it keeps bytes."""
    where = np.pad(where, ((0, -len(where) % _BLOCK), (0, 0)))
    if space == "l0b":
        where = where.T
        left = text.identity("left", _BLOCK, _BYTE)
        right = text.plain_tile("right", address, where.shape, _BYTE)
    else:
        right = text.identity("right", _BLOCK, _BYTE)
        left = text.plain_tile("left", address if space == "l0a" else 0, where.shape, _BYTE)
        if space == "l1":
            text.move(text.plain_tile("mat", address, where.shape, _BYTE), left)
    product = text.plain_tile("acc", 0, where.shape, _SUM)
    text.multiply(left, right, product)
    text.store(product, Out(name, where.shape, _SUM, where=where))


def _as_stored(tile: Tile, values: Array) -> Array:
    """In the order of memory, as rows of a type that any transfer takes."""
    size = tile.dtype.itemsize
    places = (addresses_of(tile) - tile.address) // size
    if places.max() >= values.size or tile.nbytes % _BLOCK:
        raise CannotSetUpError(f"{tile.type.text} has gaps")
    stored = np.empty(values.size, values.dtype)
    stored[places] = values
    row = {"nd": tile.shape[1], "dn": tile.shape[0]}.get(tile.layout, _BLOCK // size)
    dtype: DType = tile.dtype if tile.dtype.name in ELEMENTS else _BYTE
    return stored.reshape(-1, row).view(dtype)
