"""`apply` makes a launch of one tile op, whose reference covers the whole physical result.

An array is a source tile with that valid shape, a NumPy scalar is an argument of the kernel, and
anything else is a constant. `form` says how the tiles hold their valid shapes:

    static   each tile is wider than the one before, and has rows to spare
    dynamic  the same, but the kernel gets the valid shapes at run time
    flat     the rows lie end to end, which lets a template run them as one
"""

import itertools
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from cases._data import block, is_float, lanes, numpy_type, pasted, round_up
from harness import InOut, Launch, positions
from kernels.one_op import Scalar, Tile, View, one_op

FORMS = ["dynamic", "flat"]
_VECTOR_BYTES = 256


def usual_shape(dtype, form="static"):
    """Several rows, each of several registers, and an end inside a register."""
    return (3, lanes(dtype) + block(dtype)) if form == "flat" else (3, 2 * lanes(dtype) + 5)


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
    around: float | None = None  # what lies outside the valid shape; by default, positions
    single: int | None = None  # an axis of extent 1, which is static in every form
    layout: str = "nd"
    pad: str = "Null"
    written: bool = False


def result(valid, dtype, **options):
    return Source(-positions(valid, numpy_type(dtype)), dtype, written=True, **options)


def scratch(valid, dtype, **options):
    return replace(result(valid, dtype, **options), written=False)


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


def apply(arch, op, *args, reference, form="static", tolerance=None, **options):
    """`reference` gives what the op writes at the corner of its result; a tuple for several."""
    operands = _Operands(form)
    args = tuple(operands.add(arg) for arg in args)
    options = tuple((name, operands.add(value)) for name, value in options.items())

    def expected():
        parts = reference()
        pairs = zip(operands.results, parts if isinstance(parts, tuple) else [parts], strict=True)
        return {name: finish(part) for (name, finish), part in pairs}

    kernel = one_op(arch, op, args, options)
    return Launch(kernel, *operands.arguments, reference=expected, tolerance=tolerance)


def lowest(dtype):
    return _limits(dtype).min


def highest(dtype):
    return _limits(dtype).max


def _limits(dtype):
    return (ml_dtypes.finfo if is_float(dtype) else np.iinfo)(numpy_type(dtype))


class _Operands:
    """Places each operand, and collects the launch's arguments."""

    def __init__(self, form):
        self.form, self.address, self.placed = form, 0, {}
        self.arguments, self.results = [], []
        self._names = {False: (f"src{n}" for n in itertools.count()), True: iter(["dst", "dst1"])}

    def add(self, value):
        if isinstance(value, np.generic):
            self.arguments.append(value)
            return Scalar(f"scalar{len(self.arguments)}", value.dtype.name)
        if isinstance(value, np.ndarray):
            value = Source(value)
        if not isinstance(value, Source | Window):
            return value
        name, dtype = next(self._names[value.written]), value.dtype or value.data.dtype.name
        place = self._tile if isinstance(value, Source) else self._view
        self.placed[name] = operand = place(name, dtype, value)
        extents = zip(value.data.shape, operand.valid, strict=True)
        self.arguments += [extent for extent, static in extents if static is None]
        return operand

    def _tile(self, name, dtype, source):
        valid, shape = source.data.shape, source.shape or self._physical(dtype, source)
        outside = positions(shape, source.data.dtype)
        if source.around is not None:
            outside[:] = source.around
        self._buffer(name, source, pasted(outside, source.data), None)
        if self.form == "dynamic":
            valid = tuple(1 if axis == source.single else None for axis in (0, 1))
        tile = Tile(
            name, dtype, shape, valid, self.address, source.written, source.layout, source.pad
        )
        # With a gap, as a vector load may read a whole register past the end of a tile.
        self.address += round_up(outside.nbytes, _VECTOR_BYTES) + _VECTOR_BYTES
        return tile

    def _physical(self, dtype, source):
        rows, cols = source.data.shape
        if self.form == "dynamic":  # one kernel for every valid shape up to the usual one
            rows, cols = np.maximum((rows, cols), usual_shape(dtype)).tolist()
            rows, cols = (1 if axis == source.single else n for axis, n in enumerate((rows, cols)))
        spare = 0 if self.form == "flat" else len(self.placed) + 1
        return rows + 1, round_up(cols, block(dtype)) + spare * block(dtype)

    def _view(self, name, dtype, window):
        memory = self._buffer(name, window, window.tensor, window.at)
        strides = _in_order(memory, window.layout).strides
        strides = tuple(stride // memory.itemsize for stride in strides)
        unknown = window.run_time if self.form == "dynamic" else ()
        size = tuple(None if axis in unknown else n for axis, n in enumerate(window.size))
        return View(name, dtype, window.tensor.shape, strides, window.at, size, window.layout)

    def _buffer(self, name, operand, before, at):
        def finish(part):
            return _in_order(pasted(before, _portable(part), at), operand.layout)

        memory = _in_order(before, operand.layout).copy()
        self.arguments.append(InOut(name, memory) if operand.written else memory)
        if operand.written:
            self.results.append((name, finish))
        return memory


def _in_order(array, layout):
    return array.swapaxes(-1, -2) if layout == "dn" else array


def _portable(part):
    """One NaN and one zero: which sign NumPy gives them depends on the processor."""
    if not is_float(part.dtype):
        return part
    wide = part.astype(np.float64)
    return np.where(np.isnan(wide), np.nan, wide + 0.0)
