"""What ops pass each other at run time.

Any of these may carry one leading batch axis, which holds many iterations of a loop at once.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.sim.machine.faults import DivergedError
from harness.sim.types import UNSIGNED, DType

Array = NDArray[Any]
Origins = NDArray[np.uint8] | None  # why each element is undefined; 0 where it is defined
Scalar = Any  # an int or a NumPy float; in a batch also an array with one for each iteration

VECTOR_BYTES = 256
_MANY, _SHORT_RUN = 2048, 64  # elements; bytes
_EVERY_BYTE = {size: dtype.type((256**size - 1) // 255) for size, dtype in UNSIGNED.items()}


class Data:
    """A vector register, or any array on its way to or from memory. Never changed in place.

    `undef` is None when all is defined. Otherwise it has the shape and item size of `values`,
    and each of its bytes is 0 or the origin of the undefined byte that it shadows.
    """

    __slots__ = ("undef", "values")

    def __init__(self, values: Array, undef: Array | None = None) -> None:
        self.values = values
        self.undef = undef

    @staticmethod
    def of(values: Array, origins: Origins) -> "Data":
        """`values`, undefined wherever `origins` is not 0. The two broadcast."""
        if origins is None or not np.count_nonzero(origins):
            return Data(values)
        if origins.shape != values.shape:
            values, origins = np.broadcast_arrays(values, origins)
        return Data(values, origins * _EVERY_BYTE[values.itemsize])

    @property
    def origins(self) -> Origins:
        """One origin for each element: an element is undefined if any of its bytes is."""
        if self.undef is None:
            return None
        found = self.undef
        while found.itemsize > 1:
            halves = _view(found, UNSIGNED[found.itemsize // 2])
            found = np.maximum(halves[..., ::2], halves[..., 1::2])
        return found

    @property
    def shadow(self) -> Array:
        """`undef`, as zeros when all is defined."""
        if self.undef is None:
            return np.zeros(self.values.shape, UNSIGNED[self.values.itemsize])
        return self.undef

    def view(self, dtype: DType) -> "Data":
        """The same bytes as another type; the last axis changes its length."""
        undef = None if self.undef is None else _view(self.undef, UNSIGNED[dtype.itemsize])
        return Data(_view(self.values, dtype), undef)

    def __getitem__(self, index: Any) -> "Data":
        """Index from the right, as in `data[..., ::2]`."""
        return _tidy(self.values[index], None if self.undef is None else self.undef[index])

    def reshape(self, axes: int, *shape: int) -> "Data":
        """Gives the last `axes` axes a new shape."""
        return move(lambda array: array.reshape(*array.shape[:-axes], *shape), self)


def move(function: Callable[..., Array], *sources: Data) -> Data:
    """Applies a function that only moves, drops or zeroes elements to values and shadows alike.

    The sources have the same number of axes, and all get the batch axis if one has it.
    """
    if len(sources) == 1 and sources[0].undef is None:  # the commonest by far
        return Data(function(sources[0].values))
    values = function(*_batched([source.values for source in sources]))
    if all(source.undef is None for source in sources):
        return Data(values)
    return _tidy(values, function(*_batched([source.shadow for source in sources])))


def in_order(array: Array) -> Array:
    """C-contiguous. NumPy copies a short run twice as fast if it takes it for one item."""
    run = array.shape[-1] * array.itemsize
    if array.size < _MANY or run > _SHORT_RUN or array.strides[-1] != array.itemsize:
        return np.ascontiguousarray(array)
    return np.ascontiguousarray(array.view(f"V{run}")).view(array.dtype)


def merge(*origins: Origins) -> Origins:
    """The origins of elements that are computed from all of these."""
    merged = None
    for each in origins:
        if each is not None:
            merged = each if merged is None else np.maximum(merged, each)
    return merged


def _tidy(values: Array, undef: Array | None) -> Data:
    return Data(values, undef if undef is not None and np.count_nonzero(undef) else None)


def _view(array: Array, dtype: DType) -> Array:
    return (array if array.strides[-1] == array.itemsize else array.copy()).view(dtype)


def _batched(arrays: list[Array]) -> list[Array]:
    if len(arrays) == 1:
        return arrays
    most = max(arrays, key=lambda array: array.ndim)
    return [a if a.ndim == most.ndim else np.broadcast_to(a, (len(most), *a.shape)) for a in arrays]


class Mask:
    """A predicate register: one bit for each byte of a vector. A lane obeys its lowest bit."""

    __slots__ = ("_prefixes", "bits")

    def __init__(self, bits: Data) -> None:
        self.bits = bits  # of bool, [..., 256]
        self._prefixes: dict[int, int | None] = {}

    @staticmethod
    def of(active: Array, origins: Origins = None) -> "Mask":
        """From one bool for each lane; the bits between the lanes are 0."""
        wide = UNSIGNED[VECTOR_BYTES // active.shape[-1]]
        lanes = Data.of(active, origins)
        return Mask(move(lambda a: a.astype(wide, order="C").view(a.dtype), lanes))

    @staticmethod
    @lru_cache(maxsize=2048)
    def first(count: int, lanes: int) -> "Mask":
        return Mask.of(np.arange(lanes) < count)

    def lanes(self, lanes: int) -> Data:
        """One bool for each of so many lanes."""
        return self.bits[..., :: VECTOR_BYTES // lanes]

    def prefix(self, lanes: int) -> int | None:
        """N if just the first N lanes are active, all defined and with no batch axis. Cached."""
        if lanes not in self._prefixes:
            active = self.lanes(lanes)
            count = int(np.count_nonzero(active.values))
            simple = active.undef is None and active.values.ndim == 1
            self._prefixes[lanes] = count if simple and active.values[:count].all() else None
        return self._prefixes[lanes]


def select(condition: Data, chosen: Data, other: Data | None = None) -> Data:
    """`chosen` where the condition holds, else `other` or zero."""
    if other is None:
        other = Data(np.zeros(chosen.values.shape[-1], chosen.values.dtype))
    where: Callable[..., Any] = partial(np.where, condition.values)
    picked = move(where, chosen, other)
    if condition.undef is None:
        return picked
    return Data.of(picked.values, merge(picked.origins, condition.undef))


class Undefined(NamedTuple):
    """A scalar made from undefined bytes. Only ops that ask for it ever see one."""

    value: Scalar
    origin: int


def uniform(value: Scalar) -> Any:
    """The one value that every iteration of the batch has."""
    if type(value) is not np.ndarray:
        return value
    bits = value.view(UNSIGNED[value.itemsize])
    differing = bits != bits[0]
    if differing.any():
        raise DivergedError(int(differing.argmax()))
    if value.dtype.kind in "iub":
        return int(value[0])
    return value[0]


def signed(value: Scalar, bits: int) -> Scalar:
    """Wraps an integer to the form that all integer scalars have: signed, but i1 is 0 or 1."""
    if bits == 1:
        return value & 1
    if bits == 64 and type(value) is np.ndarray:
        return value.astype(np.int64, copy=False)
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


def unsigned(value: Scalar, bits: int) -> Scalar:
    if bits == 64 and type(value) is np.ndarray:
        return value.astype(np.uint64)
    return value & ((1 << bits) - 1)


def as_lane(value: Scalar, dtype: DType) -> Data:
    """A scalar as one lane, [..., 1], which broadcasts against a vector."""
    if type(value) is Undefined:
        return Data.of(as_lane(value.value, dtype).values, np.array([value.origin], np.uint8))
    return Data(np.asarray(value).astype(dtype)[..., None])


def as_scalar(lane: Data) -> Scalar:
    """The reverse of `as_lane`."""
    values = lane.values
    if values.dtype.kind in "iu":
        values = values.view(f"i{values.itemsize}").astype(np.int64)
    value = values[:, 0] if values.ndim > 1 else uniform(values)
    origins = lane.origins
    if origins is None:
        return value
    return Undefined(value, int(origins.max()))
