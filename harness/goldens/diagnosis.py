"""Recognise the usual shapes of a wrong output. A diagnosis must explain every wrong element."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import as_strided

from harness.catalog.arrays import Array, is_float
from harness.catalog.tolerance import Tolerance, ulps_apart

_BLOCK_BYTES = 32
_FEWEST_VALUES = 4  # with fewer distinct values, a rearrangement fits by chance
_NEARLY_ALL = 0.9  # a wrong byte is now and then right by chance
_CANDIDATES = 4096  # places at which a row is looked for
_LARGEST = 1 << 24  # elements; a diagnosis must not cost more than the case


@dataclass(frozen=True)
class Evidence:
    actual: Array
    expected: Array
    wrong: Array
    tolerance: Tolerance
    inputs: Mapping[str, Array]
    tile: tuple[int, int] | None
    changed: Array  # marks the elements that the kernel changed

    @cached_property
    def varied(self) -> bool:
        return len(np.unique(self.expected[self.wrong][:1024].astype(np.float64))) >= _FEWEST_VALUES

    def fits(self, actual: Array, expected: Array) -> bool:
        return bool(self.tolerance.accepts(actual, expected).all())


def diagnose(evidence: Evidence) -> str:
    """Empty if nothing fits."""
    if not evidence.wrong.ndim or evidence.wrong.size > _LARGEST:
        return ""
    tests: list[Callable[[Evidence], str]] = [_rounding]
    if evidence.varied and evidence.wrong.ndim > 1:
        tests += [_transposed, _fractal, _read_pitch, _store_pitch]
    with np.errstate(all="ignore"):
        return next(filter(None, (test(evidence) for test in (*tests, _tail, _block_edge))), "")


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _rounding(e: Evidence) -> str:
    actual, expected = e.actual[e.wrong], e.expected[e.wrong]
    if not is_float(actual.dtype) or not (np.isfinite(actual) & np.isfinite(expected)).all():
        return ""
    worst = int(ulps_apart(actual, expected).max())
    if worst > {1: 1, 2: 1}.get(actual.itemsize, 4):
        return ""
    # In a narrow type `positions` lie an ulp apart, so a neighbour's value looks like rounding.
    if any(np.array_equal(np.roll(e.expected, step)[e.wrong], actual) for step in (-1, 1)):
        return ""
    return f"rounding only: no element is more than {worst} ulp off"


def _transposed(e: Evidence) -> str:
    rows, cols = e.expected.shape[-2:]
    if e.fits(e.actual.ravel(), e.expected.swapaxes(-1, -2).ravel()):
        return "the output holds the right values, transposed"
    for side in sorted({_BLOCK_BYTES // e.expected.itemsize, 8, 16, 32, *(e.tile or ())}):
        if side > 1 and rows % side == cols % side == 0:
            blocks = e.expected.reshape(-1, side, cols // side, side)
            hit = e.wrong.reshape(blocks.shape).any(axis=(1, 3), keepdims=True)
            if e.fits(e.actual.ravel(), np.where(hit, blocks.swapaxes(1, 3), blocks).ravel()):
                which = "each" if hit.all() else "each wrong"
                return f"{which} {side}x{side} block holds the right values, transposed"
    return ""


def _fractal(e: Evidence) -> str:
    rows, cols = e.expected.shape[-2:]
    heights = dict.fromkeys((rows, 16, *(e.tile or ())[:1]))
    for height, width in product(heights, sorted({_BLOCK_BYTES // e.expected.itemsize, 16})):
        if height < 3 or rows % height or cols % width:
            continue
        actual, expected = (
            array.reshape(-1, height, cols // width, width).swapaxes(1, 2).ravel()
            for array in (e.actual, e.expected)
        )
        order = f"NZ order, in columns {width} wide"
        if height < rows:
            order += f" and {height} high"
        if e.fits(e.actual.ravel(), expected):
            return f"the output holds the right values in {order}"
        if e.fits(actual, e.expected.ravel()):
            return f"row-major data was read as if it were in {order}"
    return ""


def _read_pitch(e: Evidence) -> str:
    actual, expected = _rows(e.actual), _rows(e.expected)
    views = (("row", actual, expected), ("column", actual.T, expected.T))
    for (name, data), (line, got, wanted) in product(e.inputs.items(), views):
        for source in _as_outputs(data, wanted[0]) if 0 < data.size <= _LARGEST else ():
            for start in _places(source, wanted[0])[:64]:
                right = next(_pitches(e, source[start:], wanted, data.shape[-1:]), None)
                used = None if right is None else next(_pitches(e, source[start:], got), None)
                if right is not None and used is not None:
                    return f"{line}s of {name} were read {_at(used, right, data.itemsize, line)}"
    if (used := next(_pitches(e, expected.ravel(), actual), None)) is not None:
        return f"rows were read {_at(used, expected.shape[1], expected.itemsize, 'row')}"
    return ""


def _as_outputs(data: Array, first_row: Array) -> Iterator[Array]:
    """An input as a copy leaves it; then scaled and shifted, if that makes the first row of it."""
    flat, length = data.ravel(), min(len(first_row), data.size, 64)
    yield flat.astype(first_row.dtype)
    x, y = (each[:length].astype(np.float64) for each in (flat, first_row))
    if length > 2 and np.isfinite([x, y]).all() and x.var():
        scale = np.round(np.cov(x, y, bias=True)[0, 1] / x.var() * 16) / 16
        shift = np.round(np.mean(y - scale * x) * 16) / 16
        made = (x * scale + shift).astype(first_row.dtype)
        if (scale, shift) != (1, 0) and np.array_equal(made, first_row[:length]):
            yield (flat.astype(np.float64) * scale + shift).astype(first_row.dtype)


def _store_pitch(e: Evidence) -> str:
    """Stored too far apart, the last rows are lost; too close, each is cut short by the next."""
    actual, expected = e.actual.ravel(), _rows(e.expected)
    rows, cols = expected.shape
    for used in _places(actual, expected[1 % rows, :1])[:64]:
        if used not in (0, cols) and (kept := min(rows, (actual.size - cols) // used + 1)) > 1:
            found = _strided(actual, (kept, min(used, cols)), used)
            last = actual[(kept - 1) * used :][:cols]
            if e.fits(found, expected[:kept, :used]) and e.fits(last, expected[kept - 1]):
                places = np.flatnonzero(e.changed)
                if (places - np.minimum(places // used, rows - 1) * used < cols).all():
                    return f"rows were stored {_at(used, cols, actual.itemsize, 'row')}"
    return ""


def _at(used: int, right: int, itemsize: int, line: str) -> str:
    return f"at another pitch: {used * itemsize:,} bytes a {line}, expected {right * itemsize:,}"


def _places(source: Array, row: Array) -> list[int]:
    """Where `row` stands in `source`, if it is not so common as to mean nothing."""
    places = np.flatnonzero(source[: max(len(source) - len(row) + 1, 0)] == row[0])[:_CANDIDATES]
    for step, value in enumerate(row[1:32], 1):
        places = places[source[places + step] == value]
    return [int(place) for place in places]


def _pitches(e: Evidence, source: Array, rows: Array, own: tuple[int, ...] = ()) -> Iterator[int]:
    """Strides at which `rows` stand in `source`.

    Repeating data fits several: the input's `own` comes first, then round ones.
    """
    count, width = rows.shape
    if count < 2:
        return
    reach = source[: (len(source) - width) // (count - 1) + width]
    found = _places(reach, rows[1])
    for pitch in sorted(found, key=lambda pitch: (pitch not in own, pitch.bit_count(), pitch))[:64]:
        if e.fits(_strided(source, rows.shape, pitch), rows):
            yield pitch


def _strided(flat: Array, shape: tuple[int, ...], pitch: int) -> Array:
    positions = as_strided(
        flat.view(f"u{flat.itemsize}"), shape, (pitch * flat.itemsize, flat.itemsize)
    )
    return np.ascontiguousarray(positions).view(flat.dtype)


def _tail(e: Evidence) -> str:
    for axis, noun in ((-2, "row"), (-1, "column"))[e.wrong.ndim < 2 :]:
        lines = np.moveaxis(e.wrong, axis, 0).reshape(e.wrong.shape[axis], -1)
        start = int(np.argmax(lines.any(axis=1)))
        count = len(lines) - start
        # Without a tile to go by, any power of two from 8 up may be one.
        tile = e.tile[axis] if e.tile else max(start & -start, 8)
        if start and start % tile == 0 and count < tile and lines[start:].mean(axis=1).min() > 0.5:
            return (
                f"only the tail is wrong: the last {count} {noun}{'s' * (count > 1)}, from {start}"
            )
    return ""


def _block_edge(e: Evidence) -> str:
    block, rows = _BLOCK_BYTES // e.actual.itemsize, _rows(e.wrong)
    columns = np.flatnonzero(rows.any(axis=0))
    start, end = int(columns[0]), int(columns[-1]) + 1
    runs = rows[rows.any(axis=1), start:end]
    if end % block or end - start >= block or runs.mean() < _NEARLY_ALL or runs.size < 2:
        return ""
    size = e.actual.itemsize
    return (
        f"the wrong elements run from byte {start * size} of a row up to the 32-byte edge at "
        f"{end * size}, as when a burst is rounded up to whole blocks, or an op stops short"
    )
