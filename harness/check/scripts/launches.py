"""Runs the kernels that a script launches, on the memory of its tensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from harness import sim
from harness.catalog.arrays import Array
from harness.check.scripts.capture import Capture
from harness.check.scripts.findings import ScriptFindings, Stored, Unwritten
from harness.check.scripts.memory import Freed, GlobalMemory
from harness.devices.allocations import DEFINED, Allocation, LaunchBuffers, Pointer
from harness.devices.protocol import Execution
from harness.errors import CaseError
from harness.results import Cost, Finding, Kind, Status

_HISTORY_LINES = 8


class LaunchSite(NamedTuple):
    """One launch of a script."""

    number: int  # from 1
    kernel: str
    place: str

    def claim(self, finding: Finding) -> Finding:
        """The finding, as one of this launch."""
        return replace(
            finding,
            message=f"{self.kernel}, launched at {self.place}: {finding.message}",
            source=" and ".join(filter(None, (finding.source, self.place))),
            launch=self.number,
        )


class ScriptLaunches:
    def __init__(self, memory: GlobalMemory, findings: ScriptFindings, capture: Capture) -> None:
        self._memory, self._findings, self._capture = memory, findings, capture
        self.count = 0
        self.programs: dict[str, sim.Target] = {}  # those that ran, by digest
        self.costs: list[Cost] = []
        self.has_stored: dict[str, bool] = {}  # by kernel: to GM, in any of its launches

    @contextmanager
    def site(self, kernel: str) -> Iterator[LaunchSite]:
        """A launch that cannot start stops the script, and is a finding even if it catches that."""
        self._memory.refuse_child_process()
        site = LaunchSite(self.count + 1, kernel, self._findings.places.current())
        try:
            yield site
        except CaseError as error:
            self.count = site.number
            self._findings.stop(site.claim(error.finding))

    def pointer(self, name: str, address: int) -> Pointer:
        found = self._memory.find(address)
        if not address:  # for an optional or empty tensor: only an access is a fault
            found = Allocation(0, np.empty(0, np.uint8))
        if not isinstance(found, Allocation):
            raise CaseError(Status.FAILED, _bad_pointer(name, address, found))
        return Pointer(name, found, address)

    def run(
        self,
        site: LaunchSite,
        args: Sequence[Pointer | int | float],
        simulate: Callable[[LaunchSite, LaunchBuffers], Execution | sim.Outcome],
    ) -> None:
        def replay() -> None:
            with self.site(site.kernel) as again:
                self.run(again._replace(place=site.place), args, simulate)

        if self._capture.graph:
            self._capture.graph.work.append(replay)
            return
        self.count = site.number
        given = LaunchBuffers(args)
        has_stored = self.has_stored.get(site.kernel, False)
        watched = [each for each in given.buffers if not (has_stored and each.defined)]
        before = {each: each.raw.copy() for each in watched}
        outcome = simulate(site, given)
        # `tiles` has the transfers. A scalar's store shows only in the bytes.
        changed = (not np.array_equal(each.raw, old) for each, old in before.items())
        self.has_stored[site.kernel] = has_stored or bool(outcome.tiles) or any(changed)
        self._refuse_passed_addresses(site, given, outcome.findings)
        findings = [site.claim(self._explained(each, given)) for each in outcome.findings]
        if not outcome.completed:
            for allocation in given.buffers:
                allocation.origins = DEFINED  # a script that goes on gets no second finding
            self._findings.stop(*findings)
        if outcome.cost is not None:
            self.costs.append(outcome.cost)
        for finding in findings:
            if not (_is_stored(finding) and finding.buffer in outcome.undefined):
                self._findings.add(finding)
        for allocation, buffer in given.buffers.items():
            undefined = outcome.undefined.get(buffer.name)
            allocation.keep_undefined(undefined)
            if undefined is not None:
                stored = [f for f in findings if _is_stored(f) and f.buffer == buffer.name]
                self._note_unwritten(site, allocation, buffer.name)
                self._note_stored(allocation, undefined, before, stored)

    def _note_unwritten(self, site: LaunchSite, allocation: Allocation, name: str) -> None:
        numbers = allocation.origin_of_each_byte()
        launch = f"{site.kernel} (launched at {site.place})"
        for number, origin in self._findings.origins(numbers).items():
            if isinstance(origin, Unwritten):
                left = Unwritten(origin.allocated, name, launch)
                numbers[numbers == number] = self._findings.number(left)

    def _note_stored(
        self,
        allocation: Allocation,
        undefined: Array,
        before: Mapping[Allocation, Array],
        findings: Sequence[Finding],
    ) -> None:
        numbers = allocation.origin_of_each_byte()
        stored = undefined & (numbers == DEFINED)
        if allocation in before:
            size = allocation.data.itemsize
            changed = (allocation.raw != before[allocation]).reshape(-1, size).any(axis=1)
            stored |= undefined & changed.repeat(size)
        if not findings:  # what is undefined of them comes from a race, which has been reported
            numbers[stored] = DEFINED
            return
        # Poison that was copied over poison has changed nothing.
        marked = stored if stored.any() else undefined
        numbers[marked] = self._findings.number(Stored(tuple(findings)))

    def _explained(self, finding: Finding, given: LaunchBuffers) -> Finding:
        """The simulator follows undefined bytes back only to the start of its launch."""
        for allocation, buffer in given.buffers.items():
            if f"the undefined part of {buffer.name}," in finding.message:
                origins = self._findings.origins(allocation.origins).values()
                lines = [line for origin in origins for line in origin.history()]
                hint = f"write all of {buffer.name} that the kernel uses, before the launch"
                return replace(finding, hint=hint, detail="\n".join(lines[-_HISTORY_LINES:]))
        return finding

    def _refuse_passed_addresses(
        self, site: LaunchSite, given: LaunchBuffers, findings: Sequence[Finding]
    ) -> None:
        """The simulator knows only the memory that pointer parameters lead to."""
        if not any(each.kind == Kind.OUT_OF_BOUNDS for each in findings):
            return
        numbers: list[Any] = [each for each in given.args if isinstance(each, int)]
        for allocation in given.buffers:
            if allocation.data.dtype.kind in "iu" and allocation.data.itemsize == 8:
                numbers += np.unique(allocation.data).tolist()
        if any(isinstance(self._memory.find(each), Allocation) for each in numbers):
            finding = Finding(
                kind=Kind.UNSUPPORTED,
                message="the simulator cannot follow an address in an integer or in a tensor",
                hint="pass each tensor as a pointer parameter of its own",
            )
            self._findings.stop(site.claim(finding))


def _is_stored(finding: Finding) -> bool:
    """Whether it says that undefined values went into a buffer, not an address or a branch."""
    return finding.kind == Kind.UNINITIALISED_READ and bool(finding.buffer)


def _bad_pointer(name: str, address: int, freed: Freed | None) -> Finding:
    message = f"{name} is {address:#x}, which is not in the memory of an NPU"
    hint = 'is it the pointer of a CPU tensor or an array? Move that with .to("npu")'
    if freed:
        message = (
            f"{name} points into a tensor ({freed.what}) that was freed at {freed.freed}, "
            f"after its allocation at {freed.allocated}"
        )
        hint = "data_ptr() does not keep a tensor alive: hold the tensor until the launch"
    return Finding(kind=Kind.OUT_OF_BOUNDS, message=message, hint=hint, buffer=name)
