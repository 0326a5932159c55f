"""Run a suite's Python inside the worker, as if it had a process of its own."""

import hashlib
import io
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from runpy import run_path
from types import ModuleType

import numpy as np

from harness.compiler.toolchain import PACKAGES


class Imports:
    """One script's import path and local modules. Two suites may each have a `common`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._path = [str(folder) for folder in folders]
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        path, loaded, no_bytecode = sys.path[:], set(sys.modules), sys.dont_write_bytecode
        own = self._path
        sys.path[:0], sys.dont_write_bytecode = own, True
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._path = [entry for entry in sys.path if entry in own or entry not in path]
            local = [name for name in set(sys.modules) - loaded if self._is_local(name)]
            self._modules = {name: sys.modules.pop(name) for name in local}
            sys.path[:], sys.dont_write_bytecode = path, no_bytecode

    def _is_local(self, name: str) -> bool:
        top = name.partition(".")[0]
        module = vars(sys.modules[top]) if top in sys.modules and top not in PACKAGES else {}
        places = module.get("__path__") or [module.get("__file__") or "/"]
        return any(Path(place).parent == Path(entry) for place in places for entry in self._path)


@contextmanager
def scratch(case_id: str, files: Mapping[str, bytes]) -> Iterator[Path]:
    """A working folder that holds `files`. What a script does to the process is undone after it.

    The global random streams are seeded, so that a script which forgets to is still repeatable.
    """
    seed = int.from_bytes(hashlib.sha256(case_id.encode()).digest()[:4])
    random.seed(seed)
    np.random.seed(seed)
    environment = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="pto-harness-") as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        try:
            with chdir(folder), np.errstate(), warnings.catch_warnings():
                yield Path(folder)
        finally:
            for name in set(os.environ) - set(environment):
                del os.environ[name]
            os.environ.update(environment)


@contextmanager
def captured() -> Iterator[io.StringIO]:
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        yield output


def run_script(path: Path) -> int:
    """As `python PATH` would, and gives its exit code. Other exceptions pass."""
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with Imports([path.parent]).active():
            run_path(str(path), run_name="__main__")
    except SystemExit as stop:
        return exit_code(stop)
    finally:
        sys.argv = arguments
    return 0


def exit_code(stop: SystemExit) -> int:
    """As Python takes it: text is printed, and gives 1."""
    if isinstance(stop.code, int | None):
        return stop.code or 0
    print(stop.code, file=sys.stderr)
    return 1
