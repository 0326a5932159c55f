"""A PyPTO kernel that a case gives to `Launch` itself. It compiles before it is launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness import sim
from harness.catalog.launch import Argument, Operand
from harness.devices.protocol import DeviceArgument, Execution
from harness.devices.pypto.calls import Call, Graph
from harness.devices.pypto.launches import call_of
from harness.devices.simulated import sim_arguments
from harness.program_texts import ProgramText


def call_with(kernel: Any, args: Sequence[Argument]) -> Call:
    """Only to compile: its tensors hold nothing. Raises if the arguments do not fit."""

    def placeholder(arg: Argument) -> Any:
        if not isinstance(arg, Operand):
            return arg
        return torch.empty(arg.data.shape, dtype=getattr(torch, arg.data.dtype.name))

    return call_of(kernel, tuple(map(placeholder, args)), {})


@dataclass(frozen=True)
class SimulatedKernel:
    graph: Graph
    arch: str  # of the device

    @property
    def digest(self) -> str:
        return self.graph.digest

    @property
    def text(self) -> ProgramText:
        return self.graph.text

    def simulate(
        self, args: Sequence[DeviceArgument], grid: int, listener: sim.Listener | None = None
    ) -> sim.Outcome:
        tensors = sim_arguments(args)[: len(self.graph.shapes)]
        return self.graph.run(tensors, self.arch, listener)

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        outcome = self.simulate(args, grid)
        return Execution(
            findings=outcome.findings,
            completed=outcome.completed,
            tiles=outcome.tiles,
            undefined=outcome.undefined,
            overrun=outcome.overrun,
            cost=outcome.cost,
            level="tile",
        )
