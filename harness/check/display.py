"""What `check` prints while it lasts, besides the usual progress."""

from rich.text import Text

from harness.check.paths import is_script
from harness.reports.progress import Progress
from harness.reports.text import one_line, printable
from harness.results import Result


class CheckProgress(Progress):
    def finished(self, result: Result) -> None:
        if "::" not in result.id and is_script(result.id) and result.output:
            self._print(Text(one_line(f"Output of {result.id}:"), "dim"))
            self._print(Text(printable(result.output).removesuffix("\n")))
        super().finished(result)
