"""`pto-harness run`"""

from typing import Any

import click

from harness.catalog.listing import CaseInfo, matcher, select
from harness.cli._options import ReportingCommand, run_options, selection_options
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
    from harness.cli._running import run_and_report
    from harness.session.session import Session

    narrowed = narrowing_paths(paths, selection.root)
    session = Session(collector, options)

    def collect() -> list[CaseInfo]:
        wanted = matcher(keyword, tags)
        if not (keyword or tags or any("::" in path for path in paths)):
            session.expect_many()
        return collector.collect(selection, wanted)

    run_and_report(session, collect, paths=paths, keyword=keyword, tags=tags, narrowed=narrowed)
