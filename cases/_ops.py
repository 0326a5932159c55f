"""`apply` makes a launch of one tile op, whose reference covers the whole physical result.

An array is a source tile with that valid shape, a NumPy scalar is an argument of the kernel, and
anything else is a constant. `form` says how the tiles hold their valid shapes:

    static   each tile is wider than the one before, and has rows to spare
    dynamic  the same, but the kernel gets the valid shapes at run time
    flat     the rows lie end to end, which lets a template run them as one

On a3 an op may write outside the valid shape, so there only the valid part is read back.
"""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from cases._a3 import check_types
from cases._data import block, lanes, numpy_type, pasted, round_up
from harness import InOut, Launch, positions
from kernels.one_op import Scalar, Tile, View, one_op

_VECTOR_BYTES = 256
UB_BYTES = {"a5": 256 << 10, "a3": 192 << 10}


def usual_shape(dtype, form="static"):
    """Several rows, each of several registers, with as little in the last as the form allows."""
    return (3, lanes(dtype) + block(dtype)) if form == "flat" else (3, 2 * lanes(dtype) + 1)


def variants(dtypes_of, kinds=("plain", "hostile")):
    """Parameters: each op in each of its types with each kind of data, and flat in one type."""
    return [
        {"op": op, "dtype": dtype, "form": form, "kind": kind}
        for op, dtypes in dtypes_of.items()
        for dtype in dtypes
        for form, kind in [*(("dynamic", kind) for kind in kinds), ("flat", kinds[0])]
        if form == "dynamic" or dtype == dtypes[len(op) % len(dtypes)]
    ]


def tail_shapes(dtype):
    """One element, and rows that end on either side of a block and of a register."""
    small, wide = block(dtype), lanes(dtype)
    return [(1, 1), (2, small + 1), (3, wide - 1), (2, wide), (1, wide + 1), (3, 2 * wide)]


@dataclass(frozen=True, eq=False)
class Source:
    """For a tile that needs more said than its data."""

    data: np.ndarray
    dtype: str = ""  # where NumPy's name is not PTO's
    shape: tuple | None = None  # physical
    around: object = None  # what lies outside the valid shape; by default, positions
    single: int | None = None  # an axis of extent 1, which is static in every form
    layout: str = "nd"
    pad: str = "Null"
    role: str = "source"  # see kernels.one_op.Role
    last: bool = False  # it ends where UB does
    defined: bool = False  # a3 too defines the whole physical result
    undefined_from: int | None = None  # on a5: a column of the last valid row

    @property
    def written(self):
        return self.role in ("result", "shared")


def result(valid, dtype, role="result", **options):
    return Source(-positions(valid, numpy_type(dtype)), dtype, role=role, **options)


def per_row(rows, dtype):
    return result((rows, 1), dtype, single=1)


def per_column(cols, dtype):
    return result((1, cols), dtype, single=0)


def scratch(valid, dtype):
    return result(valid, dtype, "scratch")


@dataclass(frozen=True, eq=False)
class Window:
    """The part of `tensor`, in GM, that has extents `size` and starts `at` a corner."""

    tensor: np.ndarray
    at: tuple
    size: tuple
    dtype: str = ""
    layout: str = "nd"  # "dn": the last two axes change places in memory
    run_time: tuple = ()  # the axes whose extents the dynamic form gives at run time
    written: bool = False

    @property
    def data(self):
        ends = zip(self.at, self.size, strict=True)
        return self.tensor[tuple(slice(start, start + size) for start, size in ends)]


def apply(
    arch,
    op,
    *args,
    reference,
    known_output=None,
    form="static",
    room=None,
    alike=False,
    tolerance=None,
    **options,
):
    """`reference` gives what the op writes at the corner of its result; a tuple for several.

    `known_output` does so for a known bug. Other `options` are the op's.

    Tiles have `room` for that valid shape too, so that cases can share a dynamic kernel. They
    are `alike` in width for an op that takes no others.
    """
    operands = _Operands(arch, form, room, alike)
    args = tuple(operands.add(arg) for arg in args)
    options = tuple((name, operands.add(value)) for name, value in options.items())

    def whole(model):
        parts = model()
        pairs = zip(operands.results, parts if isinstance(parts, tuple) else [parts], strict=True)
        return {name: finish(part) for (name, finish), part in pairs}

    if arch == "a3":
        check_types(op, [operand.dtype for operand in operands.placed])
    kernel = one_op(arch, op, args, options)
    return Launch(
        kernel,
        *operands.arguments,
        reference=partial(whole, reference),
        known_output=known_output and partial(whole, known_output),
        tolerance=tolerance,
    )


