"""What the cores of a launch share, and what the cores of one block share."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.sim.ir import Op
from harness.sim.machine.cost.counts import Counts
from harness.sim.machine.cost.prices import Prices
from harness.sim.machine.cost.schedule import Schedule
from harness.sim.machine.cost.timeline import Timeline
from harness.sim.machine.findings import Findings, Origin
from harness.sim.machine.layout import Layout
from harness.sim.machine.listener import Listener
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.pipes import Pipe, Signal
from harness.sim.machine.places import Spill
from harness.sim.machine.races import Races
from harness.sim.machine.target import Target
from harness.sim.machine.values import Array, Scalar, uniform
from harness.sim.unsupported import UnsupportedError

BUFFER_SPACING = 1 << 40  # between buffers, as integers: far enough to tell whose an address is


@dataclass
class Batching:
    """What batches pass on to each other."""

    enabled: bool
    plans: dict[object, Any]  # of each loop, of the grid, and of each `VectorScope`
    spare: dict[str, Array] = field(default_factory=dict)  # to reuse, as allocation is slow
    count: int = 0  # iterations and blocks that ran in batches
    scopes: int = 0  # runs of vector scopes that were replayed
    recorder: Any = None  # the `CallRecorder` of the code that is being recorded


@dataclass
class CrossCoreSync:
    signals: dict[object, Signal] = field(default_factory=dict)  # between blocks
    semaphores: list[Signal] = field(default_factory=list)  # those, and those inside blocks
    # Each is a pipe that waits for all senders and then signals the receivers; its op; its flag.
    barriers: list[tuple[Pipe, Op, str]] = field(default_factory=list)


@dataclass(kw_only=True)
class LaunchState:
    target: Target
    grid: int
    buffers: list[Memory]
    findings: Findings
    races: Races
    batching: Batching
    listener: Listener | None
    cross_core: CrossCoreSync = field(default_factory=CrossCoreSync)
    stores: Counter[tuple[Memory, Layout]] = field(default_factory=Counter)  # tell the tile shape
    overrun: Spill | None = None
    counts: Counts = field(default_factory=Counts)

    def __post_init__(self) -> None:
        self.prices = Prices(self.target)
        self.schedule = Schedule(self.target)
        if isinstance(self.listener, Timeline):
            self.listener.tasks = self.schedule.tasks
            self.batching.enabled = False

    def keep_events(self, pipes: Iterable[Pipe]) -> None:
        if isinstance(self.listener, Timeline):
            for pipe in pipes:
                pipe.events = self.listener.events[pipe]

    def count_stores(self, pipe: str, memory: Memory, mode: str, layout: Layout, n: int) -> None:
        if mode != "reads" and pipe in self.target.store_pipes:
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

    launch: LaunchState
    vector_cores: int
    memories: dict[tuple[str, int], Memory] = field(default_factory=dict)
    signals: dict[object, Signal] = field(default_factory=dict)

    def memory(self, space: str, subblock: int) -> Memory:
        """Each vector core has a UB of its own. Of every other memory, a block has one."""
        key = space, subblock if space == "ub" else 0
        memory = self.memories.get(key)
        if memory is None:
            memory = self.memories[key] = self._new_memory(space, subblock)
        return memory

    def _new_memory(self, space: str, subblock: int) -> Memory:
        name, target = space.upper(), self.launch.target
        if space not in target.memory_kib:
            raise UnsupportedError(f"in {name} on {target.name}")
        origin = Origin(
            f"{name} bytes that nothing had written",
            "load or fill them first, or keep them out with a mask or the valid shape",
        )
        if space == "ub" and self.vector_cores > 1:
            name += f" of vector core {subblock}"
        size = target.memory_kib[space] * 1024
        return Memory.local(name, space, size, self.launch.findings.number(origin))
