"""Say where an output differs from its golden."""

import decimal
from collections.abc import Iterator, Mapping

import numpy as np

from harness.catalog.arrays import Array, describe, is_float
from harness.catalog.tolerance import Close, Exact, Tolerance, absolute_error, ulps_apart
from harness.results import ErrorMap, Finding, Kind

_MAP_CELLS = (32, 64)
_LISTED = 8
_MARGIN = 1 + 1e-12  # more than `Close` can lose in rounding


def mismatch(
    name: str,
    actual: Array,
    expected: Array,
    wrong: Array,
    tolerance: Tolerance,
    unwritten: Array | None = None,
) -> Finding:
    """`wrong` marks the elements that `tolerance` does not accept; there is at least one."""
    places = first_places(wrong)
    rows = [f"{element(name, at)}: expected {expected[at]!s}, got {actual[at]!s}" for at in places]
    unequal = ~Exact().accepts(actual, expected)
    if unwritten is not None:
        unequal &= ~unwritten
    detail = list(_errors(name, actual, expected, unequal, tolerance))
    if len(rows) > 1:
        detail += rows
    return Finding(
        kind=Kind.MISMATCH,
        message=f"{share(name, wrong)} differ ({tolerance!r}), {extent(wrong)}; first {rows[0]}",
        detail="\n".join(detail),
        buffer=name,
        map=error_map(wrong),
    )


def _errors(
    name: str, actual: Array, expected: Array, unequal: Array, tolerance: Tolerance
) -> Iterator[str]:
    """The worst errors, and the tolerances that would accept them."""
    with np.errstate(all="ignore"):
        finite = unequal & np.isfinite(actual) & np.isfinite(expected)
        got, want = actual[finite], expected[finite]
        absolute, size = absolute_error(got, want), np.abs(want.astype(np.float64))
        relative, ulps = absolute / size, ulps_apart(got, want)

    def where(errors: Array) -> str:
        index = np.flatnonzero(finite)[errors.argmax()]
        return element(name, tuple(map(int, np.unravel_index(index, actual.shape))))

    if finite.any():
        yield (
            f"worst error: absolute {absolute.max():.3g} at {where(absolute)}, "
            f"relative {relative.max():.3g} at {where(relative)}, "
            f"{ulps.max():,} ulp at {where(ulps)}"
        )
    if (special := unequal & ~finite).any():
        yield f"no tolerance would pass: {share(name, special)} differ in a NaN or an infinity"
        return
    passing = [f"Ulps({ulps.max()})", f"Close(atol={_rounded_up(absolute.max())})"]
    if np.isfinite(relative.max()):  # it is infinite where the golden is 0
        passing.append(f"Close(rtol={_rounded_up(relative.max() * _MARGIN)})")
    if isinstance(tolerance, Close) and tolerance.rtol:
        rest = (absolute * _MARGIN - tolerance.rtol * size).max()
        passing.append(f"Close(rtol={tolerance.rtol}, atol={_rounded_up(rest)})")
    yield f"would pass with {' or '.join(passing)}"


def _rounded_up(bound: float) -> str:
    digits = decimal.Context(prec=2, rounding=decimal.ROUND_UP)
    return f"{float(digits.create_decimal(str(bound))):g}"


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
