"""Convolution tiles in L1: a feature map [N, C1, H, W, C0], or weights in the order of L0B."""

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, as_lane, move, select
from harness.sim.ops.tile.cube.fractals import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    ROWS,
    operand_as_the_cube_reads_it,
    padded,
    per_block,
    round_up,
)
from harness.sim.ops.tile.cube.operands import check_corner, corner
from harness.sim.ops.tile.regions import read, undefined, write
from harness.sim.ops.tile.tiles import Pair, Tile, View, tile_at
from harness.sim.unsupported import UnsupportedError

# The register that each of these ops sets. `timg2col` sets all three in an automatic mode.
_REGISTERS = {
    "pto.set_fmatrix": "fmatrix",
    "pto.set_img2col_rpt": "repeat",
    "pto.set_img2col_padding": "padding",
}


class ConvTile(NamedTuple):
    pointer: Pointer
    shape: tuple[int, ...]
    config: dict[str, str]


def _has_conv_tile(op: Op) -> bool:
    return any(each.kind == "conv" for each in (*op.operands, *op.results))


@tile_op("pto.alloc_tile", when=_has_conv_tile, variants="for convolution: NC1HWC0, FRACTAL_Z")
def alloc_tile(op: Op) -> Run:
    held = op.results[0]
    if held.layout not in ("nc1hwc0", "fractal_z") or held.valid != held.shape:
        raise UnsupportedError(f"of {held.text}")
    shape = tuple(extent or 0 for extent in held.shape)
    # The bindings give this attribute only as text.
    config = dict(re.findall(r"(\w+)=([^,> ]+)", op.attributes.get("config", "")))
    return lambda core, address, *valid: ConvTile(core.pointer("l1", address or 0), shape, config)


@tile_op("pto.tload", pipe="MTE2", when=_has_conv_tile, variants="into a convolution tile")
def tload(op: Op) -> Run:
    source, target = op.operands[:2]
    if len(op.inputs) > 2 or f"conv_layout<{target.layout}>" not in source.text:
        raise UnsupportedError(f"from {source.text} into {target.text}")

    def run(core: Core, src: View, dst: ConvTile, *absent: None) -> None:
        core.align(dst.pointer)
        strides = src.five_axes().byte_strides[-len(dst.shape) :]
        data = core.memory.read(src.pointer, src.dtype, dst.shape, strides)
        core.memory.write(dst.pointer, data.reshape(len(dst.shape), -1))

    return run


@tile_op("pto.textract", pipe="MTE1", when=_has_conv_tile, variants="FRACTAL_Z weights to L0B")
def textract(op: Op) -> Run:
    held = op.operands[0]

    def run(core: Core, src: ConvTile, row: int, col: int, dst: Tile, *absent: None) -> None:
        # The axes are [C1 * H * W, N / 16, 16, C0], or [C1, H, W, N, C0].
        columns = math.prod(src.shape[1:3]) if len(src.shape) == 4 else src.shape[3]
        shape = math.prod(src.shape) // columns, columns
        matrix = replace(held, layout="zn", shape=shape, valid=shape, fractal=FRACTAL_BYTES)
        at, dst = corner(core, row, col), operand_as_the_cube_reads_it(dst, dst.valid, op.arch)
        check_corner(at, dst.inner)
        core.align(dst.pointer, FRACTAL_BYTES)
        write(core, dst, read(core, tile_at(src.pointer, matrix), dst.shape, at))

    return run


def _register(op: Op, name: str) -> str:
    """There is a set A and a set B. On a3 that holds only for the feature map's shape."""
    side = op.attributes.get("fmatrixMode", "a_manual")[0]
    if op.arch == "a3" and name != "fmatrix":
        side = "a"
    return f"{name} {side}"


@tile_op(*_REGISTERS, pipe="MTE1", batch=False)
def set_register(op: Op) -> Run:
    def run(core: Core, src: ConvTile) -> None:
        core.registers[_register(op, _REGISTERS[op.name])] = src.config

    return run


def _setting(core: Core, op: Op, name: str) -> dict[str, str]:
    config: dict[str, str] | None = core.registers.get(_register(op, name))
    if config is None:
        setter = next(setter for setter, each in _REGISTERS.items() if each == name)
        message = f"needs what {setter} sets, which is not set or was overwritten"
        hint = "set it first, or use an automatic mode; on a3 most moves into L0 change the fmatrix"
        raise FaultError(Kind.UNINITIALISED_READ, message, hint)
    return config


