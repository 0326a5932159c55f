"""Who touches memory, and how."""

from typing import Any, Literal, NamedTuple

from harness.sim.ir import Op
from harness.sim.layout import Layout
from harness.sim.memory import Memory
from harness.sim.pipes import Pipe

Mode = Literal["reads", "writes", "updates"]  # an update is atomic
Site = tuple[Op, Memory, Mode, Layout | int]
Touched = dict[Site, list[Any]]  # the addresses of each


class Side(NamedTuple):
    """One of the two accesses of a race."""

    pipe: Pipe
    op: Op
    mode: Mode
