"""Ops that describe tiles and views. They touch no data."""

from typing import cast

import numpy as np

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.layout import Shape, packed
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.runtime import defined
from harness.sim.machine.values import Scalar
from harness.sim.ops.tile.tiles import UNSET, Pair, Tile, View, rebind, valid_shape
from harness.sim.unsupported import UnsupportedError

_MOST_AXES = 5
_UNASSIGNED = Memory("a tile that has no address", "ub", np.empty(0, np.uint8), 0)


def _handle(op: Op) -> str:
    return f"descriptor {op.outputs[0].number}"


def _maker(op: Op) -> Run:
    """For an op whose result is a new tile: `(core, pointer, valid rows, valid columns)`."""
    held, handle = op.results[0], _handle(op)
    if held.kind != "tile":
        raise UnsupportedError(f"of {held.text}")
    dtype, layout, shape = held.dtype, held.layout, cast("Pair", held.shape)

    def make(core: Core, pointer: Pointer, rows: int | None, cols: int | None) -> Tile:
        core.registers.pop(handle, None)  # what an earlier iteration did to its own tile
        valid = valid_shape(
            held, shape[0] if rows is None else rows, shape[1] if cols is None else cols
        )
        return Tile(held, dtype, layout, pointer.memory, pointer.address, shape, valid, handle)

    return make


@tile_op("pto.alloc_tile", when=lambda op: op.results[0].kind != "conv")
def alloc_tile(op: Op) -> Run:
    """ptoas has turned subviews and the slots of a multi-slot buffer into such ops too."""
    make, space = _maker(op), op.results[0].space

    def run(core: Core, address: int | None, rows: int | None, cols: int | None) -> Tile:
        if address is None:  # ptoas places no tile that nothing uses
            return cast("Tile", make(core, Pointer(_UNASSIGNED, 0), rows, cols))
        return cast("Tile", make(core, core.pointer(space, address), rows, cols))

    return run


@tile_op("pto.declare_tile")
def declare_tile(op: Op) -> Run:
    make = _maker(op)
    return lambda core: make(core, Pointer(_UNASSIGNED, 0), None, None)


@tile_op("pto.tassign")
def tassign(op: Op) -> Run:
    if op.operands[0].kind != "tile":
        raise UnsupportedError(f"of {op.operands[0].text}")

    def run(core: Core, tile: Tile, address: int) -> Tile:
        memory = core.pointer(tile.type.space, address).memory
        rebind(core, tile._replace(memory=memory, address=address))
        return tile

    return run


@tile_op("pto.treshape", "pto.bitcast", "pto.copy_tile_descriptor")
def alias(op: Op) -> Run:
    make = _maker(op)
    if op.name != "pto.copy_tile_descriptor" and op.inherited("pto.backend") == "emitc":
        # The C++ declares the new tile, and sets only its address.
        return lambda core, tile: make(core, tile.pointer, UNSET, UNSET)
    if op.name == "pto.treshape":
        return lambda core, tile: make(core, tile.pointer, None, None)
    return lambda core, tile: make(core, tile.pointer, *tile.valid)


@tile_op("pto.subview")
def subview(op: Op) -> Run:
    """Of a tile whose address ptoas cannot follow. It keeps the strides of its parent."""
    make = _maker(op)

    def run(core: Core, parent: Tile, at: Pair, rows: int | None, cols: int | None) -> Tile:
        tile: Tile = make(core, parent.pointer + parent.offset(*at), rows, cols)
        return tile._replace(shape=parent.shape)

    return run


@tile_op("pto.set_validshape")
def set_validshape(op: Op) -> Run:
    return lambda core, tile, rows, cols: rebind(core, tile._replace(valid=(rows, cols)))


@tile_op("pto.get_validshape")
def get_validshape(op: Op) -> Run:
    return lambda core, tile: tile.valid


@tile_op("pto.tile_valid_rows", "pto.tile_valid_cols")
def valid_extent(op: Op) -> Run:
    axis = int(op.name.endswith("cols"))
    return lambda core, tile: tile.valid[axis]


@tile_op("pto.tile_buf_addr", "pto.tensor_view_addr")
def address_of(op: Op) -> Run:
    if op.results[0].kind != "ptr" or op.operands[0].kind not in ("tile", "view"):
        raise UnsupportedError(f"from {op.operands[0].text} to {op.results[0].text}")
    return lambda core, described: described.pointer


@tile_op("pto.make_tensor_view")
def make_tensor_view(op: Op) -> Run:
    held, layout = op.results[0], op.attributes.get("layout", "nd")
    if not 0 < len(held.shape) <= _MOST_AXES or op.operands[0].space != "gm":
        raise UnsupportedError(f"of {held.text} at a {op.operands[0].text}")

    def run(core: Core, pointer: Pointer, shape: Shape, strides: Shape) -> View:
        return View(held, pointer.memory, pointer.address, shape, strides, layout)

    return run


@tile_op("pto.partition_view", varying=("offsets",))
def partition_view(op: Op) -> Run:
    held, size = op.results[0], op.results[0].size
    if len(held.shape) != len(op.operands[0].shape):
        raise UnsupportedError("that changes the number of axes")

    def run(core: Core, view: View, offsets: tuple[Scalar, ...], sizes: Shape) -> View:
        address = view.address
        for offset, stride in zip(offsets, view.strides, strict=True):
            address = address + defined(core, op, "the address", offset) * (stride * size)
        return View(held, view.memory, address, sizes, view.strides, view.layout)

    return run


@tile_op("pto.get_tensor_view_dim")
def view_extent(op: Op) -> Run:
    return lambda core, view, axis: view.shape[axis]


@tile_op("pto.get_tensor_view_stride")
def view_stride(op: Op) -> Run:
    return lambda core, view, axis: view.strides[axis]


@tile_op("pto.declare_global")
def declare_global(op: Op) -> Run:
    """An entry of a pipe between cores gives it its address."""
    held, handle = op.results[0], _handle(op)
    if held.kind != "view" or None in held.shape:
        raise UnsupportedError(f"of {held.text}")
    shape = cast("Shape", held.shape)
    strides = op.attributes.get("__pto.globaltensor_strides") or packed(shape, 1)
    view = View(held, Memory.nowhere(), 0, shape, strides, handle=handle)

    def run(core: Core) -> View:
        core.registers.pop(handle, None)
        return view

    return run
