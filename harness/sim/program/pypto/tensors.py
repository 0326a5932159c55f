"""The tensors of a leaf, and the tiles and views that PyPTO's tile ops cut from them."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

from harness.results import Kind
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape, packed
from harness.sim.machine.memory import Pointer
from harness.sim.ops.tile.tiles import Pair, Tile, View, tile_at
from harness.sim.types import DType, Type

AXES = 5
# By the name in C++.
ELEMENTS = {
    "float": "f32",
    "half": "f16",
    "bfloat16_t": "bf16",
    "bool": "ui8",
    "int": "i32",
    **{f"int{bits}_t": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": f"ui{bits}" for bits in (8, 16, 32, 64)},
}


@cache
def scalar_type(element: str) -> Type:
    bits = int(element.lstrip("bfiu"))
    return Type("int" if "i" in element else "float", element, element, bits)


def size_of(cpp_type: str) -> int:
    return scalar_type(ELEMENTS[cpp_type]).size


@cache
def _tile_type(
    element: str, space: str, shape: Pair, static: bool, layout: str, pad: str, compact: bool
) -> Type:
    return Type(
        "tile",
        f"{shape[0]}x{shape[1]}x{element} in {space.upper()}",
        element,
        scalar_type(element).bits,
        space=space,
        shape=shape,
        valid=shape if static else (None, None),
        layout=layout,
        fractal=1024 if space == "l0c" else 512,
        pad=pad,
        compact=int(compact),
    )


@cache
def _view_type(element: str) -> Type:
    bits = scalar_type(element).bits
    return Type("view", f"{element} in GM", element, bits, space="gm", shape=(None,) * AXES)


def tile(
    pointer: Pointer,
    element: str,
    shape: Pair,
    valid: Pair | None = None,
    layout: str = "nd",
    *,
    pad: str = "null",
    compact: bool = False,
) -> Tile:
    """Without `valid`, its type says that all of it is valid."""
    held = _tile_type(element, pointer.memory.space, shape, valid is None, layout, pad, compact)
    return tile_at(pointer, held, valid)


def line(pointer: Pointer, element: str, length: int) -> Tile:
    """One row. Its width does not matter to any op."""
    return tile(pointer, element, (1, length), (1, length))


def retyped(old: Tile, element: str) -> Tile:
    """The same bytes."""
    size, new_size = old.dtype.itemsize, scalar_type(element).size
    shape, valid = ((rows, cols * size // new_size) for rows, cols in (old.shape, old.valid))
    return tile(old.pointer, element, shape, valid)


def view(pointer: Pointer, element: str, shape: Shape, strides: Shape, layout: str = "nd") -> View:
    held = _view_type(element)
    return View(held, pointer.memory, pointer.address, shape, strides, layout).five_axes()


def five(extents: Shape, filler: int = 1) -> Shape:
    return (filler,) * (AXES - len(extents)) + extents


class Tensor(NamedTuple):
    """It has five axes. PyPTO adds axes of length 1 in front of its own `rank`."""

    cpp_type: str
    pointer: Pointer
    rank: int
    shape: Shape
    valid: Shape  # in GM, the same as `shape`
    strides: Shape  # in elements

    @property
    def element(self) -> str:
        return ELEMENTS[self.cpp_type]

    @property
    def dtype(self) -> DType:
        return scalar_type(self.element).dtype

    @property
    def space(self) -> str:
        return self.pointer.memory.space

    @property
    def matrix(self) -> Pair:
        """The shape of the last two axes."""
        return self.shape[3], self.shape[4]

    @property
    def valid_matrix(self) -> Pair:
        return self.valid[3], self.valid[4]

    def at(self, index: Shape) -> Pointer:
        """`index` is of the first axes."""
        return self.pointer + sum(map(mul, index, self.strides)) * self.dtype.itemsize

    def plane(self, index: Shape = (), layout: str = "nd") -> Tile:
        return tile(self.at(index), self.element, self.matrix, self.valid_matrix, layout)

    def row(self, index: Shape, length: int | None = None) -> Tile:
        if length is None:
            length = self.valid[4]
        return tile(self.at(index), self.element, (1, self.shape[4]), (1, length))

    def whole(self) -> Tile:
        """The first plane, with all of it valid."""
        return tile(self.pointer, self.element, self.matrix)

    def indices(self, axes: int) -> Iterator[Shape]:
        """Each valid index of so many first axes."""
        self.check_valid()
        return product(*map(range, self.valid[:axes]))

    def check_valid(self) -> None:
        for axis, (valid, extent) in enumerate(zip(self.valid, self.shape, strict=True)):
            if not 0 <= valid <= extent:
                message = (
                    f"uses a tile of {self.text(self.shape)}: on axis {axis - AXES + self.rank} "
                    f"the valid extent is {valid}, but the tile's extent is {extent}"
                )
                hint = f"keep the valid shape between 0 and {extent} on that axis"
                raise FaultError(Kind.OUT_OF_BOUNDS, message, hint)

    def text(self, extents: Shape) -> str:
        return "x".join(map(str, extents[-self.rank :]))

    def size_after(self, axis: int) -> int:
        """The elements in one step along an axis."""
        return prod(self.shape[axis + 1 :])


def local_tensor(cpp_type: str, pointer: Pointer, shape: Shape, valid: Shape) -> Tensor:
    strides = five(packed(shape, 1), 0)  # so one plane of `tmp` serves all planes of the others
    return Tensor(cpp_type, pointer, len(shape), five(shape), five(valid), strides)


def global_tensor(cpp_type: str, pointer: Pointer, shape: Shape, strides: Shape) -> Tensor:
    return Tensor(cpp_type, pointer, len(shape), five(shape), five(shape), five(strides, 0))


def planes(first: Tensor, *others: Tensor) -> Iterator[list[Tile]]:
    """The last two axes of each tensor, for each valid index of the first one's other axes."""
    for index in first.indices(3):
        yield [each.plane(index) for each in (first, *others)]
