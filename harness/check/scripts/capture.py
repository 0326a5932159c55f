"""`torch.npu.NPUGraph`: work is recorded in place of being done, and each `replay` does it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Capture:
    def __init__(self) -> None:
        self.graph: NPUGraph | None = None  # the one that is being recorded


class NPUGraph:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self.work: list[Callable[[], object]] = []

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        self._capture.graph = self

    def capture_end(self) -> None:
        self._capture.graph = None

    def replay(self) -> None:
        for step in self.work:
            step()

    def reset(self) -> None:
        self.work.clear()


@contextmanager
def recording(npu_graph: NPUGraph, *args: Any, **options: Any) -> Iterator[None]:
    npu_graph.capture_begin()
    try:
        yield
    finally:
        npu_graph.capture_end()
