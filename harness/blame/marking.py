"""The micro-ops of a launch, with a mark at the end of each tile op."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol, cast

from harness import sim
from harness.blame import pairing
from harness.blame.tile_run import TileRun
from harness.sim import definitions
from harness.sim.ir import Op
from harness.sim.machine.core import Core

_MARK = "harness.end_of_tile_op"
_KEPT = 16


class MarkListener(Protocol):
    def on_mark(self, core: Core, mark: Op, line: int) -> None:
        """The micro-ops of the tile op on this line are issued."""


@dataclass(frozen=True)
class MarkedProgram:
    program: sim.LoadedProgram  # its listener must be a `MarkListener`
    tile_lines: dict[int, int]  # by the line of each micro-op that touches memory


_marked: dict[tuple[str, str], MarkedProgram | None] = {}


def marked(run: TileRun) -> MarkedProgram | None:
    """None if the two levels cannot be paired."""
    if run.launch.fuses:
        return None
    key = run.launch.program.lowered.text, run.launch.tile_ops.text
    if key not in _marked:  # many cases share a kernel
        if len(_marked) == _KEPT:
            _marked.clear()
        _marked[key] = _mark(run)
    return _marked[key]


def _mark(run: TileRun) -> MarkedProgram | None:
    launch = run.launch
    tile_ops = [op for _, op in sorted(run.ops.items()) if pairing.template_of(op)]
    pairs: pairing.Pairing | None = None

    def edit(module: Op) -> None:
        nonlocal pairs
        pairs = pairing.by_structure(module, run.module)
        if pairs is None:
            pairs = pairing.by_origins(module, tile_ops, launch.micro_origins, launch.tile_origins)
        for line, expansion in (pairs or {}).items():
            _insert_mark(expansion.last, line)

    lowered = launch.program.lowered
    program = sim.load(lowered.text, lowered.entry, _with_marks(launch.program.target), edit)
    if pairs is None or program.unsupported:
        return None
    lines = {op.line: line for line, expansion in pairs.items() for op in expansion.accessors}
    return MarkedProgram(program, lines)


def _insert_mark(after: Op, tile_line: int) -> None:
    assert after.parent is not None
    blocks = (block for region in after.parent.regions for block in region)
    ops = next(block.ops for block in blocks if after in block.ops)
    ops.insert(ops.index(after) + 1, Op(_MARK, after.line, {"line": tile_line}, after.parent))


@definitions.op(_MARK)
def _mark_definition(op: Op) -> definitions.Run:
    def run(core: Core) -> None:
        if core.launch.listener is not None:  # the second run for a race has none
            cast("MarkListener", core.launch.listener).on_mark(core, op, op.attributes["line"])

    return run


class _TableWithMark(definitions.OpTable):
    def find(self, name: str, op: Op) -> definitions.Definition | None:
        if name == _MARK:
            return _mark_definition
        return super().find(name, op)


@cache
def _with_marks(target: sim.Target) -> sim.Target:
    return replace(target, ops=_TableWithMark(*target.ops.packages))
