"""Errors that reach the user as a message, never as a traceback."""

from harness.results import Finding, Status


class HarnessError(Exception):
    exit_code = 1


class UsageError(HarnessError):
    """The command line, or a file that it names, is wrong."""

    exit_code = 2


class CannotJudgeError(HarnessError):
    """No usable device, no compiler or no case: `git bisect run` reads 125 as "skip"."""

    exit_code = 125


class CaseError(Exception):
    """Ends one case early with this status and finding."""

    def __init__(self, status: Status, finding: Finding) -> None:
        super().__init__(status, finding)
        self.status = status
        self.finding = finding

    def __str__(self) -> str:
        return self.finding.message


class RaisedError(CaseError):
    """The project's own Python code raised an exception, as any typing mistake makes it do."""


class BusyError(Exception):
    """Another run has the card. The argument names it."""
