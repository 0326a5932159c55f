"""Sends a script's calls of PyPTO kernels to the simulator."""

import numpy as np

from harness import sim
from harness.check.scripts.findings import ScriptFindings
from harness.check.scripts.launches import Launches, Site
from harness.devices import pypto
from harness.devices.allocations import LaunchBuffers, Pointer
from harness.devices.host_memory import allocation_of


def launch(
    launches: Launches, findings: ScriptFindings, arch: str | None, call: pypto.Call
) -> None:
    with launches.site(call.name) as site:
        graph = call.compile()
        if call.on_host:
            allocations = {each.address: allocation_of(each) for each in call.tensors}
            args = [Pointer(t.name, allocations[t.address], t.address) for t in call.tensors]
        else:
            args = [launches.pointer(each.name, each.address) for each in call.tensors]

        def simulate(_: Site, given: LaunchBuffers) -> sim.Outcome:
            launches.programs[graph.digest] = sim.TILE_TARGETS[pypto.ARCH]
            return graph.run(given.args, arch or pypto.ARCH)

        launches.run(site, args, simulate)
    if call.on_host:  # PyPTO copies every tensor back
        for allocation in allocations.values():
            findings.read_back(np.asarray(allocation.origins))
