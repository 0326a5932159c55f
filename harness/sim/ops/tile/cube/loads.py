"""Between GM and L1: loads, gathers and stores. Also filling a tile in L1."""

import math

from harness.results import Kind
from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Data, Scalar, as_lane
from harness.sim.ops.tile.cube.fractals import (
    BLOCK_BYTES,
    ROWS,
    padded,
    per_block,
    refuse_convolution_view,
    refuse_fp4,
    round_up,
)
from harness.sim.ops.tile.regions import fill, pad_value, read, write
from harness.sim.ops.tile.steps import on
from harness.sim.ops.tile.tiles import Tile, View, between
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BYTE = UNSIGNED[1]


@tile_op(
    "pto.tload",
    pipe="MTE2",
    when=between("gm", "l1"),
    variants="into L1: ND or DN to NZ, DN to ZN, ND, DN, NZ, MX scales",
)
def tload(op: Op) -> Run:
    refuse_fp4(op)
    refuse_convolution_view(op)
    if len(op.inputs) > 2:
        raise UnsupportedError("into L1 with padding operands or an offset")

    def run(core: Core, src: View, dst: Tile, *absent: None) -> None:
        load_into_l1(core, src, op.attributes.get("layout", src.layout), dst)

    return run


def load_into_l1(core: Core, view: View, layout: str, tile: Tile) -> None:
    view, pair = view.five_axes(), (layout, tile.layout)
    if 0 in tile.valid or 0 in view.shape:
        return
    core.align(tile.pointer)
    if tile.shape[0] == 1 and layout in ("nd", "mx_a_zz"):
        _load_vector(core, view, tile)
    elif tile.shape[1] == 1 and pair == ("dn", "dn"):
        _load_vector(core, _turned_view(view), _turned_tile(tile))
    elif pair in (("nd", "nz"), ("dn", "nz")):
        _load_fractals(core, view, tile, by_columns=layout == "dn")
    elif pair == ("dn", "zn"):
        _load_fractals(core, _turned_view(view), _turned_tile(tile), by_columns=False)
    elif pair in (("mx_a_zz", "zz"), ("mx_b_nn", "nn")):
        _load_scales(core, view, tile)
    elif layout == tile.layout:
        _load_unchanged(core, view, tile)
    else:
        raise UnsupportedError(f"from {layout.upper()} into a {pair[1].upper()} tile in L1")


def _turned_view(view: View) -> View:
    """DN is the transpose's ND."""
    order = (0, 1, 2, 4, 3)
    return view._replace(
        shape=tuple(view.shape[axis] for axis in order),
        strides=tuple(view.strides[axis] for axis in order),
    )


def _turned_tile(tile: Tile) -> Tile:
    layout = {"zn": "nz", "dn": "nd"}[tile.layout]
    return tile.seen_as(shape=tile.shape[::-1], valid=tile.valid[::-1], layout=layout)


def _columns(core: Core, view: View, tile: Tile) -> int:
    """a3 takes them from the view, and a5 from the tile."""
    return view.shape[4] if core.target.name == "a3" else tile.valid[1]


def _whole_blocks(data: Data, tile: Tile, lane: Data | None = None) -> Data:
    rows, cols = data.values.shape[-2:]
    return padded(data, (rows, round_up(cols, per_block(tile))), lane)


def _load_vector(core: Core, view: View, tile: Tile) -> None:
    """One row has the same order in every layout."""
    row = core.memory.read(view.pointer, tile.dtype, (1, _columns(core, view, tile)))
    lane = None if core.target.name == "a3" else pad_value(tile.type)
    write(core, tile.seen_as(layout="nd"), _whole_blocks(row, tile, lane))


def _load_fractals(core: Core, view: View, tile: Tile, *, by_columns: bool) -> None:
    """Zeros fill the last block of each row. The rows below stay as they were."""
    if math.prod(view.shape[:3]) != 1:
        raise UnsupportedError("into fractals, from a view with more than two axes")
    shape, size = (view.shape[3], _columns(core, view, tile)), tile.dtype.itemsize
    if core.target.name == "a3" and shape[0] > 1:
        core.field("row stride in elements", view.strides[3], 16)
    strides = (size, view.byte_strides[4]) if by_columns else (view.byte_strides[3], size)
    matrix = core.memory.read(view.pointer, tile.dtype, shape, strides)
    write(core, tile, _whole_blocks(matrix, tile))


def _load_scales(core: Core, view: View, tile: Tile) -> None:
    """GM holds them in the tile's order, with no gaps: 16 rows of a, or columns of b, at a time."""
    if math.prod(view.shape[:3]) != 1:
        raise UnsupportedError("of MX scales from a view with more than two axes")
    lines, scales, pitch = view.shape[3], view.shape[4], tile.shape[1]
    if tile.layout == "nn":
        lines, scales, pitch = view.shape[4], view.shape[3], tile.shape[0]
    shape = round_up(lines, ROWS) // ROWS, round_up(scales, 2) * ROWS
    core.memory.write(tile.pointer, core.memory.read(view.pointer, _BYTE, shape), (pitch * ROWS, 1))


def _bursts(core: Core, view: View, tile: Tile) -> tuple[tuple[int, ...], tuple[int, ...], Tile]:
    """For a tile that GM holds in the same layout: the shape and byte strides of its bursts there,
    and the tile with one burst in each row."""
    if tile.layout == "dn":
        view, tile = _turned_view(view), _turned_tile(tile)
    if tile.layout == "nd":
        axes, length = 4, tile.valid[1]
    elif tile.layout == "nz":
        axes, length = 2, tile.valid[0] * per_block(tile)
        strips = tile.shape[1] // per_block(tile), tile.shape[0] * per_block(tile)
        tile = tile.seen_as(shape=strips, valid=strips, layout="nd")
    else:
        raise UnsupportedError(f"of a {tile.layout.upper()} tile in L1")
    size, strides = tile.dtype.itemsize, view.byte_strides[:axes]
    if core.target.name == "a3":
        _check_blocks(core, view.shape[axes - 1], length * size, strides[-1])
    return (*view.shape[:axes], length), (*strides, size), tile


