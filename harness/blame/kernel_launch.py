"""One launch, kept so that it can be run again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from harness import sim
from harness.compiler.locations import Origin, locate
from harness.compiler.lowering import TILE_OPS, Lowered, lower
from harness.compiler.source import Source
from harness.devices.simulated import LoweredProgram, SimArgument

_FUSION = ("--enable-op-fusion", "--enable-op-fusion=true", "--enable-op-fusion=1")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class KernelLaunch:
    program: LoweredProgram
    kernel: Any  # None for a `.pto` file
    args: Sequence[SimArgument]  # as they were before the launch; nothing changes them
    grid: int
    root: Path  # source lines are named from here
    seconds: float  # for all further runs together

    @property
    def source(self) -> Source:
        return self.program.source

    @property
    def has_two_levels(self) -> bool:
        return self.program.target.level == "micro"

    @property
    def fuses(self) -> bool:
        """Then ptoas has reordered the tile ops, and their micro-ops cannot be told apart."""
        return any(flag in _FUSION for flag in self.source.extra_flags)

    @cached_property
    def tile_ops(self) -> Lowered:
        """Where there are two levels, without fusion. Raises `CaseError`."""
        if self.has_two_levels:
            flags = self.source.extra_flags
            if self.fuses:  # other flags steer the fusion, and need it
                flags = tuple(
                    flag for flag in flags if "fusion" not in flag and "vfsim" not in flag
                )
            return lower(replace(self.source, extra_flags=flags), TILE_OPS)
        return self.program.lowered

    @cached_property
    def tile_origins(self) -> dict[int, Origin]:
        return self._origins(self.tile_ops)

    @cached_property
    def micro_origins(self) -> dict[int, Origin]:
        """It costs a whole compile."""
        return self._origins(self.program.lowered)

    def _origins(self, lowered: Lowered) -> dict[int, Origin]:
        try:
            return locate(self.source, self.kernel, lowered)
        except Exception:  # less is then said
            _log.info("no source lines", exc_info=True)
            return {}


def copied(args: Sequence[SimArgument]) -> list[SimArgument]:
    """A buffer that is passed twice stays one. The simulator never changes an input."""

    @cache
    def copy(buffer: sim.Buffer) -> sim.Buffer:
        if buffer.role == "in":
            return buffer
        return replace(buffer, data=buffer.data.copy())

    copies = list(args)
    for position, arg in enumerate(args):
        if isinstance(arg, sim.Buffer):
            copies[position] = copy(arg)
        elif isinstance(arg, sim.Inside):
            copies[position] = replace(arg, buffer=copy(arg.buffer))
    return copies


def buffers_of(args: Sequence[SimArgument]) -> list[sim.Buffer]:
    """In the order in which a launch keeps them."""
    pointed_to = (arg.buffer if isinstance(arg, sim.Inside) else arg for arg in args)
    return list(dict.fromkeys(each for each in pointed_to if isinstance(each, sim.Buffer)))
