"""Say where an output differs from its golden."""

from collections.abc import Mapping

import numpy as np

from harness.catalog.arrays import Array, describe, is_float
from harness.catalog.tolerance import Exact, Tolerance, ulps_apart
from harness.results import ErrorMap, Finding, Kind

_MAP_CELLS = (32, 64)
_LISTED = 8


def mismatch(
    name: str, actual: Array, expected: Array, wrong: Array, tolerance: Tolerance
) -> Finding:
    """`wrong` marks the elements that `tolerance` does not accept; there is at least one."""
    places = first_places(wrong)
    rows = [f"{element(name, at)}: expected {expected[at]!s}, got {actual[at]!s}" for at in places]
    return Finding(
        kind=Kind.MISMATCH,
        message=f"{share(name, wrong)} differ ({tolerance!r}), {extent(wrong)}; first {rows[0]}",
        detail="\n".join(rows) if len(rows) > 1 else "",
        buffer=name,
        map=error_map(wrong),
    )


def change(old: Mapping[str, Array], new: Mapping[str, Array]) -> str:
    """How one golden differs from another, in a line. Empty if they have the same values."""
    changes = []
    for name in dict.fromkeys((*old, *new)):
        before, after = (describe(each[name]) if name in each else "absent" for each in (old, new))
        if before != after:
            changes.append(f"{name} was {before}, is {after}")
        elif (moved := ~Exact().accepts(old[name], new[name])).any():
            was, now, at = old[name][moved], new[name][moved], first_places(moved)[0]
            with np.errstate(all="ignore"):
                largest = np.abs(was.astype(np.float64) - now.astype(np.float64)).max()
            ulps = f" ({ulps_apart(was, now).max():,} ulp)" if is_float(was.dtype) else ""
            first = f"first {element(name, at)}: {old[name][at]!s} -> {new[name][at]!s}"
            changes.append(f"{share(name, moved)}, by up to {largest:.4g}{ulps}, {first}")
    return "; ".join(changes)


def first_places(marked: Array) -> list[tuple[int, ...]]:
    flat = np.flatnonzero(marked)[:_LISTED]
    return [tuple(map(int, np.unravel_index(index, marked.shape))) for index in flat]


def element(name: str, place: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, place))}]"


def share(name: str, marked: Array) -> str:
    return f"{np.count_nonzero(marked):,} of {marked.size:,} elements of {name}"


def extent(marked: Array) -> str:
    """The smallest box around the marked elements, as slices."""
    slices = []
    for axis in range(marked.ndim):
        hit = np.flatnonzero(marked.any(axis=tuple(set(range(marked.ndim)) - {axis})))
        slices.append(f"{hit[0]}:{hit[-1] + 1}")
    return f"within [{', '.join(slices)}]"


def error_map(marked: Array) -> ErrorMap:
    grid = marked.reshape(-1, marked.shape[-1] if marked.ndim else 1)
    height, width = (-(-size // most) for size, most in zip(grid.shape, _MAP_CELLS, strict=True))
    counts = np.add.reduceat(grid, np.arange(0, grid.shape[1], width), axis=1, dtype=np.int64)
    counts = np.add.reduceat(counts, np.arange(0, grid.shape[0], height), axis=0)
    wrong = tuple(tuple(row) for row in counts.tolist())
    return ErrorMap(shape=marked.shape, cell=(height, width), wrong=wrong)
