"""What `check` prints besides the usual progress: scripts' output, and what clean cases assumed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from harness.check.paths import is_script
from harness.reports import terminal
from harness.reports.progress import Progress
from harness.reports.text import one_line, plural, printable
from harness.results import DeviceInfo, Result, Run, Status

_FULL_CASES, _BRIEF_CASES = 5, 20


class CheckProgress(Progress):
    def begin(self, total: int, devices: Sequence[DeviceInfo]) -> None:
        super().begin(total, [])  # their architectures are known only at the end

    def finished(self, result: Result) -> None:
        if _is_of_script(result) and result.output:
            self._print(Text(one_line(f"Output of {result.id}:"), "dim"))
            self._print(Text(printable(result.output).removesuffix("\n")))
        super().finished(result)


def print_summary(run: Run, console: Console) -> None:
    # The output of a script has been shown whole. That of a clean kernel names its written case.
    cases = [replace(case, output="") if _is_of_script(case) else case for case in run.cases]
    if clean := [case for case in cases if case.status is Status.CLEAN]:
        terminal.print_lines(_clean_lines(clean), console)
    cases = [replace(case, output="") if case.status.acceptable else case for case in cases]
    terminal.print_summary(replace(run, cases=tuple(cases)), console)


def _is_of_script(result: Result) -> bool:
    return "::" not in result.id and is_script(result.id)


def _clean_lines(clean: Sequence[Result]) -> Iterator[terminal.Line]:
    """Those that were checked only in part come first."""
    for case in sorted(clean, key=lambda case: not case.reason)[:_BRIEF_CASES]:
        label = "clean in part" if case.reason else "clean"
        yield terminal.Line(Text.assemble((label, "cyan"), "  ", one_line(case.id)), prose=False)
        if case.reason:
            yield terminal.say(case.reason, "yellow", 2, "but")
        if len(clean) <= _FULL_CASES:
            yield from terminal.assumption_lines(case, 2)
        if case.output:
            yield terminal.Line(Text(one_line(case.output, 2000)), 2, "case", prose=False)
    if unlisted := len(clean[_BRIEF_CASES:]):
        yield terminal.say(f"… and {plural(unlisted, 'more clean case')}", "dim")
    if len(clean) > _FULL_CASES:
        yield terminal.say("To see what was assumed, check one kernel, or pass --report DIR", "dim")
