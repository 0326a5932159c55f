"""The ways in which a run or a batch stops early."""

from harness.results import Kind
from harness.sim.ir import Op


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
