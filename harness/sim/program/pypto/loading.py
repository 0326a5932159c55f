"""A compile of PyPTO, read once and run many times."""

import re
from dataclasses import dataclass, field

import msgspec

from harness.results import Finding
from harness.sim.ir import Op
from harness.sim.machine.findings import lacks
from harness.sim.machine.target import Target
from harness.sim.program.pypto.control_flow import ControlFlow, read_control_flow
from harness.sim.program.pypto.device_program import DeviceProgram, read_device_program
from harness.sim.program.pypto.issuer import Built
from harness.sim.program.pypto.leaves import Leaf, LeafReader
from harness.sim.program.pypto.output import Output
from harness.sim.program.pypto.source_lines import SourceOp, Sources, sources_of_calls
from harness.sim.program.translate import Translation
from harness.sim.unsupported import UnsupportedError

_FOR_WHOLE_TILES = "_main.cpp"  # with the option valid_shape_optimize


@dataclass(frozen=True, kw_only=True)
class Graph:
    control_flow: ControlFlow
    control_op: SourceOp  # stands for the control flow in findings
    device: DeviceProgram
    leaves: dict[tuple[str, bool], Leaf]  # by hash, and whether it is the form for whole tiles
    code: Translation
    built: Built = field(default_factory=dict)


@dataclass(frozen=True)
class LoadedGraph:
    graph: Graph | None
    sources: Sources
    unsupported: tuple[Finding, ...]


def load(text: str, target: Target) -> LoadedGraph:
    output, sources = msgspec.json.decode(text, type=Output), Sources()
    lacking: dict[str, list[SourceOp]] = {}
    try:
        graph = _read(output, target, sources, lacking)
    except UnsupportedError as error:
        return LoadedGraph(None, sources, (lacks(str(error)),))
    unsupported = tuple(sources.placed(lacks(what, ops[0])) for what, ops in lacking.items())
    return LoadedGraph(graph, sources, unsupported)


def _read(
    output: Output, target: Target, sources: Sources, lacking: dict[str, list[SourceOp]]
) -> Graph:
    two_forms = any(name.endswith(_FOR_WHOLE_TILES) for name in output.leaves)
    device = read_device_program(output.device_program, two_forms=two_forms)
    control_flow = read_control_flow(output.control_flow)
    module = Op("builtin.module", 0, {"pto.target_arch": target.name}, None)

    def op_at(name: str, source: str) -> SourceOp:
        return sources.op(name, source or control_flow.source, module)

    functions = {function.hash: function.operations for function in output.functions}
    needed = {task.leaf for root in device.roots for task in root.tasks if task.leaf}
    leaves = {}
    for name, text in sorted(output.leaves.items()):
        leaf = "".join(re.findall(r"^// funcHash: (\d+)", text, re.M))
        if leaf in needed:
            lines = sources_of_calls(functions.get(leaf, []))
            key = leaf, name.endswith(_FOR_WHOLE_TILES)
            leaves[key] = LeafReader(op_at, lacking).read(text, lines)
    if any((leaf, False) not in leaves for leaf in needed):
        raise UnsupportedError("a way to run a PyPTO compile that left no C++ for its tasks")
    return Graph(
        control_flow=control_flow,
        control_op=op_at("the control flow", ""),
        device=device,
        leaves=leaves,
        code=Translation(module, target),
    )
