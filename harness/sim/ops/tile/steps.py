"""Sync that is inside a tile op, where the IR does not show it."""

from typing import Any

from harness.sim.definitions import Run, Step
from harness.sim.machine.core import Core
from harness.sim.machine.pipes import Signal
from harness.sim.ops.common.sync import drain_all


def on(pipe: str, run: Run) -> Step:
    """Work of one pipe. With no pipe, it runs at once."""
    return Step(run, pipe)


def sync(run: Run) -> Step:
    """A step that only orders pipes."""
    return Step(run, orders=True)


def order(first: str, second: str) -> Step:
    """Later work of the second pipe waits for all earlier work of the first."""

    def run(core: Core, *_: Any) -> None:
        if first == "ALL":
            drain_all(core, core.work.op)
        elif first == second:
            core.pipes[first].drain(core.work.op)
        else:
            done = Signal(f"PIPE_{first} to drain")
            core.pipes[first].post(done)
            core.pipes[second].wait(core.work.op, done)

    return sync(run)


def barrier(core: Core) -> None:
    """In the middle of an op: what its pipe has done so far comes before what it does next."""
    core.sync(core.work.op, _drain_running, core.work.pipe.name)


def _drain_running(core: Core, pipe: str) -> None:
    core.pipes[pipe].drain_now()
