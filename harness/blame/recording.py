"""Records what each execution of a tile op reads and writes, at the tile level."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from harness import sim
from harness.blame.accesses import Access, accesses_of, bytes_in, memory_of
from harness.sim import definitions
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile, View

_STEP = "recorded step"  # a register, as work that waits in a pipe sees those of its issue
_MOST_BYTES = 1 << 28
_MAKING = ("pto.alloc_tile", "pto.copy_tile_descriptor")


class OutOfTimeError(Exception):
    """Ends a run that only serves to explain another."""


class RecordingFullError(Exception):
    """Ends a run whose first steps are recorded."""


class Birth(NamedTuple):
    """One execution of an `alloc_tile`."""

    line: int
    number: int


class _Handle(str):
    """A tile keeps its handle through loops and branches, so the handle can tell its birth."""

    birth: Birth | None


def birth_of(tile: Tile) -> Birth | None:
    return tile.handle.birth if isinstance(tile.handle, _Handle) else None


class Written(NamedTuple):
    access: Access
    values: Array  # of its bytes, in ascending order
    undefined: Array


@dataclass(eq=False)
class TileStep:
    """One execution of a tile op."""

    op: Op
    core: str  # empty if the launch has one
    count: int  # of the earlier executions on this core
    operands: dict[str, Any]  # by name: a `Tile`, a `View`, a scalar, a tuple of them, or None
    accesses: list[Access] = field(default_factory=list)
    written: list[Written] = field(default_factory=list)

    def data_operands(self) -> Iterator[tuple[str, Tile | View]]:
        for name, operand in self.operands.items():
            for each in operand if type(operand) is tuple else (operand,):
                if isinstance(each, Tile | View):
                    yield name, each


class TimeLimit(sim.Listener):
    def __init__(self, end: float) -> None:
        """`end` is a time of `time.monotonic`."""
        self._end = end

    def on_op(self, pipe: sim.Pipe, op: Op) -> None:
        if time.monotonic() > self._end:
            raise OutOfTimeError


class TileRecording(TimeLimit):
    """For a program from `recordable`, without batching."""

    def __init__(self, end: float, most_steps: int) -> None:
        super().__init__(end)
        self.steps: dict[tuple[str, int, int], TileStep] = {}  # by core, line and count
        self.pipes: dict[int, str] = {}  # by line
        # In the order of execution. The kernel's own micro-ops have no step.
        self.history: list[tuple[TileStep | None, Core, list[Access]]] = []
        self.whole = False
        self._most_steps = most_steps
        self._bytes = 0
        self._counts: Counter[tuple[str, int]] = Counter()
        self._cores: dict[str, Core] = {}

    def begin(self, core: Core, op: Op, operands: Sequence[Any]) -> None:
        if core.work.touched:  # by the scalar pipe, in the step before
            core.check_races()
        if len(self.steps) >= self._most_steps or self._bytes > _MOST_BYTES:
            raise RecordingFullError
        name = core.id.name
        self._cores[name] = core
        count = self._counts[name, op.line]
        self._counts[name, op.line] += 1
        step = TileStep(op, name, count, dict(zip(op.named, operands, strict=True)))
        core.registers[_STEP] = self.steps[name, op.line, count] = step

    def on_accesses(self, pipe: sim.Pipe, regions: Sequence[sim.Region]) -> None:
        core = self._cores.get(pipe.core)
        if core is None:
            return
        step, accesses = core.registers.get(_STEP), accesses_of(core, regions)
        if step is None or step.op is not regions[0].op:
            self.history.append((None, core, accesses))
            return
        self.history.append((step, core, accesses))
        self.pipes[step.op.line] = pipe.name
        step.accesses += accesses
        for access in accesses:
            if access.writes:
                memory, addresses = memory_of(core, access.memory), bytes_in([access.footprint])
                values, undefined = memory.data[addresses], memory.undef[addresses] != 0
                step.written.append(Written(access, values, undefined))
                self._bytes += 2 * len(addresses)


@lru_cache(maxsize=16)
def recordable(text: str, entry: str, arch: str) -> sim.LoadedProgram:
    """It runs as any other program, unless its listener is a `TileRecording`."""
    return sim.load(text, entry, _recording_target(arch))


@cache
def _recording_target(arch: str) -> sim.Target:
    plain = sim.TILE_TARGETS[arch]

    def with_beginning(
        op: Op, definition: definitions.Definition, steps: list[definitions.Step]
    ) -> list[definitions.Step]:
        def begin(core: Core, *operands: Any) -> None:
            if isinstance(core.launch.listener, TileRecording):
                core.launch.listener.begin(core, op, operands)

        if plain.add_checks:
            steps = plain.add_checks(op, definition, steps)
        if op.name in _MAKING and op.results[0].kind == "tile":
            return [*steps[:-1], steps[-1]._replace(run=_with_birth(op, steps[-1].run))]
        has_tile = any(each.kind == "tile" for each in op.operands)
        only_describes = op.outputs and not definition.pipe
        if definition.named and has_tile and not only_describes:
            return [definitions.Step(begin), *steps]
        return steps

    return replace(plain, add_checks=with_beginning)


def _with_birth(op: Op, make: definitions.Run) -> definitions.Run:
    numbers = itertools.count()

    def run(core: Core, *operands: Any) -> Tile:
        tile: Tile = make(core, *operands)
        if not isinstance(core.launch.listener, TileRecording):
            return tile
        handle = _Handle(tile.handle)
        is_new = op.name == "pto.alloc_tile"
        handle.birth = Birth(op.line, next(numbers)) if is_new else birth_of(operands[0])
        return tile._replace(handle=handle)

    return run
