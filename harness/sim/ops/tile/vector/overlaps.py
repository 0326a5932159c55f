"""Finds a vector op of a3 that overwrites a source which it has yet to read.

The model of an op reads whole tiles and then writes. The hardware goes through them 256 bytes at a
time. So between two barriers of an op, its reads and its writes are taken to advance evenly, side
by side. No byte may be written before it is read. This allows an elementwise op, a narrowing and a
reduction in place.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Definition, Run, Step
from harness.sim.ir import Op
from harness.sim.machine.accesses import Mode, Touched
from harness.sim.machine.core import Core
from harness.sim.machine.layout import Footprint, Layout, as_layout, shared
from harness.sim.machine.memory import Memory
from harness.sim.machine.places import place
from harness.sim.machine.values import Array
from harness.sim.ops.tile.vector.library import REPEAT

_Access = tuple[Memory, Layout | int, int]  # with its address

_WORD = 4  # bytes; a reduction writes its result when it has read all that goes into it
_HINT = "on a3 an op reads and writes piece by piece: give its result and tmp tiles of their own"
# They do not go through source and result in the same order.
_REORDER = ("pto.ttrans", "pto.tmrgsort")
# They leave each element of a source in its row and column, though the result is larger.
_KEEP_PLACES = (
    *("pto.tpartadd", "pto.tpartmul", "pto.tpartmax", "pto.tpartmin"),
    *("pto.tpartargmax", "pto.tpartargmin", "pto.tconcat"),
    *("pto.tcolexpand", "pto.trowexpand"),
)
# They begin to write before the last barrier that their model shows.
_WRITE_EARLY = ("pto.trowexpand", "pto.trowexpandexpdif", "pto.tcolexpandexpdif", "pto.tdequant")


def with_overlap_check(op: Op, definition: Definition, steps: list[Step]) -> list[Step]:
    if not definition.named or definition.pipe != "V":
        return steps
    return [step if step.orders else step._replace(run=_checked(op, step.run)) for step in steps]


def _checked(op: Op, run: Run) -> Run:
    def checked(core: Core, *operands: Any) -> Any:
        work = core.work
        stages: list[Touched] = []
        work.stages = stages
        try:
            results = run(core, *operands)
        finally:
            work.stages = None
        stages.append(work.touched)
        if op.name == "pto.tmrgsort":  # after its barrier, it only copies from tmp
            del stages[1:]
        for memory, both in _overwritten(op, stages):
            message = f"writes {place(memory, *both)}, which it has yet to read as a source"
            core.reporter.report(Kind.RACE, message, _HINT, memory)
            break
        return results

    return checked


def _overwritten(op: Op, stages: list[Touched]) -> Iterator[tuple[Memory, tuple[int, int]]]:
    """`stages` has what the op touched from one barrier to the next."""
    earlier: list[_Access] = []
    for stage in stages:
        reads = _accesses(op, stage, "reads")
        for memory, written, target in _accesses(op, stage, "writes"):
            for other, read, source in reads + earlier:
                if other is memory and (both := _clash(op.name, written, target, read, source)):
                    yield memory, both
        if op.name in _WRITE_EARLY:
            earlier = reads


def _accesses(op: Op, stage: Touched, wanted: Mode) -> list[_Access]:
    return [
        (memory, layout, address)
        for (toucher, memory, mode, layout), addresses in stage.items()
        if toucher is op and mode == wanted and memory.buffer is None
        for address in addresses
    ]


@lru_cache(maxsize=4096)
def _clash(
    name: str, written: Layout | int, target: int, read: Layout | int, source: int
) -> tuple[int, int] | None:
    """The range that the two share, unless that is safe."""
    written, read = as_layout(written), as_layout(read)
    write_print, read_print = Footprint(written, (target,)), Footprint(read, (source,))
    if name in _REORDER:
        return shared(write_print, read_print)
    if target == source and written == read:
        return None
    if target == source and name in _KEEP_PLACES and read.strides in ((), written.strides):
        return None
    both = shared(write_print, read_print)
    if both is None:
        return None
    # Ascend C: within one repeat, source and result must be the same bytes or none.
    partly = written == read and abs(target - source) < REPEAT
    if partly or _writes_first(_bytes(write_print), _bytes(read_print)):
        return both
    return None


def _bytes(footprint: Footprint) -> Array:
    """Their addresses, in the order in which the op goes through them."""
    addresses: Array = np.add.outer(footprint.starts(), np.arange(footprint.layout.size))
    return addresses.reshape(-1)


def _writes_first(written: Array, read: Array) -> bool:
    """Times go from 0 to 1."""
    write_time = np.full(max(written.max(), read.max()) + 1, np.inf)
    write_time[written] = (np.arange(len(written)) // _WORD + 1) * _WORD / len(written)
    return bool((write_time[read] < np.arange(len(read)) / len(read)).any())
