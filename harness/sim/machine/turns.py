"""Runs cores in turn, each until it has to wait.

Any order of turns would do. The checks go by what the program's sync guarantees, and not by the
order in which the cores happened to run.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from harness.sim.machine import leftovers
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.findings import finding, lacks
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.state import LaunchState
from harness.sim.unsupported import UnsupportedError


class StoppedError(Exception):
    """The finding that says why is already recorded."""


@dataclass(eq=False)
class RunningCore:
    core: Core
    code: Generator[Pipe, None, Any]  # that of its scalar pipe; it yields the pipe that stalls it
    awaited: Pipe | None = None
    ended: bool = False  # its other pipes may still have work in their queues

    def can_go_on(self) -> bool:
        return not (self.ended or (self.awaited and self.awaited.queue))


def take_turns(launch: LaunchState, cores: list[RunningCore]) -> list[RunningCore]:
    """Until no core can go on. Gives those that still wait."""
    while ready := [each for each in cores if each.can_go_on()]:
        for each in ready:
            _turn(launch, each)
    waiting = [each for each in cores if not each.core.pipes.idle()]
    done = [each.core for each in cores if each.core.pipes.idle()]
    for cluster in {core.cluster for core in done} - {each.core.cluster for each in waiting}:
        launch.races.forget(cluster.memories.values())
    for core in done:
        leftovers.check_core(core)
        launch.races.caches.forget(core.pipes.scalar)
    return waiting


def _turn(launch: LaunchState, running: RunningCore) -> None:
    core = running.core
    try:
        running.awaited = next(running.code, None)
        core.check_races()
    except FaultError as fault:
        op = fault.op or core.work.op
        message = f"{op} {fault.message}"
        if core.id.name:
            message += f", on {core.id.name}"
        launch.findings.fatal = finding(fault.kind, message, fault.hint, fault.buffer, op)
        raise StoppedError from None
    except UnsupportedError as error:
        launch.findings.fatal = lacks(f"{core.work.op.name} {error}", core.work.op)
        raise StoppedError from None
    running.ended = running.awaited is None
