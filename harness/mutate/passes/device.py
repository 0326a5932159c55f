"""A simulated device that applies a rule to each program. The result stays in its memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness import sim
from harness.compiler.source import Source
from harness.devices.protocol import DeviceArgument, Execution, Program
from harness.devices.simulated import LoweredProgram, SimArgument, SimulatedDevice
from harness.mutate.pass_rules import Rule, Site
from harness.mutate.passes.edits import edited
from harness.mutate.passes.meaning import Meaning, Model
from harness.mutate.passes.sites import sites_of
from harness.mutate.watched import Stopwatch, Timer, cpu_limit


class PassDevice(SimulatedDevice):
    """With no rule, it only notes the sites, and how long the launches take."""

    def __init__(self, arch: str, rule: Rule | None = None, seconds: float = 0.0) -> None:
        super().__init__(arch)
        self.sites: dict[str, list[Site]] = {}  # by the digest of a program
        self.meanings: list[Meaning] = []  # of each launch of a program with sites
        self.diff = ""
        self.stopwatch = Stopwatch()
        self._rule = rule
        self._timer: Timer = self.stopwatch.measuring
        if rule is not None:
            self._timer = lambda: cpu_limit(seconds)
        self._built: dict[Source, Program] = {}

    def build(self, source: Source, kernel: Any) -> Program:
        if source not in self._built:
            self._built[source] = self._with_rule(super().build(source, kernel))
        return self._built[source]

    def _with_rule(self, program: Program) -> Program:
        if not isinstance(program, LoweredProgram):
            return program
        sites = sites_of(program.source, program.lowered.text)
        if not sites:
            return program
        self.sites[program.digest] = sites
        if self._rule and (chosen := self._rule.chosen(sites)):
            text, diff = edited(program.lowered.text, program.source.arch, self._rule, chosen)
            lowered = replace(program.lowered, text=text)
            program = replace(program, lowered=lowered, digest=lowered.digest)
            self.diff += diff
        return _Modelled(**vars(program), timer=self._timer, meanings=self.meanings)


@dataclass(frozen=True)
class _Modelled(LoweredProgram):
    timer: Timer
    meanings: list[Meaning]
    model: Model | None = None  # only within `launch`: the further runs for blame do not count

    def simulate(
        self,
        args: Sequence[DeviceArgument | SimArgument],
        grid: int,
        listener: sim.Listener | None = None,
    ) -> sim.Outcome:
        return super().simulate(args, grid, listener or self.model)

    def launch(
        self, args: Sequence[DeviceArgument | SimArgument], grid: int, timeout: float
    ) -> Execution:
        model = Model(self.source.arch)
        with self.timer():
            execution = LoweredProgram.launch(replace(self, model=model), args, grid, timeout)
        self.meanings.append(model.meaning())
        return execution
