"""Runs a script in this process, as `python SCRIPT ARGS` would in its own."""

import ast
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from runpy import run_path
from typing import NoReturn, TypeGuard

from harness.catalog.suites.scripts import exit_code

_FAIL_FOR_THREADS = ("-W", "error::pytest.PytestUnhandledThreadExceptionWarning")


def run(script: Path, arguments: Sequence[str]) -> int:
    """Gives its exit code. Other exceptions pass, also those of its threads."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    sys.dont_write_bytecode = True
    _catch_hard_exit()
    uncaught = _errors_of_threads()
    code = 0
    try:
        if _leaves_tests_to_pytest(script):
            code = _run_tests(script, arguments)
        else:
            run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        code = exit_code(stop)
    finally:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    if uncaught:
        raise uncaught[0]
    return code


def _errors_of_threads() -> list[BaseException]:
    """The list grows. Python would only print them, and exit with 0."""
    errors: list[BaseException] = []

    def note(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            errors.append(failure.exc_value)
        threading.__excepthook__(failure)

    threading.excepthook = note
    return errors


def _catch_hard_exit() -> None:
    """Some scripts skip a card's slow teardown with os._exit. The findings must outlive it."""
    process, hard_exit = os.getpid(), os._exit

    def exit_script(status: int) -> NoReturn:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if os.getpid() != process or caller.startswith("harness."):
            hard_exit(status)
        raise SystemExit(status)

    os._exit = exit_script


def _leaves_tests_to_pytest(script: Path) -> bool:
    """Whether it defines tests, and has no code of its own that could call them."""
    tree = ast.parse(script.read_bytes(), script)
    tests = {each.name for each in tree.body if _is_test(each)}
    others = (node for each in tree.body if not _is_test(each) for node in ast.walk(each))
    used = {node.id for node in others if isinstance(node, ast.Name)}
    has_main = any(isinstance(each, ast.If) and _asks_name(each.test) for each in tree.body)
    return bool(tests) and not has_main and used.isdisjoint({*tests, "globals"})


def _is_test(node: ast.stmt) -> TypeGuard[ast.FunctionDef | ast.ClassDef]:
    if isinstance(node, ast.ClassDef):
        return any(map(_is_test, node.body))
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test")


def _asks_name(condition: ast.expr) -> bool:
    return any(isinstance(node, ast.Name) and node.id == "__name__" for node in ast.walk(condition))


def _run_tests(script: Path, arguments: Sequence[str]) -> int:
    import pytest

    code = pytest.main(
        [str(script), "-s", "-p", "no:cacheprovider", *_FAIL_FOR_THREADS, *arguments]
    )
    if code == pytest.ExitCode.NO_TESTS_COLLECTED:  # nothing has failed, and nothing has run
        return 0
    return int(code)
