"""Sizes and inputs that bring silent faults out."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from harness.catalog.arrays import Array, as_dtype, is_float

_BLOCK_BYTES = 32
_VECTOR_BYTES = 256
_SEEDED_PERIOD = 100_003


def edge_sizes(dtype: Any, tile: int) -> list[int]:
    """Element counts up to `tile`: 1, and both sides of the block, vector and tile edges."""
    itemsize = as_dtype(dtype).itemsize
    edges = (_BLOCK_BYTES // itemsize, _VECTOR_BYTES // itemsize, tile)
    sizes = {1} | {edge + step for edge in edges for step in (-1, 0, 1)}
    return sorted(size for size in sizes if 1 <= size <= tile)


def positions(shape: int | Sequence[int], dtype: Any) -> Array:
    """1, 2, 3, ... in memory order, so that a misplaced element tells where it came from.

    A type too narrow for that starts again after a large prime that it counts to exactly, so no
    shift by a power of two gives the same data.
    """
    kind = as_dtype(dtype)
    count = math.prod(np.atleast_1d(shape).tolist())
    exact = 2 ** (ml_dtypes.finfo(kind).nmant + 1) if is_float(kind) else np.iinfo(kind).max
    period = count if count <= exact else _period_up_to(int(exact))
    counted: Array = np.arange(count) % max(period, 1) + 1
    return counted.astype(kind).reshape(shape)


def hostile(rng: np.random.RandomState, shape: int | Sequence[int], dtype: Any) -> Array:
    """Small values mixed with extremes and zeros, and for floats with infinities and NaN."""
    kind = as_dtype(dtype)
    if is_float(kind):
        limits = ml_dtypes.finfo(kind)
        top, tiny = float(limits.max), float(limits.tiny)
        special = np.array([0.0, -0.0, top, -top, tiny, -tiny, np.inf, -np.inf, np.nan])
        ordinary: Array = rng.uniform(-4, 4, shape)
    else:
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        special = np.array([0, 1, low, low + 1, high - 1, high], kind)
        ordinary = rng.randint(max(low, -100), 100, shape)
    chosen = rng.choice(special, shape).astype(kind)
    return np.where(rng.random_sample(shape) < 0.5, chosen, ordinary.astype(kind))


def seeded(
    seed: int | Sequence[int], shape: int | Sequence[int], dtype: Any, *, signed: bool = True
) -> Array:
    """Ordinary values: floats of a size from 1/8 to 1, and integers from 1 to 100.

    They repeat after a large prime, so a large array is quick to make. Without `signed` they are
    positive, and integers are small enough to shift by.
    """
    kind = as_dtype(dtype)
    count = math.prod(np.atleast_1d(shape).tolist())
    drawn = np.random.RandomState(seed).uniform(-1, 1, min(count, _SEEDED_PERIOD))
    sizes = np.abs(drawn)
    values = (1 + 7 * sizes) / 8
    if not is_float(kind):
        values = 1 + np.floor(sizes * (100 if signed else 7))
    if signed and kind.kind != "u" and kind.name != "float8_e8m0fnu":
        values = np.copysign(values, drawn)
    return np.resize(values.astype(kind), shape)


def _period_up_to(limit: int) -> int:
    """Not every prime will do: 128 is 1 modulo 127, so pitches of 128 and 16,384 would agree."""
    primes = (n for n in range(limit, 1, -1) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return next(n for n in primes if all(pow(2, k, n) != 1 for k in range(1, min(n - 1, 24))))
