"""How far an element may be from its golden. Every element is held to it."""

import math
from dataclasses import dataclass

import numpy as np

from harness.catalog.arrays import Array, bits, is_float


class Tolerance:
    def accepts(self, actual: Array, expected: Array) -> Array:
        """Element by element. NaN matches only NaN, and an infinity only itself."""
        good = np.asarray(bits(actual) == bits(expected))
        if not good.all():
            differ = ~good
            good[differ] = self._accepts_unequal(actual[differ], expected[differ])
        return good

    def _accepts_unequal(self, actual: Array, expected: Array) -> Array:
        if not is_float(actual.dtype):
            return self._near(actual, expected)
        with np.errstate(all="ignore"):
            got, want = actual.astype(np.float64), expected.astype(np.float64)
            near = self._near(actual, expected) & np.isfinite(got) & np.isfinite(want)
            return np.asarray(near | (got == want) | (np.isnan(got) & np.isnan(want)))

    def _near(self, actual: Array, expected: Array) -> Array:
        raise NotImplementedError


class Exact(Tolerance):
    def _near(self, actual: Array, expected: Array) -> Array:
        return np.zeros(actual.shape, bool)

    def __repr__(self) -> str:
        return "exact"


@dataclass(frozen=True, repr=False)
class Ulps(Tolerance):
    """At most `n` representable values apart. For integers, a difference of at most `n`."""

    n: int

    def __post_init__(self) -> None:
        _check("n", self.n)

    def _near(self, actual: Array, expected: Array) -> Array:
        return ulps_apart(actual, expected) <= self.n

    def __repr__(self) -> str:
        return f"Ulps({self.n})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Close(Tolerance):
    """`abs(actual - expected) <= atol + rtol * abs(expected)`."""

    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        _check("rtol", self.rtol)
        _check("atol", self.atol)

    def _near(self, actual: Array, expected: Array) -> Array:
        want = expected.astype(np.float64)
        if is_float(actual.dtype):
            error = np.abs(actual.astype(np.float64) - want)
        else:
            error = ulps_apart(actual, expected)
        return np.asarray(error <= self.atol + self.rtol * np.abs(want))

    def __repr__(self) -> str:
        return f"Close(rtol={float(self.rtol)}, atol={float(self.atol)})"


def ulps_apart(first: Array, second: Array) -> Array:
    a, b = _rank(first), _rank(second)
    # Unsigned, because the difference of two 64-bit ranks may not fit a signed one.
    return np.asarray(np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64))


def _rank(array: Array) -> Array:
    """Integers that count the representable values in order."""
    if not is_float(array.dtype):
        return array
    magnitude = bits(np.abs(array)).astype(np.int64)
    return np.where(np.signbit(array), -magnitude, magnitude)


def _check(name: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
