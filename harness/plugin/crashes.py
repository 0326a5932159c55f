"""An xdist worker only waits for a case, so its death changes no case's outcome."""

from contextlib import suppress
from typing import Any

import pytest

from harness.plugin.engine import LocalEngine


class WorkerCrashes:
    def __init__(self, config: pytest.Config, engine: LocalEngine) -> None:
        self._config, self._engine = config, engine
        self._last_outcome: dict[Any, Any] = {}  # by worker

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        has_outcome = report.when == "call" or (report.when == "setup" and not report.passed)
        if has_outcome and hasattr(report, "item_index"):
            self._last_outcome[report.node] = report

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """A worker says that an item is complete only after its outcome has been counted.

        If it dies in between, xdist would have the item run and counted again.
        """
        report = self._last_outcome.pop(node, None)
        if error and report and self._engine.case_id(self._config.rootpath, report.nodeid):
            xdist: Any = self._config.pluginmanager.get_plugin("dsession")
            with suppress(KeyError, ValueError):  # the worker did say so
                xdist.sched.mark_test_complete(node, report.item_index)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        if self._engine.case_id(self._config.rootpath, crashitem):
            with suppress(NotImplementedError):  # those schedulers queue it again by themselves
                sched.mark_test_pending(crashitem)
            report.outcome = "rerun"

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("rerun", "R", "RERUN") if report.outcome == "rerun" else None
