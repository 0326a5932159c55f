"""How far an element may be from its golden. Every element is held to it."""

import math
from dataclasses import dataclass

import numpy as np

from harness.catalog.arrays import Array, bits, is_float


class Tolerance:
    def accepts(self, actual: Array, expected: Array) -> Array:
        """Element by element. NaN matches only NaN, and an infinity only itself."""
        return self.measure(actual, expected)[0]

    def measure(self, actual: Array, expected: Array) -> tuple[Array, float]:
        """Which elements it accepts, and the largest share of it that one of those uses."""
        good = np.asarray(bits(actual) == bits(expected))
        if good.all():
            return good, 0.0
        differ = ~good
        good[differ], used = self._measure_unequal(actual[differ], expected[differ])
        return good, used

    def _measure_unequal(self, actual: Array, expected: Array) -> tuple[Array, float]:
        with np.errstate(all="ignore"):
            error, allowed = self._error_and_limit(actual, expected)
            near, same = error <= allowed, np.False_
            if is_float(actual.dtype):
                near &= np.isfinite(actual) & np.isfinite(expected)
                same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            # fmax passes over the NaN of 0 / 0.
            used = np.fmax.reduce(error / allowed, where=near, initial=0.0)
        return near | same, float(used)

    def _error_and_limit(self, actual: Array, expected: Array) -> tuple[Array, Array | int]:
        raise NotImplementedError


class Exact(Tolerance):
    def _error_and_limit(self, actual: Array, expected: Array) -> tuple[Array, Array | int]:
        return np.ones(actual.shape, np.float32), 0

    def __repr__(self) -> str:
        return "exact"


@dataclass(frozen=True, repr=False)
class Ulps(Tolerance):
    """At most `n` representable values apart. For integers, a difference of at most `n`."""

    n: int

    def __post_init__(self) -> None:
        _check("n", self.n)

    def _error_and_limit(self, actual: Array, expected: Array) -> tuple[Array, Array | int]:
        return ulps_apart(actual, expected), self.n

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

    def _error_and_limit(self, actual: Array, expected: Array) -> tuple[Array, Array | int]:
        limit = self.atol + self.rtol * np.abs(expected.astype(np.float64))
        return absolute_error(actual, expected), limit

    def __repr__(self) -> str:
        return f"Close(rtol={float(self.rtol)}, atol={float(self.atol)})"


def absolute_error(actual: Array, expected: Array) -> Array:
    if not is_float(actual.dtype):
        return ulps_apart(actual, expected)
    return np.asarray(np.abs(actual.astype(np.float64) - expected.astype(np.float64)))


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
