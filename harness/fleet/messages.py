"""What a runner, its warm parent and its worker say to each other."""

from typing import Any, NamedTuple

from harness.execute.task import Workspace


class Fork(NamedTuple):
    """Followed by descriptors for the worker's channel, output and phases. Its pid comes back."""

    workspace: Workspace


class Reap(NamedTuple):
    """Kill the worker and all that it started. The answer is a `Reaped`."""


class Reaped(NamedTuple):
    code: int | None  # negative for a signal
    gone: bool  # if not, some process is stuck in the kernel


class Preload(NamedTuple):
    """Import this in the parent, so that the next worker need not. There is no answer."""

    module: str


class Done(NamedTuple):
    value: Any
    resident: int  # the worker's bytes of memory
    slow_imports: tuple[str, ...]
    spent: bool = False  # the job has left state behind that must not reach another


class Raised(NamedTuple):
    message: str
    stack: str
