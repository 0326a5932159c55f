"""`tprint`. pto-isa prints only in a debug build, so its barrier must not hide a race here."""

from typing import Any

import numpy as np

from harness.sim.definitions import Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.layout import grid
from harness.sim.machine.peeking import peek
from harness.sim.machine.values import Array, Data
from harness.sim.ops.common.printing import show
from harness.sim.ops.tile.tiles import Tile, View

_FORMATS = {"width8_precision4": (8, 4), "width8_precision2": (8, 2), "width10_precision6": (10, 6)}
# A print waits in the queue of a pipe that comes after whatever filled its memory.
_PIPES = {"ub": "V", "l0c": "M", "l1": "MTE2", "gm": "MTE3"}


def addresses_of(operand: Tile | View) -> Array:
    """Of each element of a whole tile, or of a view."""
    if isinstance(operand, View):
        offsets = grid(operand.shape, operand.byte_strides).reshape(operand.shape)
    else:
        rows, cols = (np.arange(extent) for extent in operand.shape)
        offsets = operand.offset(rows[:, None], cols)  # type: ignore[arg-type,assignment]
    return np.asarray(operand.address + offsets)


def title_of(operand: Tile | View) -> str:
    size = "x".join(map(str, operand.shape))
    where = f"{operand.memory.name} + {operand.address}"
    if isinstance(operand, View):
        return f"view of {size} {operand.type.element} at {where}"
    rows, cols = operand.valid
    return f"tile of {size} {operand.type.element} at {where}, valid {rows}x{cols}"


@tile_op("pto.tprint", batch=False, variants="shown with the result; `tmp` is not written")
def tprint(op: Op) -> list[Step]:
    width, precision = _FORMATS[op.attributes.get("printFormat", "width8_precision4")]

    def text(source: Tile | View) -> str:
        data = peek(source.memory, addresses_of(source), source.dtype)
        rows = _cells(data, width, precision)
        if isinstance(source, Tile):
            _mark_valid_region(rows, source, width)
        return "\n".join([title_of(source), *map(" ".join, rows), ""])

    def run(core: Core, source: Tile | View, *_: Any) -> None:
        show(core, lambda: text(source))

    return [Step(run, _PIPES.get(op.operands[0].space, ""))]


def _cells(data: Data, width: int, precision: int) -> list[list[str]]:
    if not data.values.size:
        return []
    if data.values.dtype.kind in "iu":
        cells = np.char.mod(f"%{width}d", data.values)
    else:
        cells = np.char.mod(f"%{width}.{precision}f", data.values.astype(np.float64))
    cells[data.shadow != 0] = "?".rjust(width)
    rows: list[list[str]] = cells.reshape(-1, cells.shape[-1]).tolist()
    return rows


def _mark_valid_region(rows: list[list[str]], tile: Tile, width: int) -> None:
    (height, breadth), (valid_rows, valid_cols) = tile.shape, tile.valid
    if 0 <= valid_rows < height:
        rows.insert(valid_rows, ["-" * width] * breadth)
    if 0 <= valid_cols < breadth:
        for row in rows:
            row.insert(valid_cols, "|")
