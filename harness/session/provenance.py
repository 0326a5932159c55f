"""Which commit a run saw, and whether that commit holds all that the run used."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from harness.errors import CannotJudgeError
from harness.git import git

# Each overrides a setting of the user's that would hide a change.
_STATUS = (
    *("--no-optional-locks", "status", "--porcelain=v2", "--branch"),
    *("--untracked-files=normal", "--ignore-submodules=none"),
)


class GitState(Struct, frozen=True):
    commit: str = ""  # empty outside git
    dirty: bool = False

    def followed_by(self, later: "GitState") -> "GitState":
        """Of a run that saw both states."""
        return GitState(self.commit, self.dirty or later.dirty or later.commit != self.commit)


def git_state(
    root: Path, report: Path | None, toolchain: Path | None, used: Collection[str]
) -> GitState:
    """`used` are the files that the run has read."""
    try:
        top = Path(git(root, "rev-parse", "--show-toplevel"))
        # A toolchain in the repository may have been built from any part of it.
        scope = top if toolchain is not None and toolchain.is_relative_to(top) else root.resolve()
        paths = [".", ":(exclude)*__pycache__*"]
        if report is not None and report != scope and report.is_relative_to(scope):
            paths.append(f":(exclude,literal){report}")  # the run's own report is no change
        lines = git(scope, *_STATUS, "--", *paths).split("\n")
        dirty = any(not line.startswith("#") for line in lines) or _uncommitted(top, root, used)
    except CannotJudgeError:
        return GitState()
    commit = lines[0].removeprefix("# branch.oid ").removeprefix("(initial)")
    return GitState(commit, dirty)


def _uncommitted(top: Path, root: Path, used: Collection[str]) -> bool:
    """Whether one of them is ignored by git, or lies beside the project and has changed."""
    if not used:
        return False
    real_root = root.resolve()
    # Any letter but H marks a file that git was told not to look at.
    listed = git(top, "ls-files", "-v", "-z", "--recurse-submodules").split("\0")
    committed = {f"{top}/{entry[2:]}" for entry in listed if entry.startswith("H ")}
    beside = []
    for name in used:
        inside = name.startswith(f"{root}/")
        named = f"{real_root}{name.removeprefix(str(root))}" if inside else name
        if inside and named in committed:
            continue
        real = os.path.realpath(name)
        if real in committed:
            beside.append(real)
        elif real.startswith(f"{top}/"):
            return True
        elif inside and committed.isdisjoint(map(str, Path(named).parents)):
            return True  # behind a link that is not committed
    if not beside:
        return False
    edited = git(top, "diff", "HEAD", "--name-only", "-z", "--ignore-submodules=none").split("\0")
    return any(Path(name).is_relative_to(top / each) for each in edited if each for name in beside)