@tile_op("pto.timg2col", pipe="MTE1", batch=False, variants="whole blocks of channels; one repeat")
def timg2col(op: Op) -> Run:
    """A row is one place of the filter. Its columns go through C1, the filter's H and W, and C0."""
    automatic = op.attributes.get("fmatrixMode", "").endswith("auto")

    def run(core: Core, dst: Tile, src: ConvTile, row: int | None, col: int | None) -> None:
        if automatic:
            core.registers.update({_register(op, each): src.config for each in _REGISTERS.values()})
        fmatrix, repeat, padding = (_setting(core, op, each) for each in _REGISTERS.values())
        if not (src.config and fmatrix and repeat and padding):
            raise UnsupportedError("with a tile that has no config")
        if repeat["repeat_time"] != "1" or src.config["transpose"] != "false":
            raise UnsupportedError("with repeats, or transposed")
        at, shape = corner(core, row or 0, col or 0), _whole_columns(dst)
        check_corner(at, (1, per_block(dst)))
        core.align(dst.pointer, FRACTAL_BYTES)
        if 0 in shape:
            return
        image = _padded_image(core, src, dst, fmatrix, padding["pad_value"])
        patches = _patches(image, src.config, at, shape)
        lane = undefined(core, dst.dtype.itemsize, "the rows below an image's patches", "")
        patches = padded(patches, (round_up(shape[0], ROWS), shape[1]), lane.view(dst.dtype))
        write(core, _target(dst, shape, repeat, op.arch), patches)

    return run


def _whole_columns(tile: Tile) -> Pair:
    return tile.valid[0], round_up(tile.valid[1], per_block(tile))


def _target(tile: Tile, shape: Pair, repeat: dict[str, str], arch: str) -> Tile:
    target = operand_as_the_cube_reads_it(tile, shape, arch)
    given = int(repeat["dst_stride"]) * ROWS, int(repeat["dst_mposition"])
    if arch == "a5" and given != (target.shape[0], 0):
        raise UnsupportedError("with a dst_stride or dst_mposition that leaves gaps or overlaps")
    return target


def _padded_image(core: Core, src: ConvTile, dst: Tile, fmatrix: dict[str, str], pad: str) -> Data:
    """[C1, H, W, C0]. The registers say what its shape is, and not the tile's type."""
    blocks, rest = divmod(int(src.config["channel_size"]) * dst.dtype.itemsize, BLOCK_BYTES)
    if rest or pad.startswith("0x"):
        raise UnsupportedError("with channels that end inside a block, or a pad that is not finite")
    shape = blocks, int(fmatrix["fmap_h"]), int(fmatrix["fmap_w"]), per_block(dst)
    left, right, top, bottom = map(int, fmatrix["pad_list"].split("x"))
    margins: Any = (0, 0), (top, bottom), (left, right), (0, 0)
    core.align(src.pointer)
    image = move(lambda a: np.pad(a, margins), core.memory.read(src.pointer, dst.dtype, shape))
    inside = Data(np.pad(np.ones(shape, bool), margins))
    filler = move(lambda a: a.reshape(1, 1, 1, 1), as_lane(float(pad), dst.dtype))
    return select(inside, image, filler)


def _patches(image: Data, config: dict[str, str], at: Pair, shape: Pair) -> Data:
    """Rows past the last place of the filter are left out."""
    blocks, height, width, lanes = image.values.shape
    tops, downs = _places(height, config, "h")
    lefts, acrosses = _places(width, config, "w")
    depth = blocks, len(downs), len(acrosses), lanes
    if at[1] + shape[1] > math.prod(depth):
        message = f"takes columns up to {at[1] + shape[1]}, but a patch has {math.prod(depth)}"
        raise FaultError(Kind.OUT_OF_BOUNDS, message, "check channel_size and the filter's size")
    rows = np.arange(len(tops) * len(lefts))[at[0] : at[0] + shape[0], None]
    top, left = np.divmod(rows, max(len(lefts), 1))
    block, down, across, lane = np.unravel_index(np.arange(at[1], at[1] + shape[1]), depth)
    return image[block, tops[top] + downs[down], lefts[left] + acrosses[across], lane]


def _places(extent: int, config: dict[str, str], axis: str) -> tuple[Array, Array]:
    """On one axis: where the filter starts, and its own offsets from there."""
    size, dilation, stride = (int(config[f"{n}_{axis}"]) for n in ("filter", "dilation", "stride"))
    if min(size, dilation, stride) < 1:
        raise UnsupportedError("with a filter size, dilation or stride of 0")
    return np.arange(0, extent - (size - 1) * dilation, stride), np.arange(size) * dilation
