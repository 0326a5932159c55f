"""The one way to watch a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.sim.ir import Op
from harness.sim.machine.accesses import Mode, Touched
from harness.sim.machine.layout import Layout, as_layout
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe


@dataclass(frozen=True)
class Region:
    """The bytes that one access touches: `layout`, from `address` on."""

    op: Op
    mode: Mode
    memory: str  # the name of a buffer, or of a local memory such as "UB"
    space: str
    address: int
    layout: Layout
    held_in: Memory  # for its values

    def covers(self, byte: int) -> bool:
        starts = self.address + self.layout.offsets()
        return bool(((starts <= byte) & (byte < starts + self.layout.size)).any())

    def __str__(self) -> str:
        return f"{self.memory} + {self.address}: {self.layout}"


class Listener:
    """Override what you need. A pipe has a `name`, and the name of its `core`.

    A listener hears every iteration of a loop once, in order, also where they ran as a batch. It
    then hears them after the batch, so one that looks at values needs `batching=False`.
    """

    def on_op(self, pipe: Pipe, op: Op) -> None:
        """An op starts. Constants, control flow, sync and the ops of SIMT threads do not count.

        An op that picks its pipe as it runs, such as a matrix product, comes first on PIPE_S.
        """

    def on_accesses(self, pipe: Pipe, regions: Sequence[Region]) -> None:
        """What one op or vector scope has touched. Those of PIPE_S may be of several ops."""

    def on_sync(self, pipe: Pipe, op: Op, operands: tuple[Any, ...]) -> None:
        """The scalar pipe issues an op that orders pipes or cores."""


def regions_of(touched: Touched) -> list[Region]:
    return [
        Region(op, mode, memory.name, memory.space, address, as_layout(layout), memory)
        for (op, memory, mode, layout), addresses in touched.items()
        for address in addresses
    ]
