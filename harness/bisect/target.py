"""What changes from commit to commit, and how a checkout becomes a workspace."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.bisect.build import SkipCommitError
from harness.bisect.checkouts import remove
from harness.bisect.repository import Repository
from harness.compiler.toolchain import PACKAGES, packages_in
from harness.errors import UsageError
from harness.execute.task import Workspace
from harness.git import GitError
from harness.identity.reads import Read, What, project_reads
from harness.reports.text import listed

_FROM_WORKING_TREE = ("cases", "goldens")
_KERNELS = "*.pto"  # these follow the history even under cases/


@dataclass(frozen=True, kw_only=True)
class BisectTarget:
    """A relative path leads from the top of each checkout. An absolute one stays as it is."""

    repository: Repository
    home: Path  # the project in the working tree
    project: Path
    toolchain: Path | None

    @property
    def own_history(self) -> bool:
        return not self.project.is_absolute()

    @property
    def fixed(self) -> Workspace:
        """With nothing from any commit."""
        outside = self.toolchain is not None and self.toolchain.is_absolute()
        return Workspace(self.home, self.toolchain if outside else None)

    def reads(self) -> list[Read]:
        """What is taken from the working tree. Workers add the files that they read in place."""
        if self.own_history:
            return [Read.now(What.TREE, self.home / name) for name in _FROM_WORKING_TREE]
        return project_reads(self.home)

    def snapshot(self, snapshot: Path) -> None:
        """So that the user can go on working, and switch branches, during a long bisect."""
        left_out = shutil.ignore_patterns(_KERNELS, "__pycache__")
        for name in _FROM_WORKING_TREE if self.own_history else ():
            if (self.home / name).is_dir():
                shutil.copytree(
                    self.home / name,
                    snapshot / name,
                    ignore=left_out,
                    ignore_dangling_symlinks=True,
                )

    def workspace(self, checkout: Path, snapshot: Path) -> Workspace:
        root, toolchain = checkout / self.project, self.toolchain and checkout / self.toolchain
        if self.own_history:
            if not (root.is_dir() and root.resolve().is_relative_to(checkout)):
                raise SkipCommitError(f"it has no folder {self.project}")
            _lay_over(root, snapshot)
        if toolchain is not None and not packages(toolchain):
            if any((toolchain / name).is_dir() for name in PACKAGES):
                raise SkipCommitError(
                    f"a package in its folder {self.toolchain} has no __init__.py"
                )
            raise SkipCommitError(
                f"it has none of {', '.join(PACKAGES)} in the folder {self.toolchain}"
            )
        return Workspace(root, toolchain)

    def check(self, bad: str) -> None:
        """Without a build, a wrong --toolchain shows in the commit's list of files."""
        if self.toolchain is None or self.toolchain.is_absolute():
            return
        files = self.repository.files(bad)
        found = {
            str(file.parents[1])
            for file in files
            if file.name == "__init__.py" and file.parent.name in PACKAGES
        }
        # A link or a submodule is listed as one file.
        ways = {self.toolchain, *self.toolchain.parents, *(self.toolchain / n for n in PACKAGES)}
        linked = ways.intersection(files)
        if str(self.toolchain) not in found and not linked:
            hint = f"--toolchain can be {listed(sorted(found))}" if found else "pass --build"
            raise UsageError(
                f"--bad has none of the packages {', '.join(PACKAGES)} in the folder "
                f"'{self.toolchain}' of {self.repository.top}: {hint}"
            )


def target_of(home: Path, repo: str | None, toolchain: str | None) -> BisectTarget:
    """From the project's folder, --repo and --toolchain."""
    folder = home if repo is None else Path(repo).expanduser()
    try:
        repository = Repository(folder)
    except GitError as error:
        hint = "; --repo names another repository, such as the compiler's" if repo is None else ""
        raise UsageError(f"cannot bisect {folder}: {error}{hint}") from None
    if repo is not None and toolchain is None and _holds(repository, home):
        return target_of(home, None, None)
    if toolchain is None:
        place = None if repo is None else repository.inside
    else:
        place = _toolchain(repository, Path(toolchain).expanduser(), varies=repo is not None)
    project = repository.inside if repo is None else home
    return BisectTarget(repository=repository, home=home, project=project, toolchain=place)


def packages(toolchain: Path | None) -> set[str]:
    try:
        return set(packages_in(toolchain)) if toolchain else set()
    except UsageError:
        return set()


def _holds(repository: Repository, home: Path) -> bool:
    try:
        return Repository(home).store == repository.store
    except GitError:
        return False


def _toolchain(repository: Repository, given: Path, *, varies: bool) -> Path:
    plain = Path(os.path.normpath(given))
    if not plain.is_absolute() and plain.parts[:1] != ("..",):
        return plain
    if (folder := given.resolve()).is_relative_to(repository.top):
        return folder.relative_to(repository.top)
    if varies:
        raise UsageError(
            f"--toolchain {given} is outside {repository.top}, so every commit would be judged "
            "with the same one: give its path from the top of that repository"
        )
    packages_in(folder)
    return folder


def _lay_over(root: Path, snapshot: Path) -> None:
    kernels = {
        file: file.read_bytes() for file in (root / "cases").rglob(_KERNELS) if file.is_file()
    }
    for name in _FROM_WORKING_TREE:
        remove(root / name)
    # Copied, not linked: a case file may find its kernels by its own resolved path.
    shutil.copytree(snapshot / "cases", root / "cases")
    (root / "goldens").symlink_to(snapshot / "goldens")
    for file, text in kernels.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)
