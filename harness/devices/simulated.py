"""The simulator as a device."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from harness import sim
from harness.compiler.lowering import LLVM_IR, TILE_OPS, Lowered, lower, tile_ops_of_a_build
from harness.compiler.shape_checks import ShapePlan, plan_for
from harness.compiler.source import Source
from harness.compiler.unlowered import refuse_unlowered
from harness.devices.guarded import Guarded
from harness.devices.protocol import Compiling, DeviceArgument, Execution, Program
from harness.devices.valid_shapes import ShapeCheck
from harness.errors import CaseError
from harness.results import DEFAULT_ARCH, Finding, Kind, Status

SimArgument = sim.Buffer | sim.Inside | int | float


class SimulatedDevice:
    def __init__(self, arch: str = DEFAULT_ARCH) -> None:
        self._arch = arch

    def build(self, source: Source, kernel: Any) -> Program:
        if source.arch not in sim.TARGETS:
            return _OtherArchitecture(lower(source, source.backend).digest, source, self._arch)
        has_micro_ops = sim.TARGETS[source.arch].level == "micro" and source.backend == "vpto"
        if has_micro_ops and os.environ.get("PTO_HARNESS_LEVEL") != "tile":
            program = at_micro_level(source)
        else:
            program = at_tile_level(source)
        if source.arch != self._arch:  # it has compiled, which is all that --compile-only asks
            return _OtherArchitecture(program.digest, source, self._arch)
        return program

    def adopt(self, function: Callable[..., Any], compiling: Compiling = nullcontext) -> Program:
        try:
            import_module("torch")
        except ModuleNotFoundError:
            finding = Finding(
                kind=Kind.UNSUPPORTED,
                message="a callable kernel needs torch, which is not installed",
                hint="install pto-harness with its extra [torch]",
            )
            raise CaseError(Status.UNSUPPORTED, finding) from None
        from harness.devices.cpu_function import CpuFunction

        return CpuFunction(function, self._arch, compiling)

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
    digest: str

    def simulate(
        self,
        args: Sequence[DeviceArgument | SimArgument],
        grid: int,
        listener: sim.Listener | None = None,
    ) -> sim.Outcome:
        program = _translated(self.lowered.text, self.lowered.entry, self.target)
        return sim.run(
            program, sim_arguments(args), grid=grid, batching=_batching(), listener=listener
        )

    def launch(
        self, args: Sequence[DeviceArgument | SimArgument], grid: int, timeout: float
    ) -> Execution:
        shapes = ShapeCheck(
            self.shape_checks, self.source, self.target, sim_arguments(args), batching=_batching()
        )
        outcome = self.simulate(args, grid)
        return Execution(
            findings=shapes.findings(grid, outcome),
            completed=outcome.completed,
            tiles=outcome.tiles,
            undefined=outcome.undefined,
            overrun=outcome.overrun,
            cost=outcome.cost,
        )


def at_micro_level(source: Source) -> LoweredProgram:
    """Raises `CaseError`."""
    lowered, target = lower(source), sim.TARGETS[source.arch]
    refuse_unlowered(source, lowered)
    return LoweredProgram(lowered, source, target, plan_for(source), lowered.digest)


def at_tile_level(source: Source) -> LoweredProgram:
    """Also for a kernel that has a micro level. Raises `CaseError`."""
    from harness.compiler import isa_rules  # the micro level starts sooner without it

    # ptoas must accept what a card would run. With no micro level, that shows only in LLVM IR.
    late = source.backend == "vpto" and sim.TARGETS[source.arch].level != "micro"
    lowered, digest = tile_ops_of_a_build(source, LLVM_IR if late else source.backend)
    isa_rules.check(source, lowered.text)
    target = sim.TILE_TARGETS[source.arch]
    return LoweredProgram(lowered, source, target, plan_for(source, TILE_OPS), digest)


def _batching() -> bool:
    return os.environ.get("PTO_HARNESS_NO_BATCH", "") in ("", "0")


def sim_arguments(args: Sequence[DeviceArgument | SimArgument]) -> list[SimArgument]:
    buffers = {arg: _sim_buffer(arg) for arg in args if isinstance(arg, Guarded)}
    return [buffers[arg] if isinstance(arg, Guarded) else arg for arg in args]


def _sim_buffer(guarded: Guarded) -> sim.Buffer:
    operand = guarded.operand
    if operand.role == "in":  # the simulator reports a write to it, and makes that in a copy
        data = np.asarray(guarded.initial, order="C").view()
        data.flags.writeable = False
    else:
        data = guarded.data
    return sim.Buffer(operand.name, data, operand.role, guarded.undefined, operand.where)


@dataclass(frozen=True)
class _OtherArchitecture:
    """If it ran, it would count as a pass for an architecture that it says nothing about."""

    digest: str
    source: Source
    arch: str  # of the device

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        source = self.source
        hint = "give the case an `arch` parameter and trace the kernel for it, or skip() there"
        if source.arch in sim.TARGETS:
            hint = f"pass --arch {source.arch}, or {hint}"
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"{source.entry} has target {source.arch}, but the run simulates {self.arch}",
            hint=hint,
            source=source.place,
        )
        return Execution(findings=(finding,), completed=False)
