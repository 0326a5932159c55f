"""A tile op and its operands, as far as they show in the types of the C++."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.compiler.source import symbol
from harness.compiler.tile_extents import function_of

BLOCK = 32  # bytes
Extents = tuple[int | None, ...]  # None: known only at run time

# By the order of the fractals, and of the elements within one.
_LAYOUTS = {(0, 0): "ND", (1, 0): "DN", (1, 1): "NZ", (0, 2): "ZN", (0, 1): "ZZ", (1, 2): "NN"}


@dataclass(frozen=True, kw_only=True)
class TileOperand:
    """Two tiles are equal if they have one C++ type."""

    space: str  # "vec", "mat", "left", ...
    dtype: str
    size: int  # of an element, in bytes
    rows: int
    cols: int
    valid: Extents
    layout: str
    fractal: int
    pad: int
    compact: int

    @property
    def row_major(self) -> bool:
        return self.layout in ("ND", "ZN", "ZZ")

    @property
    def shape(self) -> str:
        return f"{self.rows}x{self.cols}"


@dataclass(frozen=True, kw_only=True)
class ViewOperand:
    dtype: str
    size: int
    shape: Extents  # always of five axes
    layout: str  # empty if the op does not say


class TypedOp:
    def __init__(self, op: Any, module: Any) -> None:
        self.name: str = op.name.removeprefix("pto.")
        self._op = op
        self._module = module  # the op lives only as long as its module does

    def __getitem__(self, name: str) -> TileOperand:
        return _tile(getattr(self._op.opview, name).type)

    def has(self, name: str) -> bool:
        return getattr(self._op.opview, name, None) is not None

    @property
    def has_operands(self) -> bool:
        return len(self._op.operands) > 0

    def attribute(self, name: str) -> str:
        """As it is printed. Empty if the op has none."""
        attributes = self._op.attributes
        return str(attributes[name]) if name in attributes else ""

    def view(self, name: str) -> ViewOperand | None:
        """None for a memref, whose C++ type the IR does not show."""
        held = getattr(self._op.opview, name).type
        if not pto.PartitionTensorViewType.isinstance(held):
            return None
        view = pto.PartitionTensorViewType(held)
        layout = ""
        if "layout" in self._op.attributes:
            layout = pto.Layout(pto.LayoutAttr(self._op.attributes["layout"]).value).name
        return ViewOperand(
            dtype=_dtype(view.element_type),
            size=_size(view.element_type),
            shape=(1,) * (5 - view.rank) + _extents(view.shape),
            layout=layout,
        )

    @cached_property
    def tiles(self) -> list[TileOperand]:
        types = [operand.type for operand in self._op.operands]
        return [_tile(each) for each in types if pto.TileBufType.isinstance(each)]

    @property
    def function(self) -> str:
        return symbol(function_of(self._op))

    @property
    def text(self) -> str:
        return str(self._op)


@lru_cache(maxsize=256)
def _tile(held: Any) -> TileOperand:
    tile = pto.TileBufType(held)
    return TileOperand(
        space=pto.AddressSpace(pto.AddressSpaceAttr(tile.memory_space).value).name.lower(),
        dtype=_dtype(tile.element_type),
        size=_size(tile.element_type),
        rows=tile.shape[0],
        cols=tile.shape[-1],
        valid=_extents(tile.valid_shape),
        layout=_LAYOUTS[tile.blayout_value, tile.slayout_value],
        fractal=tile.s_fractal_size,
        pad=tile.pad_value,
        compact=tile.compact_mode,
    )


def _extents(shape: list[int]) -> Extents:
    return tuple(None if extent < 0 else extent for extent in shape)


def _dtype(element: Any) -> str:
    """In C++, si8 and i8 are one type."""
    return str(element).removeprefix("s")


def _size(element: Any) -> int:
    for kind in (ir.IntegerType, ir.FloatType):
        if kind.isinstance(element):
            return max(int(kind(element).width) // 8, 1)
    return 1  # PTO's own small floats
