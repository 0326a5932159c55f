"""Import the code under test from its source files.

Python trusts a .pyc if its source has the same size and second, which a quick edit or a checkout
can leave. For the code under test that would be a wrong verdict.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

from harness.identity.recorder import is_installed, is_standard

_HARNESS = Path(__file__).parents[1]


class _SourceOnly(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_from_source(folders: Sequence[Path]) -> None:
    """For all that is below these folders, but for Python's own and installed packages."""
    usual = sys.path_hooks[-1]

    def under_test(entry: str) -> bool:
        path = Path(entry)
        if is_installed(f"{entry}/") or is_standard(f"{entry}/") or path.is_relative_to(_HARNESS):
            return False
        return any(path.is_relative_to(folder) for folder in folders)

    def hook(entry: str) -> FileFinder:
        if not under_test(entry):
            raise ImportError
        finder = usual(entry)
        finder._loaders.insert(0, (".py", _SourceOnly))  # type: ignore[attr-defined]
        return finder  # type: ignore[return-value]

    sys.path_hooks.insert(0, hook)
    for entry in list(filter(under_test, sys.path_importer_cache)):
        del sys.path_importer_cache[entry]
