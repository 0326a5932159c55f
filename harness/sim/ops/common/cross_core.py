"""Synchronisation between cores: inside a block, and across the grid."""

from collections.abc import Callable
from functools import partial

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.pipes import Pipe, SemaphoreCounter, Signal
from harness.sim.ops.common.sync import drain_all, pipe_name
from harness.sim.unsupported import UnsupportedError

_SYNC_ALL = -1  # the semaphore of pto.syncall
Member = tuple[int, str, int]  # block, kind of core, sub-block


def _signal(core: Core, table: dict[object, Signal], key: object, name: str) -> Signal:
    if key not in table:
        table[key] = Signal(name)
        core.launch.cross_core.semaphores.append(table[key])
    return table[key]


def _counting(core: Core, table: dict[object, Signal], key: object, name: str) -> Signal:
    signal = _signal(core, table, key, name)
    signal.counter = signal.counter or SemaphoreCounter(core.target.semaphore_most_sets)
    signal.delay = core.target.latencies.cross_core
    return signal


def _with_id(op: Op, run: Callable[[Core, Pipe, int], None]) -> Run:
    name, fixed = pipe_name(op, "pipe"), op.attributes.get("event_id", 0)
    return lambda core, number=fixed: run(core, core.pipes[name], number)


def _id_count(core: Core) -> int:
    """Of a vector core. The cube reaches the second vector core's under the next so many ids."""
    return 1 << core.target.semaphore_id_bits


def _checked_id(core: Core, number: int) -> int:
    return core.field("event id", number, core.target.semaphore_id_bits)


def _semaphore(core: Core, number: int, to_cube: bool) -> Signal:
    core.field("event id", number, core.target.semaphore_id_bits + 1)
    half, number = divmod(number, _id_count(core))
    subblock = half if core.id.kind == "cube" else core.id.subblock
    ends = ("the cube core", f"vector core {subblock}")
    name = f"semaphore {number} from {ends[to_cube]} to {ends[not to_cube]}"
    return _counting(core, core.cluster.signals, (to_cube, subblock, number), name)


def post_in_block(core: Core, pipe: Pipe, number: int, *, must_be_taken: bool = True) -> None:
    semaphore = _semaphore(core, number, to_cube=core.id.kind != "cube")
    semaphore.surplus += 1
    semaphore.poster = core.work.op if must_be_taken else None
    if core.id.kind == "cube" and semaphore.counter:
        sibling = _semaphore(core, number ^ _id_count(core), to_cube=False)
        semaphore.counter.sibling = sibling.counter
    pipe.post(semaphore)


def wait_in_block(op: Op, core: Core, pipe: Pipe, number: int) -> None:
    semaphore = _semaphore(core, number, to_cube=core.id.kind == "cube")
    semaphore.surplus -= 1
    pipe.wait(op, semaphore)


def peer_ids(core: Core, number: int, *, both: bool) -> tuple[int, ...]:
    """The ids under which a core reaches a semaphore: the cube has one for each vector core."""
    if both and core.id.kind == "cube":
        return number, number + _id_count(core)
    return (number,)


@op("pto.set_intra_block", role="sync", batch=False)
def set_intra_block(op: Op) -> Run:
    return _with_id(op, post_in_block)


@op("pto.wait_intra_block", role="sync", batch=False)
def wait_intra_block(op: Op) -> Run:
    return _with_id(op, partial(wait_in_block, op))


def _members(core: Core, blocks: range, *kinds: str) -> tuple[Member, ...]:
    counts = {kind: core.cluster.vector_cores if kind == "vector" else 1 for kind in kinds}
    return tuple((b, kind, n) for b in blocks for kind in kinds for n in range(counts[kind]))


def _flag_name(number: int) -> str:
    if number == _SYNC_ALL:
        return "the other cores"
    return f"cross-core flag {number}"


def _receiving(core: Core, member: Member, number: int) -> Signal:
    return _counting(core, core.launch.cross_core.signals, (member, number), _flag_name(number))


