"""Everything that a set of results files says about each case."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from harness.reports import wording
from harness.reports.verdict import ResultsFile
from harness.results import DeviceInfo, Result, Run, Status

Key = tuple[str, str]  # a case's id and its architecture


@dataclass
class CaseResults:
    """The results of one case on one architecture."""

    hardware: list[Result] = field(default_factory=list)
    simulated: list[Result] = field(default_factory=list)
    unrun: list[Result] = field(default_factory=list)

    @property
    def ran(self) -> bool:
        return bool(self.hardware or self.simulated)

    @property
    def executed(self) -> list[Result]:
        return self.hardware + self.simulated

    @property
    def everything(self) -> list[Result]:
        return self.executed + self.unrun

    @cached_property
    def worst(self) -> Result:
        return min(self.executed or self.unrun, key=_rank)

    @property
    def acceptable(self) -> bool:
        return self.ran and self.worst.status.acceptable

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.executed if not result.status.acceptable]

    @property
    def ran_on(self) -> set[str]:
        places = {"hardware": self.hardware, "the simulator": self.simulated}
        return {place for place, results in places.items() if results}

    @property
    def has_cost(self) -> bool:
        return any(result.cost for result in self.simulated)

    @property
    def skipped(self) -> bool:
        """On purpose. Any other case that did not run was meant to."""
        return self.worst.status is Status.SKIPPED

    @property
    def flaky(self) -> bool:
        """The simulator checks more than a card can, so the two may differ without flakiness."""
        return any(result.status is Status.FLAKY for result in self.failures) or any(
            len({result.status.acceptable for result in results}) > 1
            for results in (self.hardware, self.simulated)
        )

    @property
    def runs(self) -> int:
        attempts = (attempt for result in self.executed for attempt in result.attempts)
        return sum(attempt.status is not Status.NOT_RUN for attempt in attempts)

    def kernel_times(self) -> list[float]:
        return [
            attempt.kernel_seconds
            for result in self.hardware
            for attempt in result.attempts
            if attempt.status.acceptable and attempt.kernel_seconds and attempt.kernel_seconds > 0
        ]


def ran(result: Result, run: Run) -> bool:
    """Whether the result says anything about the kernel. A compile error does."""
    if result.unchanged or result.status in (Status.SKIPPED, Status.NOT_RUN):
        return False
    return not (run.provenance.compile_only and result.status.acceptable)


def arch_of(run: Run) -> str:
    return run.provenance.arch or next((device.arch for device in run.devices), "")


def gather(sources: Iterable[ResultsFile]) -> dict[Key, CaseResults]:
    found: dict[Key, CaseResults] = defaultdict(CaseResults)
    for source in sources:
        run = source.run
        archs, usual = {device.name: device.arch for device in run.devices}, arch_of(run)
        on_hardware = wording.is_hardware(run)
        for result in run.cases:
            results = found[result.id, archs.get(result.device, usual)]
            if ran(result, run):
                (results.hardware if on_hardware else results.simulated).append(result)
            elif wording.state(result, run) in (Status.SKIPPED, Status.NOT_RUN):
                results.unrun.append(result)
            else:
                why = "left out by --changed" if result.unchanged else "compiled only"
                results.unrun.append(replace(result, status=Status.NOT_RUN, reason=why))
    return dict(found)


def proven_devices(run: Run) -> Iterator[DeviceInfo]:
    """The devices on which a case passed."""
    names = set()
    for result in run.cases:
        if ran(result, run) and result.status is Status.PASSED:
            names.add(result.device)
            names.update(attempt.device for attempt in result.attempts if attempt.status.acceptable)
    return (device for device in run.devices if device.name in names)


def _rank(result: Result) -> tuple[bool, ...]:
    status = result.status
    return status.acceptable, status is not Status.KNOWN, status is not Status.CLEAN
