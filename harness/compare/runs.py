"""Two runs, case by case, as the gate sees them."""

from msgspec.structs import replace

from harness.gate import case_results, categories
from harness.gate.case_results import Key
from harness.gate.changes import Changes
from harness.reports.verdict import Category, JudgedCase, ResultsFile
from harness.results import Result, Run, Status

_FAILING = (Category.NEW_FAILURE, Category.FAILING, Category.FLAKY)


class TwoRuns:
    def __init__(self, old: ResultsFile, new: ResultsFile) -> None:
        self.old, self.new = old, new
        completed = replace(new, run=_with_unchanged_cases(new.run, old.run))
        self.before, self.now = case_results.gather([old]), case_results.gather([completed])
        self.changes = Changes([new], [old], self.now, self.before)
        self.entries: dict[Key, JudgedCase] = {
            (entry.result.id, entry.arch): entry
            for entry in categories.assign(self.now, self.before, None, {})
        }
        self.ran_in_both = {
            key
            for key, found in self.now.items()
            if found.ran and key in self.before and self.before[key].ran
        }
        self.newly_failing = self._newly_failing()

    def _newly_failing(self) -> dict[Key, Result]:
        """To mark a new failure as known does not hide it here."""
        archs = {arch for _, arch in self.before}
        found = {}
        for key, entry in self.entries.items():
            old, status = self.before.get(key), entry.result.status
            if entry.arch not in archs or (old and old.failures):
                continue
            was_right = old and old.acceptable and old.worst.status is not Status.KNOWN
            fails = entry.category in _FAILING and not status.acceptable
            if fails or (was_right and status is Status.KNOWN):
                found[key] = entry.result
        return found


def _with_unchanged_cases(new: Run, old: Run) -> Run:
    """--changed goes by the last run on its machine, which need not be `old`."""
    ran = {case.fingerprint: case for case in old.cases if case_results.ran(case, old)}
    ran.pop("", None)
    cases = (ran.get(case.fingerprint, case) if case.unchanged else case for case in new.cases)
    return replace(new, cases=tuple(cases))