def _check_blocks(core: Core, bursts: int, length: int, stride: int) -> None:
    """a3 counts lengths and gaps between GM and L1 in blocks, and drops any remainder."""
    gap = stride - length if bursts > 1 else 0
    if length % BLOCK_BYTES or gap % BLOCK_BYTES:
        message = f"moves rows of {length} bytes that lie {stride} bytes apart in GM"
        hint = "between GM and L1, a3 needs both to be multiples of 32 bytes; or load into NZ"
        raise FaultError(Kind.MISALIGNED, message, hint)
    core.field("number of bursts", bursts, 12)
    core.field("gap between bursts in blocks", gap // BLOCK_BYTES, 16)


def _load_unchanged(core: Core, view: View, tile: Tile) -> None:
    shape, strides, rows = _bursts(core, view, tile)
    data = core.memory.read(view.pointer, tile.dtype, shape, strides)
    data = data.reshape(len(shape), -1, shape[-1])
    write(core, rows, _whole_blocks(data, tile, pad_value(tile.type)))


@tile_op("pto.tstore", pipe="MTE3", when=between("l1", "gm"), variants="from L1: ND, DN, NZ")
def tstore(op: Op) -> Run:
    refuse_convolution_view(op)
    if op.arch != "a3":
        raise UnsupportedError(f"from L1 on {op.arch}")
    if len(op.inputs) > 2 or op.attributes.get("atomicType", "atomic_none") != "atomic_none":
        raise UnsupportedError("from L1 that is atomic or quantised")

    def run(core: Core, src: Tile, dst: View, *absent: None) -> None:
        if 0 in src.valid or 0 in dst.shape:
            return
        core.align(src.pointer)
        shape, strides, rows = _bursts(core, dst.five_axes(), src)
        data = read(core, rows, (math.prod(shape[:-1]), shape[-1]))
        core.memory.write(dst.pointer, data.reshape(2, *shape), strides)

    return run


@tile_op(
    "pto.mgather", pipe="MTE2", when=between("gm", "l1"), batch=False, variants="rows, into L1"
)
def mgather(op: Op) -> list[Step]:
    """The scalar pipe reads the indices from GM, and issues a load for each row."""
    refuse_fp4(op)
    if op.attributes["coalesce"] != "row":
        raise UnsupportedError("of single elements into L1")
    outside = op.attributes.get("gatherOob", "undefined")

    def load(core: Core, table: View, rows: list[int | None], dst: Tile) -> None:
        if outside == "zero":
            fill(core, dst, as_lane(0, UNSIGNED[dst.dtype.itemsize]), dst.shape)
        for number, row in enumerate(rows):
            if row is not None:
                source = table.pointer + row * table.byte_strides[3]
                data = core.memory.read(source, dst.dtype, (1, dst.valid[1]))
                write(core, dst, _whole_blocks(data, dst), (number, 0))

    def run(core: Core, table: View, index: View, dst: Tile, scratch: None) -> None:
        table, found = table.five_axes(), core.memory.read(index.pointer, UNSIGNED[4], dst.valid[0])
        core.reporter.require_defined(found.origins, "the address")
        count = math.prod(table.shape[:4])
        rows = [_row_of(each, count, outside) for each in found.values.tolist()]
        core.issue("MTE2", op, load, table, rows, dst)

    return [on("", run)]


def _row_of(index: int, count: int, outside: str) -> int | None:
    if index < count or outside == "undefined":
        return index
    return {"clamp": count - 1, "wrap": index % count, "zero": None}[outside]


def _into_l1(op: Op) -> bool:
    target = op.operand("dst")
    return target is not None and (target.kind, target.space) == ("tile", "l1")


@tile_op("pto.texpands", pipe="MTE2", when=_into_l1, varying=("scalar",), variants="in L1")
def texpands(op: Op) -> Run:
    """Fills the whole tile, whatever its valid shape."""
    refuse_fp4(op)

    def run(core: Core, scalar: Scalar, dst: Tile) -> None:
        core.align(dst.pointer)
        fill(core, dst.seen_as(layout="nd"), as_lane(scalar, dst.dtype), dst.shape)

    return run


@tile_op("pto.tfillpad", pipe="MTE2", when=_into_l1, variants="NZ in L1, in place, with zeros")
def tfillpad(op: Op) -> Run:
    """Leaves the rest of each row's last block, which the load has filled."""
    refuse_fp4(op)
    held = op.operands[1]
    if held.layout != "nz" or held.pad not in ("null", "zero") or held.compact > 1:
        raise UnsupportedError("in L1, other than with zeros in an NZ tile")
    if op.attributes.get("padValue", "zero") not in ("null", "zero"):
        raise UnsupportedError("in L1 with a padValue")

    def run(core: Core, src: Tile, dst: Tile) -> None:
        if src.address != dst.address:
            raise UnsupportedError("from one tile in L1 to another")
        zero = as_lane(0, UNSIGNED[dst.dtype.itemsize])
        rows, cols = dst.valid[0], round_up(dst.valid[1], per_block(dst))
        fill(core, dst, zero, (dst.shape[0] - rows, cols), (rows, 0))
        fill(core, dst, zero, (dst.shape[0], dst.shape[1] - cols), (0, cols))

    return run
