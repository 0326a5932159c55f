"""Buffers that show what a kernel did to them, on any kind of device."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from harness.catalog.arrays import Array, bits, is_float
from harness.catalog.launch import Operand
from harness.catalog.tolerance import Tolerance

_GUARD_BYTES = (4096, 1 << 20)  # between these, a band is as long as the buffer
_ALIGNMENT = 512  # of the vendor's allocator, which the data inside must keep


@dataclass(eq=False)
class Guarded:
    """`image` is guard band, data, guard band. A device runs on all of it, and hands it back.

    It is made on first use. The simulator reads an input where it is, and so saves a large copy.
    """

    operand: Operand
    number: int  # sets the bands apart, so that a kernel which copies one to another is seen
    initial: Array  # what the data held before the kernel ran: the input, or poison
    undefined: Array | None = None  # marks the bytes that earlier launches have left undefined
    made_image: Array | None = None

    @property
    def image(self) -> Array:
        if self.made_image is None:
            inside = bits(self.initial).ravel().view(np.uint8)
            self.made_image = np.concatenate([self.band, inside, self.band])
        return self.made_image

    @property
    def band(self) -> Array:
        """What both guard bands hold."""
        return _noise(self.number, self.offset)

    @property
    def offset(self) -> int:
        least, most = _GUARD_BYTES
        return -(-min(max(self.initial.nbytes, least), most) // _ALIGNMENT) * _ALIGNMENT

    @property
    def data(self) -> Array:
        inside = self.image[self.offset : self.offset + self.initial.nbytes]
        return inside.view(self.initial.dtype).reshape(self.initial.shape)

    def changed(self) -> Array:
        return np.asarray(bits(self.data) != bits(self.initial))

    def restore_bands(self) -> None:
        self.image[: self.offset] = self.image[-self.offset :] = self.band

    def overrun(self) -> tuple[Array, Array]:
        """Numbers of the elements written before the start (negative) and past the end."""
        size = self.initial.itemsize
        before = np.flatnonzero(self.image[: self.offset] != self.band) - self.offset
        after = np.flatnonzero(self.image[-self.offset :] != self.band) + self.initial.nbytes
        return _distinct(before // size), _distinct(after // size)


def guard(operand: Operand, number: int, expected: Array | None, tolerance: Tolerance) -> Guarded:
    initial = operand.data if operand.has_contents else _poison(operand.data, expected, tolerance)
    return Guarded(operand, number, initial)


@lru_cache(maxsize=32)
def _noise(seed: int, length: int) -> Array:
    # Never 0x00 or 0xFF, the bytes that a stray store most often writes.
    return np.random.default_rng(seed).integers(1, 255, length, dtype=np.uint8)


@np.errstate(invalid="ignore")  # in bfloat16 the marked NaN is a signalling one
def _poison(like: Array, expected: Array | None, tolerance: Tolerance) -> Array:
    """A marked NaN, or 0xA5 bytes; but 0x5A bytes wherever that would pass for the answer."""
    size = like.itemsize
    nan = b"\xa5" + b"\xff" * (size - 1) if size > 1 else b"\xff"
    first = np.frombuffer(nan if is_float(like.dtype) else b"\xa5" * size, f"u{size}")[0]
    poison = np.full(like.shape, first)
    if expected is not None:
        # A NaN passes only for a NaN, which is much quicker to look for.
        is_nan = is_float(like.dtype) and bool(np.isnan(first.view(like.dtype)))
        passes = (
            np.isnan(expected) if is_nan else tolerance.accepts(poison.view(like.dtype), expected)
        )
        poison[passes] = int.from_bytes(b"\x5a" * size)
    return poison.view(like.dtype)


def _distinct(ascending: Array) -> Array:
    return np.unique(ascending) if len(ascending) else ascending
