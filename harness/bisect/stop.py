"""Lets one thread end the waits of all the others."""

from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


class StopSignal:
    """Once it is set, `check` and every wait raise `CancelledError`."""

    def __init__(self) -> None:
        self._stopped: Future[None] = Future()

    @property
    def is_set(self) -> bool:
        return self._stopped.done()

    def set(self) -> None:
        self._stopped.set_result(None)

    def check(self) -> None:
        if self.is_set:
            raise CancelledError

    def wait(self, future: Future[Any]) -> None:
        wait([future, self._stopped], return_when=FIRST_COMPLETED)
        self.check()

    def result_of(self, future: Future[T]) -> T:
        self.wait(future)
        return future.result()
