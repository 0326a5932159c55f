"""The flags and buffer ids through which the pipes of one core order each other."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from harness.sim.ir import Op
from harness.sim.machine.pipes import Clock, Pipe, Signal


class Hold(NamedTuple):
    """A `get_buf` that waits for its `rls_buf`."""

    op: Op
    pipe: str
    mode: int


@dataclass(eq=False)
class SyncState:
    flags: dict[tuple[str, str, int], Signal] = field(default_factory=dict)  # by pipes and id
    holds: dict[int, Hold] = field(default_factory=dict)  # by buffer id
    releases: dict[int, dict[Pipe, Signal]] = field(default_factory=dict)  # the latest of each id

    def copy(self) -> "SyncState":
        """For idle pipes. Then every release is posted and stalls no pipe, so none is copied."""
        flags = {
            key: replace(flag, posts=deque(flag.posts), waiters=[])
            for key, flag in self.flags.items()
        }
        return SyncState(flags, dict(self.holds))

    def pending(self) -> set[object]:
        """The flags that are set or waited for, and the buffer ids that are held."""
        flags = [key for key, flag in self.flags.items() if flag.surplus]
        return {*flags, *self.holds.items()}

    def posts(self) -> list[Clock]:
        """The clocks that later waits can take."""
        signals = list(self.flags.values())
        for by_pipe in self.releases.values():
            signals += by_pipe.values()
        return [post for signal in signals for post in signal.posts]
