"""The ways in which translation or execution stops early."""

from typing import TYPE_CHECKING

from harness.results import Kind

if TYPE_CHECKING:
    from harness.sim.ir import Op


class UnsupportedError(Exception):
    """A variant that the simulator does not model. The text names it, such as "dist=US_B8"."""


class FaultError(Exception):
    """A fault that ends the run. The message goes on from the name of the running op."""

    def __init__(self, kind: Kind, message: str, hint: str = "", buffer: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.hint = hint
        self.buffer = buffer
        self.op: Op | None = None


class CannotBatchError(Exception):
    """These iterations cannot run at once. Nothing is lost: they run one by one instead."""


class DivergedError(CannotBatchError):
    """A value that must be the same in the whole batch is not."""

    def __init__(self, agreeing: int) -> None:
        super().__init__()
        self.agreeing = agreeing  # so many iterations at the start of the batch do agree