class _Operands:
    """Places each operand, and collects the launch's arguments."""

    def __init__(self, arch, form, room, alike):
        self.arch, self.form, self.room, self.alike = arch, form, room, alike
        self.address, self.placed = 0, []
        self.arguments, self.results = [], []
        self._names = {False: (f"src{n}" for n in itertools.count()), True: iter(["dst", "dst1"])}

    def add(self, value):
        if isinstance(value, list):
            return tuple(self.add(each) for each in value)
        if isinstance(value, np.generic):
            self.arguments.append(value)
            return Scalar(f"scalar{len(self.arguments)}", value.dtype.name)
        if isinstance(value, np.ndarray):
            value = Source(value)
        if not isinstance(value, Source | Window):
            return value
        name, dtype = next(self._names[value.written]), value.dtype or value.data.dtype.name
        place = self._tile if isinstance(value, Source) else self._view
        operand = place(name, dtype, value)
        self.placed.append(operand)
        extents = zip(value.data.shape, operand.valid, strict=True)
        self.arguments += [extent for extent, static in extents if static is None]
        return operand

    def _tile(self, name, dtype, source):
        valid, shape = source.data.shape, source.shape or self._physical(dtype, source)
        outside = positions(shape, source.data.dtype)
        if source.role == "result":
            outside = outside[::-1, ::-1]  # or a copy from beyond a source's end would not show
        if source.around is not None:
            outside[:] = source.around
        valid_part_only = self.arch == "a3" and source.written and not source.defined
        if source.role != "scratch":
            compared = valid if valid_part_only else shape
            self._buffer(name, source, pasted(outside, source.data), None, compared)
        unread = None
        if source.undefined_from is not None:
            last_row = (valid[0] - 1) * shape[1]
            unread = last_row + source.undefined_from, last_row + round_up(valid[1], block(dtype))
        if self.form == "dynamic":
            valid = tuple(1 if axis == source.single else None for axis in (0, 1))
        address = 0 if source.role == "shared" else self.address
        address = UB_BYTES[self.arch] - outside.nbytes if source.last else address
        # With a gap, as a vector load may read registers past the end of a tile.
        self.address += round_up(outside.nbytes, _VECTOR_BYTES) + _VECTOR_BYTES
        options = source.role, source.layout, source.pad, valid_part_only, unread
        return Tile(name, dtype, shape, valid, address, *options)

    def _physical(self, dtype, source):
        room = self.room or (usual_shape(dtype) if self.form == "dynamic" else (1, 1))
        extents = enumerate(zip(source.data.shape, room, strict=True))
        rows, cols = (1 if axis == source.single else max(both) for axis, both in extents)
        spare = 0 if self.form == "flat" else 1 if self.alike else len(self.placed) + 1
        if source.role == "scratch" and self.arch == "a3":  # a5 asks for it, but a3 uses it
            cols *= 4
        return rows + 1, round_up(cols, block(dtype)) + spare * block(dtype)

    def _view(self, name, dtype, window):
        memory = self._buffer(name, window, window.tensor, window.at, window.tensor.shape)
        strides = _in_order(memory, window.layout).strides
        strides = tuple(stride // memory.itemsize for stride in strides)
        unknown = window.run_time if self.form == "dynamic" else ()
        size = tuple(None if axis in unknown else n for axis, n in enumerate(window.size))
        return View(name, dtype, window.tensor.shape, strides, window.at, size, window.layout)

    def _buffer(self, name, operand, before, at, compared):
        def finish(part):
            if self.arch == "a3":
                part = part[tuple(map(slice, compared))]
            return _in_order(pasted(before, part, at), operand.layout)

        memory = _in_order(before, operand.layout).copy()
        self.arguments.append(InOut(name, memory) if operand.written else memory)
        if operand.written:
            self.results.append((name, finish))
        return memory


def _in_order(array, layout):
    return array.swapaxes(-1, -2) if layout == "dn" else array
