"""What the cores of a launch share, and what the cores of one block share."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from harness.sim.findings import Findings, Origin
from harness.sim.ir import Op
from harness.sim.layout import Layout
from harness.sim.memory import Memory
from harness.sim.pipes import Pipe, Signal
from harness.sim.places import Spill
from harness.sim.races import Races
from harness.sim.values import Array, Pointer, Scalar, uniform

BUFFER_SPACING = 1 << 40  # between buffers, as integers: far enough to tell whose an address is


@dataclass(frozen=True)
class Region:
    """Runs of bytes in one memory: `layout`, from `address` on."""

    memory: str  # the name of a buffer, or of a local memory such as "UB"
    space: str
    address: int
    layout: Layout

    def covers(self, byte: int) -> bool:
        starts = self.address + self.layout.offsets()
        return bool(((starts <= byte) & (byte < starts + self.layout.size)).any())

    def __str__(self) -> str:
        return f"{self.memory} + {self.address}: {self.layout}"


@dataclass(frozen=True)
class Transfer:
    op: str
    line: int
    core: str  # empty when the launch has one core
    sources: tuple[Region, ...]
    destinations: tuple[Region, ...]


@dataclass
class Launch:
    grid: int
    fast: bool
    buffers: list[Memory]
    findings: Findings
    races: Races
    transfers: list[Transfer] | None
    plans: dict[object, Any]  # for the batches of each loop
    stores: Counter[tuple[Memory, Layout]] = field(default_factory=Counter)
    signals: dict[object, Signal] = field(default_factory=dict)
    semaphores: list[Signal] = field(default_factory=list)  # all that count between cores
    meetings: list[tuple[Pipe, Op, str]] = field(default_factory=list)  # and the flag of each
    spare: dict[str, Array] = field(default_factory=dict)  # memory that batches pass on
    batched: int = 0
    overrun: Spill | None = None

    def count_stores(self, pipe: str, memory: Memory, mode: str, layout: Layout, n: int) -> None:
        if mode != "reads" and pipe in ("MTE3", "FIX"):
            self.stores[memory, layout] += n

    def pointer(self, address: Scalar) -> Pointer:
        """The buffer that an integer address belongs to."""
        index = uniform((address + BUFFER_SPACING // 2) // BUFFER_SPACING - 1)
        if 0 <= index < len(self.buffers):
            return Pointer(self.buffers[index], address - self.buffers[index].base)
        return Pointer(Memory.nowhere(), address)


@dataclass(eq=False)
class Cluster:
    """The cores that run one block: a cube core, vector cores, or both."""

    launch: Launch
    index: int
    vector_cores: int
    memories: dict[tuple[str, int], Memory] = field(default_factory=dict)
    signals: dict[object, Signal] = field(default_factory=dict)

    def memory(self, space: str, subblock: int) -> Memory:
        key = space, subblock if space == "ub" else 0
        if key not in self.memories:
            name = space.upper()
            origin = Origin(
                f"{name} bytes that nothing had written",
                "load or fill them first, or keep them out with a mask or the valid shape",
            )
            if space == "ub" and self.vector_cores > 1:
                name += f" of vector core {subblock}"
            self.memories[key] = Memory.local(name, space, self.launch.findings.number(origin))
        return self.memories[key]
