"""What a run keeps on disk for later runs: its journal, and the history of its cases."""

from collections.abc import Sequence

from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.paths import needing_cache
from harness.results import Result, Status
from harness.session.history import RunHistory
from harness.session.journal import Journal
from harness.session.options import Options
from harness.session.run_identity import RunIdentity
from harness.session.unchanged import KeptResults, Recheck


class RunRecords:
    def __init__(
        self, identity: RunIdentity, options: Options, device: DeviceSpec, cases: Sequence[CaseInfo]
    ) -> None:
        """Raises `UsageError` if the run is to be resumed, and cannot be."""
        kind = f"{device.kind} {device.arch}"
        command = (identity.root, kind, options.repeating(), sorted(case.id for case in cases))
        with needing_cache():
            self.history = RunHistory(identity.root, device)
            self.journal = Journal(command, identity.log, identity.git, resume=options.resume)
        identity.git = self.journal.git
        self._identity, self._kept = identity, KeptResults(identity.root, options, device)

    def unchanged(self, cases: Sequence[CaseInfo], recheck: Recheck) -> dict[str, Result]:
        if not self._identity.setting:
            return {}
        return self._kept.holding(cases, self.history, recheck)

    def keep(self, judged: Sequence[tuple[CaseInfo, Result]]) -> None:
        if self._identity.setting and judged:
            self._kept.keep(judged, self._identity.uses.uses(), self._identity.setting)

    def close(self, results: Sequence[Result]) -> None:
        self.journal.close(finished=all(each.status is not Status.NOT_RUN for each in results))
        self.history.record(results)
