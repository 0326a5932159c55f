"""The reasons for no-go, and the notes that stop nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from harness.gate import evidence, sorting, tolerances, waivers
from harness.gate.evidence import Evidence, Key
from harness.gate.policy import Policy, Waiver
from harness.reports import wording
from harness.reports.text import listed, plural
from harness.reports.verdict import Category, Entry, Point, Source, Verdict
from harness.results import Result, Run, Status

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


@dataclass(frozen=True)
class _Facts:
    sources: Sequence[Source]
    baseline: Sequence[Source]
    now: Mapping[Key, Evidence]
    before: Mapping[Key, Evidence]
    entries: Sequence[Entry]
    policy: Policy
    allow_sim: bool

    @cached_property
    def archs(self) -> set[str]:
        return {entry.arch for entry in self.entries}

    @cached_property
    def proven(self) -> dict[Key, Evidence]:
        """The cases that passed on devices that count. A known failure proves nothing."""
        return {
            key: found
            for key, found in self.now.items()
            if found.worst.status is Status.PASSED and (found.hardware or self.allow_sim)
        }

    def name(self, key: Key, remark: str = "") -> str:
        arch = f" on {key[1]}" if len(self.archs) > 1 else ""
        return f"{key[0]}{arch}{remark and ' — '}{remark}"

    def files(self, test: Callable[[Run], object]) -> list[str]:
        return [source.name for source in self.sources if test(source.run)]

    def pairs(self) -> Iterator[tuple[Key, Evidence, Evidence]]:
        for key, found in self.now.items():
            if found.ran and (old := self.before.get(key)) and old.ran:
                yield key, found, old


def judge(
    sources: Sequence[Source],
    baseline: Sequence[Source],
    policy: Policy,
    *,
    allow_sim: bool,
    today: date,
) -> Verdict:
    sources, baseline = _distinct(sources), _distinct(baseline)
    now, before = evidence.gather(sources), evidence.gather(baseline)
    entries, unused = waivers.apply(
        policy.waiver, sorting.sort(now, before, policy.slowdown), now, today
    )
    facts = _Facts(sources, baseline, now, before, entries, policy, allow_sim)
    expired = [_waiver(waiver) for waiver in policy.waiver if waiver.expires < today]
    reasons = [
        *_files(facts),
        *_cases(facts),
        *_simulation(facts),
        *_about("Expired waivers", expired),
        *_requirements(facts),
        *_timing(facts),
    ]
    if not reasons and not facts.proven:
        reasons.append(Point("No case passed"))
    notes = [
        *_changes(facts),
        *_outcomes(facts),
        *_about("Unused waivers", map(_waiver, unused)),
        *_caveats(facts),
    ]
    return Verdict(
        reasons=tuple(reasons),
        notes=tuple(notes),
        evidence=_evidence(facts),
        simulated=any(found.simulated for found in now.values()),
        allow_sim=allow_sim,
        entries=tuple(entries),
        sources=tuple(sources),
        baseline=tuple(baseline),
    )


def _distinct(sources: Sequence[Source]) -> list[Source]:
    """A file given twice is not a repeated run."""
    return [s for i, s in enumerate(sources) if all(s.run != other.run for other in sources[:i])]


def _about(text: str, items: Iterable[str]) -> list[Point]:
    found = tuple(items)
    return [Point(text, found)] if found else []


def _waiver(waiver: Waiver) -> str:
    return f"{waiver.case} — {waiver.note}"


def _evidence(facts: _Facts) -> str:
    sentences = dict.fromkeys(wording.evidence(source.run) for source in facts.sources)
    if facts.allow_sim:
        sentences["--allow-sim lets simulated results count as evidence."] = None
    return " ".join(sentences)


def _files(facts: _Facts) -> Iterator[Point]:
    yield from _about("Interrupted runs", facts.files(lambda run: run.interrupted))
    problems = [f"{s.name}: {s.run.problem}" for s in facts.sources if s.run.problem]
    yield from _about("Runs that could not judge everything", problems)
    yield from _about(
        "Compile-only runs, in which no kernel ran",
        facts.files(lambda run: run.provenance.compile_only),
    )
    yield from _about("Runs in which no case ran", facts.files(_is_empty))
    yield from _mixed(facts, "commits", lambda run: run.provenance.commit)
    yield from _mixed(
        facts, "toolchains", lambda run: f"{run.provenance.compiler} {run.provenance.toolchain}"
    )
    if all(old.skipped for old in facts.before.values()):
        yield from _about("Baselines with no case to compare", (s.name for s in facts.baseline))


def _is_empty(run: Run) -> bool:
    return not run.provenance.compile_only and not any(evidence.ran(c, run) for c in run.cases)


def _mixed(facts: _Facts, what: str, value: Callable[[Run], str]) -> Iterator[Point]:
    if len({value(source.run) for source in facts.sources}) > 1:
        items = (f"{s.name}: {value(s.run).strip() or 'not recorded'}" for s in facts.sources)
        yield from _about(f"Results from different {what}", items)


def _cases(facts: _Facts) -> Iterator[Point]:
    names = defaultdict(list)
    for entry in facts.entries:
        if entry.blocks:
            names[entry.category].append(facts.name((entry.result.id, entry.arch), entry.remark))
    for category, text in _BLOCKING.items():
        yield from _about(text, names[category])


def _simulation(facts: _Facts) -> Iterator[Point]:
    if facts.allow_sim:
        return
    fix = "run on NPUs, or pass --allow-sim"
    if facts.files(wording.is_hardware):
        only = [key for key, found in facts.now.items() if found.simulated and not found.hardware]
        yield from _about(f"Cases that ran only on the simulator ({fix})", map(facts.name, only))
    elif any(found.ran for found in facts.now.values()):
        yield Point(f"No result comes from hardware: {fix}")


def _requirements(facts: _Facts) -> Iterator[Point]:
    require = facts.policy.require
    archs = {arch for _, arch in facts.proven}
    tags = {tag for found in facts.proven.values() for tag in found.worst.tags}
    yield from _about(
        "Required architectures on which no case passed",
        (arch for arch in require.archs if arch not in archs),
    )
    yield from _about(
        "Required tags of which no case passed", (tag for tag in require.tags if tag not in tags)
    )
    yield from _about("Too few devices passed a case", _device_shortfalls(facts))
    if require.clean:
        yield from _about(
            "Runs that were not made from a clean commit",
            facts.files(lambda run: run.provenance.dirty or not run.provenance.commit),
        )


def _device_shortfalls(facts: _Facts) -> Iterator[str]:
    require = facts.policy.require
    wanted = require.devices
    if isinstance(wanted, int):
        wanted = dict.fromkeys(require.archs or sorted(facts.archs), wanted)
    used = {
        # One card is "npu:3" in a run on its host and "host/npu:3" in a run on a cluster.
        (device.arch, device.host, device.name.rpartition("/")[2])
        for source in facts.sources
        if wanted and (facts.allow_sim or wording.is_hardware(source.run))
        for device in evidence.proven_devices(source.run)
    }
    for arch, count in wanted.items():
        if (found := sum(device[0] == arch for device in used)) < count:
            yield f"{arch}: {plural(found, 'device')} of the {count} required"


def _timing(facts: _Facts) -> Iterator[Point]:
    """A limit that could not be checked is not met."""
    if not (limit := facts.policy.slowdown) or not facts.files(wording.is_hardware):
        return
    if not facts.baseline:
        yield Point("The policy limits slowdown, which needs --baseline")
    yield from _about(
        f"Too few times on hardware to judge slowdown (run both with --repeat {limit.runs})",
        (
            facts.name(key)
            for key, found, old in facts.pairs()
            if found.hardware and found.worst.status is old.worst.status is Status.PASSED
            if not sorting.enough_times(found.kernel_times(), old.kernel_times(), limit)
        ),
    )


def _changes(facts: _Facts) -> Iterator[Point]:
    """Each is a way to turn a case green without fixing anything."""
    loosened, goldens, known = [], [], []
    for key, found, old in facts.pairs():
        new, was = found.worst, old.worst
        if tolerances.may_be_looser(new.tolerance, was.tolerance):
            loosened.append(facts.name(key, f"{was.tolerance} → {new.tolerance}"))
        if new.golden and was.golden and new.golden != was.golden:
            goldens.append(facts.name(key, f"{_golden(was)} → {_golden(new)}"))
        if new.status is Status.KNOWN and was.status is not Status.KNOWN:
            known.append(facts.name(key, f"{new.reason} (baseline: {was.status})"))
    yield from _about("Tolerances loosened since the baseline", loosened)
    yield from _about("Goldens changed since the baseline", goldens)
    yield from _about("Cases marked as known failures since the baseline", known)


def _golden(result: Result) -> str:
    return f"{result.golden[:12]} {result.golden_origin}".strip()


def _outcomes(facts: _Facts) -> Iterator[Point]:
    waived, fixed, recorded = defaultdict(list), [], []
    for entry in facts.entries:
        key = (entry.result.id, entry.arch)
        if entry.waiver:
            waived[entry.waiver].append(facts.name(key))
        if entry.category is Category.FIXED:
            fixed.append(facts.name(key, entry.remark))
        if wording.is_recorded(entry.result):
            recorded.append(facts.name(key, entry.result.golden_origin))
    yield from _about(
        "Waivers in use", (f"{why} — {listed(ids, 1)}" for why, ids in waived.items())
    )
    yield from _about("Goldens recorded from a device, not from a reference", recorded)
    yield from _about("Fixed since the baseline", fixed)


def _caveats(facts: _Facts) -> Iterator[Point]:
    runs = [source.run for source in facts.sources]
    yield from _about("Runs with uncommitted changes", facts.files(lambda r: r.provenance.dirty))
    yield from _about("Runs of no known commit", facts.files(lambda r: not r.provenance.commit))
    filters = ((source.name, wording.filters(source.run.provenance)) for source in facts.sources)
    yield from _about("Runs of selected cases only", (f"{n}: {by}" for n, by in filters if by))
    yield from _about(
        "Devices quarantined or lost",
        (wording.event_line(e) for r in runs for e in r.events if e.kind in ("quarantine", "lost")),
    )
    yield from _about(
        "Baselines that are incomplete",
        (s.name for s in facts.baseline if s.run.interrupted or s.run.problem),
    )
    yield from _about(
        "Runs that are their own baseline", (s.name for s in facts.baseline if s.run in runs)
    )
    if facts.policy.slowdown and not facts.files(wording.is_hardware):
        yield Point("Slowdown was not judged: simulated time says nothing about it")
    if not facts.baseline:
        yield Point("No baseline was given, so missing cases cannot be noticed")
