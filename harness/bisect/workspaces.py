"""Make a commit ready for its cases: check it out, build it, and add the working tree's cases."""

import hashlib
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from harness.bisect.build import Build, SkipCommitError
from harness.bisect.checkouts import CheckoutCache
from harness.bisect.stop import StopSignal
from harness.bisect.target import BisectTarget
from harness.execute.task import Workspace


class ShowState(Protocol):
    def __call__(self, state: str, detail: str = "") -> None: ...


class NotNeededError(Exception):
    """While the commit waited for its turn, the verdicts of others made it irrelevant."""


class Workspaces:
    """Many threads use it at once, one for each commit."""

    def __init__(
        self, target: BisectTarget, build: Build | None, stop: StopSignal, *, fresh: bool
    ) -> None:
        self._target, self._build, self._stop, self._fresh = target, build, stop, fresh
        self._checkouts = CheckoutCache()
        self._builders = ThreadPoolExecutor(build.at_once if build else 1, "build")
        self._cleanup = ExitStack()
        self._snapshot = Path()  # of the cases and goldens
        self._counting = threading.Lock()
        self.builds = 0

    def open(self) -> None:
        self._checkouts.sweep()
        self._snapshot = self._cleanup.enter_context(self._checkouts.hold(uuid.uuid4().hex))
        self._target.snapshot(self._snapshot)

    def close(self) -> None:
        """Once every thread has left."""
        self._builders.shutdown()
        self._cleanup.close()

    @contextmanager
    def at(self, commit: str, show: ShowState, needed: Callable[[], bool]) -> Iterator[Workspace]:
        """Raises `SkipCommitError` or `NotNeededError`."""
        with self._checkouts.hold(self._folder_name(commit), self._stop.check) as folder:
            if self._fresh:
                self._checkouts.discard(folder)
            if self._build is None:
                lacking = self._target.repository.check_out(commit, folder)
                if lacking:
                    why = f"the submodule {lacking[0]} lacks its commit: run git fetch"
                    raise SkipCommitError(why)
            elif not folder.exists():
                show("waiting to build")
                job = (self._build, commit, folder, show, needed)
                self._builders.submit(self._run_build, *job).result()
            yield self._target.workspace(folder, self._snapshot)

    def _folder_name(self, commit: str) -> str:
        """A build has the same name in each bisect, so that it is used again."""
        recipe: object = uuid.uuid4()
        if self._build is not None:
            recipe = (commit, self._build.digest, self._target.own_history, "with submodules")
        return f"{commit[:12]}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"

    def _run_build(
        self, build: Build, commit: str, folder: Path, show: ShowState, needed: Callable[[], bool]
    ) -> None:
        def show_line(line: str) -> None:
            self._stop.check()
            show("building", line)

        self._stop.check()
        if not needed():
            raise NotNeededError
        show("checking out")
        self._target.repository.check_out(commit, folder)  # a build may fetch submodules
        with self._counting:
            self.builds += 1
        build.run(folder, show_line)
        self._checkouts.keep(folder)
        self._checkouts.sweep()
