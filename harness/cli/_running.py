"""What `run` and `check` do once they have a session."""

import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from rich.console import Console

from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError
from harness.reports.progress import Progress
from harness.reports.terminal import print_summary
from harness.results import Run
from harness.session.session import Session


def run_and_report(
    session: Session,
    collect: Callable[[], Sequence[CaseInfo]],
    display: Callable[[Console], Progress] = Progress,
    summary: Callable[[Run, Console], None] = print_summary,
    **selection: Any,
) -> NoReturn:
    """`selection` is for `Session.finish`."""
    console, stopped, problem = Console(), "", ""
    try:
        with display(console) as progress:
            session.watch(progress)
            for future in session.submit(collect()):
                future.result()
    except KeyboardInterrupt:
        stopped = "the run was interrupted"
    except CannotJudgeError as error:
        problem = str(error)
    finally:
        # A second Ctrl-C must not cost the report.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        run = session.finish(**selection, stopped=stopped, problem=problem)
    try:
        if session.options.report is not None:
            from harness.reports.files import write_reports

            write_reports(run, session.options.report)
    finally:
        summary(run, console)
    sys.exit(130 if stopped else run.exit_code)
