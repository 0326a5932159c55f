"""Compile cases at a commit, and run those whose program no device has seen yet."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.bisect.build import SkipCommitError
from harness.bisect.evidence import RunCounts
from harness.bisect.identify import identify
from harness.bisect.known_programs import KnownPrograms
from harness.bisect.stop import StopSignal
from harness.bisect.verdict_log import CaseAtCommit, SampleRun, VerdictLog
from harness.bisect.workspaces import NotNeededError
from harness.catalog.listing import CaseInfo
from harness.devices.spec import cores
from harness.errors import CannotJudgeError
from harness.execute.task import NONDETERMINISTIC, Task, Workspace
from harness.fleet.fleet import Fleet
from harness.fleet.jobs import Recheck, Rechecked
from harness.fleet.pool import Pool
from harness.fleet.runner import Runner
from harness.identity.reads import Read
from harness.results import Finding, Result, Status
from harness.session.history import RunHistory
from harness.session.options import Options
from harness.session.tasks import task_for
from harness.session.unchanged import KeptResults, may_keep_results

T = TypeVar("T")
RunsLacking = Callable[[CaseInfo, RunCounts], int]

_CASES_PER_WORKER = 25  # a worker is slow to change commits, so a few cases are not worth sharing
_MANY_CASES = 100  # so that most of them will pass


class CaseRunner:
    """Many threads use it at once, one for each commit. All that it learns goes to the log."""

    def __init__(
        self, options: Options, project: Path, fleet: Fleet, log: VerdictLog, stop: StopSignal
    ) -> None:
        """`project` is the working tree. With `--repo`, every commit uses it."""
        self.options, self._project = options, project
        self._known = KnownPrograms()
        self._fleet, self._log, self._stop = fleet, log, stop
        self._pool = Pool()
        self._lock = threading.RLock()
        self._running: dict[str, Future[None]] = {}  # by sample
        self._fleet_is_sized = False
        self.launches = 0

    def stop(self) -> None:
        with self._lock:
            self._stop.set()
        self._pool.close()

    def on_cpu(self, use: Callable[[Runner], T]) -> T:
        return self._stop.result_of(self._pool.lend(use))

    def identify(
        self,
        commit: str,
        workspace: Workspace,
        cases: Sequence[CaseInfo],
        needed: Callable[[], bool],
    ) -> None:
        """Log what the commit makes of each case. Raises `SkipCommitError` or `NotNeededError`."""
        # A card cannot compile, so its binary must be in the cache whatever the log knows.
        if self._fleet.simulated:
            cases = [case for case in cases if commit not in self._log.identified.get(case.id, ())]
        workspace = self._recorded(workspace)
        setting = ""
        if cases and workspace.use_log:
            if not needed():
                raise NotNeededError
            recheck = partial(self._recheck, workspace)
            for found in self._known.at(commit, cases, recheck):
                self._log.add(found)
            cases = [case for case in cases if commit not in self._log.identified[case.id]]
            setting = recheck([]).setting
        tasks = [self._task(case, workspace) for case in cases]

        def identify_some(first: int, runner: Runner) -> None:
            if first == 0 and not needed():
                raise NotNeededError
            for task in tasks[first : first + _CASES_PER_WORKER]:
                self._identify(runner, commit, task, setting)

        starts = range(0, len(tasks), _CASES_PER_WORKER)
        jobs = [self._pool.lend(partial(identify_some, first)) for first in starts]
        try:
            for job in jobs:  # none may be left in the checkout, which goes when we raise
                self._stop.wait(job)
            for job in jobs:
                job.result()
        except CannotJudgeError as error:
            raise _skipping(error) from None

    def adopt_passes(self, commit: str, workspace: Workspace, cases: Sequence[CaseInfo]) -> None:
        """Log the cases that `run --changed` would leave out at this commit. They need no run."""
        workspace, device = self._recorded(workspace), self._fleet.specs[0]
        if workspace.use_log is None or not may_keep_results(self.options):
            return
        kept = KeptResults(workspace.root, self.options, device)
        history = RunHistory(workspace.root, device)
        for id, result in kept.holding(cases, history, partial(self._recheck, workspace)).items():
            if commit not in self._log.identified[id]:
                if result.unchanged:
                    result = replace(result, status=Status.PASSED, unchanged=False, reason="")
                sample = f"{id} {commit}"
                found = CaseAtCommit(commit=commit, case=id, sample=sample, exact=True)
                self._log.add(replace(found, early=result))

    def run_then_identify(
        self, commit: str, workspace: Workspace, cases: Sequence[CaseInfo]
    ) -> None:
        """Like `identify`, for the bad end: every new case must run there, and most will pass.

        A pass on the simulator has its fingerprint, so it needs no second trace and no listing.
        """
        new = [case for case in cases if case.name and not self._log.identified[case.id]]
        others = []
        if len(new) > _MANY_CASES and self._fleet.simulated:
            others = self._log_passes(commit, workspace, new)
        self.identify(commit, workspace, cases, lambda: True)
        for result in others:
            found = self._log.identified[result.id][commit]
            # An error before the launch says nothing of a program that has compiled since.
            if found.early is None and (result.program or not found.exact):
                self._log.add(SampleRun(found.sample, result))

    def run(
        self, commit: str, workspace: Workspace, cases: Sequence[CaseInfo], lacking: RunsLacking
    ) -> None:
        """Until no case lacks runs. A program that another commit has under way is waited for."""
        while waits := self._start(commit, workspace, cases, lacking):
            for future in waits:
                self._stop.result_of(future)

    def _log_passes(
        self, commit: str, workspace: Workspace, cases: Sequence[CaseInfo]
    ) -> list[Result]:
        """Run the cases. Returns the results that need to be identified before they are logged."""
        self._size_fleet(exact=True)
        others = []
        for future in self._fleet.submit([self._task(case, workspace) for case in cases]):
            result = _without_paths(self._stop.result_of(future), workspace)
            if result.status is Status.NOT_RUN:
                break  # the others would end alike, and a later step names the cause
            self.launches += len(result.attempts)
            if result.status.acceptable and result.program and result.fingerprint:
                id, sample = result.id, result.fingerprint
                self._log.add(SampleRun(sample, result))
                self._log.add(
                    CaseAtCommit(commit=commit, case=id, sample=sample, exact=True, only_ran=True)
                )
            else:
                others.append(result)
        return others

    def _identify(self, runner: Runner, commit: str, task: Task, setting: str) -> None:
        found, reads = identify(runner, commit, task, self._fleet.specs[0])
        if found.early is not None:
            if found.early.status is Status.NOT_RUN:
                raise CannotJudgeError(found.early.findings[0].message)
            found = replace(found, early=_without_paths(found.early, task.workspace))
        self._stop.check()
        self._log.add(found)
        if reads is not None:
            self._known.add(found, setting, reads)

    def _recheck(self, workspace: Workspace, reads: Sequence[Read]) -> Rechecked:
        try:
            job = self._pool.submit(workspace, Recheck(reads), self.options.deadlines())
            return self._stop.result_of(job)
        except CannotJudgeError as error:
            raise _skipping(error) from None

    def _recorded(self, workspace: Workspace) -> Workspace:
        workspace = replace(workspace, read_log=self._log.read_log.path)
        if self._fleet.simulated and workspace.root == self._project:
            return replace(workspace, use_log=Path(os.devnull))  # each job asks its own worker
        return workspace

    def _start(
        self, commit: str, workspace: Workspace, cases: Sequence[CaseInfo], lacking: RunsLacking
    ) -> list[Future[None]]:
        waits, tasks = [], {}
        with self._lock:
            exact = all(self._log.identified[case.id][commit].exact for case in cases)
            self._size_fleet(exact=exact)
            for case in cases:
                found = self._log.identified[case.id][commit]
                runs = 0 if found.early else lacking(case, self._log.counts(found))
                if not runs:
                    continue
                if found.sample not in self._running:
                    self._running[found.sample] = Future()
                    tasks[found.sample] = self._repeated(self._task(case, workspace), runs)
                waits.append(self._running[found.sample])
        futures = self._fleet.submit(list(tasks.values()), compiled=True)
        for sample, future in zip(tasks, futures, strict=True):
            future.add_done_callback(partial(self._arrived, sample, workspace))
        return waits

    def _task(self, case: CaseInfo, workspace: Workspace) -> Task:
        workspace = self._recorded(workspace)
        return task_for(case, workspace, self.options, locate=self._fleet.simulated)

    def _repeated(self, task: Task, runs: int) -> Task:
        case = task.case
        if runs > 1 and self.options.repeat == 1:  # our own repeats must not make it flaky
            case = replace(case, tags=(*case.tags, NONDETERMINISTIC))
        return replace(task, case=case, repeat=runs)

    def _size_fleet(self, *, exact: bool) -> None:
        """A simulated program only ever waits for a core, and each device is slow to start."""
        if not self._fleet_is_sized and exact and self._fleet.simulated:
            del self._fleet.specs[cores() :]
        self._fleet_is_sized = True

    def _arrived(self, sample: str, workspace: Workspace, future: Future[Result]) -> None:
        result = _without_paths(future.result(), workspace)
        with self._lock:
            if self._stop.is_set:  # its checkout may have been removed while it ran
                return
            waited = self._running.pop(sample)
            try:
                if result.status is Status.NOT_RUN:  # that tells of the devices, not of the commit
                    raise CannotJudgeError(self._fleet.problem or result.findings[0].message)
                self.launches += len(result.attempts)
                self._log.add(SampleRun(sample, result))
                waited.set_result(None)
            except Exception as error:
                waited.set_exception(error)


def _skipping(error: CannotJudgeError) -> SkipCommitError:
    why, _, output = str(error).partition("\n")
    return SkipCommitError(why.removesuffix(":"), output)


def _without_paths(result: Result, workspace: Workspace) -> Result:
    """The path of the checkout differs by commit, and will be gone."""

    def plain(text: str) -> str:
        for folder in filter(None, (workspace.toolchain, workspace.root)):
            text = text.replace(f"{folder}{os.sep}", "")
        return text

    def cleaned(each: Finding) -> Finding:
        return replace(
            each, message=plain(each.message), detail=plain(each.detail), source=plain(each.source)
        )

    findings = tuple(map(cleaned, result.findings))
    shown = result.blame_finding and cleaned(result.blame_finding)
    return replace(result, findings=findings, blame_finding=shown, output=plain(result.output))
