"""Which ptoas, ptodsl and TileOps this process uses, and a digest of their contents."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from harness.errors import UsageError
from harness.identity import templates
from harness.identity.contents import file_digest
from harness.identity.reads import Read, What, changed, is_volatile, text_digest
from harness.identity.recorder import unrecorded
from harness.paths import files_below

PACKAGES = ("ptoas", "ptodsl", "TileOps", "SoftOps")
_BACKUPS = (".py~", ".py.bak", ".py.orig")  # editors and merges leave these


def packages_in(folder: Path) -> list[str]:
    """The packages that a `--toolchain` folder replaces."""
    found = [name for name in PACKAGES if (folder / name / "__init__.py").is_file()]
    # The installed package would stand in for a broken one, which would then never be tested.
    broken = "".join(f"; {problem}" for problem in _broken_packages(folder, found))
    if not found:
        inside = "; name the folder above it" if folder.name in PACKAGES else ""
        raise UsageError(
            f"toolchain {folder} holds none of the packages {', '.join(PACKAGES)}{inside}{broken}"
        )
    if broken:
        raise UsageError(f"toolchain {folder} cannot be used whole{broken}")
    return found


def _broken_packages(folder: Path, found: list[str]) -> Iterator[str]:
    others = {name.lower(): name for name in PACKAGES if name not in found}
    for path in sorted(folder.glob("*")):
        meant = others.get(path.name.lower())
        if meant is None or path.is_file():
            continue
        if (path / meant / "__init__.py").is_file():
            yield f"{meant} lies one folder deeper, in {path / meant}"
        elif path.name != meant:
            yield f"{path.name} must be named {meant}"
        else:
            yield f"{meant} has no __init__.py"


def folders(toolchain: Path | None) -> list[Path]:
    """Of the packages that a worker would use. None of them is imported."""
    replaced = packages_in(toolchain) if toolchain else []
    installed = [name for name in PACKAGES if name not in replaced and find_spec(name)]
    return [*(Path(toolchain or "", name) for name in replaced), *map(package_dir, installed)]


def compiler_in(folder: Path | None) -> Path | None:
    """The folder, unless it replaces only templates, which are not loaded until they are used."""
    holds = folder and any((folder / name / "__init__.py").is_file() for name in PACKAGES[:2])
    return folder if holds else None


class _Pinned:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._folder = folder
        self._names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self._folder)]) if name in self._names else None


def pin(folder: Path, names: Sequence[str]) -> None:
    """Serve these packages from the folder if it has them, whatever `sys.path` holds."""
    sys.meta_path.insert(0, _Pinned(folder, names))


def activate(folder: Path | None) -> None:
    """Choose the toolchain, once per process and before anything imports what it replaces."""
    if folder is not None:
        pin(folder, packages_in(folder))
        for remembered in (digest, digest_without_templates, templates.folders):
            remembered.cache_clear()


def load_templates() -> None:
    # ptoas puts a private copy of these first on sys.path, unless they are imported already.
    import_module("TileOps")
    import_module("SoftOps")


def package_dir(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"the package {name} is missing: install ptoas 0.80 or newer")
    return Path(spec.origin).parent


def places() -> list[Read]:
    return [Read.now(What.MODULE, name) for name in PACKAGES]


def version() -> str:
    home = package_dir("ptoas").parent
    found = metadata.distributions(name="ptoas", path=[str(home)])
    return next((distribution.version for distribution in found), "unversioned")


def is_installed_release(number: str) -> bool:
    """Whether ptoas has this version, and does not come from a `--toolchain` folder."""
    installed = PathFinder.find_spec("ptoas")
    return installed is not None and installed == find_spec("ptoas") and version() == number


@cache
def digest() -> str:
    """Changes when any file of the active toolchain does, wherever that toolchain lies."""
    contents = (_first_read(package_dir(name)).value for name in PACKAGES)
    return hashlib.sha256(" ".join(contents).encode()).hexdigest()


@cache
def digest_without_templates() -> str:
    """It has the names of TileOps's Python files, as a new one can hide another."""
    digest()  # so that `edited` starts from here
    others = [name for name in PACKAGES if name != templates.PACKAGE]
    parts = [_first_read(package_dir(name)).value for name in others]
    folder = str(package_dir(templates.PACKAGE))
    for path in files_below(folder):
        name = path.removeprefix(folder)
        if name.endswith(".py"):
            parts.append(name)
        elif not name.endswith(_BACKUPS):
            parts.append(f"{name} {file_digest(path, however_large=True)}")
    return text_digest("\0".join(parts))


def edited() -> bool:
    """Since `digest` was taken. Templates are loaded as they are needed, so it no longer holds."""
    with unrecorded():
        return bool(changed(_first_read(package_dir(name)) for name in PACKAGES[1:]))


def variables() -> list[str]:
    """Those that are set, of the variables that ptoas's C++ code reads where nothing records it."""
    names = (name for name in os.environ if name.startswith(("PTO", "MLIR_", "LLVM_")))
    return sorted(name for name in names if not is_volatile(name))


@cache
def _first_read(package: Path) -> Read:
    return Read.now(What.TREE, package)
