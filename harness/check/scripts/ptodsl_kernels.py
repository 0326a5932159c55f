"""Sends `compiled[grid, stream](...)` to the simulator.

The simulator takes the place of the library that PTODSL would build. So PTODSL's own code still
checks and converts the arguments, as it does for a card.
"""

import dataclasses
from functools import partial
from types import SimpleNamespace
from typing import Any

from harness.blame.kernel_launch import KernelLaunch, copied
from harness.catalog.launch import MAX_GRID, Launch
from harness.check.scripts.launches import LaunchSite, ScriptLaunches
from harness.check.scripts.levels import Levels
from harness.compiler import internals, source
from harness.devices.allocations import LaunchBuffers, Pointer
from harness.devices.protocol import Compiling, Execution
from harness.devices.simulated import LoweredProgram, SimulatedDevice
from harness.errors import CaseError
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.source_lines import source_lines, with_sources
from harness.execute.task import Task
from harness.results import Finding, Kind, Status
from harness.sim.machine.printout import Printout, printing


class PtodslKernels:
    def __init__(
        self,
        context: WorkerContext,
        task: Task,
        arch: str | None,
        launches: ScriptLaunches,
        levels: Levels,
        compiling: Compiling,
    ) -> None:
        self._context, self._task, self._arch = context, task, arch
        self._launches, self._levels, self._compiling = launches, levels, compiling
        self._built: dict[source.Source, CompiledLaunch] = {}
        self._lines: dict[source.Source, dict[int, str]] = {}

    def install(self) -> None:
        def native_library(kernel: Any) -> tuple[object, str]:
            return SimpleNamespace(launch=partial(self._launch, kernel)), "launch"

        internals.compiled_kernel_class.value.native_library = native_library

    def _launch(self, kernel: Any, grid: Any, stream: Any, *values: Any) -> None:
        """The arguments are those of the C function, as ctypes values."""
        traced = source.trace(kernel)
        with self._launches.site(traced.entry) as site:
            if grid.value > MAX_GRID:
                message = f"the grid has {grid.value:,} blocks; the limit is {MAX_GRID:,}"
                raise CaseError(Status.FAILED, Finding(kind=Kind.BAD_FIELD, message=message))
            compiled = self._build(traced, kernel)
            args: list[Pointer | int | float] = []
            for parameter, value in zip(traced.parameters, values, strict=True):
                if parameter.pointer:
                    args.append(self._launches.pointer(parameter.name, value.value or 0))
                else:
                    args.append(value.value)
            self._launches.run(site, args, partial(self._simulate, compiled, grid.value))

    def _build(self, traced: source.Source, kernel: Any) -> CompiledLaunch:
        if traced not in self._built:
            device = SimulatedDevice(self._arch or traced.arch)
            failure = f"{traced.entry} does not compile"
            as_finding = self._context.reporting_as(self._task.case, Kind.COMPILE_ERROR, failure)
            with self._compiling(), as_finding:
                program = device.build(traced, kernel)
            self._built[traced] = CompiledLaunch(Launch(kernel), program, [], traced)
        return self._built[traced]

    def _simulate(
        self, compiled: CompiledLaunch, grid: int, site: LaunchSite, given: LaunchBuffers
    ) -> Execution:
        program, timeout = compiled.program, self._task.deadlines.run
        if not isinstance(program, LoweredProgram):  # it is for another architecture than --arch
            return program.launch([], grid, timeout)
        self._launches.programs[program.digest] = program.target
        again = KernelLaunch(
            program=program,
            kernel=compiled.launch.kernel,
            args=copied(given.args),
            grid=grid,
            root=self._context.root,
            seconds=timeout,
        )
        as_finding = self._context.reporting_as(self._task.case, Kind.CRASH, "the launch failed")
        with as_finding, printing(Printout()):
            execution = program.launch(given.args, grid, timeout)
        self._levels.keep(site, again, execution.findings)
        return dataclasses.replace(execution, findings=self._located(compiled, execution.findings))

    def _located(self, compiled: CompiledLaunch, found: tuple[Finding, ...]) -> tuple[Finding, ...]:
        traced = compiled.source
        assert traced is not None
        if traced not in self._lines and any(each.ir_lines for each in found):
            with self._compiling():
                self._lines[traced] = source_lines(self._context, compiled)
        return with_sources(found, self._lines.get(traced, {}), traced.place)
