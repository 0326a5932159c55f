"""The simulated core: runs what ptoas lowers for a5, and checks every access."""

from harness.sim.execution import Outcome, run
from harness.sim.memory import Buffer
from harness.sim.program import Program, load
from harness.sim.state import Region, Transfer

__all__ = ["Buffer", "Outcome", "Program", "Region", "Transfer", "load", "run"]