def _whole_grid(core: Core) -> range:
    """Blocks that wait for each other must all run at once (Ascend C's SyncAll)."""
    most = core.target.cube_cores
    if core.id.kind == "vector" and core.cluster.vector_cores == 1:
        most *= core.target.vector_cores_per_cube
    if core.launch.grid > most:
        message = (
            f"needs all {core.launch.grid} blocks at once, "
            f"and no {core.target.name} runs more than {most}"
        )
        hint = "launch no more blocks than the card has cores, and let each loop over its share"
        raise FaultError(Kind.DEADLOCK, message, hint)
    return range(core.launch.grid)


def _arrive(
    core: Core, pipe: Pipe, number: int, senders: tuple[Member, ...], receivers: tuple[Member, ...]
) -> None:
    """Once every sender has arrived, every receiver gets one signal."""
    signals, group = core.launch.cross_core.signals, (number, senders[0], senders[-1], receivers[0])
    op, name = core.work.op, _flag_name(number)
    own = _signal(core, signals, (group, (core.id.block, core.id.kind, core.id.subblock)), name)
    own.poster = op
    if not own.surplus:  # the first of this round sets up the barrier, as work of its own pipe
        barrier = Pipe("FFTS", "")
        core.launch.keep_events([barrier])
        for sender in senders:
            arrival = _signal(core, signals, (group, sender), name)
            arrival.surplus -= 1
            barrier.wait(op, arrival)
        for receiver in receivers:
            semaphore = _receiving(core, receiver, number)
            semaphore.poster = op
            barrier.post(semaphore)
        core.launch.cross_core.barriers.append((barrier, op, name))
    own.surplus += 1
    pipe.post(own)


def wait_for_flag(core: Core, number: int) -> None:
    """Stalls the whole core."""
    semaphore = _receiving(core, (core.id.block, core.id.kind, core.id.subblock), number)
    semaphore.surplus = -1
    core.pipes.scalar.wait(core.work.op, semaphore)


def signal_other_kind(core: Core, pipe: Pipe, number: int) -> None:
    """From the cube core to both vector cores of its block, or from both of them to it."""
    block = range(core.id.block, core.id.block + 1)
    other = "vector" if core.id.kind == "cube" else "cube"
    _arrive(core, pipe, number, _members(core, block, core.id.kind), _members(core, block, other))


@op("pto.sync.set", "pto.set_cross_block", role="sync", batch=False, variants="modes 0, 1 and 2")
def set_cross_core(op: Op) -> Run:
    mode = op.attributes.get("ffts_mode", 2 if op.name == "pto.sync.set" else 0)
    if mode not in (0, 1, 2):
        raise UnsupportedError(f"ffts_mode={mode}")

    def run(core: Core, pipe: Pipe, number: int) -> None:
        if mode == 2:
            signal_other_kind(core, pipe, _checked_id(core, number))
            return
        blocks = _whole_grid(core) if mode == 0 else range(core.id.block, core.id.block + 1)
        members = _members(core, blocks, core.id.kind)
        _arrive(core, pipe, _checked_id(core, number), members, members)

    return _with_id(op, run)


@op("pto.sync.wait", "pto.wait_cross_block", role="sync", batch=False)
def wait_cross_core(op: Op) -> Run:
    return _with_id(op, lambda core, pipe, number: wait_for_flag(core, _checked_id(core, number)))


@op("pto.syncall", role="sync", batch=False, variants="hard")
def syncall(op: Op) -> Run:
    if op.operands:
        raise UnsupportedError("in soft mode")
    mixed = op.attributes["core_type"].lower() == "mix"

    def run(core: Core) -> None:
        kinds = ("cube", "vector") if mixed else (core.id.kind,)
        members = _members(core, _whole_grid(core), *kinds)
        drain_all(core, op)
        _arrive(core, core.pipes.scalar, _SYNC_ALL, members, members)
        wait_for_flag(core, _SYNC_ALL)

    return run


@op("pto.set_ffts", variants="no effect")
def set_ffts(op: Op) -> Run:
    return lambda core, address: None
