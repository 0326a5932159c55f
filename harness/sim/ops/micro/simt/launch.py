"""The launch of a SIMT function, its barriers, and what it keeps for the next one."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError, FaultError
from harness.sim.machine.values import Scalar, as_scalar
from harness.sim.ops.common.system import check_scalar_access
from harness.sim.ops.micro.simt import access, arithmetic, batches, printing, warps  # noqa: F401
from harness.sim.ops.micro.simt.flow import body, steering
from harness.sim.ops.micro.simt.hazards import Hazards
from harness.sim.ops.micro.simt.threads import BUILDERS, PerThread, Step, Threads, threaded
from harness.sim.unsupported import UnsupportedError

_MOST_THREADS = 2048
_FENCES = ("pto.threadfence", "pto.threadfence_block")


@threaded("pto.syncthreads")
def barrier(op: Op) -> Step:
    def step(threads: Threads) -> None:
        if len(threads) < threads.total:
            raise UnsupportedError("on a path that only some threads take")
        threads.hazards.barrier()

    return step


@threaded(*_FENCES)
def fence(op: Op) -> Step:
    return lambda threads: threads.hazards.fence(threads.ids)


@threaded("pto.keep")
def keep(op: Op) -> Step:
    slot, held = op.attributes["slot"], op.operands[0].text
    return lambda threads, value: threads.kept.update(
        {slot: (held, value.values.tobytes(), value.shadow.tobytes())}
    )


@threaded("pto.resume")
def resume(op: Op) -> Step:
    slot, held = op.attributes["slot"], op.results[0]

    def step(threads: Threads) -> PerThread:
        lost = threads.undefined(held, f"slot {slot}, which the launch before did not keep")
        kind, values, origins = threads.core.registers.get("simt slots", {}).get(
            slot, ("", b"", b"")
        )
        if kind != held.text or len(origins) < len(threads):
            return lost
        kept = PerThread(np.frombuffer(values, lost.values.dtype), np.frombuffer(origins, np.uint8))
        return kept[: len(threads)]

    return step


@threaded("pto.assert", "cf.assert", "pto.trap")
def check(op: Op) -> Step:
    def step(threads: Threads, holds: PerThread | None = None) -> None:
        failing = (
            threads.ids[steering(threads, holds, "the condition") == 0] if holds else threads.ids
        )
        if len(failing):
            why = op.attributes.get("message") or op.attributes.get("msg")
            message = f"stops thread {failing[0]}" + (f": {why}" if why else "")
            raise FaultError(Kind.DEVICE_ERROR, message)

    return step


@op("pto.store_vfsimt_info")
def configure(op: Op) -> Run:
    return lambda core, z, y, x: core.registers.update({"simt dims": (x, y, z)})


@op(
    "simt.call",
    pipe="V",
    varying="all",
    variants=f"a call of a SIMT function, with scalar ops and: {', '.join(sorted(BUILDERS))}",
)
def launch(op: Op) -> Run:
    function = body(op.callee.regions[0])
    most = op.callee.attributes.get("pto.simt_max_threads", _MOST_THREADS)
    takes_a_batch = batches.takes_a_batch(op.callee)

    def run(core: Core, *arguments: Scalar) -> None:
        dims = core.registers.get("simt dims")
        if dims is None:
            raise UnsupportedError("without an earlier pto.store_vfsimt_info")
        count = dims[0] * dims[1] * dims[2]
        if min(dims) < 1 or count > most:
            message = f"launches {'x'.join(map(str, dims))} threads, where 1 to {most} may run"
            raise FaultError(Kind.BAD_FIELD, message)
        threads = Threads(core, dims, np.arange(count), Hazards(core, op.callee))
        if core.batch:
            # A listener would hear of shifted addresses.
            if not takes_a_batch or core.launch.listener:
                raise CannotBatchError
            batches.check_width(threads)
        values = [PerThread.same(argument, count) for argument in arguments]
        if core.batch:
            values = list(map(batches.with_axis, values))
        function(threads, values)
        threads.hazards.barrier()
        core.registers["simt slots"] = threads.kept

    return run


@op(*access.ATOMIC_OPS, pipe="S", role="load", varying="all", batch=False)
def scalar_atomic(op: Op) -> Run:
    """Outside a SIMT function, the scalar pipe is the one thread."""
    step, held = access.atomic(op), op.results[0]
    if held.kind == "vector":
        raise UnsupportedError(f"of {held.text} outside a SIMT function")

    def run(core: Core, *operands: Scalar) -> Scalar:
        alone = Threads(core, (1, 1, 1), np.arange(1), Hazards(core, op))
        old = step(alone, *(PerThread.same(each, 1) for each in operands))
        check_scalar_access(core, operands[0], "updates")
        return as_scalar(old.data(held)[0])

    return run
