"""A few lines of characters that show where an output is wrong."""

import math

from harness.reports.text import plural
from harness.results import ErrorMap

_ROWS, _COLUMNS = 12, 64


def draw(errors: ErrorMap) -> list[str]:
    """A caption, then the rows, each after the index of its first row of elements."""
    lines = _grid(errors) if any(map(any, errors.wrong)) else []
    # A map without cells is of a store that the simulator refused.
    verb = "written" if errors.wrong else "would be written"
    if errors.before:
        lines.append(f"{plural(errors.before, 'element')} {verb} before the start")
    if errors.after:
        lines.append(f"{plural(errors.after, 'element')} {verb} past the end")
    return lines


def _grid(errors: ErrorMap) -> list[str]:
    rows, columns = math.prod(errors.shape[:-1]), math.prod(errors.shape[-1:])
    down = math.ceil(len(errors.wrong) / _ROWS)
    across = math.ceil(len(errors.wrong[0]) / _COLUMNS)
    height, width = errors.cell[0] * down, errors.cell[1] * across
    scale = f", {height}x{width} elements a mark" if height * width > 1 else ""
    shape = "x".join(map(str, errors.shape)) or "scalar"
    lines = [f"{shape}{scale}: █ wrong{', ▒ partly' if scale else ''}"]
    for band, top in enumerate(range(0, rows, height)):
        cells = errors.wrong[band * down : (band + 1) * down]
        marks = ""
        for step, left in enumerate(range(0, columns, width)):
            wrong = sum(sum(row[step * across : (step + 1) * across]) for row in cells)
            held = min(height, rows - top) * min(width, columns - left)
            marks += "·" if not wrong else "█" if wrong >= held else "▒"
        lines.append(f"{top:>{len(str(rows))}} {marks}")
    return lines
