"""What a script imports, from its text alone."""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

# No case comes out of these.
_LIBRARIES = sys.stdlib_module_names | {
    *("ml_dtypes", "numpy", "pytest", "scipy", "torch", "torch_npu"),
    *("mlir", "ptoas", "ptodsl", "pypto", "SoftOps", "TileOps"),
}


class Import(NamedTuple):
    star: bool
    files: list[Path]  # empty if the module is not beside the script or in a folder above it


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def imports_of(script: Path) -> list[Import]:
    """All but those of well-known libraries. A script that does not parse may import anything."""
    try:
        tree = ast.parse(text_of(script))
    except (SyntaxError, ValueError):
        return [Import(False, [])]
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names if not _is_library(alias.name)]
            found += [Import(False, _files(script, module, [])) for module in modules]
        elif isinstance(node, ast.ImportFrom) and (node.level or not _is_library(node.module)):
            names = [alias.name for alias in node.names]
            found.append(Import("*" in names, _files(script, node.module or "", names)))
    return found


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _files(script: Path, module: str, names: list[str]) -> list[Path]:
    """Each of `names` may be a module too."""
    for folder in script.parents:
        base = folder.joinpath(*module.split("."))
        places = [base, *(base / name for name in names)]
        candidates = [Path(f"{place}{end}") for place in places for end in (".py", "/__init__.py")]
        if files := [file for file in candidates if file.is_file()]:
            return files
    return []
