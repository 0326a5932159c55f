"""List a project's cases, in a worker: the front ends import no case file."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo, Selection, matcher
from harness.errors import CannotJudgeError
from harness.execute.task import Deadlines, Workspace
from harness.fleet.jobs import DescribeToolchain, ListCases
from harness.fleet.runner import JobError, Runner
from harness.paths import cache_dir, needing_cache, prune_cache, try_writing
from harness.results import Kind
from harness.session.options import Options


class Collector:
    def __init__(
        self, workspace: Workspace, deadlines: Deadlines, runner: Runner | None = None
    ) -> None:
        with needing_cache():
            try_writing(cache_dir(""))
            prune_cache()
        self.workspace = workspace
        self.runner = runner or Runner()
        self._deadlines = deadlines
        self.runner.warm(workspace)

    def cases_in(self, file: str) -> list[CaseInfo]:
        try:
            return self.runner.call(self.workspace, ListCases(file), self._deadlines)
        except JobError as error:
            problem = replace(
                error.finding,
                kind=Kind.BAD_CASE,
                message=f"{file} failed to import: {error.finding.message}",
                detail=error.finding.detail or self.runner.output,
                source=file,
            )
            return [CaseInfo(file=file, name="", problem=problem)]

    def collect(self, selection: Selection, wanted: Callable[[CaseInfo], bool]) -> list[CaseInfo]:
        cases = [case for file in selection.files for case in self.cases_in(file)]
        selection.check_names(cases)
        return [case for case in cases if selection.includes(case) and wanted(case)]

    def describe_toolchain(self) -> tuple[str, str]:
        return self.runner.call(self.workspace, DescribeToolchain(), self._deadlines)

    def close(self) -> None:
        self.runner.close()


def collector_for(root: Path, options: Options) -> Collector:
    return Collector(Workspace(root, options.toolchain), options.deadlines())


def listed(selection: Selection, keyword: str, tags: str, options: Options) -> list[CaseInfo]:
    with closing(collector_for(selection.root, options)) as collector:
        cases = collector.collect(selection, matcher(keyword, tags))
    if not cases:
        raise CannotJudgeError("no case was selected")
    return cases
