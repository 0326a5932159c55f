"""Makes findings about the op that is running."""

import numpy as np

from harness.results import Kind
from harness.sim.machine.findings import Findings, Origin, finding
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Origins
from harness.sim.machine.work import CurrentWork


class Reporter:
    def __init__(self, findings: Findings, work: CurrentWork) -> None:
        self._findings = findings
        self._work = work

    def origin(self, what: str, hint: str = "") -> np.uint8:
        """An origin for bytes that the op leaves undefined."""
        return np.uint8(self._findings.number(Origin(what, hint, self._work.op)))

    def require_defined(self, origins: Origins, use: str) -> None:
        """Reports undefined elements that decide `use`, such as "the address"."""
        if origins is None:
            return
        number, op = int(origins.max(initial=0)), self._work.op
        if number:
            self._findings.reached(number, op, f"{use} of {op}")

    def report(self, kind: Kind, message: str, hint: str, memory: Memory) -> None:
        """A finding that does not end the run."""
        op = self._work.op
        self._findings.add(finding(kind, f"{op} {message}", hint, memory.name, op))
