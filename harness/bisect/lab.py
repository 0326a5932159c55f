"""Try cases at a commit: check it out, build it, compile, and run what no device has seen."""

import hashlib
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from harness.bisect.build import Build, UnfitError
from harness.bisect.checkouts import Shelf
from harness.bisect.evidence import Tally
from harness.bisect.examine import examine
from harness.bisect.notebook import Notebook, Ran, Sighting
from harness.bisect.subject import Subject
from harness.catalog.listing import CaseInfo
from harness.devices.spec import cores
from harness.errors import CannotJudgeError
from harness.execute.task import NONDETERMINISTIC, Task, Workspace
from harness.fleet.fleet import Fleet
from harness.fleet.pool import Pool
from harness.fleet.runner import Runner
from harness.results import Result, Status
from harness.session.options import Options
from harness.session.session import task_for

T = TypeVar("T")

_CASES_PER_WORKER = 25  # a worker is slow to change commits, so a few cases are not worth sharing


class Doing(Protocol):
    def __call__(self, state: str, detail: str = "") -> None: ...


class NeedlessError(Exception):
    """While the commit waited for its turn, others made it irrelevant."""


class Lab:
    """Many threads use it at once, one for each commit. After `stop`, waits raise."""

    def __init__(
        self,
        subject: Subject,
        build: Build | None,
        options: Options,
        fleet: Fleet,
        notebook: Notebook,
        *,
        fresh: bool,
    ) -> None:
        self._subject, self._build, self._options = subject, build, options
        self._fleet, self._notebook, self._fresh = fleet, notebook, fresh
        self._shelf, self._pool, self._cleanup = Shelf(), Pool(), ExitStack()
        self._builders = ThreadPoolExecutor(build.at_once if build else 1, "build")
        self._stopped: Future[None] = Future()
        self._lock = threading.RLock()
        self._running: dict[str, Future[None]] = {}  # by sample
        self._tallies: dict[tuple[str, bool, int], Tally] = {}
        self._yardstick = Path()
        self._sized = False
        self.builds = self.launches = 0

    def open(self) -> None:
        self._shelf.sweep()
        self._yardstick = self._cleanup.enter_context(self._shelf.hold(uuid.uuid4().hex))
        self._subject.snapshot(self._yardstick)

    def stop(self) -> None:
        with self._lock:
            self._stopped.set_result(None)
        self._pool.close()

    def close(self) -> None:
        """Once every thread has left."""
        self._builders.shutdown()
        self._cleanup.close()

    def wait_for(self, future: Future[T]) -> T:
        self._wait(future)
        return future.result()

    def on_cpu(self, use: Callable[[Runner], T]) -> T:
        return self.wait_for(self._pool.lend(use))

    def tally(self, sighting: Sighting) -> Tally:
        results = [sighting.early] if sighting.early else self._notebook.runs[sighting.sample][:]
        if (key := (sighting.sample, sighting.exact, len(results))) not in self._tallies:
            on_cards = not self._fleet.simulated
            self._tallies[key] = Tally(results, exact=sighting.exact, on_cards=on_cards)
        return self._tallies[key]

    @contextmanager
    def workspace(
        self, commit: str, doing: Doing, needed: Callable[[], bool]
    ) -> Iterator[Workspace]:
        """Raises `UnfitError` or `NeedlessError`."""
        subject, build = self._subject, self._build
        recipe = (commit, build.digest, subject.own_history) if build else uuid.uuid4()
        name = f"{commit[:12]}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
        with self._shelf.hold(name, self._go_on) as folder:
            if self._fresh:
                self._shelf.discard(folder)
            if build is None:
                if lacking := subject.repository.check_out(commit, folder):
                    raise UnfitError(f"the submodule {lacking[0]} lacks its commit: run git fetch")
            elif not folder.exists():
                doing("waiting to build")
                self._builders.submit(self._make, build, commit, folder, doing, needed).result()
            workspace = subject.workspace(folder, self._yardstick)
            yield replace(workspace, read_log=self._notebook.read_log.path)

    def examine(
        self,
        commit: str,
        workspace: Workspace,
        cases: Sequence[CaseInfo],
        needed: Callable[[], bool],
    ) -> None:
        """Notes a sighting of each case. Raises `UnfitError` or `NeedlessError`."""

        def some(tasks: Sequence[Task], runner: Runner) -> None:
            if tasks[0].case is new[0] and not needed():
                raise NeedlessError
            for task in tasks:
                sighting = examine(runner, commit, task, self._fleet.specs[0])
                if sighting.early and sighting.early.status is Status.NOT_RUN:
                    raise CannotJudgeError(sighting.early.findings[0].message)
                early = sighting.early and _placeless(sighting.early, workspace)
                self._go_on()
                self._notebook.add(replace(sighting, early=early))

        # A card cannot compile, so its binary must be in the cache whatever the notebook knows.
        seen = self._notebook.sightings if self._fleet.simulated else {}
        new = [case for case in cases if commit not in seen.get(case.id, ())]
        tasks = [task_for(case, workspace, self._options) for case in new]
        starts = range(0, len(tasks), _CASES_PER_WORKER)
        jobs = [self._pool.lend(partial(some, tasks[at : at + _CASES_PER_WORKER])) for at in starts]
        try:
            for job in jobs:  # none may be left in the checkout, which goes when we raise
                self._wait(job)
            for job in jobs:
                job.result()
        except CannotJudgeError as error:
            why, _, log = str(error).partition("\n")
            raise UnfitError(why.removesuffix(":"), log) from None

    def run(
        self,
        commit: str,
        workspace: Workspace,
        cases: Sequence[CaseInfo],
        lacking: Callable[[CaseInfo, Tally], int],
    ) -> None:
        """Until no case lacks runs. A program that another commit has under way is waited for."""
        while waits := self._start(commit, workspace, cases, lacking):
            for future in waits:
                self.wait_for(future)

    def _start(
        self,
        commit: str,
        workspace: Workspace,
        cases: Sequence[CaseInfo],
        lacking: Callable[[CaseInfo, Tally], int],
    ) -> list[Future[None]]:
        waits, tasks = [], {}
        with self._lock:
            self._size_fleet(commit, cases)
            for case in cases:
                sighting = self._notebook.sightings[case.id][commit]
                if not sighting.early and (runs := lacking(case, self.tally(sighting))):
                    if sighting.sample not in self._running:
                        self._running[sighting.sample] = Future()
                        tasks[sighting.sample] = self._task(case, workspace, runs)
                    waits.append(self._running[sighting.sample])
        futures = self._fleet.submit(list(tasks.values()), compiled=True)
        for sample, future in zip(tasks, futures, strict=True):
            future.add_done_callback(partial(self._arrived, sample, workspace))
        return waits

    def _task(self, case: CaseInfo, workspace: Workspace, runs: int) -> Task:
        if runs > 1 and self._options.repeat == 1:  # our own repeats must not make it flaky
            case = replace(case, tags=(*case.tags, NONDETERMINISTIC))
        return replace(task_for(case, workspace, self._options), repeat=runs)

    def _size_fleet(self, commit: str, cases: Sequence[CaseInfo]) -> None:
        """A simulated program only ever waits for a core, and each device is slow to start."""
        exact = all(self._notebook.sightings[case.id][commit].exact for case in cases)
        if not self._sized and exact and self._fleet.simulated:
            del self._fleet.specs[cores() :]
        self._sized = True

    def _arrived(self, sample: str, workspace: Workspace, future: Future[Result]) -> None:
        result = _placeless(future.result(), workspace)
        with self._lock:
            if self._stopped.done():  # its checkout may have gone from under it
                return
            waited = self._running.pop(sample)
            try:
                self._notebook.add(Ran(sample, self._counted(result)))
                waited.set_result(None)
            except Exception as error:
                waited.set_exception(error)

    def _counted(self, result: Result) -> Result:
        if result.status is Status.NOT_RUN:  # that tells of the devices, not of the commit
            raise CannotJudgeError(self._fleet.problem or result.findings[0].message)
        self.launches += len(result.attempts)
        return result

    def _make(
        self, build: Build, commit: str, folder: Path, doing: Doing, needed: Callable[[], bool]
    ) -> None:
        def heard(line: str) -> None:
            self._go_on()
            doing("building", line)

        self._go_on()
        if not needed():
            raise NeedlessError
        doing("checking out")
        self._subject.repository.check_out(commit, folder)  # a build may fetch submodules
        with self._lock:
            self.builds += 1
        build.run(folder, heard)
        self._shelf.keep(folder)
        self._shelf.sweep()

    def _wait(self, future: Future[Any]) -> None:
        wait([future, self._stopped], return_when=FIRST_COMPLETED)
        self._go_on()

    def _go_on(self) -> None:
        if self._stopped.done():
            raise CancelledError


def _placeless(result: Result, workspace: Workspace) -> Result:
    """Without the path of the checkout, which differs by commit and will be gone."""

    def plain(text: str) -> str:
        for folder in (workspace.toolchain, workspace.root):
            text = text.replace(f"{folder}{os.sep}", "") if folder else text
        return text

    findings = tuple(
        replace(
            each, message=plain(each.message), detail=plain(each.detail), source=plain(each.source)
        )
        for each in result.findings
    )
    return replace(result, findings=findings, output=plain(result.output))
