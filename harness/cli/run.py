"""`pto-harness run`"""

import signal
import sys
from typing import Any

import click

from harness.catalog.listing import matcher, select
from harness.cli._options import ReportingCommand, run_options, selection_options
from harness.errors import CannotJudgeError
from harness.reports import folder
from harness.session.narrowing import narrowing_paths
from harness.session.options import Options


@click.command("run", cls=ReportingCommand, writes=folder.OF_RUN)
@selection_options
@run_options()
def command(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Run cases and compare them with their goldens.

    A PATH is a project, a folder or file under its cases/, or a case id. Exit codes: 0 every case
    passed, failed as known, or was skipped; 1 a case failed; 2 wrong usage; 125 nothing could be
    judged; 130 interrupted.
    """
    from harness.session.collector import collector_for

    options, selection = Options.parse(given), select(paths)
    collector = collector_for(selection.root, options)
    # While the compiler loads in the collector's worker:
    from rich.console import Console

    from harness.reports.progress import Progress
    from harness.reports.terminal import print_summary
    from harness.session.session import Session

    narrowed = narrowing_paths(paths, selection.root)
    session = Session(collector, options)
    console, stopped, problem = Console(), "", ""
    try:
        with Progress(console) as progress:
            session.watch(progress)
            wanted = matcher(keyword, tags)
            if not (keyword or tags or any("::" in path for path in paths)):
                session.expect_many()
            for future in session.submit(collector.collect(selection, wanted)):
                future.result()
    except KeyboardInterrupt:
        stopped = "the run was interrupted"
    except CannotJudgeError as error:
        problem = str(error)
    finally:
        # A second Ctrl-C must not cost the report.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        run = session.finish(
            paths=paths,
            keyword=keyword,
            tags=tags,
            narrowed=narrowed,
            stopped=stopped,
            problem=problem,
        )
    try:
        if options.report is not None:
            from harness.reports.files import write_reports

            write_reports(run, options.report)
    finally:
        print_summary(run, console)
    sys.exit(130 if stopped else run.exit_code)
