"""Write the files of a commit, and of its submodules, into a folder of our own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.git import SUBMODULE_MODE, GitError, git

_PLAIN = (
    *("-c", "core.sparseCheckout=false"),
    *("-c", "core.fsmonitor=false"),
    *("-c", f"core.hooksPath={os.devnull}"),
)
_HERE = ("--git-dir=.git", "--work-tree=.")


def check_out(store: Path, top: Path, commit: str, folder: Path) -> list[Path]:
    """From the repository whose git folder is `store`, and whose own files are in `top`.

    Gives the submodules that stay empty because the user's clones lack their commit. One that the
    user has not cloned at all is empty in `top` too.
    """
    _write_files(store, commit, folder)
    lacking = []
    for name, path, wanted in _submodules(folder):
        stores = [store / "modules" / name]
        if (top / path / ".git").exists():
            stores.insert(0, top / path / git(top / path, "rev-parse", "--git-common-dir"))
        stores = [each.resolve() for each in stores if each.is_dir()]
        source = next((each for each in stores if _has_commit(each, wanted)), None)
        if source is not None:
            nested = check_out(source, top / path, wanted, folder / path)
            lacking += [path / each for each in nested]
        elif stores:
            lacking.append(path)
    return lacking


def _write_files(store: Path, commit: str, folder: Path) -> None:
    """Laid out as a linked worktree, so that git works in it.

    The repository has no record of it: however we end, there is nothing to prune. No hook runs.
    """
    own = folder / ".git"
    common = own / "common"
    common.mkdir(mode=0o700, parents=True)  # a config may hold a token
    # A copy, since builds write to it, as `git submodule init` does.
    shutil.copyfile(store / "config", common / "config")
    names = {path.name for path in store.iterdir() if not path.name.startswith("config")}
    for name in names | {"packed-refs"}:  # the user's gc may make that at any time
        (common / name).symlink_to(store / name)
    (own / "HEAD").write_text(f"{commit}\n")
    (own / "commondir").write_text("common\n")
    git(folder, *_PLAIN, *_HERE, "read-tree", "--no-recurse-submodules", "--reset", "-u", commit)


def _submodules(folder: Path) -> Iterator[tuple[str, Path, str]]:
    """The name, path and commit of each."""
    if not (folder / ".gitmodules").is_file():
        return
    names = {}
    with suppress(GitError):  # it lists none
        query = ("--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
        for entry in git(folder, *_HERE, "config", *query).split("\0"):
            key, _, path = entry.partition("\n")
            names[path] = key.removeprefix("submodule.").removesuffix(".path")
    for entry in git(folder, *_HERE, "ls-files", "--stage", "-z").split("\0"):
        details, _, path = entry.partition("\t")
        if details.startswith(SUBMODULE_MODE):
            yield names.get(path, path), Path(path), details.split()[1]


def _has_commit(store: Path, commit: str) -> bool:
    try:
        git(store, "--git-dir=.", "--work-tree=.", "cat-file", "-e", f"{commit}^{{commit}}")
    except GitError:
        return False
    return True
