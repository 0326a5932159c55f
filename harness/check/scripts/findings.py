"""What a script's run has found so far, and where its undefined bytes came from."""

import sys
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace

from harness.catalog.arrays import Array
from harness.check.scripts.places import Places
from harness.devices.allocations import DEFINED
from harness.results import Finding, Kind
from harness.sim.machine.findings import MOST

_LAST_ORIGIN = np.iinfo(np.int16).max


class ScriptStoppedError(RuntimeError):
    """What the script sees of a finding after which it cannot go on. A card would raise too."""


class Unwritten(NamedTuple):
    """The origin of bytes that nothing has written since they were allocated."""

    allocated: str  # the place
    buffer: str = ""  # the name that the last kernel to get them had for them
    launch: str = ""  # which kernel that was, and where it was launched

    def history(self) -> list[str]:
        return [f"Nothing had written some bytes since their allocation at {self.allocated}."]


class Stored(NamedTuple):
    """The origin of undefined values that a kernel has stored. They are harmless until read."""

    findings: tuple[Finding, ...]

    def history(self) -> list[str]:
        """From the last cause to the first."""
        finding = self.findings[0]
        return [f"Earlier, {finding.message}.", *finding.detail.splitlines()]


class ScriptFindings:
    def __init__(self, places: Places) -> None:
        self.places = places
        self._found: dict[tuple[object, ...], Finding] = {}
        self._origins: list[Unwritten | Stored] = []
        self._numbers: dict[Unwritten, int] = {}
        self._unread: list[Stored] = []  # since the script last read anything back

    def add(self, finding: Finding) -> None:
        """A launch in a loop gives the same finding many times. It is kept once."""
        finding = replace(finding, source=self.places.short(finding.source))
        key = finding.kind, finding.message, finding.source
        alike = [each for each in self._found.values() if each.kind == finding.kind]
        if key in self._found or len(alike) >= MOST:
            return
        if not any(each.source == finding.source for each in alike):
            # Among the script's own lines. If it hangs or crashes later, only these are left.
            print(f"[pto-harness] {finding.kind} at {finding.source}", file=sys.__stdout__)
        self._found[key] = finding

    def stop(self, *findings: Finding) -> NoReturn:
        for finding in findings:
            self.add(finding)
        raise ScriptStoppedError(f"pto-harness: {findings[0].kind}: {findings[0].message}")

    def unsupported(self, what: str, hint: str = "run this script on an NPU") -> NoReturn:
        message = f"the simulated NPU lacks {what}"
        place = self.places.current()
        self.stop(Finding(kind=Kind.UNSUPPORTED, message=message, hint=hint, source=place))

    def all(self) -> list[Finding]:
        # The script has not shown which of these buffers are outputs, so any may be one.
        for stored in self._unread:
            for finding in stored.findings:
                self.add(finding)
        return list(self._found.values())

    def number(self, origin: Unwritten | Stored) -> int:
        """What stands for an origin in `Allocation.origins`."""
        if isinstance(origin, Unwritten) and origin in self._numbers:
            return self._numbers[origin]
        if len(self._origins) == _LAST_ORIGIN:
            self.unsupported(f"room for more than {_LAST_ORIGIN:,} sources of undefined bytes")
        self._origins.append(origin)
        if isinstance(origin, Unwritten):
            self._numbers[origin] = len(self._origins)
        else:
            self._unread.append(origin)
        return len(self._origins)

    def origins(self, numbers: Array | int) -> dict[int, Unwritten | Stored]:
        """The distinct ones."""
        flat = np.ravel(numbers)
        changes = flat[1:][flat[1:] != flat[:-1]]  # far fewer than there are bytes
        present = np.union1d(flat[:1], changes)
        return {int(number): self._origins[number - 1] for number in present if number != DEFINED}

    def read_back(self, numbers: Array | None) -> None:
        """The script has fetched elements from the device. These are the origins of each."""
        self._unread.clear()
        if numbers is None:
            return
        place = self.places.current()
        for number, origin in self.origins(numbers).items():
            if isinstance(origin, Unwritten):
                self.add(_unwritten(origin, numbers == number, place))
                continue
            for finding in origin.findings:
                message = f"{finding.message}; the script reads it back at {place}"
                self.add(replace(finding, message=message))


def _unwritten(origin: Unwritten, marked: Array, place: str) -> Finding:
    what = "a value that depends on"
    if marked.size > 1:
        first = [int(index) for index in np.unravel_index(marked.argmax(), marked.shape)]
        what = f"{np.count_nonzero(marked):,} of {marked.size:,} elements (first {first}) from"
    kind, memory = Kind.UNINITIALISED_READ, "memory that nothing has written"
    hint = "write it first, or allocate it with torch.zeros"
    if origin.launch:
        kind, memory = (
            Kind.UNWRITTEN_OUTPUT,
            f"a part of {origin.buffer} that {origin.launch} left unwritten",
        )
        hint = "if the kernel is not meant to write that part, slice the tensor before you fetch it"
    return Finding(
        kind=kind,
        message=f"the script reads back {what} {memory}",
        hint=f"it is undefined since its allocation at {origin.allocated}: {hint}",
        buffer=origin.buffer,
        source=place,
    )
