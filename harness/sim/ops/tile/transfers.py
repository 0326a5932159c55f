"""Tiles between GM and UB.

pto-isa takes the number of bursts from the view, and the length of a burst from the valid shape.
It checks that the two agree only in a debug build.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape, packed
from harness.sim.machine.values import Data, move
from harness.sim.ops.tile.regions import pad_value, spoil, undefined
from harness.sim.ops.tile.tiles import Pair, Tile, View, in_ub
from harness.sim.types import Type
from harness.sim.unsupported import UnsupportedError

_TAIL_HINT = (
    "a load writes whole 32-byte blocks: give the tile a pad value, or keep the tail out with the "
    "valid shape"
)
_AGREE_HINT = "give the view the tile's valid shape"
ATOMICS = {"atomic_none": None, "atomic_add": np.add}


class _Bursts(NamedTuple):
    """Strides are in bytes. The last axis is the elements of one burst."""

    shape: Shape
    gm: Shape
    ub: Shape


@tile_op("pto.tload", pipe="MTE2", when=in_ub, variants="into UB: ND, DN, NZ")
def tload(op: Op) -> Run:
    held = op.operands[1]
    _refuse_variants(op, held, "pad_mode", "init_out_buffer")
    pad = None
    if held.pad != "null" and held.layout != "nz":
        if op.arch == "a3" and held.size == 8 and held.pad != "zero":  # its register has 32 bits
            raise UnsupportedError(f"with the pad {held.pad} of {held.element}")
        pad = pad_value(held)

    def run(core: Core, view: View, tile: Tile, *_: None) -> None:
        bursts = _bursts(core, view, tile)
        if 0 in bursts.shape:
            return
        data = core.memory.read(view.pointer, tile.dtype, bursts.shape, bursts.gm)
        strides = bursts.ub
        if len(strides) > 1 and strides[-2] % core.target.block_bytes:  # rows with no gap
            data, strides = data.reshape(len(strides), -1), strides[-1:]
        core.memory.write(tile.pointer, _whole_blocks(core, data, pad), strides)

    return run


@tile_op("pto.tstore", pipe="MTE3", when=in_ub, variants="from UB: ND, DN, NZ; atomic add")
def tstore(op: Op) -> Run:
    _refuse_variants(op, op.operands[0])
    mode = op.attributes.get("atomicType", "atomic_none")
    if mode not in ATOMICS:
        raise UnsupportedError(f"with {mode}")
    dtype = op.operands[1].dtype

    def run(core: Core, tile: Tile, view: View, *_: None) -> None:
        bursts = _bursts(core, view, tile)
        data = core.memory.read(tile.pointer, dtype, bursts.shape, bursts.ub)
        core.memory.write(view.pointer, data, bursts.gm, atomic=ATOMICS[mode])

    return run


@tile_op("pto.tprefetch", pipe="MTE2", when=in_ub, variants="into UB")
def tprefetch(op: Op) -> Run:
    """It loads the view piece by piece, only to have it in the L2 cache."""

    def run(core: Core, view: View, tile: Tile) -> None:
        core.memory.read(view.pointer, view.dtype, view.shape, view.byte_strides)
        spoil(core, tile, "the scratch tile")

    return run


def _refuse_variants(op: Op, tile: Type, *attributes: str) -> None:
    given = [name for name, value in list(op.named.items())[2:] if value is not None]
    given += [name for name in attributes if op.attributes.get(name)]
    if given:
        raise UnsupportedError(f"with {given[0]}")
    source, target = op.operands[:2]
    if {source.kind, target.kind} != {"tile", "view"} or source.size != target.size:
        raise UnsupportedError(f"from {source.text} to {target.text}")
    layout = op.attributes.get("layout", tile.layout)
    # With one row or one column, the two orders are the same.
    same = layout == tile.layout or (1 in tile.shape and {layout, tile.layout} == {"nd", "dn"})
    if not same or tile.layout not in ("nd", "dn", "nz"):
        raise UnsupportedError(f"between a view in {layout} and a tile in {tile.layout}")


def _whole_blocks(core: Core, data: Data, pad: Data | None) -> Data:
    size = data.values.itemsize
    count = -data.values.shape[-1] % (core.target.block_bytes // size)
    if not count:
        return data
    if pad is None:
        pad = undefined(core, size, "the rounded tail of a burst", _TAIL_HINT)
    shape = (*data.values.shape[:-1], count)
    tail = move(lambda lane: np.broadcast_to(lane, shape), pad.view(data.values.dtype))
    return move(lambda *parts: np.concatenate(parts, axis=-1), data, tail)


def _bursts(core: Core, view: View, tile: Tile) -> _Bursts:
    if len(view.shape) != 5:
        view = view.five_axes()
    size, shape, strides = tile.dtype.itemsize, view.shape, view.strides
    if tile.layout == "nz":
        return _fractal_bursts(core, view, tile)
    along, across = 1, 0  # the axis of the tile that a burst follows, and the other
    if tile.layout == "dn":
        along, across = 0, 1
        shape, strides = _swap_last(shape), _swap_last(strides)
    length, pitch, count = tile.valid[along], tile.shape[along], prod(shape[:-1])
    if count and length:
        _check_fits(tile, across, count)
        if core.target.bursts_have_gaps:
            strides = _strides_by_gap(core, tile, along, shape, strides)
        if count > 1 and length != pitch and pitch * size % core.target.block_bytes:
            message = f"steps {pitch * size} bytes from row to row in UB, which is no whole block"
            raise FaultError(Kind.MISALIGNED, message, "pad the tile's rows to 32 bytes", "UB")
    return _plan(shape[:-1], strides[:-1], length, pitch, size)


def _fractal_bursts(core: Core, view: View, tile: Tile) -> _Bursts:
    """The view is [groups, columns of fractals, rows of fractals, 16, elements in a block]."""
    width = tile.inner[1]
    if view.shape[3:] != tile.inner:
        raise UnsupportedError(f"of an NZ view whose last axes are not {tile.inner}")
    _check_fits(tile, 1, view.shape[0] * view.shape[1] * width)
    if core.target.bursts_have_gaps:
        core.field("number of bursts", view.shape[1], core.target.burst_count_bits)
    length, pitch = tile.valid[0] * width, tile.shape[0] * width
    return _plan(view.shape[:2], view.strides[:2], length, pitch, tile.dtype.itemsize)


def _swap_last(axes: Shape) -> Shape:
    return (*axes[:-2], axes[-1], axes[-2])


def _check_fits(tile: Tile, axis: int, extent: int) -> None:
    if extent > tile.shape[axis]:
        raise FaultError(
            Kind.OUT_OF_BOUNDS,
            f"uses a tile of {_text(tile.shape)}: on axis {axis} the view's extent is {extent}, "
            f"but the tile's extent is {tile.shape[axis]}",
            _AGREE_HINT,
        )


def _strides_by_gap(core: Core, tile: Tile, along: int, shape: Shape, strides: Shape) -> Shape:
    """The instruction takes the gap after a burst, and pto-isa computes that from the view."""
    (count, extent), length = shape[-2:], tile.valid[along]
    core.field("number of bursts", count, core.target.burst_count_bits)
    if count == 1:
        return strides
    gap = strides[-2] - extent
    if gap < 0:
        message = f"steps {strides[-2]} elements from burst to burst in GM, but each has {extent}"
        hint = "on this core bursts cannot overlap or repeat: load once, and expand in UB"
        raise FaultError(Kind.BAD_FIELD, message, hint)
    core.field("gap in GM", gap * tile.dtype.itemsize, 32)
    if extent != length and tile.valid[1 - along] > 1:
        message = (
            f"uses a tile of {_text(tile.shape)}: on axis {along} the valid extent is {length}, "
            f"but the view's extent is {extent}, so bursts after the first miss their place in GM"
        )
        core.reporter.report(Kind.BAD_FIELD, message, _AGREE_HINT, tile.memory)
    return (*strides[:-2], length + gap, strides[-1])


@lru_cache(maxsize=1024)
def _plan(counts: Shape, strides: Shape, length: int, pitch: int, size: int) -> _Bursts:
    """A burst is contiguous in GM, whatever stride the view has on that axis."""
    in_tile = packed(counts, pitch * size)
    axes = [axis for axis in range(len(counts)) if counts[axis] != 1]
    return _Bursts(
        (*(counts[axis] for axis in axes), length),
        (*(strides[axis] * size for axis in axes), size),
        (*(in_tile[axis] for axis in axes), size),
    )


def _text(shape: Pair) -> str:
    return f"{shape[0]}x{shape[1]}"
