"""Look at one case's golden, in a worker: its function and its reference may do anything."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness.catalog.listing import CaseInfo
from harness.errors import CaseError
from harness.review.entry import Entry

if TYPE_CHECKING:
    from harness.execute.bench import Bench

Action = Literal["status", "verify", "preview", "update"]


@dataclass(frozen=True)
class Review:
    case: CaseInfo
    arch: str
    action: Action

    def __call__(self, bench: "Bench") -> Entry:
        from harness.catalog.case import SkipError

        try:
            return Entry(self.case.id, *self._review(bench))
        except SkipError as skipped:
            return Entry(self.case.id, "skipped", str(skipped))
        except CaseError as error:
            return Entry(self.case.id, "failed", f"{error} (at {error.finding.source})")

    def _review(self, bench: "Bench") -> tuple[str, str]:
        from harness.execute.task import Phase
        from harness.goldens import compare, store

        if self.case.suite:
            return "skipped", "it brings its own check"
        launch = bench.launch(self.case, self.arch)
        bench.enter(Phase.CHECK)
        state: str
        state, old, why, _, _ = store.look_up(bench.root, self.case.id, launch, self.arch)
        if old is not None and state == "current" and old.origin != "reference":
            state, why = "recorded", old.origin
        writing = self.action in ("preview", "update")
        if self.action == "status" or (not writing and state not in ("current", "recorded")):
            return state, "" if state == "missing" else why
        if state in ("newer", "unfetched"):
            return "failed", f"the golden {why}"
        if launch.reference is None:
            if state in ("stale", "damaged"):
                return state, f"{why}; it has no reference=, so record it again"
            return (state, why) if state == "recorded" else ("skipped", "it has no reference=")
        new = bench.reference(self.case, launch)
        bench.enter(Phase.CHECK)
        change = compare.change(old.outputs, new.outputs) if old else ""
        if not writing:
            return ("different", change) if change else (state, why)
        if state == "current" and not change:
            return "unchanged", ""
        if self.action == "update":
            store.write(store.path_of(bench.root, self.case.id), new)
        cause = {"stale": "new inputs", "recorded": f"was {why}", "damaged": f"the old one {why}"}
        detail = "; ".join(filter(None, (cause.get(state), change)))
        return ("new", "") if state == "missing" else ("changed", detail)
