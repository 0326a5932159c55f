"""Which bytes an access touches."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.sim.machine.values import Array

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Runs of `size` bytes, on a grid of counts and strides or at listed offsets."""

    size: int
    counts: tuple[int, ...] = ()  # outermost first
    strides: tuple[int, ...] = ()
    listed: bytes = b""  # int64 offsets, as bytes so that a layout can be a key

    @staticmethod
    def at(offsets: Array, size: int) -> "Layout":
        return Layout(size, listed=offsets.astype(np.int64, copy=False).tobytes())

    def __str__(self) -> str:
        if self.listed:
            return f"{len(self.offsets())} x {self.size} bytes"
        axes = zip(self.counts, self.strides, strict=True)
        runs = "".join(f"{count} (stride {stride}) x " for count, stride in axes)
        return f"{runs}{self.size} bytes"

    def offsets(self) -> Array:
        """Where each run starts."""
        if self.listed:
            return np.frombuffer(self.listed, np.int64)
        return grid(self.counts, self.strides).reshape(-1)

    def overlaps_itself(self) -> bool:
        return _overlaps_itself(self)


@lru_cache(maxsize=1024)
def _overlaps_itself(layout: Layout) -> bool:
    reach = layout.size
    for stride, count in sorted(zip(map(abs, layout.strides), layout.counts, strict=True)):
        if stride < reach:
            starts = np.sort(layout.offsets())
            return bool((np.diff(starts) < layout.size).any())
        reach += stride * (count - 1)
    return False


def as_layout(layout: Layout | int) -> Layout:
    """The commonest accesses give just their size, which is quicker."""
    if isinstance(layout, int):
        return Layout(layout)
    return layout


@lru_cache(maxsize=64)
def grid(counts: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    offsets: Array = np.zeros((), np.int64)
    for count, stride in zip(counts, strides, strict=True):
        offsets = offsets[..., None] + np.arange(count) * stride
    return offsets


@lru_cache(maxsize=1024)
def strided(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> Layout:
    """The layout of an array view. Only its last axis joins the run, so that rows stay rows."""
    axes = list(zip(shape, strides, strict=True))
    if axes and axes[-1][1] == size:
        size *= axes.pop()[0]
    axes = [axis for axis in axes if axis[0] != 1]
    return Layout(size, tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes))


@lru_cache(maxsize=1024)
def packed(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The strides of a C-contiguous array."""
    strides = [size]
    for count in shape[:0:-1]:
        strides.insert(0, strides[0] * count)
    return tuple(strides)


@lru_cache(maxsize=1024)
def extent(layout: Layout) -> tuple[int, int]:
    """From the lowest byte to just past the highest."""
    if layout.listed:
        offsets = layout.offsets()
        return int(offsets.min()), int(offsets.max()) + layout.size
    reaches = [(n - 1) * stride for n, stride in zip(layout.counts, layout.strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + layout.size


def windows(array: Array, size: int) -> Array:
    """Row N is the `size` items from N on, along the last axis. Indexing it moves whole runs."""
    shape = (*array.shape[:-1], array.shape[-1] - size + 1, size)
    return np.ndarray(shape, array.dtype, array, 0, (*array.strides, array.itemsize))


class Footprint(NamedTuple):
    """One layout at one or more addresses."""

    layout: Layout
    addresses: tuple[int, ...]

    def hull(self) -> tuple[int, int]:
        low, high = extent(self.layout)
        return min(self.addresses) + low, max(self.addresses) + high

    def starts(self) -> Array:
        starts: Array = np.add.outer(self.addresses, self.layout.offsets())
        return starts.reshape(-1)

    def covered(self, low: int, high: int) -> Array:
        """For each byte of a range, whether it is touched."""
        size, starts = self.layout.size, self.starts() - low
        starts = starts[(starts > -size) & (starts < high - low)]
        touched = np.zeros(high - low + 2 * size, bool)
        windows(touched, size)[starts + size] = True
        return touched[size:-size]


@lru_cache(maxsize=4096)
def shared(first: Footprint, second: Footprint) -> tuple[int, int] | None:
    """The range from the first to the last byte that both touch."""
    (low, high), (other_low, other_high) = first.hull(), second.hull()
    low, high = max(low, other_low), min(high, other_high)
    if low >= high:
        return None
    both = np.flatnonzero(first.covered(low, high) & second.covered(low, high))
    if len(both):
        return (low + int(both[0]), low + int(both[-1]) + 1)
    return None
