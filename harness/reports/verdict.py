"""What the release gate decided, as the reports show it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from harness.reports import causes
from harness.results import Result, Run


class Category(StrEnum):
    """In the order of the reports."""

    NEW_FAILURE = "new failure"
    CHANGED_FAILURE = "changed failure"
    STILL_FAILING = "still failing"
    FAILING = "failing"  # with no baseline to say since when
    FLAKY = "flaky"
    MISSING = "missing"
    NOT_RUN = "not run"
    SLOWER = "slower"
    COSTLIER = "costlier"  # it would not block, but for an `Excess`
    WEAKENED = "weakened"  # it would not block, but for a `Weakening`
    FIXED = "fixed"
    NEW = "new"
    KNOWN = "known"
    SKIPPED = "skipped"
    CLEAN = "clean"  # from `check`: it does not block, and proves nothing
    PASSED = "passed"

    @property
    def acceptable(self) -> bool:
        return self in _WELL

    @property
    def plural(self) -> str:
        return self.replace("failure", "failures")


_WELL = {
    Category.FIXED,
    Category.NEW,
    Category.KNOWN,
    Category.SKIPPED,
    Category.CLEAN,
    Category.PASSED,
}
FAILURES = (
    Category.NEW_FAILURE,
    Category.CHANGED_FAILURE,
    Category.STILL_FAILING,
    Category.FAILING,
)


class WeakeningKind(StrEnum):
    """Each is also the word in a waiver's `kinds` that accepts it."""

    KNOWN = "known"
    TOLERANCE = "tolerance"
    GOLDEN = "golden"
    NONDETERMINISTIC = "nondeterministic"


class Weakening(Struct, frozen=True):
    """A change since the baseline that can make a wrong kernel look right."""

    kind: WeakeningKind
    text: str
    waived: bool = False


class Excess(Struct, frozen=True):
    """How a case costs more than the policy allows."""

    text: str
    waived: bool = False


class ProgramCount(Struct, frozen=True):
    changed: int = 0
    compared: int = 0  # the cases that have a program both now and in the baseline


class ResultsFile(Struct, frozen=True):
    name: str  # as given on the command line
    run: Run


class JudgedCase(Struct, frozen=True, kw_only=True):
    """One case on one architecture, over all the files."""

    result: Result  # the worst of them
    arch: str
    category: Category
    remark: str = ""  # how it compares with the baseline
    weakenings: tuple[Weakening, ...] = ()
    excess: Excess | None = None
    waiver: str = ""  # the reason and the expiry date

    @property
    def blocks(self) -> bool:
        return not self.category.acceptable and not self.waiver

    @property
    def full_remark(self) -> str:
        weakenings = (f"{each.kind}: {each.text}" for each in self.weakenings)
        excess = self.excess.text if self.excess else ""
        return "; ".join(filter(None, (self.remark, excess, *weakenings)))


class Statement(Struct, frozen=True):
    """A sentence, and the cases, files or waivers that it is about."""

    text: str
    items: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.text}: {len(self.items):,}" if self.items else self.text


def statement_about(text: str, items: Iterable[str]) -> list[Statement]:
    found = tuple(items)
    return [Statement(text, found)] if found else []


class GateVerdict(Struct, frozen=True, kw_only=True):
    reasons: tuple[Statement, ...]  # why it is no-go
    notes: tuple[Statement, ...]  # for the reader to weigh
    evidence: str  # what the cases ran on
    simulated: bool  # some of the evidence is
    allow_sim: bool
    entries: tuple[JudgedCase, ...]
    sources: tuple[ResultsFile, ...]
    baseline: tuple[ResultsFile, ...]
    programs: ProgramCount = ProgramCount()

    @property
    def go(self) -> bool:
        return not self.reasons

    @property
    def tone(self) -> str:
        return "passed" if self.go else "bad"

    @property
    def headline(self) -> str:
        if not self.go:
            return "No-go"
        return "Go, on simulated evidence" if self.simulated else "Go"

    def tally(self) -> str:
        counts = Counter(entry.category for entry in self.entries)
        waived = Counter(entry.category for entry in self.entries if entry.waiver)
        parts = [
            f"{counts[each]:,} {each if counts[each] == 1 else each.plural}"
            + (f" ({waived[each]:,} waived)" if waived[each] else "")
            for each in Category
            if counts[each]
        ]
        return ", ".join(parts) or "no case"

    def sections(self) -> Iterator[tuple[str, list[causes.Cause]]]:
        """The failures that are not waived, under a title for each category and architecture."""
        everything, failures = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            everything[entry.arch].append(entry.result)
            if entry.blocks and not entry.result.status.acceptable:
                failures[entry.category, entry.arch].append(entry.result)
        for category in (*FAILURES, Category.FLAKY):
            for arch in sorted(everything):
                if found := failures.get((category, arch)):
                    title = category.plural.capitalize()
                    title += f" on {arch}" if len(everything) > 1 else ""
                    yield title, causes.group(found, everything[arch])
