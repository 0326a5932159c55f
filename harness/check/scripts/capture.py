"""`torch.npu.graph`: work is recorded in place of being done, and each `replay` does it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class NPUGraph:
    def __init__(self) -> None:
        self.work: list[Callable[[], object]] = []

    def replay(self) -> None:
        for step in self.work:
            step()


class Capture:
    def __init__(self) -> None:
        self.graph: NPUGraph | None = None  # the one that is being recorded

    @contextmanager
    def recording(self, npu_graph: NPUGraph, *args: Any, **options: Any) -> Iterator[None]:
        self.graph = npu_graph
        try:
            yield
        finally:
            self.graph = None
