"""A PyPTO kernel that a case gives to `Launch` itself. It compiles before it is launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pypto
import torch

from harness import sim
from harness.catalog.arrays import DType, describe
from harness.catalog.launch import Argument, Operand
from harness.devices.protocol import DeviceArgument, Execution
from harness.devices.pypto.calls import Call, Graph, level_on
from harness.devices.pypto.launches import call_of
from harness.devices.simulated import sim_arguments
from harness.program_texts import ProgramText


def call_with(kernel: Any, args: Sequence[Argument]) -> Call:
    """Only to compile: its tensors hold nothing. Raises if the arguments do not fit."""

    def placeholder(arg: Argument) -> Any:
        if not isinstance(arg, Operand):
            return arg
        return torch.empty(arg.data.shape, dtype=getattr(torch, arg.data.dtype.name))

    call = call_of(kernel, tuple(map(placeholder, args)), {})
    for declared, arg in zip(kernel._cached_signature[0], args, strict=False):
        assert isinstance(arg, Operand)  # or there would be no call
        # PyPTO does not check these. It takes the bytes for what the kernel declares.
        if not _has_dtype(kernel, declared, arg.data.dtype):
            wanted = declared.dtype.name
        elif not _has_shape(declared, arg.data.shape or (1,)):
            wanted = f"of shape [{', '.join(map(_shown, declared.shape))}]"
        else:
            continue
        raise TypeError(f"{declared.name} of {call.name} is {wanted}, but got {describe(arg.data)}")
    return call


def _has_dtype(kernel: Any, declared: Any, dtype: DType) -> bool:
    """The bits of any type may come as unsigned integers."""
    if declared.status_dtype is None:
        return True
    if dtype.kind == "u":
        return bool(dtype.itemsize == pypto.bytes_of(declared.dtype))
    return bool(kernel._dtype_dict.get(f"torch.{dtype.name}") == declared.dtype)


def _has_shape(declared: Any, shape: tuple[int, ...]) -> bool:
    axes = declared.shape or [...]
    if axes[-1] is ...:
        axes, shape = axes[:-1], shape[: len(axes) - 1]
    pairs = zip(axes, shape, strict=False)
    return len(axes) == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))


def _shown(axis: Any) -> str:
    if isinstance(axis, pypto.SymbolicScalar):
        return "DYNAMIC"
    return "..." if axis is ... else str(getattr(axis, "name", axis))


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
            level=level_on(self.arch),
        )
