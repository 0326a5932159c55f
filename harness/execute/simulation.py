"""What a result of the simulator says about a case that a card has run too."""

from harness.results import Finding, Kind, Result, Simulation, Status

# A slow or crashing simulation says nothing about the kernel.
_NO_VERDICT = (Kind.TIMEOUT, Kind.CRASH, Kind.BAD_CASE, Kind.BAD_GOLDEN)


def simulation_of(result: Result) -> Simulation:
    """`result` is of a case without `known=`."""
    if result.status is Status.PASSED:
        return Simulation(outcome="passed", level=result.level)
    if result.status is Status.SKIPPED:
        skipped = Finding(kind=Kind.NOT_RUN, message=result.reason)
        return Simulation(outcome="not-run", findings=(skipped,))
    stopped = any(finding.kind in _NO_VERDICT for finding in result.findings)
    if result.status in (Status.FAILED, Status.HANG) and not stopped:
        return Simulation(outcome="failed", findings=result.findings, level=result.level)
    return Simulation(outcome="not-run", findings=result.findings)
