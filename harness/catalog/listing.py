"""What the front ends know of a project and its cases, without importing any of it."""

import os
import shlex
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from harness.catalog import suite_layout
from harness.catalog.params import Param
from harness.catalog.walking import files_below, is_absent
from harness.errors import CannotJudgeError, UsageError
from harness.results import Finding, Kind

# Any mistake can cause these, so `known_error=` can say which one is meant.
ERROR_KINDS = frozenset({Kind.COMPILE_ERROR, Kind.CRASH, Kind.DEVICE_ERROR})


class Known(Struct, frozen=True):
    """How a case is expected to fail."""

    kinds: tuple[str, ...]
    why: str
    error: str = ""  # a part of the message of its compile error or crash


class CaseInfo(Struct, frozen=True, kw_only=True):
    file: str  # from the project's root
    name: str  # with its parameters; empty for a file that failed to load, or skipped itself
    line: int = 1
    params: dict[str, str] = {}
    tags: tuple[str, ...] = ()
    timeout: float | None = None
    known: Known | None = None
    suite: bool = False  # of an existing suite: it brings its own check, and has no golden
    takes_arch: bool = False  # its inputs and reference may differ between architectures
    takes_rng: bool = False  # its inputs depend on its id
    problem: Finding | None = None  # why it cannot run
    replaced: tuple[Param, ...] = ()  # the values that it has from --param

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}" if self.name else self.file

    @property
    def family(self) -> str:
        return f"{self.file}::{self.name.partition('[')[0]}" if self.name else self.file

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def apart_from(self, names: Container[str]) -> tuple[tuple[str, str], ...]:
        """Equal for the cases of a function that differ only in these parameters."""
        return tuple((name, "" if name in names else text) for name, text in self.params.items())


@dataclass(frozen=True)
class Selection:
    """The cases that PATH arguments name: whole files, or some names in a file."""

    root: Path
    files: dict[str, set[str]]  # the name "" stands for every case

    def includes(self, case: CaseInfo) -> bool:
        names = {"", case.name, case.name.partition("[")[0]}
        return not case.name or not names.isdisjoint(self.files[case.file])

    def check_names(self, cases: Iterable[CaseInfo]) -> None:
        """A misspelt name must not shrink the run in silence."""
        found = {name for case in cases for name in (case.id, case.family)}
        for file, names in self.files.items():
            for name in sorted(names - {""}):
                if f"{file}::{name}" not in found and file not in found:
                    raise UsageError(f"{file} has no case {name}")


def project_root(path: Path) -> Path | None:
    """The nearest folder, from `path` upwards, that has a `cases/` folder."""
    return next((folder for folder in (path, *path.parents) if (folder / "cases").is_dir()), None)


def is_case_file(path: Path, root: Path) -> bool:
    if not suite_layout.is_script(path) or not is_in_cases(path, root):
        return False
    has_goldens = goldens_folder(root, path.relative_to(root).as_posix()).is_dir()
    return has_goldens or not suite_layout.is_helper(path, root / "cases")


def is_in_cases(path: Path, root: Path) -> bool:
    if not path.is_relative_to(root / "cases"):
        return False
    return not any(part.startswith(".") for part in path.relative_to(root).parts)


def goldens_folder(root: Path, file: str) -> Path:
    return root / "goldens" / file.removeprefix("cases/").removesuffix(".py")


def root_of(paths: Sequence[Path]) -> Path:
    """The folder that the ids of existing suites start from, when a run is given `paths`."""

    def own_root(path: Path) -> Path:
        folder = path if path.is_dir() else path.parent
        if (root := project_root(folder)) and path.is_relative_to(root / "cases"):
            return root
        return suite_layout.home(folder) or (
            folder.parent if suite_layout.is_case_folder(folder) else folder
        )

    return Path(os.path.commonpath([own_root(path) for path in paths]))


def select(paths: Sequence[str]) -> Selection:
    """`paths` are folders, case files or case ids. None stands for the project around us."""
    roots: set[Path] = set()
    suites: list[Path] = []
    files: dict[Path, set[str]] = {}
    for text in paths or [str(project_root(Path.cwd()) or ".")]:
        given, _, name = text.partition("::")
        path = Path(os.path.abspath(given))  # noqa: PTH100 (a linked cases/ stays in its project)
        if not path.exists():
            raise UsageError(f"no such file or folder: {given}")
        root = project_root(path)
        path = path / "cases" if path == root else path
        own = _case_files(path, root) if root else []
        # With no PATH, nothing is searched but a project or a suite that we are inside.
        inside = root or suite_layout.home(path) or suite_layout.is_case_folder(path)
        foreign = list(suite_layout.suite_files(path)) if paths or inside else []
        if foreign or (root is None and inside and _lost(path)):
            foreign += _lost(path)
            suites.append(path)
        elif root is None:
            raise CannotJudgeError(
                f"no cases/ folder in or above {path}: `pto-harness init DIR` starts a project"
                + _about_check(path, given)
            )
        elif path.is_file() and not own:
            raise UsageError(
                f"{given} is not a case file: a *.py under cases/, with no leading _"
                + _about_check(path, given)
            )
        if root and (own or not foreign):
            roots.add(root)
        for file in sorted({*own, *foreign}):
            files.setdefault(file, set()).add(name)
    if suites and not any(all(path.is_relative_to(root) for path in suites) for root in roots):
        roots.add(root_of(suites))
    if len(roots) > 1:
        raise UsageError(f"a run takes one project, not {' and '.join(sorted(map(str, roots)))}")
    [root] = roots
    return Selection(root, {file.relative_to(root).as_posix(): files[file] for file in files})


def _about_check(path: Path, given: str) -> str:
    """`run` never does it by itself, as a script can do anything."""
    if path.suffix.lower() in (".pto", ".py") or any(path.glob("*.pto")):
        return f". To run it with no case: pto-harness check {shlex.quote(given)}"
    return ""


def _case_files(path: Path, root: Path) -> list[Path]:
    """With the broken links: each becomes a failing case."""
    if not is_in_cases(path, root):
        return []
    below = [path] if path.is_file() else [f for _, files in files_below(path) for f in files]
    return [file for file in below if is_case_file(file, root) or _held_cases(file, root)]


def _held_cases(link: Path, root: Path) -> bool:
    had_goldens = goldens_folder(root, link.relative_to(root).as_posix()).is_dir()
    return is_absent(link) or (had_goldens and not link.exists())


def _lost(path: Path) -> list[Path]:
    if path.is_file():
        return []
    return [file for _, files in files_below(path) for file in files if suite_layout.is_lost(file)]


def matcher(keyword: str, tags: str) -> Callable[[CaseInfo], bool]:
    """pytest's `-k` and `-m`. A file that failed to load always matches: it may hide cases."""
    by_keyword, by_tags = _expression("-k", keyword), _expression("-m", tags)

    def matches(case: CaseInfo) -> bool:
        words = "\n".join((case.id, *case.tags)).lower()
        return not case.name or (
            by_keyword(lambda word: word.lower() in words) and by_tags(lambda tag: tag in case.tags)
        )

    return matches


def _expression(option: str, text: str) -> Callable[[Callable[[str], bool]], bool]:
    if not text.strip():
        return lambda _: True
    from _pytest.mark.expression import Expression  # the same grammar in both front ends

    try:
        expression = Expression.compile(text)
    except SyntaxError as error:
        raise UsageError(f"{option} {text!r}: at column {error.offset}: {error.msg}") from None
    return lambda holds: expression.evaluate(lambda name, /, **_: holds(name))
