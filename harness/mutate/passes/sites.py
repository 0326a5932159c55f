"""Finds the sync that ptoas has inserted in a program, and the tiles that it has placed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from harness.compiler.source import PIPE_SYNC, Source, parse, walk
from harness.mutate.pass_rules import Facts, Fault, Site
from harness.sim.ir import Op
from harness.sim.program import reading

_CONTROL = {"scf.for": "loop", "scf.while": "loop", "scf.if": "branch"}
_SETS = ("pto.set_flag", "pto.set_flag_dyn")
_WAITS = ("pto.wait_flag", "pto.wait_flag_dyn")
_PLACED = ("pto.alloc_tile", "pto.castptr")  # at the tile level, and at the micro level


def sites_of(source: Source, lowered: str) -> list[Site]:
    """What a kernel's author has synchronised or placed by hand is not the work of a pass."""
    if source.explicit and not source.insert_sync:
        return []
    module = reading.parse(lowered)
    positions = {op: position for position, op in enumerate(module.walk())}
    written = parse(source.text, source.arch)
    own_sync = any(op.name.startswith(PIPE_SYNC) for op in walk(written.operation))
    sites: list[Site] = []
    for function in (op for op in positions if op.name == "func.func"):
        ops = list(function.walk())
        if not own_sync:
            sites += _of_barriers(ops, positions)
            sites += _of_flags(ops, positions)
        if not source.explicit:
            sites += _of_tiles(ops, positions)
    return sorted(sites, key=lambda site: site.ops[0])


def _of_barriers(ops: list[Op], positions: dict[Op, int]) -> Iterator[Site]:
    for op in ops:
        if op.name == "pto.barrier":
            subject = ("pipe", _pipe(op, "pipe")), *_neighbours(op, op)
            yield Site(Fault.DROPPED_BARRIER, subject, _nesting(op), (positions[op],))


def _of_flags(ops: list[Op], positions: dict[Op, int]) -> Iterator[Site]:
    last_id: dict[str, int] = {}  # by pipes
    for pair in _pairs(ops):
        waits = [op for op in pair if op.name in _WAITS]
        if not waits:
            continue
        pipes, numbers = _pipes(pair[0]), tuple(positions[op] for op in pair)
        subject = ("pipes", pipes), *_neighbours(pair[0], waits[0])
        yield Site(Fault.DROPPED_FLAG, subject, _nesting(waits[0]), numbers)
        if all("event_id" in op.attributes for op in pair):
            own = int(pair[0].attributes["event_id"].removeprefix("EVENT_ID"))
            if last_id.get(pipes, own) != own:
                yield Site(Fault.REUSED_EVENT, subject, _nesting(waits[0]), numbers, last_id[pipes])
            last_id[pipes] = own
        for wait in waits:
            yield from _of_a_wait(wait, pair, positions)


def _of_a_wait(wait: Op, pair: list[Op], positions: dict[Op, int]) -> Iterator[Site]:
    if "event_id" not in wait.attributes:  # it cannot leave the ops that compute its id
        return
    subject = ("pipes", _pipes(wait)), *_neighbours(wait, wait)
    following, parent = _next_to(wait, 1), wait.parent
    moved: tuple[int, ...] = (positions[wait],)
    if following is not None and following.name in _CONTROL:
        yield Site(Fault.WAIT_MOVED_IN, subject, _nesting(wait), moved, positions[following])
    if parent is not None and parent.name in _CONTROL:
        if len(pair) == 2 and pair[0] in _block_of(wait):
            moved += (positions[pair[0]],)
        yield Site(Fault.WAIT_MOVED_OUT, subject, _nesting(wait), moved, positions[parent])


def _pairs(ops: list[Op]) -> list[list[Op]]:
    """A set, the next wait for it in the same block, and all uses of its flag between them.

    So a flag that a loop carries is one pair. So are all flags of two pipes if an id is dynamic.
    """
    flags = [op for op in ops if op.name in (*_SETS, *_WAITS)]
    dynamic = {_pipes(op) for op in flags if "event_id" not in op.attributes}
    pairs: list[list[Op]] = []
    unfinished: dict[tuple[str, str], list[Op]] = {}
    for op in flags:
        pipes = _pipes(op)
        key = pipes, "" if pipes in dynamic else op.attributes["event_id"]
        if key not in unfinished:
            unfinished[key] = []
            pairs.append(unfinished[key])
        pair = unfinished[key]
        pair.append(op)
        if pipes not in dynamic and op.name in _WAITS and pair[0] in _block_of(op):
            del unfinished[key]
    return pairs


def _of_tiles(ops: list[Op], positions: dict[Op, int]) -> Iterator[Site]:
    """The tiles at one address move together, towards the tile below them."""
    placed: dict[str, dict[int, list[Op]]] = defaultdict(lambda: defaultdict(list))
    for op in ops:
        if op.name in _PLACED and op.inputs and op.results[0].space not in ("", "gm"):
            address = op.inputs[0].source
            if address is not None and address.name == "arith.constant":
                placed[op.results[0].space][address.attributes["value"]].append(op)
    for memory, tiles in placed.items():
        addresses = sorted(tiles)
        for below, own in pairwise(addresses):
            first = tiles[own][0]
            subject = ("memory", memory), ("before", _name(_next_to(first, 1)))
            moved = tuple(positions[op] for op in tiles[own])
            yield Site(Fault.OVERLAID_TILE, subject, _nesting(first), moved, own - below)


def _pipe(op: Op, attribute: str) -> str:
    return str(op.attributes[attribute]).removeprefix("PIPE_")


def _pipes(flag: Op) -> str:
    return f"{_pipe(flag, 'src_pipe')}>{_pipe(flag, 'dst_pipe')}"


def _neighbours(first: Op, last: Op) -> Facts:
    return ("after", _name(_next_to(first, -1))), ("before", _name(_next_to(last, 1)))


def _name(op: Op | None) -> str:
    if op is None:
        return "nothing"
    return _CONTROL.get(op.name, op.name)


def _next_to(op: Op, direction: int) -> Op | None:
    """The nearest loop, branch or op of its block that works on data."""
    block = _block_of(op)[::direction]
    return next(filter(_does_work, block[block.index(op) + 1 :]), None)


def _does_work(op: Op) -> bool:
    if op.name in _CONTROL:
        return True
    is_setup = bool(op.outputs) or op.name.startswith((*PIPE_SYNC, "pto.set_"))
    return op.name.startswith("pto.") and not is_setup


def _block_of(op: Op) -> list[Op]:
    assert op.parent is not None
    return next(block.ops for region in op.parent.regions for block in region if op in block.ops)


def _nesting(op: Op) -> Facts:
    around, parent = [], op.parent
    while parent is not None:
        if parent.name in _CONTROL:
            around.append(_CONTROL[parent.name])
        parent = parent.parent
    return ("depth", str(len(around))), ("in", around[0] if around else "function")
