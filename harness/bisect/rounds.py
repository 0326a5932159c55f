"""The rounds of a bisect: first both ends, then whatever narrows the search for each case."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from harness.bisect import ends
from harness.bisect.build import SkipCommitError
from harness.bisect.case_runner import CaseRunner
from harness.bisect.cost_limit import CostLimit
from harness.bisect.evidence import RunCounts
from harness.bisect.followed import FollowedCases
from harness.bisect.progress import BisectProgress
from harness.bisect.search import Mark
from harness.bisect.stop import StopSignal
from harness.bisect.target import packages
from harness.bisect.verdict_log import SkippedCommit
from harness.bisect.workspaces import NotNeededError, Workspaces
from harness.catalog.listing import CaseInfo
from harness.execute.task import Workspace
from harness.reports.text import plural

CaseLister = Callable[[Workspace | None], list[CaseInfo]]


class _BadEnd(NamedTuple):
    cases: dict[str, CaseInfo]
    packages: set[str]  # that its toolchain has


class Rounds:
    def __init__(
        self,
        followed: FollowedCases,
        workspaces: Workspaces,
        runner: CaseRunner,
        stop: StopSignal,
        progress: BisectProgress,
        width: int,
        *,
        fresh: bool,
    ) -> None:
        """`width` commits are tried at once."""
        self._followed, self._workspaces, self._runner = followed, workspaces, runner
        self._stop, self._progress, self._width = stop, progress, width
        self._fresh = fresh
        self._threads = ThreadPoolExecutor(max(width, 2), "probe")
        self._bad_end: Future[_BadEnd] = Future()
        self._measured: Future[set[str]] | None = None  # gives the packages of the good end
        self.count = 0
        self.probed: set[str] = set()

    def run(self, list_cases: CaseLister) -> None:
        """`list_cases` gives those selected, in the working tree or in a workspace."""
        followed = self._followed
        followed.log.skipped.pop(followed.good, None)  # the user may have fixed the cause
        early, suspects = self._first_commits()
        self._announce([followed.bad, followed.good, *early], suspects)
        listed: Future[list[CaseInfo]] = Future()  # while the first builds run
        if limit := followed.log.cost_limit:
            self._measured = self._threads.submit(self._measure_good_end, listed, limit)
        self._bad_end = self._threads.submit(self._try_bad_end, listed, list_cases)
        good_end: Future[Any] | None = self._measured
        if good_end is None:
            good_end = self._threads.submit(self._probe, followed.good)
        probes = [self._threads.submit(self._probe, commit) for commit in early]
        listed.set_result(list_cases(None))
        self._bad_end.result()
        if followed.failures:
            good_end.result()
            ends.check_good_end(followed)
        while followed.failures:
            for probe in as_completed(probes):
                probe.result()
            probes = self._next_round()
            if not probes:
                break

    def close(self) -> None:
        """After the stop signal."""
        self._threads.shutdown(cancel_futures=True)

    def _first_commits(self) -> tuple[list[str], int]:
        """Those to try beside the ends, unless the bisect is resumed; and how many are suspect."""
        followed, graph = self._followed, self._followed.graph
        whole = graph.search_state({followed.bad: Mark.BAD, followed.good: Mark.GOOD})
        resumed = any(followed.bad in seen for seen in followed.log.identified.values())
        chosen = [] if resumed else graph.choose([whole], max(self._width - 2, 0))
        return [commit for commit in chosen if commit in graph.parents], len(whole.suspects)

    def _next_round(self) -> list[Future[None]]:
        followed = self._followed
        ends.check_good_end(followed)
        followed.doubt_parents_of_culprits()
        distinct = dict.fromkeys(followed.searching().values())
        unfinished = [state for state in distinct if state.wanted]
        if unfinished:
            commits = followed.graph.choose(unfinished, self._width)
            suspects = len({commit for state in unfinished for commit in state.suspects})
        else:
            commits = followed.commits_to_check()[: self._width]
            suspects = len(commits)
        if not commits:
            return []
        self._announce(commits, suspects)
        return [self._threads.submit(self._probe, commit) for commit in commits]

    def _announce(self, commits: Sequence[str], suspects: int) -> None:
        self.count += 1
        self._progress.round(self.count, commits, suspects)

    def _try_bad_end(self, listed: Future[list[CaseInfo]], list_cases: CaseLister) -> _BadEnd:
        followed, bad = self._followed, self._followed.bad
        try:
            with self._workspace(bad, lambda: True) as workspace:
                cases = self._stop.result_of(listed)
                if not all(case.name for case in cases):
                    cases = list_cases(workspace)  # a file that the working tree cannot import
                if self._measured or self._runner.options.repeat > 1:  # one pass settles nothing
                    self._runner.identify(bad, workspace, cases, lambda: True)
                else:
                    if not self._fresh:
                        self._runner.adopt_passes(bad, workspace, cases)
                    self._runner.run_then_identify(bad, workspace, cases)
                if self._measured:
                    self._wait_for_costs(self._measured, workspace)
                self._progress.doing(bad, "running")
                ends.judge_bad_end(followed, self._runner, workspace, cases)
                followed.choose_leaders()
                found = _BadEnd({case.id: case for case in cases}, packages(workspace.toolchain))
        except SkipCommitError as error:
            raise ends.cannot_judge_end("--bad", bad, error) from None
        self.probed.add(bad)
        failing = f"bad in {plural(len(followed.failures), 'case')}"
        self._progress.finished(bad, failing if followed.failures else "nothing to follow")
        return found

    def _measure_good_end(self, listed: Future[list[CaseInfo]], limit: CostLimit) -> set[str]:
        good = self._followed.good
        try:
            with self._workspace(good, lambda: True) as workspace:
                cases = self._stop.result_of(listed)
                self._runner.identify(good, workspace, cases, lambda: True)
                self._progress.doing(good, "running")
                ends.measure_good_end(self._followed, self._runner, workspace, cases, limit)
                found = packages(workspace.toolchain)
        except SkipCommitError as error:
            raise ends.cannot_judge_end("--good", good, error) from None
        self.probed.add(good)
        self._progress.finished(good, f"good: the cost of {plural(len(limit.at_good), 'case')}")
        return found

    def _wait_for_costs(self, measured: Future[set[str]], bad: Workspace) -> None:
        self._progress.doing(self._followed.bad, "waiting for the good end")
        try:
            _require_packages(self._stop.result_of(measured), packages(bad.toolchain))
        except SkipCommitError as error:
            raise ends.cannot_judge_end("--good", self._followed.good, error) from None

    def _probe(self, commit: str) -> None:
        def needed() -> bool:
            return not self._bad_end.done() or bool(self._followed.open_at(commit))

        try:
            with self._workspace(commit, needed) as workspace:
                self._progress.doing(commit, "waiting for the bad end")
                self._judge(commit, workspace, self._stop.result_of(self._bad_end))
        except NotNeededError:
            self._progress.finished(commit, "not needed")
        except SkipCommitError as error:
            self._followed.log.add(SkippedCommit(commit, error.why, error.log))
            self._progress.finished(commit, f"skipped: {error.why}")

    def _judge(self, commit: str, workspace: Workspace, bad_end: _BadEnd) -> None:
        followed = self._followed
        _require_packages(packages(workspace.toolchain), bad_end.packages)
        failures = followed.open_at(commit)
        if not failures:
            raise NotNeededError
        cases = [bad_end.cases[id] for id in failures]
        self._progress.doing(commit, "compiling")
        self._runner.identify(commit, workspace, cases, lambda: bool(followed.open_at(commit)))
        self._progress.doing(commit, "running")
        self._runner.run(commit, workspace, cases, partial(self._runs_lacking, commit))
        marks, skipped = [], []
        for id, failure in failures.items():
            mark = failure.mark(followed.log.counts(followed.log.identified[id][commit]))
            if mark is not None:
                marks.append(mark)
            if mark is Mark.SKIP:
                skipped.append(followed.why_skipped(id, commit))
        self.probed.add(commit)
        self._progress.marked(commit, marks, skipped)

    def _runs_lacking(self, commit: str, case: CaseInfo, counts: RunCounts) -> int:
        lacking = counts.lacking(self._followed.passes_needed(case.id, commit))
        if not lacking:
            return 0
        # Runs come in growing batches, so that a commit which soon fails costs few.
        batch = min(lacking, max(1, 3 * counts.runs))
        return max(batch, self._runner.options.repeat)

    @contextmanager
    def _workspace(self, commit: str, needed: Callable[[], bool]) -> Iterator[Workspace]:
        show = partial(self._progress.doing, commit)
        with self._workspaces.at(commit, show, needed) as workspace:
            show("compiling")
            yield workspace


def _require_packages(found: set[str], at_bad_end: set[str]) -> None:
    """The installed package would stand in for a missing one, and the commit would look good."""
    if missing := at_bad_end - found - {"SoftOps"}:
        raise SkipCommitError(f"its toolchain lacks {' and '.join(sorted(missing))}")
