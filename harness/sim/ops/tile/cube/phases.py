"""The phases "partial" and "final" of a product or a store, which use L0C's unit flags."""

from collections.abc import Callable
from typing import Any

from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.ops.common.unit_flags import CHECK, FLIP, fractals_of, unit_flag
from harness.sim.ops.tile.cube.fractals import ROWS, round_up
from harness.sim.ops.tile.steps import sync
from harness.sim.ops.tile.tiles import Pair, Tile
from harness.sim.unsupported import UnsupportedError

_MODES = {"partial": CHECK, "final": FLIP}
Part = Callable[..., tuple[Tile, Pair, Pair]]  # from the operands: an accumulator, shape, corner


def issue_in_phase(op: Op, pipe: str, attribute: str, run: Run, part: Part) -> Any:
    """`run` itself, or steps that also wait for the fractals of `part` and hand them on."""
    phase = op.attributes.get(attribute, "unspecified")
    if phase == "unspecified":
        return run
    if phase not in _MODES:
        raise UnsupportedError(f"{attribute}={phase}")

    def flagged(core: Core, *operands: Any) -> None:
        tile, (rows, cols), at = part(*operands)
        strips = round_up(cols, ROWS) // ROWS
        fractals = fractals_of(tile.address + tile.offset(*at), rows, strips, tile.shape[0])
        with unit_flag(core, pipe, _MODES[phase], fractals):
            core.issue(pipe, op, run, *operands)

    return [sync(flagged)]
