"""The reasons for no-go, apart from time and cost."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from harness.gate import case_results
from harness.gate.submission import Submission
from harness.reports import wording
from harness.reports.text import plural
from harness.reports.verdict import (
    Category,
    Statement,
    WeakeningKind,
    statement_about,
)
from harness.results import Run

_BLOCKING = {
    Category.NEW_FAILURE: "New failures",
    Category.CHANGED_FAILURE: "Failures that differ from the baseline's",
    Category.STILL_FAILING: "Failures that the baseline had too, with no waiver",
    Category.FAILING: "Failures with no waiver",
    Category.FLAKY: "Flaky cases",
    Category.MISSING: "Cases of the baseline that are missing or now skipped",
    Category.NOT_RUN: "Cases that did not run",
    Category.SLOWER: "Kernels slower than the policy allows",
}
_WEAKENED = {
    WeakeningKind.KNOWN: "Known failures that the baseline did not have",
    WeakeningKind.TOLERANCE: "Tolerances loosened since the baseline",
    WeakeningKind.GOLDEN: "Goldens changed since the baseline",
    WeakeningKind.NONDETERMINISTIC: "Cases tagged nondeterministic since the baseline",
}


def reasons(submission: Submission) -> Iterator[Statement]:
    yield from _files(submission)
    yield from _cases(submission)
    yield from weakenings(submission, waived=False)
    yield from _simulation(submission)


def weakenings(submission: Submission, *, waived: bool) -> Iterator[Statement]:
    names = defaultdict(list)
    for entry in submission.entries:
        for each in entry.weakenings:
            if each.waived == waived:
                names[each.kind].append(submission.name((entry.result.id, entry.arch), each.text))
    for kind, text in _WEAKENED.items():
        yield from statement_about(f"{text} (waived)" if waived else text, names.get(kind, ()))
    if names and not waived:
        kinds = ", ".join(f'"{kind}"' for kind in sorted(names))
        yield Statement(f"If these changes are right, add a waiver with kinds = [{kinds}]")


def _files(submission: Submission) -> Iterator[Statement]:
    yield from statement_about("Interrupted runs", submission.files(lambda run: run.interrupted))
    problems = [f"{s.name}: {s.run.problem}" for s in submission.sources if s.run.problem]
    yield from statement_about("Runs that could not judge everything", problems)
    yield from statement_about(
        "Compile-only runs, in which no kernel ran",
        submission.files(lambda run: run.provenance.compile_only),
    )
    yield from statement_about(
        "Runs with --param, whose cases are not the listed ones",
        (s.name for s in (*submission.sources, *submission.baseline) if s.run.provenance.params),
    )
    yield from statement_about("Runs in which no case ran", submission.files(_is_empty))
    yield from _mixed(submission, "commits", lambda run: run.provenance.commit)
    yield from _mixed(
        submission,
        "toolchains",
        lambda run: f"{run.provenance.compiler} {run.provenance.toolchain}",
    )
    if all(old.skipped for old in submission.before.values()):
        yield from statement_about(
            "Baselines with no case to compare", (s.name for s in submission.baseline)
        )


def _is_empty(run: Run) -> bool:
    return not run.provenance.compile_only and not any(case_results.ran(c, run) for c in run.cases)


def _mixed(submission: Submission, what: str, value: Callable[[Run], str]) -> Iterator[Statement]:
    if len({value(source.run) for source in submission.sources}) > 1:
        items = (f"{s.name}: {value(s.run).strip() or 'not recorded'}" for s in submission.sources)
        yield from statement_about(f"Results from different {what}", items)


def _cases(submission: Submission) -> Iterator[Statement]:
    names = defaultdict(list)
    for entry in submission.entries:
        if entry.blocks:
            names[entry.category].append(
                submission.name((entry.result.id, entry.arch), entry.remark)
            )
    for category, text in _BLOCKING.items():
        yield from statement_about(text, names[category])


def _simulation(submission: Submission) -> Iterator[Statement]:
    if submission.allow_sim:
        return
    fix = "run on NPUs, or pass --allow-sim"
    if submission.files(wording.is_hardware):
        only = [
            key for key, found in submission.now.items() if found.simulated and not found.hardware
        ]
        yield from statement_about(
            f"Cases that ran only on the simulator ({fix})", map(submission.name, only)
        )
    elif any(found.ran for found in submission.now.values()):
        yield Statement(f"No result comes from hardware: {fix}")


def requirements(submission: Submission) -> Iterator[Statement]:
    require = submission.policy.require
    archs = {arch for _, arch in submission.proven}
    tags = {tag for found in submission.proven.values() for tag in found.worst.tags}
    yield from statement_about(
        "Required architectures on which no case passed",
        (arch for arch in require.archs if arch not in archs),
    )
    yield from statement_about(
        "Required tags of which no case passed", (tag for tag in require.tags if tag not in tags)
    )
    yield from statement_about("Too few devices passed a case", _device_shortfalls(submission))
    if require.clean:
        yield from statement_about(
            "Runs that were not made from a clean commit",
            submission.files(lambda run: run.provenance.dirty or not run.provenance.commit),
        )


def _device_shortfalls(submission: Submission) -> Iterator[str]:
    require = submission.policy.require
    wanted = require.devices
    if isinstance(wanted, int):
        wanted = dict.fromkeys(require.archs or sorted(submission.archs), wanted)
    used = {
        # One card is "npu:3" in a run on its host and "host/npu:3" in a run on a cluster.
        (device.arch, device.host, device.name.rpartition("/")[2])
        for source in submission.sources
        if wanted and (submission.allow_sim or wording.is_hardware(source.run))
        for device in case_results.proven_devices(source.run)
    }
    for arch, count in wanted.items():
        if (found := sum(device[0] == arch for device in used)) < count:
            yield f"{arch}: {plural(found, 'device')} of the {count} required"
