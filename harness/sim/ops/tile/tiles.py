"""Tiles and views at run time, and which definition of an op their memories select."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, cast

from harness.results import Kind
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.values import Scalar
from harness.sim.types import DType, Type

Pair = tuple[int, int]  # rows and columns
UNSET = -(1 << 63)  # a valid extent that nothing has given

_FRACTAL_ROWS = 16
_FRACTAL_ROW_BYTES = 32
_ACCUMULATOR_FRACTAL, _SCALE_FRACTAL = 1024, 32  # bytes
_VIEW_AXES = 5


class Axis(NamedTuple):
    """Where the rows of a tile are, or its columns. Strides are in bytes."""

    group: int  # how many are in one fractal; 1 if all are evenly spaced
    group_stride: int
    stride: int  # inside a fractal

    def offset(self, index: int) -> int:
        groups, rest = divmod(index, self.group)
        return groups * self.group_stride + rest * self.stride


class Tile(NamedTuple):
    """What pto-isa knows of a tile. A kernel can change it, so `rebind` keeps the latest."""

    type: Type
    dtype: DType
    layout: str
    memory: Memory
    address: int
    shape: Pair
    valid: Pair
    handle: str = ""  # the register that holds its latest state, if that has changed

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.memory, self.address)

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    @property
    def inner(self) -> Pair:
        return _inner(self.layout, self.type.fractal, self.dtype.itemsize)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return _axes(self.layout, self.type.fractal, self.dtype.itemsize, self.shape)

    def offset(self, row: int, col: int) -> int:
        rows, cols = self.axes
        return rows.offset(row) + cols.offset(col)

    def seen_as(
        self,
        dtype: DType | None = None,
        shape: Pair | None = None,
        layout: str | None = None,
        valid: Pair | None = None,
    ) -> "Tile":
        """The same address, read in another way."""
        dtype = self.dtype if dtype is None else dtype
        layout, shape, valid = layout or self.layout, shape or self.shape, valid or self.valid
        return Tile(self.type, dtype, layout, self.memory, self.address, shape, valid)

    # Translated code passes each operand through one of the next two.

    def latest(self, core: Core) -> "Tile":
        tile: Tile = core.registers.get(self.handle, self)
        return tile

    def checked(self, core: Core, op: Op, aligned: bool) -> "Tile":
        """For an op that touches its data. Until then a tile may have any valid shape."""
        tile: Tile = core.registers.get(self.handle, self)
        (rows, cols), (most_rows, most_cols) = tile.valid, tile.shape
        if not (0 <= rows <= most_rows and 0 <= cols <= most_cols):
            core.work.op = op
            _refuse_valid_shape(core, tile)
        if aligned and tile.address % core.target.block_bytes:
            core.work.op = op
            core.align(tile.pointer)
        return tile


class View(NamedTuple):
    """A part of a tensor in GM."""

    type: Type
    memory: Memory
    address: Scalar  # an array in a batch
    shape: Shape
    strides: Shape  # in elements
    layout: str = "nd"
    handle: str = ""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.memory, self.address)

    @property
    def byte_strides(self) -> Shape:
        size = self.type.size
        return tuple(stride * size for stride in self.strides)

    def five_axes(self) -> "View":
        """As pto-isa gets it, with axes of length 1 in front."""
        added = _VIEW_AXES - len(self.shape)
        if not added:
            return self
        outermost = self.shape[0] * self.strides[0]
        return self._replace(
            shape=(1,) * added + self.shape, strides=(outermost,) * added + self.strides
        )

    def latest(self, core: Core) -> "View":
        view: View = core.registers.get(self.handle, self)
        return view

    def checked(self, core: Core, op: Op, aligned: bool) -> "View":
        view: View = core.registers.get(self.handle, self)
        if min(view.shape) < 0:
            core.work.op = op
            for axis, extent in enumerate(view.shape):
                core.field(f"extent on axis {axis} of its view", extent, 64)
        return view


def tile_at(pointer: Pointer, held: Type, valid: Pair | None = None, handle: str = "") -> Tile:
    """Without `valid`, an extent that the type leaves open is the whole axis."""
    shape = cast("Pair", held.shape)
    valid = valid or valid_shape(held, *shape)
    return Tile(
        held, held.dtype, held.layout, pointer.memory, pointer.address, shape, valid, handle
    )


def valid_shape(held: Type, rows: int, cols: int) -> Pair:
    """An extent in the type wins over one that is given at run time."""
    fixed_rows, fixed_cols = held.valid
    if fixed_rows is not None:
        rows = fixed_rows
    if fixed_cols is not None:
        cols = fixed_cols
    return rows, cols


def rebind(core: Core, changed: Tile | View) -> None:
    """Later ops see the change. Those that are issued already do not.

    It is kept in the registers, because a batch that is dropped must leave no trace.
    """
    assert changed.handle
    core.registers[changed.handle] = changed


def _refuse_valid_shape(core: Core, tile: Tile) -> None:
    for axis, (valid, extent) in enumerate(zip(tile.valid, tile.shape, strict=True)):
        if valid == UNSET:
            raise FaultError(
                Kind.UNINITIALISED_READ,
                f"uses a tile whose valid extent on axis {axis} was never set",
                "a reshape or bitcast does not pass on a `?` of the valid shape: set it afterwards",
            )
        core.field(f"valid extent on axis {axis}", valid, 64)
        if valid > extent:
            raise FaultError(
                Kind.OUT_OF_BOUNDS,
                f"uses a tile of {tile.shape[0]}x{tile.shape[1]}: on axis {axis} the valid extent "
                f"is {valid}, but the tile's extent is {extent}",
                f"make the tile larger, or work in steps of at most {extent} on that axis",
            )


def _inner(layout: str, fractal: int, size: int) -> Pair:
    if layout in ("nd", "dn"):
        return 1, 1
    width = _FRACTAL_ROW_BYTES // size
    if fractal == _ACCUMULATOR_FRACTAL:
        width = _FRACTAL_ROWS
    elif fractal == _SCALE_FRACTAL:
        width = _SCALE_FRACTAL // _FRACTAL_ROWS
    if layout[1] == "z":
        return _FRACTAL_ROWS, width
    return width, _FRACTAL_ROWS


@lru_cache(maxsize=1024)
def _axes(layout: str, fractal: int, size: int, shape: Pair) -> tuple[Axis, Axis]:
    """A fractal layout names the order of the fractals, then the order inside one.

    "z" is row by row, and "n" is column by column.
    """
    (rows, cols), (height, width) = shape, _inner(layout, fractal, size)
    if layout == "nd" or layout[0] == "z":
        between = cols * height, height * width
    else:
        between = height * width, rows * width
    inside = (width, 1) if layout[1] == "z" else (1, height)
    return (
        _axis(height, between[0] * size, inside[0] * size),
        _axis(width, between[1] * size, inside[1] * size),
    )


def _axis(group: int, group_stride: int, stride: int) -> Axis:
    if group_stride == group * stride:
        return Axis(1, stride, stride)
    return Axis(group, group_stride, stride)


def in_ub(op: Op) -> bool:
    return all(each.space == "ub" for each in op.operands if each.kind in ("tile", "conv"))


def outside_ub(op: Op) -> bool:
    return not in_ub(op)


def between(source: str, *targets: str) -> Callable[[Op], bool]:
    """For ops whose first tile or view is in `source`, and whose `dst` is in one of `targets`."""

    def holds(op: Op) -> bool:
        first = next(each for each in op.operands if each.kind in ("tile", "view"))
        last = op.operand("dst")
        if last is None or last.kind == "conv":
            return False
        return first.space == source and last.space in targets

    return holds
