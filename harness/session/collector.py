"""List a project's cases, in a worker: the front ends import no case file."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo, Selection, matcher
from harness.catalog.params import Param
from harness.errors import CannotJudgeError
from harness.execute.task import Deadlines, Workspace
from harness.fleet.jobs import DescribeToolchain, ListCases, Recheck, Rechecked
from harness.fleet.runner import JobError, Runner
from harness.identity.reads import Read
from harness.paths import cache_dir, needing_cache, prune_cache, try_writing
from harness.results import Kind
from harness.session.options import Options
from harness.session.replaced_params import ListCasesWith, check_params, following_ids


class Collector:
    def __init__(
        self,
        workspace: Workspace,
        deadlines: Deadlines,
        runner: Runner | None = None,
        params: Sequence[Param] = (),
    ) -> None:
        with needing_cache():
            try_writing(cache_dir(""))
            prune_cache()
        self.workspace = workspace
        self.runner = runner or Runner()
        self._deadlines, self._params = deadlines, params
        self.runner.warm(workspace)

    def cases_in(self, file: str) -> list[CaseInfo]:
        return self._listed(file, self._params)

    def _listed(self, file: str, params: Sequence[Param]) -> list[CaseInfo]:
        job = ListCasesWith(file, params) if params else ListCases(file)
        try:
            return self.runner.call(self.workspace, job, self._deadlines)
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
        if self._params:
            own = [case for file in selection.files for case in self._listed(file, ())]
            selection = following_ids(selection, own, cases)
        selection.check_names(cases)
        selected = [case for case in cases if selection.includes(case) and wanted(case)]
        check_params(self._params, selected)
        return selected

    def describe_toolchain(self) -> tuple[str, str]:
        return self.runner.call(self.workspace, DescribeToolchain(), self._deadlines)

    def recheck(self, reads: Sequence[Read]) -> Rechecked:
        return self.runner.call(self.workspace, Recheck(reads), self._deadlines)

    def close(self) -> None:
        self.runner.close()


def collector_for(root: Path, options: Options) -> Collector:
    return Collector(Workspace(root, options.toolchain), options.deadlines(), params=options.param)


def listed(selection: Selection, keyword: str, tags: str, options: Options) -> list[CaseInfo]:
    with closing(collector_for(selection.root, options)) as collector:
        cases = collector.collect(selection, matcher(keyword, tags))
    if not cases:
        raise CannotJudgeError("no case was selected")
    return cases
