"""How warps order each other without a barrier: a fence, and then a flag.

A fence makes no thread wait (ptoas's manual, Ascend C's asc_threadfence). It only puts a thread's
earlier accesses before its later writes. A warp that then reads such a write, and branches on what
it read, comes after those accesses.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.sim.dataflow import Dataflow
from harness.sim.ir import Op
from harness.sim.machine.accesses import Mode
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Array

WARP = 32
_STEERING = {  # the operands that decide what a thread does
    "scf.if": slice(1),
    "scf.condition": slice(1),
    "scf.for": slice(3),
    "pto.atomic_cas": slice(1, 2),
}


class ThreadAccess(NamedTuple):
    op: Op
    memory: Memory
    mode: Mode
    threads: Array
    addresses: Array
    size: int
    written: bytes = b""


class Fence(NamedTuple):
    threads: Array


@lru_cache(maxsize=64)
def _steering(function: Op) -> set[Op]:
    """The ops whose results decide a branch or a compare-and-swap."""
    flow = Dataflow(function)
    deciding = [op.inputs[_STEERING[op.name]] for op in flow.ops if op.name in _STEERING]
    return flow.sources(value for values in deciding for value in values)


class Handovers:
    """For the events between two barriers. A time is an index into them, counted from 1."""

    def __init__(self, function: Op, events: list[ThreadAccess | Fence]) -> None:
        self.events = events
        self.steering = _steering(function)
        warps = 1 + max(int(event.threads.max()) for event in events) // WARP
        # Row W: for each warp, its last time that is before what warp W does now.
        known = np.zeros((warps, warps), np.int64)
        fenced = np.zeros_like(known)  # the same, at W's last fence
        latest = np.zeros(warps, np.int64)  # the time of each warp's last access
        self.flags: dict[tuple[Memory, int], Array] = {}  # what a reader of each comes after
        self.known = [known]  # by time
        # By time: the warps that have anything to hand over.
        self.releases: list[Array] = [np.zeros(warps, bool)]
        for time, event in enumerate(events, 1):
            active = np.unique(event.threads // WARP)
            if isinstance(event, Fence):
                fenced[active] = known[active]
                fenced[active, active] = latest[active]
            else:
                latest[active] = time
                if fenced.any():
                    known = self._pass_on(event, known, fenced)
            self.known.append(known)
            self.releases.append(fenced.max(axis=1) > 0)

    def _pass_on(self, access: ThreadAccess, known: Array, fenced: Array) -> Array:
        acquires = access.op in self.steering
        if acquires:
            known = known.copy()
        elif access.mode == "reads":
            return known
        pairs = zip((access.threads // WARP).tolist(), access.addresses.tolist(), strict=True)
        for warp, address in dict.fromkeys(pairs):
            flag = self.flags.get((access.memory, address))
            if acquires and flag is not None:
                known[warp] = np.maximum(known[warp], flag)
            if access.mode == "updates" and flag is not None:
                self.flags[access.memory, address] = np.maximum(flag, fenced[warp])
            elif access.mode != "reads":
                self.flags[access.memory, address] = fenced[warp].copy()
        return known

    def orders(self, earlier: int, first: int, later: int, second: int) -> bool:
        """Whether warp `first` at one time is before warp `second` at a later one."""
        return bool(earlier <= self.known[later][second, first])

    def is_flag(self, reader: ThreadAccess, writer: ThreadAccess, time: int, warp: int) -> bool:
        """Whether this is a look at a flag, which may come before the write or after it."""
        released = writer.mode == "writes" and bool(self.releases[time][warp])
        return reader.op in self.steering and (released or writer.mode == "updates")
