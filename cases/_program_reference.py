"""Runs the text of a generated program on NumPy arrays, one statement after another.

A tile is an array of its whole shape, and an element that nothing has written is NaN.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

_LARGEST = 1 << 15  # so that every sum is exact in any order, and fits float16


class InvalidProgramError(Exception):
    """Its result is not defined, so it can show nothing about the compiler."""


@dataclass
class Tile:
    whole: np.ndarray
    valid: tuple[int, int]

    @property
    def part(self):
        return self.whole[: self.valid[0], : self.valid[1]]


def alloc_tile(shape, dtype, valid_shape=None, **placement):
    return Tile(np.full(shape, np.nan, dtype), tuple(valid_shape or shape))


def read(array):
    if np.isnan(array).any():
        raise InvalidProgramError("it reads an element that nothing has written")
    return array.astype("float64")


def write(array, values):
    if np.abs(values).max() > _LARGEST:
        raise InvalidProgramError("its numbers grow too large")
    array[...] = values


def op(function):
    """A tile op, whose last operand is its result."""

    def run(*operands, tmp=None):
        *sources, target = operands
        values = [read(each.part) if isinstance(each, Tile) else each for each in sources]
        write(target.part, function(*values))
        if tmp:
            tmp.whole[...] = np.nan

    return run


def partition_view(view, offsets, sizes):
    (row, col), (rows, cols) = offsets[-2:], sizes[-2:]
    return view[row : row + rows, col : col + cols]


def same(values):
    return values


def element(tile, offset):
    row, col = divmod(offset, tile.whole.shape[1])
    return tile.part[row : row + 1, col : col + 1]


PTO = {
    "f16": "float16",
    "f32": "float32",
    "i32": int,
    "ptr": lambda dtype, space: None,
    "alloc_tile": alloc_tile,
    "make_tensor_view": lambda array, shape, strides: array.reshape(-1, shape[-1]),
    "partition_view": partition_view,
    "addptr": lambda array, offset: array.reshape(-1)[offset:],
    "reserve_buffer": lambda name, **placement: None,
    "import_reserved_buffer": lambda name, peer_func: None,
    "tile": SimpleNamespace(
        load=lambda view, tile: write(tile.part, view),
        store=lambda tile, view: write(view, read(tile.part)),
        reshape=lambda tile, shape: Tile(tile.whole.reshape(shape), tuple(shape)),
        add=op(np.add),
        adds=op(np.add),
        sub=op(np.subtract),
        muls=op(np.multiply),
        max=op(np.maximum),
        abs=op(np.abs),
        rowmax=op(lambda values: values.max(1, keepdims=True)),
        rowsum=op(lambda values: values.sum(1, keepdims=True)),
        colmax=op(lambda values: values.max(0, keepdims=True)),
        matmul=op(np.matmul),
        matmul_acc=op(lambda acc, left, right: acc + left @ right),
        **dict.fromkeys(["mov", "cvt", "expands", "rowexpand", "colexpand"], op(same)),
    ),
}
EXTRA_OPS = {
    "subview": lambda parent, row, shape, valid: Tile(parent.whole[row:], tuple(valid)),
    "alloc_slots": lambda count, **options: [alloc_tile(**options) for _ in range(count)],
    "slot": lambda slots, number: slots[number],
    "getval": lambda tile, offset: read(element(tile, offset)).item(),
    "setval": lambda tile, offset, value: write(element(tile, offset), value),
}


class Pipe:
    """Keeps what the cube core pushed, until each vector core has popped its half."""

    def __init__(self):
        self.halves, self.core = ([], []), 0

    def push(self, tile, split):
        for queue, half in zip(self.halves, np.split(read(tile.part), 2), strict=True):
            queue.append(Tile(half, half.shape))

    def pop(self, split, result_type):
        return self.halves[self.core].pop(0)

    def init_cube(self, split=None):
        """It computes nothing."""

    init_simd = free = init_cube


def outputs_of(recipe, arrays):
    """What all launches leave in the tensors that the program writes."""
    pipe = Pipe()
    pipes = SimpleNamespace(c2v=lambda **options: pipe)
    names = {"pto": SimpleNamespace(**PTO, pipe=pipes, get_subblock_idx=lambda: pipe.core)}
    names |= EXTRA_OPS
    exec(recipe.functions(native=True), names)
    arrays = {name: array.copy() for name, array in arrays.items()}
    try:
        for scalars in recipe.launches:
            for function in recipe.bodies:
                for core in range(2 if function == "on_vector" else 1):
                    pipe.core = core
                    names[function](**arrays, **scalars)
    except NameError as error:  # shrinking took a statement that another needs
        raise InvalidProgramError(error) from None
    return {each.name: arrays[each.name] for each in recipe.tensors if each.role == "inout"}
