"""The files of the compiler's templates, by names that hold wherever the package lies."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from harness.identity.contents import file_digest

PACKAGE = "TileOps"


@cache
def folders() -> tuple[str, ...]:
    """Of the package that this process would import: as it is named, and without links."""
    spec = find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        return ()
    folder = Path(spec.origin).parent
    return f"{folder}/", f"{folder.resolve()}/"


def name_of(path: str) -> str:
    """Empty unless it is a Python file of that package."""
    if path.endswith(".py"):
        for folder in folders():
            if path.startswith(folder):
                return path.removeprefix(folder)
    return ""


def digests(names: str) -> str:
    """One line for each line of `names`."""
    return joined(file_digest(folders()[0] + name)[:20] for name in names.splitlines())


def joined(lines: Iterable[str]) -> str:
    return "\n".join(lines)
