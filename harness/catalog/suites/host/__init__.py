"""Interpret a case folder's host program, so that its launches are known with no C++ built."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.catalog.launch import Results
from harness.catalog.suites.host.interpreter import Interpreter
from harness.catalog.suites.host.library import Call, ExitError, HostLibrary, PendingError
from harness.catalog.suites.host.parsing import parse
from harness.catalog.suites.host.values import ZERO, Allocation, UnreadableError

__all__ = ["Allocation", "Call", "Ending", "UnreadableError", "run"]


@dataclass(frozen=True)
class Ending:
    code: int
    files: dict[str, bytes]
    output: str
    read: frozenset[tuple[int, int]]  # the launch and argument of each buffer that was copied back


def run(folder: Path, files: Mapping[str, bytes], results: Results) -> Call | Ending:
    """Up to the first launch that `results` does not answer, or to the end."""
    library = HostLibrary(dict(files), results)
    program = Interpreter(library)
    for name in ("launch.cpp", "main.cpp"):
        if not (folder / name).is_file():
            raise UnreadableError(f"the folder has no {name}")
        program.load(name, parse(folder / name))
    try:
        code = (program.call("main", []) or ZERO).value
    except PendingError as pending:
        return pending.call
    except ExitError as stop:
        code = stop.args[0]
    return Ending(code, library.files, library.output, frozenset(library.read))
