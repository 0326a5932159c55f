"""What a kernel does itself, and what it leaves to ptoas."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ptoas.mlir import ir

from harness.compiler.source import Source, functions, parse, symbol, walk
from harness.sim.ir import Op

FLAG_OPS = (
    *("pto.set_flag", "pto.wait_flag", "pto.record_event", "pto.wait_event"),
    *("pto.get_buf", "pto.rls_buf"),
)
_ALLOCATIONS = ("pto.alloc_tile", "pto.alloc_multi_tile")
_PARTS = ("pto.subview", "pto.multi_tile_get")
_ALIASES = (*_PARTS, "pto.treshape", "pto.bitcast")
_LOOPS = ("scf.for", "scf.while")
_SYNC_FLAGS = ("insert-sync", "bufid_sync", "barrier-all-sync", "unified-sync", "sync-solver")


class TileAllocation(NamedTuple):
    """A tile as the kernel made it. ptoas makes a new one of each subview."""

    number: int
    placed: bool  # by the kernel
    in_loop: bool
    has_aliases: bool


class WrittenKernel:
    def __init__(self, source: Source) -> None:
        self._module = parse(source.text, source.arch)
        ops = walk(self._module.operation)
        self._allocations = {
            ir.Value(op.results[0]): _allocation(number, op)
            for number, op in enumerate(ops, 1)
            if op.name in _ALLOCATIONS
        }
        self.flags = sum(op.name.startswith(FLAG_OPS) for op in ops)
        self.places_tiles = all(each.placed for each in self._allocations.values())
        self.has_parts_of_tiles = any(op.name in _PARTS for op in ops)
        self.has_virtual_ops = any(op.name.startswith("pto.vmi.") for op in ops)
        asked = any(word in flag for flag in source.flags for word in _SYNC_FLAGS)
        self.leaves_sync = asked and not self.flags  # ptoas adds none to a kernel's own flags
        self.asks_for_sync = asked

    def allocations(self, tile_ops: Iterable[Op]) -> dict[tuple[int, str], TileAllocation]:
        """By the line of a tile op and the name of its operand, where that is sure."""
        found = {}
        for op, written in as_written(tile_ops, self._module):
            for name in op.named:
                allocation = self._behind(getattr(written.opview, name, None))
                if allocation is not None:
                    found[op.line, name] = allocation
        return found

    def _behind(self, operand: Any) -> TileAllocation | None:
        if not isinstance(operand, ir.Value):
            return None
        value = ir.Value(operand)
        while getattr(value.owner, "name", "") in _ALIASES:
            value = ir.Value(value.owner.operands[0])
        return self._allocations.get(value)


@lru_cache(maxsize=16)
def written_kernel(source: Source) -> WrittenKernel:
    return WrittenKernel(source)


def as_written(ops: Iterable[Op], module: Any) -> Iterator[tuple[Op, Any]]:
    """Each of `ops`, in the order of the program, with its op in the kernel's own `module`.

    Where ptoas has added or removed an op of a function, all of that name are left out.
    """
    lowered, written = defaultdict(list), defaultdict(list)
    for op in ops:
        lowered[op.inherited("sym_name"), op.name].append(op)
    for function in functions(module.operation):
        name = symbol(function)
        for each in walk(function):
            written[name, each.name].append(each)
    for key, alike in lowered.items():
        if len(alike) == len(written[key]):
            yield from zip(alike, written[key], strict=True)


def _allocation(number: int, op: Any) -> TileAllocation:
    has_aliases = any(use.owner.name in _ALIASES for use in op.results[0].uses)
    return TileAllocation(number, op.opview.addr is not None, _in_loop(op), has_aliases)


def _in_loop(op: Any) -> bool:
    return op is not None and (op.name in _LOOPS or _in_loop(op.parent))
