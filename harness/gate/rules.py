"""The reasons for no-go, and the notes that stop nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from harness.gate import case_results, categories, costs, waivers, weakening
from harness.gate.case_results import CaseResults, Key
from harness.gate.changes import Changes, not_run_before
from harness.gate.policy import CostLimits, Policy, Waiver
from harness.reports import wording
from harness.reports.text import listed, plural
from harness.reports.verdict import (
    Category,
    Excess,
    GateVerdict,
    JudgedCase,
    ProgramCount,
    ResultsFile,
    Statement,
    WeakeningKind,
)
from harness.results import Run, Status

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


@dataclass(frozen=True)
class _Comparison:
    sources: Sequence[ResultsFile]
    baseline: Sequence[ResultsFile]
    now: Mapping[Key, CaseResults]
    before: Mapping[Key, CaseResults]
    entries: Sequence[JudgedCase]
    changes: Changes
    policy: Policy
    allow_sim: bool

    @cached_property
    def archs(self) -> set[str]:
        return {entry.arch for entry in self.entries}

    @cached_property
    def proven(self) -> dict[Key, CaseResults]:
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

    def pairs(self) -> Iterator[tuple[Key, CaseResults, CaseResults]]:
        for key, found in self.now.items():
            if found.ran and (old := self.before.get(key)) and old.ran:
                yield key, found, old

    def not_run_before(self, test: Callable[[Run], bool]) -> Iterator[tuple[Key, str]]:
        """By the runs that pass `test`: no others can give a cost, or a time."""
        if self.baseline:
            new, old = ([s for s in side if test(s.run)] for side in (self.sources, self.baseline))
            yield from not_run_before(new, old, self.now, self.before)


def judge(
    sources: Sequence[ResultsFile],
    baseline: Sequence[ResultsFile],
    policy: Policy,
    *,
    allow_sim: bool,
    today: date,
) -> GateVerdict:
    sources, baseline = _distinct(sources), _distinct(baseline)
    now, before = case_results.gather(sources), case_results.gather(baseline)
    changes = Changes(sources, baseline, now, before)
    judged = categories.assign(now, before, policy.slowdown, _excesses(changes, policy.cost))
    entries, unused = waivers.apply(policy.waiver, judged, now, today)
    comparison = _Comparison(sources, baseline, now, before, entries, changes, policy, allow_sim)
    expired = [_waiver(waiver) for waiver in policy.waiver if waiver.expires < today]
    reasons = [
        *_files(comparison),
        *_cases(comparison),
        *_weakenings(comparison, waived=False),
        *_simulation(comparison),
        *statement_about("Expired waivers", expired),
        *_requirements(comparison),
        *_timing(comparison),
        *_cost(comparison),
    ]
    if not reasons and not comparison.proven:
        reasons.append(Statement("No case passed"))
    programs = changes.programs()
    notes = [
        _programs(programs),
        *_weakenings(comparison, waived=True),
        *_harmless_changes(comparison),
        *_outcomes(comparison),
        *statement_about("Unused waivers", map(_waiver, unused)),
        *_caveats(comparison),
    ]
    return GateVerdict(
        reasons=tuple(reasons),
        notes=tuple(notes),
        evidence=_evidence(comparison),
        simulated=any(found.simulated for found in now.values()),
        allow_sim=allow_sim,
        entries=tuple(entries),
        sources=tuple(sources),
        baseline=tuple(baseline),
        programs=programs,
    )


def _distinct(sources: Sequence[ResultsFile]) -> list[ResultsFile]:
    """A file given twice is not a repeated run."""
    return [s for i, s in enumerate(sources) if all(s.run != other.run for other in sources[:i])]


def statement_about(text: str, items: Iterable[str]) -> list[Statement]:
    found = tuple(items)
    return [Statement(text, found)] if found else []


def _waiver(waiver: Waiver) -> str:
    return f"{waiver.case} — {waiver.note}"


def _evidence(comparison: _Comparison) -> str:
    sentences = dict.fromkeys(wording.evidence(source.run) for source in comparison.sources)
    if comparison.allow_sim:
        sentences["--allow-sim lets simulated results count as evidence."] = None
    return " ".join(sentences)


def _files(comparison: _Comparison) -> Iterator[Statement]:
    yield from statement_about("Interrupted runs", comparison.files(lambda run: run.interrupted))
    problems = [f"{s.name}: {s.run.problem}" for s in comparison.sources if s.run.problem]
    yield from statement_about("Runs that could not judge everything", problems)
    yield from statement_about(
        "Compile-only runs, in which no kernel ran",
        comparison.files(lambda run: run.provenance.compile_only),
    )
    yield from statement_about(
        "Runs with --param, whose cases are not the listed ones",
        (s.name for s in (*comparison.sources, *comparison.baseline) if s.run.provenance.params),
    )
    yield from statement_about("Runs in which no case ran", comparison.files(_is_empty))
    yield from _mixed(comparison, "commits", lambda run: run.provenance.commit)
    yield from _mixed(
        comparison,
        "toolchains",
        lambda run: f"{run.provenance.compiler} {run.provenance.toolchain}",
    )
    if all(old.skipped for old in comparison.before.values()):
        yield from statement_about(
            "Baselines with no case to compare", (s.name for s in comparison.baseline)
        )


def _is_empty(run: Run) -> bool:
    return not run.provenance.compile_only and not any(case_results.ran(c, run) for c in run.cases)


def _mixed(comparison: _Comparison, what: str, value: Callable[[Run], str]) -> Iterator[Statement]:
    if len({value(source.run) for source in comparison.sources}) > 1:
        items = (f"{s.name}: {value(s.run).strip() or 'not recorded'}" for s in comparison.sources)
        yield from statement_about(f"Results from different {what}", items)


def _cases(comparison: _Comparison) -> Iterator[Statement]:
    names = defaultdict(list)
    for entry in comparison.entries:
        if entry.blocks:
            names[entry.category].append(
                comparison.name((entry.result.id, entry.arch), entry.remark)
            )
    for category, text in _BLOCKING.items():
        yield from statement_about(text, names[category])


def _simulation(comparison: _Comparison) -> Iterator[Statement]:
    if comparison.allow_sim:
        return
    fix = "run on NPUs, or pass --allow-sim"
    if comparison.files(wording.is_hardware):
        only = [
            key for key, found in comparison.now.items() if found.simulated and not found.hardware
        ]
        yield from statement_about(
            f"Cases that ran only on the simulator ({fix})", map(comparison.name, only)
        )
    elif any(found.ran for found in comparison.now.values()):
        yield Statement(f"No result comes from hardware: {fix}")


def _requirements(comparison: _Comparison) -> Iterator[Statement]:
    require = comparison.policy.require
    archs = {arch for _, arch in comparison.proven}
    tags = {tag for found in comparison.proven.values() for tag in found.worst.tags}
    yield from statement_about(
        "Required architectures on which no case passed",
        (arch for arch in require.archs if arch not in archs),
    )
    yield from statement_about(
        "Required tags of which no case passed", (tag for tag in require.tags if tag not in tags)
    )
    yield from statement_about("Too few devices passed a case", _device_shortfalls(comparison))
    if require.clean:
        yield from statement_about(
            "Runs that were not made from a clean commit",
            comparison.files(lambda run: run.provenance.dirty or not run.provenance.commit),
        )


def _device_shortfalls(comparison: _Comparison) -> Iterator[str]:
    require = comparison.policy.require
    wanted = require.devices
    if isinstance(wanted, int):
        wanted = dict.fromkeys(require.archs or sorted(comparison.archs), wanted)
    used = {
        # One card is "npu:3" in a run on its host and "host/npu:3" in a run on a cluster.
        (device.arch, device.host, device.name.rpartition("/")[2])
        for source in comparison.sources
        if wanted and (comparison.allow_sim or wording.is_hardware(source.run))
        for device in case_results.proven_devices(source.run)
    }
    for arch, count in wanted.items():
        if (found := sum(device[0] == arch for device in used)) < count:
            yield f"{arch}: {plural(found, 'device')} of the {count} required"


def _timing(comparison: _Comparison) -> Iterator[Statement]:
    """A limit that could not be checked is not met."""
    if not (limit := comparison.policy.slowdown) or not comparison.files(wording.is_hardware):
        return
    if not comparison.baseline:
        yield Statement("The policy limits slowdown, which needs --baseline")
    yield from statement_about(
        f"Too few times on hardware to judge slowdown (run both with --repeat {limit.runs})",
        (
            comparison.name(key)
            for key, found, old in comparison.pairs()
            if found.hardware and found.worst.status is old.worst.status is Status.PASSED
            if not categories.enough_times(found.kernel_times(), old.kernel_times(), limit)
        ),
    )
    yield from statement_about(
        "Cases whose time the baseline lacks (run the baseline again, as this run was)",
        (
            comparison.name(key, why)
            for key, why in comparison.not_run_before(wording.is_hardware)
            if comparison.now[key].kernel_times()
        ),
    )


def _excesses(changes: Changes, limits: CostLimits | None) -> dict[Key, Excess]:
    percents = limits.by_measure() if limits else {}
    if not changes.same_cost_model:
        percents.pop("cycles", None)
    found = {}
    for key, pair in changes.pairs.items():
        if percents and pair.costs and (over := costs.exceeding(*pair.costs, percents)):
            found[key] = Excess(", ".join(map(str, over)))
    return found


def _cost(comparison: _Comparison) -> Iterator[Statement]:
    """A limit that could not be checked is not met."""
    limits, changes = comparison.policy.cost, comparison.changes
    if not limits:
        return
    if not comparison.files(wording.is_simulated):
        if any(old.has_cost for old in comparison.before.values()):
            yield Statement("The policy limits cost, but only the baseline has a simulated run")
        return
    yield from statement_about(
        "Kernels that cost more than the policy allows",
        (
            comparison.name((entry.result.id, entry.arch), entry.excess.text)
            for entry in comparison.entries
            if entry.excess and not entry.excess.waived
        ),
    )
    if not comparison.baseline:
        yield Statement("The policy limits cost, which needs --baseline")
    again = "simulate the baseline again, as this run was"
    if limits.cycles_percent is not None and not changes.same_cost_model:
        yield Statement(f"Another version of pto-harness estimated the baseline's cycles: {again}")
    lacking, lost = [], []
    for key, found, old in comparison.pairs():
        was_right = old.worst.status in (Status.PASSED, Status.CLEAN)
        if not was_right or found.worst.status is not old.worst.status:
            continue
        if found.has_cost and not (key in changes.pairs and changes.pairs[key].costs):
            lacking.append(comparison.name(key))
        elif old.has_cost and found.simulated and not found.has_cost:
            lost.append(comparison.name(key))
    lacking += [
        comparison.name(key, why)
        for key, why in comparison.not_run_before(wording.is_simulated)
        if comparison.now[key].has_cost
    ]
    yield from statement_about(f"Cases whose cost the baseline lacks ({again})", lacking)
    if not any(found.has_cost for found in comparison.now.values()):
        yield Statement("The policy limits cost, but no result has one")
    else:
        yield from statement_about("Cases that have a cost only in the baseline", lost)


def _programs(count: ProgramCount) -> Statement:
    if not count.compared:
        return Statement("It is not known how many programs changed: no baseline has them")
    changed = plural(count.changed, "program")
    return Statement(f"{changed} changed since the baseline, of {count.compared:,} compared")


def _weakenings(comparison: _Comparison, *, waived: bool) -> Iterator[Statement]:
    names = defaultdict(list)
    for entry in comparison.entries:
        for each in entry.weakenings:
            if each.waived == waived:
                names[each.kind].append(comparison.name((entry.result.id, entry.arch), each.text))
    for kind, text in _WEAKENED.items():
        yield from statement_about(f"{text} (waived)" if waived else text, names.get(kind, ()))
    if names and not waived:
        kinds = ", ".join(f'"{kind}"' for kind in sorted(names))
        yield Statement(f"If these changes are right, add a waiver with kinds = [{kinds}]")


def _harmless_changes(comparison: _Comparison) -> Iterator[Statement]:
    goldens, known = [], []
    for entry in comparison.entries:
        key = (entry.result.id, entry.arch)
        old = comparison.before.get(key)
        if old and not old.skipped:
            change = weakening.golden_change(entry.result, old.worst)
            if change and all(each.kind is not WeakeningKind.GOLDEN for each in entry.weakenings):
                goldens.append(comparison.name(key, change))
        elif comparison.baseline and entry.category is Category.KNOWN:
            known.append(comparison.name(key, entry.result.reason))
    yield from statement_about(
        "Goldens changed, of kernels that write what they wrote before", goldens
    )
    yield from statement_about("New cases that are known failures", known)


def _outcomes(comparison: _Comparison) -> Iterator[Statement]:
    waived, fixed, recorded = defaultdict(list), [], []
    for entry in comparison.entries:
        key = (entry.result.id, entry.arch)
        if entry.waiver:
            waived[entry.waiver].append(comparison.name(key))
        if entry.category is Category.FIXED:
            fixed.append(comparison.name(key, entry.remark))
        if wording.is_recorded(entry.result):
            recorded.append(comparison.name(key, entry.result.golden_origin))
    yield from statement_about(
        "Waivers in use", (f"{why} — {listed(ids, 1)}" for why, ids in waived.items())
    )
    yield from statement_about("Goldens recorded from a device, not from a reference", recorded)
    yield from statement_about("Fixed since the baseline", fixed)


def _caveats(comparison: _Comparison) -> Iterator[Statement]:
    runs = [source.run for source in comparison.sources]
    yield from statement_about(
        "Runs with uncommitted changes", comparison.files(lambda r: r.provenance.dirty)
    )
    yield from statement_about(
        "Runs of no known commit", comparison.files(lambda r: not r.provenance.commit)
    )
    yield from statement_about("Runs of selected cases only", _selections(comparison.sources))
    yield from statement_about(
        "Devices quarantined or lost",
        (wording.event_line(e) for r in runs for e in r.events if e.kind in ("quarantine", "lost")),
    )
    yield from statement_about(
        "Baselines that are incomplete",
        (s.name for s in comparison.baseline if s.run.interrupted or s.run.problem),
    )
    yield from statement_about("Baselines of selected cases only", _selections(comparison.baseline))
    yield from statement_about(
        "Runs that are their own baseline", (s.name for s in comparison.baseline if s.run in runs)
    )
    if comparison.policy.slowdown and not comparison.files(wording.is_hardware):
        yield Statement("Slowdown was not judged: simulated time says nothing about it")
    if comparison.policy.cost and not comparison.files(wording.is_simulated):
        yield Statement("Cost was not judged: only the simulator counts it")
    if not comparison.baseline:
        yield Statement("No baseline was given, so missing or weakened cases cannot be noticed")


def _selections(files: Iterable[ResultsFile]) -> Iterator[str]:
    for file in files:
        if filters := wording.filters(file.run.provenance):
            yield f"{file.name}: {filters}"
