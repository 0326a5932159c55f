"""Case files as pytest collectors, and cases as items that wait for the engine's verdict."""

import gc
import os
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from harness.catalog import suite_layout
from harness.catalog.listing import CaseInfo, is_case_file, is_in_cases, project_root, root_of
from harness.errors import HarnessError
from harness.paths import is_searched
from harness.plugin.engine import Engine
from harness.results import Result, Status

_CONDITIONAL_MARKS = ("skip", "skipif", "xfail")


class CaseItem(pytest.Item):
    def __init__(self, *, case: CaseInfo, engine: Engine, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case, self._engine = case, engine
        self.result: Result | None = None
        self.extra_keyword_matches.add(case.id)
        for tag in case.tags:
            self.add_marker(tag)

    def runtest(self) -> None:
        result = self.result = self._engine.result(self.case.id)
        self.user_properties += [("status", str(result.status)), ("device", result.device)]
        if result.status is Status.KNOWN:
            pytest.xfail(f"known: {result.reason}")
        if result.status is Status.SKIPPED:
            raise pytest.skip.Exception(result.reason, _use_item_location=True)
        if result.status is not Status.PASSED:
            from harness.reports.terminal import failure_text

            pytest.fail(failure_text(result), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, HarnessError | pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.name


class CaseFile(pytest.File):
    def __init__(self, *, root: Path, engine: Engine, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._root, self._engine = root, engine

    def collect(self) -> Iterator[CaseItem]:
        try:
            cases = self._engine.cases_in(self._root, self.path.relative_to(self._root).as_posix())
        except HarnessError as error:
            raise self.CollectError(str(error)) from None
        for tag in {tag for case in cases for tag in case.tags}:
            self.config.addinivalue_line("markers", f"{tag}: a tag of cases")
        # A file that does not import is a failing item: a collection error would stop the others.
        for case in cases:
            name = case.name or "import"
            # pytest's own id for a name with brackets differs from the one that --lf reads back.
            yield CaseItem.from_parent(
                self, name=name, nodeid=f"{self.nodeid}::{name}", case=case, engine=self._engine
            )
        gc.freeze()  # items live to the end, and pytest would have them searched again and again


def _given(config: pytest.Config) -> list[Path]:
    here = config.invocation_params.dir
    return [Path(os.path.normpath(here / text.partition("::")[0])) for text in config.args]


def _project_of(path: Path) -> Path | None:
    """The root of the project that has this path under its cases/."""
    root = project_root(path.parent) if "cases" in path.parts else None
    return root if root and is_in_cases(path, root) else None


def _absent_files(folder: Path) -> list[Path]:
    """What stands for cases but cannot be opened, so that pytest passes over it."""
    absent = [path for path in sorted(folder.iterdir()) if suite_layout.is_lost(path)]
    if suite_layout.is_case_folder(folder) and not (folder / suite_layout.KERNEL).is_file():
        absent.append(folder / suite_layout.KERNEL)
    return absent


def _suite_root(file: Path, config: pytest.Config) -> Path:
    return _root_of_suites(*_given(config)) or root_of([file])


@cache
def _root_of_suites(*given: Path) -> Path | None:
    suites = [path for path in given if path.exists() and any(suite_layout.suite_files(path))]
    return root_of(suites) if suites else None


class Collection:
    """The hooks of a process that collects and runs items."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, bool | None, bool | None]:
        """`norecursedirs` would hide cases/build/ and cases/dist/, which `run` takes."""
        in_suite = suite_layout.home(collection_path.parent) is not None
        if not collection_path.is_dir() or not (in_suite or _project_of(collection_path)):
            return (yield)
        if not is_searched(collection_path):
            yield
            return True
        patterns = config.getini("norecursedirs")
        usual, patterns[:] = patterns[:], []
        try:
            return (yield)
        finally:
            patterns[:] = usual

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        others = yield
        root = _project_of(file_path)
        if suite_layout.is_suite_file(file_path):
            root = _suite_root(file_path, parent.config)
        elif root is None or not is_case_file(file_path, root):
            return [] if suite_layout.is_driver(file_path) else others
        # pytest also comes here for the neighbours of a file, and for those that --lf passes over.
        named = any(map(file_path.is_relative_to, _given(parent.config)))
        if named and not parent.config.getoption("lf", False):
            with suppress(HarnessError):  # its collector reports that
                self._engine.expect(root, file_path.relative_to(root).as_posix())
        # Ours alone, or pytest would also import a file that the command line names.
        ours = CaseFile.from_parent(parent, path=file_path, root=root, engine=self._engine)
        return [ours]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not (isinstance(collector, pytest.Directory) and report.passed):
            return report
        config = collector.config
        for path in _absent_files(collector.path):
            if collector.ihook.pytest_ignore_collect(collection_path=path, config=config):
                continue
            root = _project_of(path)
            if root is None or suite_layout.is_suite_file(path):
                root = _suite_root(path, config)
            file = CaseFile.from_parent(collector, path=path, root=root, engine=self._engine)
            report.result.append(file)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        broken = [item for item in items if isinstance(item, CaseItem) and not item.case.name]
        yield
        items += [item for item in broken if item not in items]  # it may hide cases that -k wants

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = session.config.option
        if not all(isinstance(item, CaseItem) for item in session.items):
            gc.unfreeze()  # an ordinary test may count on a collection
        listing = option.collectonly or option.showfixtures or option.show_fixtures_per_test
        if listing or option.setuponly or session.testsfailed:
            return
        # Whether a marked item runs is for pytest to say, when its turn comes.
        ids = [
            item.case.id
            for item in session.items
            if isinstance(item, CaseItem)
            and not any(mark.name in _CONDITIONAL_MARKS for mark in item.iter_markers())
        ]
        with suppress(HarnessError):  # each item then fails with it
            self._engine.plan(ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and item.result is not None and call.when == "call":
            report.duration = item.result.seconds  # not how long the item waited
        return report

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        """Keeps pytest-timeout off an item that only waits: the supervisor has the deadline."""
        return isinstance(item, CaseItem) or None
