"""The simulator: runs what ptoas lowers on a model of the core, and checks every access."""

from harness.sim.execution import Outcome, run
from harness.sim.machine.listener import Listener, Region
from harness.sim.machine.memory import Buffer, Inside
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.target import Target
from harness.sim.program.loading import LoadedProgram, load
from harness.sim.targets import TARGETS, TILE_TARGETS

__all__ = [
    "TARGETS",
    "TILE_TARGETS",
    "Buffer",
    "Inside",
    "Listener",
    "LoadedProgram",
    "Outcome",
    "Pipe",
    "Region",
    "Target",
    "load",
    "run",
]
