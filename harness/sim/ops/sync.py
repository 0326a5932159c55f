"""Flags, buffer ids and barriers inside one core."""

from harness.results import Kind
from harness.sim.caches import LINE
from harness.sim.core import Core, Hold
from harness.sim.faults import FaultError, UnsupportedError
from harness.sim.ir import Op
from harness.sim.pipes import Signal
from harness.sim.registry import Run, op
from harness.sim.scopes import pairs_ordered_by
from harness.sim.values import Pointer

_FLAG_BITS, _BUFFER_BITS = 3, 5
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
    key = source, target, number
    if key not in core.flags:
        core.field("event id", number, _FLAG_BITS)
        pipes = core.pipe_named(source), core.pipe_named(target)
        name = f"flag {number} from PIPE_{pipes[0].name} to PIPE_{pipes[1].name}"
        core.flags[key] = Signal(name, single=True)
    return core.flags[key]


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
    if (mode := op.attributes.get("mode", 0)) not in (0, 1):
        raise UnsupportedError(f"mode={mode}")
    return pipe_name(op, "op_type"), op.attributes.get("buf_id", 0), mode


@op("pto.get_buf", "pto.get_buf_dyn", role="sync")
def get_buf(op: Op) -> Run:
    name, fixed, mode = _buffer_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        pipe = core.pipe_named(name)
        releases = core.releases.get(core.field("buffer id", number, _BUFFER_BITS), {})
        if number in core.holds:
            message = f"takes buffer {number}, which {core.holds[number].op} still holds"
            raise FaultError(Kind.DEADLOCK, message, _PAIR_HINT)
        core.holds[number] = Hold(op, name, mode)
        for releaser, release in releases.items():
            # A pipe does not wait for its own release (asc_lock): that takes a barrier.
            if mode == 0 and releaser is not pipe:
                pipe.wait(op, release)

    return run


@op("pto.rls_buf", "pto.rls_buf_dyn", role="sync")
def rls_buf(op: Op) -> Run:
    name, fixed, mode = _buffer_fields(op)

    def run(core: Core, number: int = fixed) -> None:
        pipe = core.pipe_named(name)
        hold = core.holds.pop(core.field("buffer id", number, _BUFFER_BITS), None)
        if hold is None or (hold.pipe, hold.mode) != (name, mode):
            message = f"releases buffer {number}, which PIPE_{name} does not hold in mode {mode}"
            raise FaultError(Kind.DEADLOCK, message, _PAIR_HINT)
        release = Signal(f"PIPE_{name} to release buffer {number}", lasting=True)
        core.releases.setdefault(number, {})[pipe] = release
        pipe.post(release)

    return run


def drain_all(core: Core, op: Op) -> None:
    """The scalar pipe waits for every pipe."""
    for pipe in core.scalar.followers:
        drained = Signal(f"PIPE_{pipe.name} to drain")
        pipe.post(drained)
        core.scalar.wait(op, drained)
    core.scalar.drain()


@op("pto.barrier", role="sync")
def barrier(op: Op) -> Run:
    name = pipe_name(op, "pipe")
    if name == "ALL":
        return lambda core: drain_all(core, op)
    return lambda core: core.pipe_named(name).drain()


@op("pto.dsb", role="sync")
def dsb(op: Op) -> Run:
    return lambda core: core.scalar.drain()


@op("pto.mem_bar")
def mem_bar(op: Op) -> Run:
    pairs = pairs_ordered_by(op.attributes["kind"])
    return lambda core: core.scope and core.scope.barrier(pairs)


@op("pto.dcci", role="sync", batch=False)
def dcci(op: Op) -> Run:
    whole = op.attributes["cache"] == "ENTIRE_DATA_CACHE"
    of_gm = op.operands[0].space == "gm" and op.attributes.get("dst") != "CACHELINE_UB"

    def run(core: Core, pointer: Pointer) -> None:
        if of_gm:
            line = None if whole else (pointer.memory, pointer.address // LINE)
            core.launch.races.caches.flush(core.scalar, line)

    return run
