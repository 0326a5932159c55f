"""The hooks of the one pytest process that owns the fleet, the reports and the exit code."""

import signal
from typing import Any

import pytest

from harness.errors import CannotJudgeError, HarnessError
from harness.plugin.engine import LocalEngine
from harness.plugin.narrowing import narrowed_by
from harness.plugin.remote import EngineServer
from harness.results import Run
from harness.session.options import Options


class Controller:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        option = config.option
        narrowed = option.keyword or option.markexpr or any("::" in arg for arg in config.args)
        self.engine = LocalEngine(options, expect_many=not (narrowed or option.collectonly))
        self._config = config
        self._server: EngineServer | None = None
        self._run: Run | None = None
        self._skipped: set[str] = set()
        self._interrupted = self._other_failed = False
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the report is written

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._server = self._server or EngineServer(self.engine)
        node.workerinput["pto_harness"] = self._server.address

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed:
            return
        case_id = self.engine.case_id(self._config.rootpath, report.nodeid)
        if case_id and report.skipped:
            self._skipped.add(case_id)
        elif not case_id and report.failed:
            self._other_failed = True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = excinfo.type is KeyboardInterrupt  # xdist raises a subclass for -x

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = self._config.option
        early = session.exitstatus == pytest.ExitCode.INTERRUPTED or session.shouldfail
        stopped = "the run was interrupted" if self._interrupted else ""
        stopped = stopped or ("pytest stopped early" if early else "")
        skipped = len(self._skipped - self.engine.started)  # by pytest, not by the case itself
        problem = "every case was skipped" if skipped and not self.engine.started else ""
        root = self.engine.root
        run = self.engine.finish(
            paths=self._config.args,
            keyword=option.keyword,
            tags=option.markexpr,
            narrowed=narrowed_by(self._config, self.engine, root, skipped) if root else (),
            stopped=stopped,
            problem=problem,
        )
        if self.engine.error is not None:
            session.exitstatus = self.engine.error.exit_code
        elif session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = CannotJudgeError.exit_code
        if run is None or option.collectonly:
            return
        if not run.cases and session.testscollected and not (problem or self.engine.error):
            return  # only other tests were selected
        self._run = run
        if self.engine.options.report is not None:
            from harness.reports.files import write_reports

            try:
                write_reports(run, self.engine.options.report)
            except HarnessError as error:
                pytest.exit(str(error), returncode=error.exit_code)
        if self._interrupted:
            session.exitstatus = 130
        elif self.engine.error is None and session.exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = int(self._other_failed) or run.exit_code or session.exitstatus

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._run is not None:
            from harness.reports.terminal import closing_lines

            terminalreporter.section("pto-harness")
            for line in closing_lines(self._run):
                terminalreporter.line(line)

    def pytest_unconfigure(self) -> None:
        self.engine.finish(stopped="pytest failed")  # if the session never finished
        if self._server is not None:
            self._server.close()
