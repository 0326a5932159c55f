"""`explain --at`: what the tiles hold after a line of the kernel."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import sim
from harness.blame import KernelLaunch
from harness.blame.kernel_launch import copied
from harness.compiler.locations import Origin
from harness.devices.simulated import LoweredProgram, sim_arguments
from harness.execute.locating import to_trace
from harness.execute.task import Phase
from harness.explain import snapshots
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError, KernelLine
from harness.goldens.compare import extent
from harness.reports.text import listed, plural
from harness.sim.machine.peeking import peek
from harness.sim.machine.values import Data
from harness.sim.ops.tile.printing import title_of
from harness.sim.ops.tile.tiles import Tile, View

_WHOLE = 2048  # elements; of a larger tile only the corners are shown
_EDGE = 4


@dataclass(frozen=True)
class Values:
    text: str
    contents: dict[str, Data]


def after_line(run: CaseRun, line: KernelLine) -> Values:
    """The visits of all launches and cores count together."""
    visits = _Visits(line.visit)
    places: set[str] = set()
    stopped = ""
    for index in range(len(run.launcher.launched)):
        launch = _kernel_launch(run, index)
        run.context.enter(Phase.COMPILE)
        places.update(origin.kernel for origin in launch.tile_origins.values())
        lines = _lines_from(line, launch.tile_origins, run.context.root)
        if not lines:
            continue
        run.context.enter(Phase.RUN)
        where = f", in launch {index + 1}" if len(run.launcher.launched) > 1 else ""
        watch = snapshots.Watch(launch, lines, visits.is_wanted)
        if snapshot := watch.snapshot():
            return _of_tiles(run, launch, snapshot, f"After {line}, visit {line.visit}{where}")
        if not watch.watched and (found := _of_micro_ops(launch, lines, visits)):
            return _of_memory(found, f"After {line}, visit {line.visit}{where}")
        if watch.outcome and not watch.outcome.completed:
            stopped = f"; the run ends with: {watch.outcome.findings[0].message}"
    if not run.launcher.launched:
        raise CannotShowError(f"no kernel ran: {run.why_not_run}")
    if visits.count or stopped:
        raise CannotShowError(f"{line} ran to its end {plural(visits.count, 'time')}{stopped}")
    raise CannotShowError(_no_such_line(line, places, run.context.root))


@dataclass
class _Visits:
    wanted: int
    count: int = 0

    def is_wanted(self, _: object = None) -> bool:
        self.count += 1
        return self.count == self.wanted


def _kernel_launch(run: CaseRun, index: int) -> KernelLaunch:
    compiled = run.launcher.launched[index]
    if not isinstance(compiled.program, LoweredProgram):
        raise CannotShowError("--at needs a PTODSL kernel or a .pto file of this architecture")
    return KernelLaunch(
        program=compiled.program,
        kernel=to_trace(compiled.launch.kernel),
        args=sim_arguments(run.launcher.arguments_before(index)),
        grid=compiled.launch.grid,
        root=run.context.root,
        seconds=run.task.deadlines.run,
    )


def _is_file_of(line: KernelLine, place: str, root: Path) -> bool:
    """The user may name it from where they are, or by the end of its path."""
    file = (root / place.rpartition(":")[0]).resolve()
    parts = line.file.parts
    return file == (line.folder / line.file).resolve() or file.parts[-len(parts) :] == parts


def _lines_from(line: KernelLine, origins: Mapping[int, Origin], root: Path) -> set[int]:
    places = {each.kernel for each in origins.values() if each.kernel.endswith(f":{line.number}")}
    places = {place for place in places if _is_file_of(line, place, root)}
    return {number for number, origin in origins.items() if origin.kernel in places}


def _no_such_line(line: KernelLine, places: set[str], root: Path) -> str:
    places = places - {""}
    if any(_is_file_of(line, place, root) for place in places):
        return f"no op of {line} reads or writes a tile in this case"
    files = sorted({place.rpartition(":")[0].removeprefix(f"{root}/") for place in places})
    return f"the kernel has no op from {line.file}, only from {listed(files) or 'unknown files'}"


def _of_tiles(
    run: CaseRun, launch: KernelLaunch, snapshot: snapshots.Snapshot, title: str
) -> Values:
    execution, level = snapshot.execution, "at the tile level"
    if launch.has_two_levels:
        run.context.enter(Phase.COMPILE)
        micro = snapshots.at_micro_level(launch, execution)
        level += ", as the micro-ops cannot be followed to the end of this op"
        if micro:
            snapshot, level = micro, "at the micro level"
    core = f" on {execution.core}" if execution.core else ""
    lines = [f"{title}: {execution.op.name}{core}, {level}. ? is undefined."]
    first_names: dict[Tile | View, str] = {}
    for name, operand in execution.data_operands():
        if first_names.setdefault(operand, name) != name:
            lines += ["", f"{name}: the same tile as {first_names[operand]}"]
            continue
        data = snapshot.contents[name]
        lines += ["", f"{name}: {title_of(operand)}"]
        lines += _table(data)
        if isinstance(operand, Tile) and operand.valid != operand.shape:
            rows, cols = operand.valid
            lines.append(f"in the valid region: {_undefined(data[:rows, :cols])}")
    return Values("\n".join(lines), snapshot.contents)


class _AccessWatch(sim.Listener):
    """Keeps what micro-ops have touched, as it is when their transfer or vector scope ends."""

    def __init__(self, lines: set[int], visits: _Visits) -> None:
        self._lines, self._visits = lines, visits
        self.found: dict[str, Data] = {}

    def on_accesses(self, pipe: sim.Pipe, regions: Sequence[sim.Region]) -> None:
        ours = [each for each in regions if each.op.line in self._lines]
        if self.found or not ours or not self._visits.is_wanted():
            return
        for key in dict.fromkeys((each.op, each.mode, each.held_in) for each in ours):
            op, mode, memory = key
            pointers = [each for each in op.operands if each.kind == "ptr"]
            dtype = pointers[0].dtype if pointers else np.dtype(np.uint8)
            touched = [
                each.address + each.layout.offsets()[:, None] + np.arange(each.layout.size)
                for each in ours
                if (each.op, each.mode, each.held_in) == key
            ]
            addresses = np.unique(np.concatenate(touched, axis=None))[:: dtype.itemsize]
            name = f"{op.name} {mode} {memory.name} + {addresses[0]}"
            self.found[name] = peek(memory, addresses, dtype)


def _of_micro_ops(launch: KernelLaunch, lines: set[int], visits: _Visits) -> dict[str, Data]:
    """For a line that has no tile op."""
    lowered, watch = launch.tile_ops, _AccessWatch(lines, visits)
    program = sim.load(lowered.text, lowered.entry, sim.TILE_TARGETS[launch.source.arch])
    sim.run(program, copied(launch.args), grid=launch.grid, batching=False, listener=watch)
    return watch.found


def _of_memory(found: dict[str, Data], title: str) -> Values:
    lines = [f"{title}: the memory that it touched, once its scope has ended. ? is undefined."]
    for name, data in found.items():
        lines += ["", f"{name}, as {data.values.dtype.name}", *_table(data)]
    return Values("\n".join(lines), found)


def _table(data: Data) -> Iterator[str]:
    values, undefined = data.values, data.shadow != 0
    if values.ndim > 2:  # a view has five axes
        shape = (int(np.prod(values.shape[:-1])), values.shape[-1])
        values, undefined = values.reshape(shape), undefined.reshape(shape)
    cells = np.array([str(each) for each in values.flat], str).reshape(values.shape)
    cells = np.where(undefined, "?", cells)
    width = max(map(len, cells.flat), default=0)
    yield np.array2string(
        cells,
        formatter={"all": lambda cell: str(cell).rjust(width)},
        threshold=_WHOLE,
        edgeitems=_EDGE,
        max_line_width=sys.maxsize if values.ndim == 2 else 100,
    )
    yield _undefined(Data(values, undefined))


def _undefined(data: Data) -> str:
    undefined = data.shadow != 0
    if not undefined.any():
        return f"all {undefined.size:,} elements are defined"
    count = np.count_nonzero(undefined)
    return f"{count:,} of {undefined.size:,} elements are undefined, {extent(undefined)}"
