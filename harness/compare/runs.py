"""Two runs, case by case, as the gate sees them."""

from msgspec.structs import replace

from harness.gate import case_results, categories
from harness.gate.case_results import Key
from harness.gate.changes import Changes
from harness.reports.verdict import JudgedCase, ResultsFile
from harness.results import Run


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


def _with_unchanged_cases(new: Run, old: Run) -> Run:
    """--changed goes by the last run on its machine, which need not be `old`."""
    ran = {case.fingerprint: case for case in old.cases if case_results.ran(case, old)}
    ran.pop("", None)
    cases = (ran.get(case.fingerprint, case) if case.unchanged else case for case in new.cases)
    return replace(new, cases=tuple(cases))
