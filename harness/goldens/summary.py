"""What is stored of a large output: enough to tell whether its reference still gives it.

The digest shows any change. But floats may differ in their last bits between machines, so there
are also sums, which tell rounding from other changes. Element i counts in sum i mod 8191, with a
random sign. Rounding then moves all sums a little, and alike. A wrong element moves one sum a lot.
"""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from harness.catalog.arrays import Array, as_dtype, describe, is_float
from harness.goldens.digests import outputs_digest

_SUMS = 8191  # a prime, so that a row or a column of a matrix is spread over many
_CHUNK = _SUMS * 32  # elements at a time
_ULP = 2.0**-23  # of float32: the unit of the sums
_NOISE = 16.0  # ulps by which the elements of a float32 reference may differ, as a root mean square
_NAN = 1 << 40  # beyond the level of any number


@dataclass(frozen=True, eq=False)
class Summary:
    dtype: str
    shape: tuple[int, ...]
    digest: str
    scale: float  # the size of a typical element
    sums: Array

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def is_exactly(self, values: Array) -> bool:
        return self.digest == _digest(values)

    def is_nearly(self, values: Array) -> bool:
        """Whether rounding on another machine can explain the difference."""
        if describe(values) != str(self):
            return False
        moved = np.abs(_sums(values, self.scale) - self.sums).astype(np.float64)
        spread = math.sqrt(np.mean(moved**2))
        step = max(self._step(), _NOISE)
        # In a narrower type, the noise of float32 flips one rounding in step / _NOISE.
        usual = math.sqrt(step * _NOISE * math.ceil(values.size / _SUMS))
        return bool(spread <= usual and moved.max() <= 6 * spread + 4 * step)

    def _step(self) -> float:
        """The most by which one rounding moves the level of an element."""
        dtype = as_dtype(self.dtype)
        if not is_float(dtype):
            return 1 / self.scale / _ULP
        limits = ml_dtypes.finfo(dtype)
        return max(float(limits.eps), float(limits.smallest_subnormal) / self.scale) / _ULP


def summarise(values: Array) -> Summary:
    sample = np.abs(values.ravel()[:: values.size // _CHUNK | 1].astype(np.float64))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    scale = float(np.median(sample)) if sample.size else 1.0
    return Summary(values.dtype.name, values.shape, _digest(values), scale, _sums(values, scale))


def _digest(values: Array) -> str:
    return outputs_digest({"": values})


def _sums(values: Array, scale: float) -> Array:
    flat, sums = values.ravel(), np.zeros(_SUMS, np.int64)
    signs = np.random.RandomState(0)  # NumPy promises never to change its numbers
    for start in range(0, flat.size, _CHUNK):
        levels = _levels(flat[start : start + _CHUNK], scale)
        levels = np.pad(levels, (0, -levels.size % _SUMS))
        levels *= signs.randint(2, size=levels.size, dtype=np.int8) * 2 - 1
        sums += levels.reshape(-1, _SUMS).sum(axis=0)
    return sums[: flat.size]


@np.errstate(all="ignore")
def _levels(values: Array, scale: float) -> Array:
    """Integers on which rounding has about the same effect, however large an element is.

    Below `scale` they count absolute steps, as the error of a sum that cancels is absolute.
    Above it they count relative steps. The bits of a float do just that, on every machine.
    """
    wide = values.astype(np.float64)
    bits = (1 + np.abs(wide) / scale).view(np.int64) - np.float64(1).view(np.int64)
    levels = bits >> 29  # the digits that float32 has
    return np.where(np.isnan(wide), _NAN, np.where(wide < 0, -levels, levels))
