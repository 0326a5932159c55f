"""Runs the micro-ops of a launch, and holds each tile op to what the tile level recorded.

Where an op's result agrees up to rounding, the tile level's takes its place. So the next op has
equal inputs at both levels, and rounding never builds up.

Where it differs, the bytes keep their value and become undefined, with an origin of their own. The
sanitizer carries that along. A difference counts only if it reaches an output, an address or a
branch.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from harness import sim
from harness.blame import rounding
from harness.blame.accesses import (
    Access,
    MemoryId,
    accesses_of,
    bytes_in,
    footprints,
    memory_of,
    without,
)
from harness.blame.kernel_launch import buffers_of, copied
from harness.blame.marking import MarkedProgram
from harness.blame.operands import holds, is_result
from harness.blame.recording import TileStep, TimeLimit
from harness.blame.tile_run import TileRun
from harness.results import Finding
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.findings import RACES
from harness.sim.machine.memory import UNWRITTEN, Memory
from harness.sim.machine.state import LaunchState
from harness.sim.machine.values import Array
from harness.sim.ops.tile.printing import addresses_of
from harness.sim.ops.tile.tiles import Tile

# The highest origin survives where two meet, so the first difference gets the highest.
_ORIGINS = range(RACES.start - 1, 99, -1)
_REACHED = "reached"  # the kind of finding by which the sanitizer tells of one of them


@dataclass(frozen=True, kw_only=True)
class Difference:
    """In one memory, after one step."""

    step: TileStep
    accesses: list[Access]  # of the micro-ops
    memory: Memory
    addresses: Array  # of the bytes that differ
    got: Array  # their values
    wanted: Array
    undefined: bool = False  # the micro-ops leave the first of them so
    unwritten: bool = False  # they do not write it
    stray: bool = False  # the tile level writes none of them


class _EndError(Exception):
    """The recording has no more steps."""


class OpComparison(TimeLimit):
    def __init__(self, run: TileRun, marked: MarkedProgram, excused: Container[int] = ()) -> None:
        """Runs it. The tile ops on the lines `excused` are put right. Raises `OutOfTimeError`."""
        super().__init__(run.end)
        self.differences: dict[int, Difference] = {}  # by origin; the first of each op
        self.rounded: TileStep | None = None  # the first that differs only by rounding
        self.last_steps: dict[int, TileStep] = {}  # by line: the one under way, or else the latest
        self.accesses: dict[int, list[Access]] = {}  # by line: of that step's micro-ops
        self._recording, self._tile_lines = run.recording, marked.tile_lines
        self._excused = excused
        self._initial = buffers_of(run.launch.args)
        self._origins: dict[tuple[int, bool, bool], int] = {}
        self._counts: Counter[tuple[str, int]] = Counter()
        self._pending: dict[tuple[str, int], list[sim.Region]] = defaultdict(list)
        self._before: WeakKeyDictionary[Memory, Memory] = WeakKeyDictionary()
        self._launch: LaunchState | None = None
        args, grid = copied(run.launch.args), run.launch.grid
        with suppress(_EndError):
            sim.run(marked.program, args, grid=grid, batching=False, listener=self)

    def first_that_counts(self, wrong: Mapping[str, Array] | None) -> Difference | None:
        """`wrong` marks the elements of the outputs that matter. With None, all buffers do."""
        if self._launch is None:
            return None
        findings = self._launch.findings.all()
        reached = {each.ir_lines[0] for each in findings if each.kind == _REACHED}
        for memory in self._launch.buffers:
            assert memory.buffer is not None
            origins = memory.undef.reshape(-1, memory.buffer.data.itemsize)
            if memory.buffer.role == "in" or (wrong is not None and memory.name not in wrong):
                continue
            if wrong is not None:
                origins = origins[wrong[memory.name].reshape(-1)]
            reached.update(np.unique(origins[origins > UNWRITTEN]).tolist())
        return next((each for origin, each in self.differences.items() if origin in reached), None)

    def step_under_way(self, line: int) -> TileStep | None:
        """Of a run that was stopped in this op."""
        steps = (step for step in self._recording.steps.values() if step.op.line == line)
        return next((each for each in steps if each.count == self._counts[each.core, line]), None)

    def on_accesses(self, pipe: sim.Pipe, regions: Sequence[sim.Region]) -> None:
        for region in regions:
            line = self._tile_lines.get(region.op.line)
            if line is not None:
                self._pending[pipe.core, line].append(region)
            elif region.mode != "reads":  # the kernel's own micro-op
                starts = region.address + region.layout.offsets()
                addresses = starts[:, None] + np.arange(region.layout.size)
                self._remember(region.held_in, addresses)

    def on_mark(self, core: Core, mark: Op, line: int) -> None:
        self._launch = core.launch
        core.launch.races.suspects.clear()  # they would only cost a second run
        scope = core.work.scope
        if scope is None:
            core.issue(self._recording.pipes.get(line, "S"), mark, self._end_step, line)
            return
        core.check_races()  # that tells of the accesses so far, which the scope must then forget
        scope.steps.clear()
        scope.barriers.clear()
        self._end_step(core, line)

    def _end_step(self, core: Core, line: int) -> None:
        key = core.id.name, line
        step = self._recording.steps.get((*key, self._counts[key]))
        if step is None:
            raise _EndError
        self._counts[key] += 1
        accesses = accesses_of(core, self._pending.pop(key, ()))
        self.last_steps[line], self.accesses[line] = step, accesses
        written = dict.fromkeys(each.memory for each in (*step.accesses, *accesses) if each.writes)
        for id in written:
            memory = memory_of(core, id)
            if memory.buffer is not None and memory.buffer.role == "in":
                memory.detach()
            micro = bytes_in(footprints(accesses, id, writes=True))
            tile = bytes_in(footprints(step.accesses, id, writes=True))
            difference = partial(Difference, step=step, accesses=accesses, memory=memory)
            self._compare_result(core, step, id, tile, micro, difference)
            self._compare_rest(step, memory, without(micro, tile), difference)
            self._remember(memory, micro)
            self._remember(memory, tile)

    def _compare_result(
        self,
        core: Core,
        step: TileStep,
        id: MemoryId,
        addresses: Array,
        written: Array,
        difference: partial[Difference],
    ) -> None:
        memory = memory_of(core, id)
        wanted, defined = _recorded(step, id, addresses)
        got, origins = memory.data[addresses], memory.undef[addresses]
        differs = (got != wanted) & defined
        if differs.any():
            self._allow_rounding(core, step, memory, addresses, wanted, differs)
        inherited = origins >= _ORIGINS[-1]
        # Two undefined values may be equal by chance. Two wrong ones that agree again are right.
        lasting = [origin for (_, _, undefined), origin in self._origins.items() if undefined]
        wrong = defined & (differs | ((origins != 0) & ~inherited) | np.isin(origins, lasting))
        right = addresses[defined & ~wrong]
        memory.data[right], memory.undef[right] = wanted[defined & ~wrong], 0
        new = wrong & ~inherited
        if new.any():
            first = int(new.argmax())
            found = difference(
                addresses=addresses[new],
                got=got[new],
                wanted=wanted[new],
                undefined=bool(origins[first]),
                unwritten=addresses[first] not in written,
            )
            self._note(found)

    def _allow_rounding(
        self,
        core: Core,
        step: TileStep,
        memory: Memory,
        addresses: Array,
        wanted: Array,
        differs: Array,
    ) -> None:
        """Changes `differs`, which then marks whole elements."""

        def read(tile: Tile) -> Array:
            before = self._memory_before(core.pointer(tile.type.space, 0).memory)
            elements = addresses_of(tile)[: tile.valid[0], : tile.valid[1]]
            data = before.load_each(elements, tile.dtype)
            data.values[data.shadow != 0] = 0
            return data.values

        for name, operand in step.data_operands():
            inside, dtype = holds(operand, memory, addresses), operand.dtype
            if not is_result(name) or np.count_nonzero(inside) % dtype.itemsize:
                continue
            got = memory.data[addresses[inside]].view(dtype)
            unequal = differs[inside].reshape(-1, dtype.itemsize).any(axis=1)
            agree = rounding.agree(step, got, wanted[inside].view(dtype), read)
            if (unequal & agree).any() and rounding.may_round(step.op.name):
                self.rounded = self.rounded or step
            differs[inside] = np.repeat(unequal & ~agree, dtype.itemsize)

    def _compare_rest(
        self, step: TileStep, memory: Memory, addresses: Array, difference: partial[Difference]
    ) -> None:
        """What only the micro-ops write must keep its value, if it had one."""
        if not len(addresses):
            return
        before = self._memory_before(memory)
        was_defined = before.undef[addresses] == 0
        changed = (memory.data[addresses] != before.data[addresses]) | (
            memory.undef[addresses] != 0
        )
        wrong = changed & was_defined
        if memory.buffer is not None:
            wrong |= before.undef[addresses] == UNWRITTEN
        addresses = addresses[wrong & (memory.undef[addresses] < _ORIGINS[-1])]
        if len(addresses):
            values = {"got": memory.data[addresses], "wanted": before.data[addresses]}
            undefined = bool(memory.undef[addresses[0]])
            self._note(difference(addresses=addresses, **values, undefined=undefined, stray=True))

    def _note(self, found: Difference) -> None:
        assert self._launch is not None
        if found.step.op.line in self._excused:
            found.memory.data[found.addresses], found.memory.undef[found.addresses] = (
                found.wanted,
                0,
            )
            return
        key = found.step.op.line, found.stray, found.undefined
        if key not in self._origins:
            origin = _ORIGINS[min(len(self._origins), len(_ORIGINS) - 1)]
            self._origins[key] = origin
            if origin != _ORIGINS[-1]:  # the last is shared, and so names no op
                self.differences[origin] = found
            reached = Finding(kind=_REACHED, message="", ir_lines=(origin,))
            self._launch.findings.races[origin] = reached
        found.memory.undef[found.addresses] = self._origins[key]

    def _memory_before(self, memory: Memory) -> Memory:
        """A copy, as it was before the step that is ending."""
        if memory not in self._before:
            if memory.buffer is None:
                copy = Memory.local(memory.name, memory.space, memory.size, UNWRITTEN)
            else:
                initial = next(each for each in self._initial if each.name == memory.name)
                copy = Memory.of(replace(initial, data=initial.data.copy()), 0)
            self._before[memory] = copy
        return self._before[memory]

    def _remember(self, memory: Memory, addresses: Array) -> None:
        before = self._memory_before(memory)
        before.data[addresses] = memory.data[addresses]
        before.undef[addresses] = memory.undef[addresses]


def _recorded(step: TileStep, id: MemoryId, addresses: Array) -> tuple[Array, Array]:
    """The values that the tile level left in these bytes, and which are defined."""
    values, defined = np.zeros(len(addresses), np.uint8), np.zeros(len(addresses), bool)
    for access, written, undefined in step.written:
        if access.memory == id:
            where: slice | Array = slice(None)
            if len(written) != len(addresses):
                where = np.searchsorted(addresses, bytes_in([access.footprint]))
            values[where], defined[where] = written, ~undefined
    values[~defined] = 0  # they must not widen what rounding allows
    return values, defined
