"""The tiles and views of one execution of a tile op, at either level."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from harness import sim
from harness.blame import KernelLaunch, TileRun
from harness.blame.kernel_launch import copied
from harness.blame.marking import marked
from harness.sim.definitions import Definition, Run, Step
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Memory
from harness.sim.machine.peeking import peek
from harness.sim.machine.values import Data
from harness.sim.ops.tile.printing import addresses_of
from harness.sim.ops.tile.tiles import Tile, View


@dataclass(frozen=True)
class OpExecution:
    op: Op
    core: str
    count: int  # of the earlier ones on this core
    pipe: str
    operands: dict[str, Any]  # by name, as the op got them

    def data_operands(self) -> Iterator[tuple[str, Tile | View]]:
        for name, operand in self.operands.items():
            several = type(operand) is tuple
            for index, each in enumerate(operand if several else (operand,)):
                if isinstance(each, Tile | View):
                    yield (f"{name}{index}" if several else name), each


@dataclass(frozen=True)
class Snapshot:
    execution: OpExecution
    contents: dict[str, Data]  # by the name of the operand; a tile is whole


@dataclass
class Watch:
    """Runs the tile level up to the first execution of these lines that `wanted` takes."""

    launch: KernelLaunch
    lines: Collection[int]
    wanted: Callable[[OpExecution], bool]
    before: bool = False  # the op starts; or else after it has ended
    outcome: sim.Outcome | None = None  # of a run in which none was taken
    watched: list[Op] = field(default_factory=list)  # the ops of `lines` that have tiles

    def snapshot(self) -> Snapshot | None:
        launch, lowered = self.launch, self.launch.tile_ops
        target = replace(sim.TILE_TARGETS[launch.source.arch], add_checks=self._with_watch)
        program = sim.load(lowered.text, lowered.entry, target)
        try:
            self.outcome = sim.run(program, copied(launch.args), grid=launch.grid, batching=False)
        except _TakenError as taken:
            return taken.snapshot
        return None

    def _with_watch(self, op: Op, definition: Definition, steps: list[Step]) -> list[Step]:
        working = [index for index, step in enumerate(steps) if step.pipe and not step.orders]
        has_tile = any(each.kind == "tile" for each in op.operands)
        if op.line in self.lines and definition.named and has_tile and working:
            self.watched.append(op)
            index = working[0 if self.before else -1]
            steps[index] = steps[index]._replace(run=self._watching(op, steps[index].run))
        return steps

    def _watching(self, op: Op, run: Run) -> Run:
        counts: Counter[str] = Counter()

        def look(core: Core, operands: tuple[Any, ...]) -> None:
            name, named = core.id.name, dict(zip(op.named, operands, strict=True))
            execution = OpExecution(op, name, counts[name], core.work.pipe.name, named)
            counts[name] += 1
            # The run that traces races is a second one, with made-up undefined bytes.
            if not core.launch.races.marked and self.wanted(execution):
                raise _TakenError(_snapshot(core, execution))

        def watching(core: Core, *operands: Any) -> Any:
            if self.before:
                look(core, operands)
            results = run(core, *operands)
            if not self.before:
                look(core, operands)
            return results

        return watching


def at_micro_level(launch: KernelLaunch, execution: OpExecution) -> Snapshot | None:
    """After the micro-ops of the same execution. None if they cannot be told, or do not end."""
    program = marked(TileRun(launch))
    if program is not None:
        args, listener = copied(launch.args), _MarkWatch(execution)
        try:
            sim.run(program.program, args, grid=launch.grid, batching=False, listener=listener)
        except _TakenError as taken:
            return taken.snapshot
    return None


class _MarkWatch(sim.Listener):
    def __init__(self, execution: OpExecution) -> None:
        self._execution = execution
        self._count = 0

    def on_mark(self, core: Core, mark: Op, line: int) -> None:
        if (core.id.name, line) != (self._execution.core, self._execution.op.line):
            return
        self._count += 1
        if self._count == self._execution.count + 1:
            if core.work.scope:
                self._take(core)
            core.issue(self._execution.pipe, mark, self._take)

    def _take(self, core: Core) -> None:
        raise _TakenError(_snapshot(core, self._execution))


class _TakenError(Exception):
    """Ends the run."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


def _snapshot(core: Core, execution: OpExecution) -> Snapshot:
    contents = {
        name: peek(_same_memory(core, operand.memory), addresses_of(operand), operand.dtype)
        for name, operand in execution.data_operands()
    }
    return Snapshot(execution, contents)


def _same_memory(core: Core, memory: Memory) -> Memory:
    """`memory` may be of another run than `core`."""
    for each in (*core.launch.buffers, *core.cluster.memories.values()):
        if (each.name, each.space) == (memory.name, memory.space):
            return each
    return Memory.nowhere()  # nothing has touched it
