"""The simulator as a device."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from harness import sim
from harness.compiler.lowering import Lowered, lower
from harness.compiler.shape_checks import ShapePlan, plan_for
from harness.compiler.source import Source
from harness.devices.guarded import Guarded
from harness.devices.protocol import DeviceArgument, Execution, Program
from harness.devices.pypto import refusing_pretence
from harness.devices.valid_shapes import ShapeCheck
from harness.errors import CaseError
from harness.results import Finding, Kind, Status


class SimulatedDevice:
    def build(self, source: Source, kernel: Any) -> Program:
        target = sim.TARGETS.get(source.arch)
        if target and source.backend in target.backends:
            return LoweredProgram(lower(source), source, target, plan_for(source))
        # ptoas must still accept it, which is all that --compile-only asks.
        return _UnsupportedProgram(lower(source, source.backend).digest, source)

    def adopt(self, function: Callable[..., Any]) -> Program:
        try:
            import_module("torch")
        except ModuleNotFoundError:
            finding = Finding(
                kind=Kind.UNSUPPORTED,
                message="a callable kernel needs torch, which is not installed",
                hint="install pto-harness with its extra [torch]",
            )
            raise CaseError(Status.UNSUPPORTED, finding) from None
        return _CpuFunction(function)

    def open(self) -> dict[str, str]:
        return {}

    def probe(self) -> None:
        """A simulated core is made anew for each launch, so it cannot go bad."""


_translated = lru_cache(maxsize=64)(sim.load)


@dataclass(frozen=True)
class LoweredProgram:
    lowered: Lowered
    source: Source
    target: sim.Target
    shape_checks: ShapePlan

    @property
    def digest(self) -> str:
        return self.lowered.digest

    def simulate(
        self, args: Sequence[DeviceArgument], grid: int, listener: sim.Listener | None = None
    ) -> sim.Outcome:
        program = _translated(self.lowered.text, self.lowered.entry, self.target)
        return sim.run(
            program, _arguments(args), grid=grid, batching=_batching(), listener=listener
        )

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        shapes = ShapeCheck(
            self.shape_checks, self.source, self.target, _arguments(args), batching=_batching()
        )
        outcome = self.simulate(args, grid)
        return Execution(
            findings=shapes.findings(grid, outcome),
            completed=outcome.completed,
            tiles=outcome.tiles,
            undefined=outcome.undefined,
            overrun=outcome.overrun,
        )


def _batching() -> bool:
    return os.environ.get("PTO_HARNESS_NO_BATCH", "") in ("", "0")


def _arguments(args: Sequence[DeviceArgument]) -> list[sim.Buffer | int | float]:
    buffers = {
        arg: sim.Buffer(arg.operand.name, arg.data, arg.operand.role)
        for arg in args
        if isinstance(arg, Guarded)
    }
    return [buffers[arg] if isinstance(arg, Guarded) else arg for arg in args]


@dataclass(frozen=True)
class _UnsupportedProgram:
    digest: str
    source: Source

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        supported = " or ".join(
            f"target {target.name} with backend {backend}"
            for target in sim.TARGETS.values()
            for backend in target.backends
        )
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"the simulator runs {supported}; {self.source.entry} has "
            f"target {self.source.arch} with backend {self.source.backend}",
            hint="run it on an NPU, or pass --compile-only",
            source=self.source.place,
        )
        return Execution(findings=(finding,), completed=False)


@dataclass(frozen=True)
class _CpuFunction:
    function: Callable[..., Any]
    digest: str = ""  # nothing tells what a function will do

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        from harness.devices.tensors import Tensors

        with refusing_pretence(on_card=False):
            self.function(*Tensors(args, "cpu").args)
        return Execution()
