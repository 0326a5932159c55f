"""Flags, buffer ids and barriers inside one core."""

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.pipes import Signal
from harness.sim.machine.scopes import pairs_ordered_by
from harness.sim.machine.sync_state import Hold
from harness.sim.unsupported import UnsupportedError

# Ascend C's asc_lock: any other use is undefined.
_PAIR_HINT = "end each get_buf with an rls_buf of its pipe and mode, before the id is taken again"
# get_buf and rls_buf may name a pipe by the kind of tile op that runs on it.
_PIPE_OF = {
    "TLOAD": "MTE2",
    "TSTORE_VEC": "MTE3",
    "TSTORE_ACC": "FIX",
    "TMOV_M2L": "MTE1",
    "TMOV_M2B": "MTE1",
    "TMOV_M2S": "FIX",
    "TMOV_M2V": "V",
    "TMOV_V2M": "FIX",
    "TMATMUL": "M",
    "TVEC": "V",
    "TVECWAIT_EVENT": "V",
}


def pipe_name(op: Op, attribute: str) -> str:
    name = op.attributes[attribute]
    return _PIPE_OF.get(name) or str(name).removeprefix("PIPE_")


def _flag(core: Core, source: str, target: str, number: int) -> Signal:
    flags, key = core.sync_state.flags, (source, target, number)
    if key not in flags:
        core.field("event id", number, core.target.flag_id_bits)
        pipes = core.pipes[source], core.pipes[target]
        name = f"flag {number} from PIPE_{pipes[0].name} to PIPE_{pipes[1].name}"
        flags[key] = Signal(name, single=True, delay=core.target.latencies.flag)
    return flags[key]


def _flag_fields(op: Op) -> tuple[str, str, int]:
    number = op.attributes.get("event_id", "0").removeprefix("EVENT_ID")
    return pipe_name(op, "src_pipe"), pipe_name(op, "dst_pipe"), int(number)


@op("pto.set_flag", "pto.set_flag_dyn", role="sync")
def set_flag(op: Op) -> Run:
    source, target, fixed = _flag_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        flag = _flag(core, source, target, number)
        if flag.surplus > 0:
            raise FaultError(
                Kind.DEADLOCK,
                f"sets {flag.name} again while the set by {flag.poster} is still pending",
                "a flag holds one set: wait for it first, or use another event id",
            )
        flag.surplus += 1
        flag.poster = op
        core.pipes[source].post(flag)

    return run


@op("pto.wait_flag", "pto.wait_flag_dyn", role="sync")
def wait_flag(op: Op) -> Run:
    source, target, fixed = _flag_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        flag = _flag(core, source, target, number)
        flag.surplus -= 1
        core.pipes[target].wait(op, flag)

    return run


def _buffer_fields(op: Op) -> tuple[str, int, int]:
    mode = op.attributes.get("mode", 0)
    if mode not in (0, 1):
        raise UnsupportedError(f"mode={mode}")
    return pipe_name(op, "op_type"), op.attributes.get("buf_id", 0), mode


def _check_buffer_id(core: Core, number: int) -> None:
    if not core.target.buffer_id_bits:
        message = f"uses a buffer id, and {core.target.name} has none"
        raise FaultError(Kind.ILLEGAL_OP, message, "use set_flag and wait_flag")
    core.field("buffer id", number, core.target.buffer_id_bits)


@op("pto.get_buf", "pto.get_buf_dyn", role="sync")
def get_buf(op: Op) -> Run:
    name, fixed, mode = _buffer_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        pipe = core.pipes[name]
        _check_buffer_id(core, number)
        holds, releases = core.sync_state.holds, core.sync_state.releases.get(number, {})
        if number in holds:
            message = f"takes buffer {number}, which {holds[number].op} still holds"
            raise FaultError(Kind.DEADLOCK, message, _PAIR_HINT)
        holds[number] = Hold(op, name, mode)
        for releaser, release in releases.items():
            # A pipe does not wait for its own release (asc_lock): that takes a barrier.
            if mode == 0 and releaser is not pipe:
                pipe.wait(op, release)

    return run


@op("pto.rls_buf", "pto.rls_buf_dyn", role="sync")
def rls_buf(op: Op) -> Run:
    name, fixed, mode = _buffer_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        pipe = core.pipes[name]
        _check_buffer_id(core, number)
        hold = core.sync_state.holds.pop(number, None)
        if hold is None or (hold.pipe, hold.mode) != (name, mode):
            message = f"releases buffer {number}, which PIPE_{name} does not hold in mode {mode}"
            raise FaultError(Kind.DEADLOCK, message, _PAIR_HINT)
        delay = core.target.latencies.flag
        release = Signal(f"PIPE_{name} to release buffer {number}", lasting=True, delay=delay)
        core.sync_state.releases.setdefault(number, {})[pipe] = release
        pipe.post(release)

    return run


def drain_all(core: Core, op: Op) -> None:
    """The scalar pipe waits for every pipe."""
    scalar, delay = core.pipes.scalar, core.target.latencies.flag
    signals = [Signal(f"PIPE_{pipe.name} to drain", delay=delay) for pipe in scalar.followers]
    for pipe, drained in zip(scalar.followers, signals, strict=True):
        pipe.post(drained)
    for drained in signals:
        scalar.wait(op, drained)
    scalar.drain(op)


@op("pto.barrier", role="sync")
def barrier(op: Op) -> Run:
    name = pipe_name(op, "pipe")
    if name == "ALL":
        return lambda core: drain_all(core, op)
    return lambda core: core.pipes[name].drain(op)


@op("pto.tsync", variants="with no operands")
def tsync(op: Op) -> Run:
    """pto-isa waits for each operand as an event. With none it orders nothing."""
    if op.operands:
        raise UnsupportedError("on tiles or views, which pto-isa cannot wait for")
    return lambda core: None


@op("pto.dsb", role="sync")
def dsb(op: Op) -> Run:
    return lambda core: core.pipes.scalar.drain(op)


@op("pto.mem_bar")
def mem_bar(op: Op) -> Run:
    pairs = pairs_ordered_by(op.attributes["kind"])
    return lambda core: core.work.scope and core.work.scope.barrier(pairs)


@op("pto.dcci", role="sync", batch=False)
def dcci(op: Op) -> Run:
    whole = op.attributes["cache"] == "ENTIRE_DATA_CACHE"
    of_gm = op.operands[0].space == "gm" and op.attributes.get("dst") != "CACHELINE_UB"

    def run(core: Core, pointer: Pointer) -> None:
        if of_gm:
            line = None
            if not whole:
                line = pointer.memory, pointer.address // core.target.cache_line_bytes
            core.launch.races.caches.flush(core.pipes.scalar, line)

    return run
