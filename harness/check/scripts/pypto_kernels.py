"""Sends a script's calls of PyPTO kernels to the simulator."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from harness import sim
from harness.catalog.arrays import Array
from harness.check.scripts.findings import ScriptFindings, Unwritten
from harness.check.scripts.launches import LaunchSite, ScriptLaunches
from harness.devices import pypto
from harness.devices.allocations import Allocation, LaunchBuffers
from harness.devices.host_memory import HostMemory, pointers_to
from harness.devices.protocol import Compiling


@contextmanager
def caught(
    launches: ScriptLaunches, findings: ScriptFindings, arch: str | None, compiling: Compiling
) -> Iterator[None]:
    host = HostMemory([], findings.places.current)  # only PyPTO takes CPU tensors
    launch = partial(_launch, launches, findings, host, arch)
    with pypto.catching(launch, compiling), pypto.once_imported(lambda: host):
        yield


def _launch(
    launches: ScriptLaunches,
    findings: ScriptFindings,
    host: HostMemory,
    arch: str | None,
    call: pypto.Call,
) -> None:
    on_host: list[Allocation] = []
    with launches.site(call.name) as site:
        graph = call.compile()
        if call.on_host:
            args = pointers_to(call.tensors)
            on_host = list(dict.fromkeys(each.allocation for each in args))
        else:
            args = [launches.pointer(each.name, each.address) for each in call.tensors]
        for allocation in on_host:
            _mark_unwritten(allocation, host, findings)

        def simulate(_: LaunchSite, given: LaunchBuffers) -> sim.Outcome:
            launches.programs[graph.digest] = sim.TILE_TARGETS[pypto.ARCH]
            return graph.run(given.args, arch or pypto.ARCH)

        launches.run(site, args, simulate)
    for allocation in on_host:  # PyPTO copies every tensor back
        findings.read_back(None if allocation.defined else _origin_of_each_element(allocation))


def _mark_unwritten(allocation: Allocation, host: HostMemory, findings: ScriptFindings) -> None:
    block = host.block_of(allocation)
    if block is None:
        return
    undefined = block.undefined()[block.bytes_of(allocation)]
    if undefined.any():
        number = findings.number(Unwritten(block.allocated))
        allocation.origin_of_each_byte()[undefined] = number


def _origin_of_each_element(allocation: Allocation) -> Array:
    data = allocation.data
    origins: Array = allocation.origin_of_each_byte().reshape(*data.shape, data.itemsize).max(-1)
    return origins
