"""The pytest front end. A project's conftest.py says `pytest_plugins = ["harness.plugin"]`."""

import os
from functools import partial
from typing import Any

import pytest

from harness.errors import HarnessError, UsageError
from harness.plugin import report_folder
from harness.session import verbose
from harness.session.options import OPTIONS, Options


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("pto-harness", "PTO kernel cases")
    for option in OPTIONS:
        if option.name == "timeout" and pluginmanager.has_plugin("timeout"):
            continue  # pytest-timeout owns the flag; we read its value
        if option.metavar:
            action = "append" if option.repeatable else "store"
            group.addoption(option.flag, action=action, metavar=option.metavar, help=option.help)
        else:
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
    group.addoption("--harness-verbose", action="store_true", help=verbose.HELP)
    config: Any = pluginmanager.get_plugin("pytestconfig")
    config.add_cleanup(partial(report_folder.discard_if_unprepared, config))


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    try:
        options = Options.parse(vars(config.option))
        return None if options.ray_address else len(options.device.resolve(options.arch))
    except HarnessError:
        return 0  # reported, with its exit code, once the session starts


@pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
def pytest_sessionstart(session: pytest.Session) -> None:
    from harness.plugin.collection import Collection
    from harness.plugin.controller import Controller
    from harness.plugin.crashes import WorkerCrashes
    from harness.plugin.remote import RemoteEngine

    config = session.config
    if address := getattr(config, "workerinput", {}).get("pto_harness"):
        config.pluginmanager.register(Collection(RemoteEngine(address)))
        return
    if config.option.harness_verbose:
        # A copy, since pytest captures the real one while tests run.
        verbose.show_log(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
    try:
        report_folder.prepare(config)
        if not all(path.strip() for path in config.args):
            raise UsageError("a PATH is empty; write . for the current folder")
        controller = Controller(config, Options.parse(vars(config.option)))
    except HarnessError as error:
        pytest.exit(str(error), returncode=error.exit_code)
    except OSError as error:
        pytest.exit(str(error), returncode=UsageError.exit_code)
    config.pluginmanager.register(controller)
    config.pluginmanager.register(WorkerCrashes(config, controller.engine))
    config.pluginmanager.register(Collection(controller.engine))
