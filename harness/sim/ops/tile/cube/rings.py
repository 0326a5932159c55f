"""A ring of slots between the cube core and the vector cores of a block, and its flags.

One flag counts filled slots. The next tells the producer that slots are free again: half the ring
at a time, or all of a ring of one or two slots. A pipe in both directions has two rings.
"""

from dataclasses import dataclass

from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.ops.common import cross_core


@dataclass(kw_only=True)
class RingEnd:
    """One core's end."""

    declaration: Op
    to_cube: bool
    slots: int
    slot_bytes: int
    filled_flag: int
    in_gm: Pointer | None  # None if the producer writes straight into the consumer's memory
    tile_offset: int  # in GM, of the slots for tiles; slots that are handed out as views have none
    local_address: int | None  # in the consumer's memory
    local_slots: int
    taken: int = 0  # slots that this end has allocated, or popped
    freed: int = 0
    awaited: int = 0  # signals for free slots

    @property
    def period(self) -> int:
        return self.slots if self.slots <= 2 else self.slots // 2

    def take(self) -> int:
        """The number of the next slot, counted from the kernel's start."""
        self.taken += 1
        return self.taken - 1

    def gm_slot(self, number: int) -> Pointer:
        assert self.in_gm is not None
        return self.in_gm + number % self.slots * self.slot_bytes

    @property
    def producer_pipe(self) -> str:
        return "MTE3" if self.to_cube else "FIX"

    @property
    def consumer_pipe(self) -> str:
        if self.in_gm:
            return "MTE2"
        return "MTE1" if self.to_cube else "V"

    def wait_for_room(self, core: Core, split: int) -> None:
        if self.taken >= self.slots and self.taken % self.period == 0:
            self.wait_for_free_signal(core, split)

    def wait_for_free_signal(self, core: Core, split: int) -> None:
        self.awaited += 1
        _wait(core, self.producer_pipe, self.filled_flag + 1, split)

    def mark_filled(self, core: Core, split: int) -> None:
        _signal(core, self.producer_pipe, self.filled_flag, split, must_be_taken=True)

    def wait_until_filled(self, core: Core, split: int) -> None:
        _wait(core, self.consumer_pipe, self.filled_flag, split)

    def free(self, core: Core, split: int) -> None:
        if self.freed == self.taken:
            return
        self.freed += 1
        if self.freed % self.period == 0:
            _signal(core, self.consumer_pipe, self.filled_flag + 1, split, must_be_taken=False)


def _signal(core: Core, pipe: str, flag: int, split: int, *, must_be_taken: bool) -> None:
    """On a3 both vector cores always take part. On a5 the second does only if tiles are split."""
    if core.target.name == "a3":
        cross_core.signal_other_kind(core, core.pipes[pipe], flag)
        return
    for number in cross_core.peer_ids(core, flag, both=bool(split)):
        cross_core.post_in_block(core, core.pipes[pipe], number, must_be_taken=must_be_taken)


def _wait(core: Core, pipe: str, flag: int, split: int) -> None:
    """On a3 a wait stalls the whole core, and on a5 one pipe."""
    if core.target.name == "a3":
        cross_core.wait_for_flag(core, flag)
        return
    for number in cross_core.peer_ids(core, flag, both=bool(split)):
        cross_core.wait_in_block(core.work.op, core, core.pipes[pipe], number)
