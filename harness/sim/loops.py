"""Loops of the scalar pipe."""

from collections.abc import Callable, Generator
from typing import Any

from harness.sim.core import Core
from harness.sim.ir import Op
from harness.sim.registry import Run

Values = tuple[Any, ...]


class Loop:
    def __init__(self, op: Op, batch_body: Callable[[], Run]) -> None:
        self.op = op
        self.batch_body = batch_body

    def run(
        self, core: Core, body: Run, steps: range, carried: Values, captures: Values
    ) -> Generator[None, None, Values]:
        for index in steps:
            carried = yield from body(core, index, *carried, *captures)
        return carried
