"""Who touches memory, and how."""

from typing import Any, Literal, NamedTuple

from harness.sim.ir import Op
from harness.sim.machine.layout import Layout
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe

Mode = Literal["reads", "writes", "updates"]  # an update is atomic
Site = tuple[Op, Memory, Mode, Layout | int]  # accesses that differ only in their address
Touched = dict[Site, list[Any]]  # the addresses of each


class Accessor(NamedTuple):
    """Who makes an access. A race has two."""

    pipe: Pipe
    op: Op
    mode: Mode
