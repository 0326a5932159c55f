"""State that a kernel leaves in its core, where the next kernel would meet it."""

from collections.abc import Iterator

from harness.results import Finding, Kind
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.findings import finding
from harness.sim.machine.pipes import SemaphoreCounter
from harness.sim.machine.state import LaunchState


def check_core(core: Core) -> None:
    for op, what, hint in _left_in(core):
        core.launch.findings.add(_leftover(op, what, hint, core.id.name))


def _left_in(core: Core) -> Iterator[tuple[Op, str, str]]:
    # Ascend C's hardware constraints: an unmatched set stays, and affects later kernels.
    for flag in core.sync_state.flags.values():
        if flag.surplus > 0 and flag.poster:
            hint = "wait for it before the end: the next kernel's first wait would not wait"
            yield flag.poster, f"sets {flag.name}, and nothing has waited for it", hint
    # asc_lock: a lock without its unlock is undefined.
    for number, hold in core.sync_state.holds.items():
        hint = "release it with rls_buf on every path"
        yield hold.op, f"takes buffer {number}, which is still held", hint
    for mode in core.registers["modes"].values():
        yield mode.op, f"turns on {mode.name}, which is still on", mode.hint


def check_semaphores(launch: LaunchState) -> None:
    """They are counters, and a set without its wait is undefined (Ascend C's CrossCoreSetFlag)."""
    for semaphore in launch.cross_core.semaphores:
        if semaphore.posts and semaphore.poster and not _is_unused_sibling(semaphore.counter):
            what = f"sets {semaphore.name}, and nothing has waited for it"
            hint = "give each set one wait: the next kernel's first wait would not wait"
            launch.findings.add(_leftover(semaphore.poster, what, hint, ""))
    for barrier, op, name in launch.cross_core.barriers:
        if barrier.queue:
            what = f"sets {name}, which some of the other cores have not set"
            hint = "set it equally often on every core that takes part"
            launch.findings.add(_leftover(op, what, hint, ""))


def _is_unused_sibling(counter: SemaphoreCounter | None) -> bool:
    """The cube signals both vector cores and only one takes part, as ptoas's tests for cards do."""
    if counter is None or counter.sibling is None:
        return False
    return counter.sibling.waits.stamp > 0 and counter.waits.stamp == 0


def _leftover(op: Op, what: str, hint: str, core: str) -> Finding:
    where = f" on {core}" if core else ""
    return finding(Kind.LEFTOVER_STATE, f"{op} {what} when the kernel ends{where}", hint, "", op)
