"""The sentences that every format says about a run, so that they all say the same."""

import shlex
from collections import Counter
from collections.abc import Sequence

from harness.reports.text import duration, listed, one_line, plural
from harness.results import (
    DeviceEvent,
    DeviceInfo,
    Kind,
    Provenance,
    Result,
    Run,
    Simulation,
    Status,
)

SIMULATIONS = {
    "passed": "The simulator passes this case{at}. Suspect the NPU, the build or the simulator.",
    "failed": "The simulator fails this case too{at}. These findings are simulated:",
    "not-run": "The simulator cannot run this case:",
}


def is_simulated(run: Run) -> bool:
    """One simulated device is enough: a simulated result never passes for a hardware one."""
    return run.simulated or any(device.simulated for device in run.devices)


def is_hardware(run: Run) -> bool:
    return bool(run.devices) and not is_simulated(run) and not run.provenance.compile_only


def is_recorded(result: Result) -> bool:
    return result.golden_origin.startswith("recorded")


def tone(run: Run) -> str:
    """The colour of the headline: "bad", "clean", "known" or "passed"."""
    if run.exit_code or run.interrupted:
        return "bad"
    if _only_clean(run):
        return "clean"
    return "known" if _only_known(run) else "passed"


def headline(run: Run) -> str:
    if run.interrupted:
        return "Interrupted"
    if run.exit_code == 125:
        return "Nothing judged"
    if run.exit_code:
        return "Failed"
    if _only_clean(run):
        return "Checked only in part" if any(case.reason for case in run.cases) else "Clean"
    if _only_known(run):
        return "Only known failures"
    if run.provenance.compile_only:
        return "Compiled"
    return "Nothing changed" if all(c.status is Status.SKIPPED for c in run.cases) else "Passed"


def _only_clean(run: Run) -> bool:
    statuses = {case.status for case in run.cases}
    return Status.CLEAN in statuses and Status.PASSED not in statuses


def _only_known(run: Run) -> bool:
    states = {state(case, run) for case in run.cases}
    return Status.KNOWN in states and states.isdisjoint({Status.PASSED, "compiled"})


def state(result: Result, run: Run) -> str:
    """The status, or what a skip stands for."""
    if result.unchanged:
        return "unchanged"
    compiled = run.provenance.compile_only and result.status is Status.SKIPPED and result.program
    return "compiled" if compiled else result.status.value


def counts(run: Run) -> list[tuple[int, str, Status]]:
    """How many cases are in each state, failures first."""
    found = Counter((state(case, run), case.status) for case in run.cases)
    order = sorted(Status, key=lambda status: status.acceptable)
    return [(found[key], *key) for key in sorted(found, key=lambda key: order.index(key[1]))]


def tally(run: Run) -> str:
    parts = [f"{count:,} {name}" for count, name, _ in counts(run)]
    return f"{', '.join(parts) or 'no case ran'} in {duration(run.seconds)}"


def fleet(devices: Sequence[DeviceInfo]) -> str:
    """As in "16 simulated a5 devices"."""
    kinds = Counter((device.simulated, device.arch) for device in devices)
    return " and ".join(
        plural(count, f"simulated {arch} device" if simulated else f"{arch} NPU")
        for (simulated, arch), count in kinds.items()
    )


def evidence(run: Run) -> str:
    """What the results were obtained on."""
    if run.provenance.compile_only:
        return f"Compile only, for {run.provenance.arch or 'the default target'}: no kernel ran."
    if is_simulated(run):
        devices = fleet(run.devices) or "no device started"
        return f"Simulated, not a hardware result: {devices}{_levels(run)}."
    if not run.devices:
        return "No device was used."
    hosts = sorted({device.host for device in run.devices})
    return f"On hardware: {fleet(run.devices)} of {listed(hosts)}."


def _levels(run: Run) -> str:
    """As in ", at the tile level"."""
    found = Counter(one_line(case.level, 20) for case in run.cases if case.level).most_common()
    if len(found) == 1:
        return f", at the {found[0][0]} level"
    return "".join(f", {plural(count, 'case')} at the {level} level" for level, count in found)


def notes(run: Run) -> list[str]:
    """What makes a pass weaker than it looks."""
    cases, lines = run.cases, []
    if selection := filters(run.provenance):
        lines.append(f"Selected cases only: {selection}")
    if run.exit_code == 125:  # otherwise the reasons are too many to say here
        reasons = dict.fromkeys(c.reason for c in cases if c.status is Status.SKIPPED and c.reason)
        lines += [f"Skipped: {one_line(reason)}" for reason in list(reasons)[:3]]
    if unchanged := sum(case.unchanged for case in cases):
        lines.append(f"--changed left out {plural(unchanged, 'unchanged case')}.")
    if recorded := [case.id for case in cases if is_recorded(case)]:
        lines.append(
            f"Goldens recorded from a device, not from a reference, judged "
            f"{plural(len(recorded), 'case')}: {listed(recorded, 3)}."
        )
    if clean := [case for case in cases if case.status is Status.CLEAN]:
        lines.append("Clean means no finding. No result was compared with a reference.")
        if partly := [case.id for case in clean if case.reason]:
            count = plural(len(partly), "clean case")
            lines.append(f"{count} checked only in part: {listed(partly, 3)}.")
    return lines


def origin(provenance: Provenance) -> str:
    """What was tested, in a line."""
    dirty = " with uncommitted changes" if provenance.dirty else ""
    parts = (
        provenance.commit and f"commit {provenance.commit[:12]}{dirty}",
        provenance.compiler and f"ptoas {one_line(provenance.compiler, 40)}",
        provenance.toolchain and f"toolchain {provenance.toolchain[:12]}",
        f"pto-harness {one_line(provenance.harness, 40)}",
    )
    return ", ".join(filter(None, parts))


def filters(provenance: Provenance) -> str:
    """All that left cases out of the run."""
    given = (("-k", provenance.keyword), ("-m", provenance.tags))
    expressions = [f"{flag} {shlex.quote(words)}" for flag, words in given if words]
    params = [f"--param {shlex.quote(each)}" for each in provenance.params]
    return listed([*expressions, *params, *provenance.narrowed], 20)


def blame_title(result: Result) -> str:
    """Whose fault it is, to stand above `blame_finding`. Empty if nothing was found out."""
    at = f": {result.tile_op}" if result.tile_op else ""
    if result.template:
        at += f" ({result.template})"
    if result.known_bug:
        return f"A known bug of the compiler{at}"
    if result.blame == "compiler":
        return f"The compiler's fault{at}"
    if result.blame != "kernel":
        return "It is not shown whose fault this is" if result.blame_finding else ""
    if result.blame_finding and result.blame_finding.kind == Kind.MISMATCH:
        return "The fault of the kernel, or of its reference or golden"
    return f"The kernel's fault{at}"


def simulation_title(simulation: Simulation) -> str:
    at = f", at the {one_line(simulation.level, 20)} level" if simulation.level else ""
    return SIMULATIONS[simulation.outcome].format(at=at)


def simulation_line(simulation: Simulation) -> str:
    """With the first finding only."""
    first = [f"{finding.kind}: {finding.message}" for finding in simulation.findings[:1]]
    return " ".join([simulation_title(simulation), *first])


def event_line(event: DeviceEvent) -> str:
    return f"{event.device} {event.kind} at {duration(event.time)}: {event.message}"
