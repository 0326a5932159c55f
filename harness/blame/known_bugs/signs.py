"""A known bug, and what its signs can look at."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.blame.comparison import Difference
from harness.blame.recording import TileStep
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile


class KnownBug(NamedTuple):
    ops: tuple[str, ...]
    case: str  # in the catalog's folder `cases`
    what: str
    workaround: str = ""


class TemplateFault(NamedTuple):
    step: TileStep
    template: str
    kind: str
    difference: Difference | None  # None if the sanitizer has stopped the op

    @property
    def src(self) -> Any:
        return next(operand for _, operand in self.step.data_operands())

    @property
    def dst(self) -> Any:
        return next(each for name, each in self.step.data_operands() if name.startswith("dst"))

    @property
    def spaces(self) -> tuple[str, str]:
        return self.src.type.space, self.dst.type.space

    @property
    def offset(self) -> tuple[int, int]:
        return self.step.operands.get("indexRow", 0), self.step.operands.get("indexCol", 0)

    @property
    def strays(self) -> bool:
        return self.difference is not None and self.difference.stray

    def values(self) -> tuple[Array, Array]:
        """The wrong elements of a float result and the right ones. NaN if there are none."""
        found, held = self.difference, self.dst.type
        if found is None or found.stray or not held.is_float or len(found.got) % held.size:
            return np.full(1, np.nan), np.full(1, np.nan)
        got, wanted = (each.view(held.dtype).astype(float) for each in (found.got, found.wanted))
        return got, wanted


Signs = Callable[[TemplateFault], Any]


def bug(ops: str, case: str, what: str, workaround: str = "") -> KnownBug:
    return KnownBug(tuple(f"pto.{name}" for name in ops.split()), case, what, workaround)


class TemplateBugs(list[tuple[KnownBug, Signs]]):
    """The first that fits counts."""

    def add(self, ops: str, case: str, what: str, workaround: str = "") -> Callable[[Signs], None]:
        return lambda signs: self.append((bug(ops, case, what, workaround), signs))


def inside_a_block(tile: Tile, col: int) -> bool:
    return bool(col * tile.dtype.itemsize % 32)
