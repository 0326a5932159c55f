"""Look at one case's golden, in a worker: its function and its reference may do anything."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness.catalog.listing import CaseInfo
from harness.errors import CaseError
from harness.golden_commands.status import GoldenStatus
from harness.results import ARCHS

if TYPE_CHECKING:
    from harness.catalog.launch import Launch
    from harness.execute.context import WorkerContext
    from harness.goldens.golden import Golden
    from harness.goldens.store import Found

Action = Literal["status", "verify", "preview", "update"]


@dataclass(frozen=True)
class GoldenJob:
    case: CaseInfo
    arch: str
    action: Action

    def __call__(self, context: "WorkerContext") -> GoldenStatus:
        from harness.catalog.case import SkipError

        try:
            return GoldenStatus(self.case.id, *self._state_and_detail(context))
        except SkipError as skipped:
            return GoldenStatus(self.case.id, "skipped", str(skipped))
        except CaseError as error:
            return GoldenStatus(self.case.id, "failed", f"{error} (at {error.finding.source})")

    def _state_and_detail(self, context: "WorkerContext") -> tuple[str, str]:
        from harness.execute.task import Phase
        from harness.goldens import golden, store

        if self.case.suite and not self.case.problem:
            return "skipped", "it brings its own check"
        launch = context.launch(self.case, self.arch)
        context.enter(Phase.CHECK)
        found = store.look_up(context.root, self.case.id, launch, self.arch)
        if self.action in ("preview", "update") and store.may_record(found):
            return self._update(context, launch, found)
        if self.action == "verify" and found.state == "current" and launch.reference:
            assert found.golden is not None
            expected = context.reference(self.case, launch)
            context.enter(Phase.CHECK)
            if change := golden.change(found.golden, expected):
                return "different", change
        return _status(found)

    def _update(
        self, context: "WorkerContext", launch: "Launch", found: "Found"
    ) -> tuple[str, str]:
        from harness.execute.task import Phase
        from harness.goldens import golden, placement, store

        old = found.golden
        if launch.reference is None:
            if found.state == "missing":
                return "skipped", "it has no reference="
            if found.state == "current":
                return _status(found)
            return found.state, f"{found.problem}; it has no reference=, so record it again"
        new = context.reference(self.case, launch)
        context.enter(Phase.CHECK)
        change = golden.change(old, new) if old else ""
        stored = golden.to_store(new, self.case.tags)
        if old and golden.lacks_values_of(old, stored):
            change = _joined("now with its values", change)
        if found.state == "current" and old and not old.recorded and not change:
            return "unchanged", ""
        shared = all(
            self._also_right_for(context, arch, new) for arch in ARCHS if arch != self.arch
        )
        context.enter(Phase.CHECK)
        try:
            dry_run = self.action == "preview"
            path = placement.put_computed(
                context.root, stored, self.arch, shared=shared, dry_run=dry_run
            )
        except placement.KeptGoldenError as error:
            return "failed", _joined(str(error), change)
        except OSError as error:
            return "failed", f"cannot write {found.path}: {error.strerror}"
        if found.state == "missing":
            return "new", ""
        if store.arch_of(path) and not store.arch_of(found.path):
            return "new", _joined(f"for {self.arch} alone; the shared golden stays", change)
        if old is None:
            return "changed", f"the old one {found.problem}"
        return "changed", _joined(
            "new inputs" if found.state == "stale" else "",
            f"was {old.origin}" if old.recorded else "",
            change,
        )

    def _also_right_for(self, context: "WorkerContext", arch: str, golden: "Golden") -> bool:
        from harness.catalog.case import SkipError
        from harness.goldens.placement import agree

        if not self.case.takes_arch:
            return True
        try:
            return agree(golden, context.reference(self.case, context.launch(self.case, arch)))
        except SkipError:
            return True  # it needs no golden there
        except CaseError:
            return False


def _status(found: "Found") -> tuple[str, str]:
    if found.state == "current" and found.golden and found.golden.recorded:
        return "recorded", found.golden.origin
    if found.state in ("current", "missing"):
        return found.state, ""
    return found.state, f"the golden {found.problem}; {found.advice}"


def _joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))
