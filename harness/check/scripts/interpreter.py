"""Runs a script in this process, as `python SCRIPT ARGS` would in its own."""

import ast
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from runpy import run_path
from typing import NoReturn

from harness.catalog.suites.scripts import exit_code


def run(script: Path, arguments: Sequence[str]) -> int:
    """Gives its exit code. Other exceptions pass."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    sys.dont_write_bytecode = True
    _catch_hard_exit()
    try:
        if _only_has_tests(script):
            return _run_tests(script, arguments)
        run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        return exit_code(stop)
    finally:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    return 0


def _catch_hard_exit() -> None:
    """Some scripts skip a card's slow teardown with os._exit. The findings must outlive it."""
    process, hard_exit = os.getpid(), os._exit

    def exit_script(status: int) -> NoReturn:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if os.getpid() != process or caller.startswith("harness."):
            hard_exit(status)
        raise SystemExit(status)

    os._exit = exit_script


def _only_has_tests(script: Path) -> bool:
    """Whether it defines tests for pytest, and has no code of its own that could call them."""
    tree = ast.parse(script.read_bytes(), script)
    definitions = [each for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    if not any(each.name.lower().startswith("test") for each in definitions):
        return False
    own_names = {"__name__", *(each.name for each in definitions)}
    for statement in tree.body:
        if statement not in definitions and not isinstance(statement, ast.Assign | ast.AnnAssign):
            used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
            if used & own_names:
                return False
    return True


def _run_tests(script: Path, arguments: Sequence[str]) -> int:
    import pytest

    code = pytest.main([str(script), "-s", "-p", "no:cacheprovider", *arguments])
    if code == pytest.ExitCode.NO_TESTS_COLLECTED:  # nothing has failed, and nothing has run
        return 0
    return int(code)
