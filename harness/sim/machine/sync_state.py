"""The flags and buffer ids through which the pipes of one core order each other."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.sim.ir import Op
from harness.sim.machine.pipes import Pipe, Pipes, Signal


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

    def copy(self, pipes: Pipes) -> "SyncState":
        """From idle pipes, for other `pipes`."""
        flags = {key: flag.copy() for key, flag in self.flags.items()}
        releases = {
            number: {pipes[pipe.name]: release.copy() for pipe, release in by_pipe.items()}
            for number, by_pipe in self.releases.items()
        }
        return SyncState(flags, dict(self.holds), releases)

    def pending(self) -> set[object]:
        """The flags that are set or waited for, and the buffer ids that are held."""
        flags = [key for key, flag in self.flags.items() if flag.surplus]
        return {*flags, *self.holds.items()}

    def posted(self) -> list[Signal]:
        """Those that later waits can take. Each holds one post."""
        signals = list(self.flags.values())
        for by_pipe in self.releases.values():
            signals += by_pipe.values()
        return [signal for signal in signals if signal.posts]
