"""Runs a kernel that PyPTO has compiled, on a3."""

from collections.abc import Sequence
from dataclasses import replace

from harness.sim.execution import Outcome, run_launch
from harness.sim.machine.layout import Shape
from harness.sim.machine.listener import Listener
from harness.sim.machine.memory import Buffer, Inside, Pointer
from harness.sim.machine.state import LaunchState
from harness.sim.program.pypto.loading import LoadedGraph, load
from harness.sim.program.pypto.output import collect
from harness.sim.program.pypto.scheduling import Scheduler
from harness.sim.targets import A3

__all__ = ["LoadedGraph", "collect", "load_graph", "run_graph"]


def load_graph(compiled: str) -> LoadedGraph:
    """From the text of `collect`. What the simulator lacks is no error: a run returns it."""
    return load(compiled, A3)


def run_graph(
    loaded: LoadedGraph,
    args: Sequence[Buffer | Inside],
    *,
    shapes: Sequence[Shape],
    listener: Listener | None = None,
) -> Outcome:
    """There is an argument and a shape for each tensor of the kernel, in order."""
    graph = loaded.graph
    if graph is None or loaded.unsupported:
        return Outcome(findings=loaded.unsupported, completed=False)
    expected = len(graph.device.argument_slots)
    if len(args) != expected:
        raise TypeError(f"the kernel takes {expected} tensors, not {len(args)}")
    places = [Inside(each, 0) if isinstance(each, Buffer) else each for each in args]

    def body(launch: LaunchState) -> bool:
        memories = {memory.buffer: memory for memory in launch.buffers}
        pointers = [Pointer(memories[each.buffer], each.offset) for each in places]
        return Scheduler(graph, launch, list(zip(pointers, shapes, strict=True))).run()

    buffers = list(dict.fromkeys(each.buffer for each in places))
    outcome = run_launch(A3, buffers, body, batching=False, listener=listener)
    return replace(outcome, findings=tuple(map(loaded.sources.placed, outcome.findings)))
