"""The session as pytest's items use it. There is one, however many xdist workers there are."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError, HarnessError, UsageError
from harness.results import Result, Run
from harness.session.options import Options
from harness.session.replaced_params import check_params

if TYPE_CHECKING:
    from harness.session.session import Session


class Engine(Protocol):
    """Each method may raise `HarnessError`."""

    def expect(self, root: Path, file: str) -> None:
        """Start to list this file, while pytest makes the items of those before it."""

    def cases_in(self, root: Path, file: str) -> list[CaseInfo]: ...

    def plan(self, ids: Sequence[str]) -> None:
        """Start these now, so that every device is busy whatever `-n` is."""

    def result(self, id: str) -> Result:
        """Wait for it."""


class LocalEngine:
    """Starts nothing until a case file is collected, so other tests pay nothing for it."""

    def __init__(self, options: Options, *, expect_many: bool) -> None:
        self.options = options
        self.error: HarnessError | None = None
        self.listed_files: set[str] = set()
        self.started: set[str] = set()  # ids
        self._expect_many, self._over = expect_many, False
        self._session: Session | None = None
        self._cases: dict[str, CaseInfo] = {}
        self._listings: dict[str, Future[list[CaseInfo]]] = {}
        self._lister = ThreadPoolExecutor(1, "lister")
        self._lock = threading.Lock()

    def expect(self, root: Path, file: str) -> None:
        self._check_open()
        with self._lock, self._noting_errors():
            collector = (self._session or self._begin(root)).collector
            if (first := collector.workspace.root) != root:
                raise UsageError(f"a run takes one project, not {first} and {root}")
            if file not in self._listings:
                self._listings[file] = self._lister.submit(collector.cases_in, file)

    def cases_in(self, root: Path, file: str) -> list[CaseInfo]:
        self.expect(root, file)
        try:
            with self._noting_errors():
                cases = self._listings[file].result()
        except Exception:
            self._check_open()  # then that is the cause
            raise
        self._cases.update((case.id, case) for case in cases)
        self.listed_files.add(file)
        return cases

    def plan(self, ids: Sequence[str]) -> None:
        if self._session is not None:
            self.started.update(ids)
            with self._noting_errors():
                cases = [self._cases[id] for id in ids]
                check_params(self.options.param, cases)
                self._session.submit(cases)

    def result(self, id: str) -> Result:
        assert self._session is not None
        self.started.add(id)
        with self._noting_errors():
            [future] = self._session.submit([self._cases[id]])
        return future.result()

    @property
    def root(self) -> Path | None:
        """Of the project, while its run lasts."""
        return self._session.collector.workspace.root if self._session else None

    @property
    def not_started(self) -> set[str]:
        """The ids of the cases that were listed, and that pytest never asked for."""
        return self._cases.keys() - self.started

    def case_id(self, rootdir: Path, nodeid: str) -> str:
        """Empty for an item that is no case."""
        if self.root is None:
            return ""
        file, _, name = nodeid.partition("::")
        id = f"{os.path.relpath(rootdir / file, self.root)}::{name}"
        return id if id in self._cases else ""

    def finish(
        self,
        *,
        paths: Sequence[str] = (),
        keyword: str = "",
        tags: str = "",
        narrowed: Sequence[str] = (),
        stopped: str = "",
        problem: str = "",
    ) -> Run | None:
        """None if no case file was collected."""
        session, self._session, self._over = self._session, None, True
        if session is None:
            return None
        self._lister.shutdown(wait=False, cancel_futures=True)
        return session.finish(
            paths=paths,
            keyword=keyword,
            tags=tags,
            narrowed=narrowed,
            stopped=stopped,
            problem=str(self.error or problem),
        )

    def _check_open(self) -> None:
        """After Ctrl-C an xdist worker may still be collecting."""
        if self._over:
            raise CannotJudgeError("the run has ended") from None

    def _begin(self, root: Path) -> "Session":
        from harness.session.collector import collector_for

        collector = collector_for(root, self.options)
        # While the compiler loads in the collector's worker:
        from harness.session.session import Session

        self._session = Session(collector, self.options)
        if self._expect_many:
            self._session.expect_many()
        import_module("harness.reports.terminal")
        return self._session

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        if self.error is not None:
            raise self.error
        try:
            yield
        except HarnessError as error:
            self.error = error
            raise
