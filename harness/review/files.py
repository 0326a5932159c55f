"""The commands that go through the files under goldens/."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.catalog.listing import CaseInfo
from harness.errors import UsageError
from harness.goldens import compare, store
from harness.review.entry import Entry


def orphans(root: Path, cases: Sequence[CaseInfo]) -> list[Path]:
    """`cases` are all that the project has. What failed to load keeps its goldens."""
    owned = {store.path_of(root, case.id) for case in cases}
    unknown = {
        store.folder_of(root, case.family) for case in cases if case.problem or not case.name
    }
    return [
        path
        for path in sorted((root / "goldens").rglob(store.PATTERN))
        if path not in owned and unknown.isdisjoint(path.parents) and not _cut_off(path, root)
    ]


def _cut_off(golden: Path, root: Path) -> bool:
    """Whether its case would lie behind a link that leads nowhere, as to a disk not mounted."""
    folders = (root / "cases" / golden.relative_to(root / "goldens")).parents
    return any(folder.is_symlink() and not folder.exists() for folder in folders)


def remove(path: Path, root: Path) -> None:
    path.unlink()
    with suppress(OSError):  # the first folder that is not empty
        for folder in path.parents[: len(path.relative_to(root / "goldens").parts) - 1]:
            folder.rmdir()


def diff(root: Path, revision: str) -> Iterator[Entry]:
    """How the goldens in the working tree differ from those of a git revision."""
    commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    old = commit.decode().strip()
    tracked = _git(
        root, "diff", "--name-only", "--no-renames", "--relative", "-z", old, "--", "goldens"
    )
    untracked = _git(root, "ls-files", "--others", "-z", "--", "goldens")
    before = set(_git(root, "ls-tree", "-r", "--name-only", "-z", old, "goldens").split(b"\0"))
    for name in sorted(set((tracked + untracked).split(b"\0"))):
        if (path := root / os.fsdecode(name)).match(store.PATTERN):
            place = str(path.relative_to(root))
            try:
                was = _read_at(root, f"{old}:./{place}") if name in before else None
                now = store.read(path) if path.exists() else None
            except store.DamagedGoldenError as error:
                yield Entry(place, "damaged", str(error))
            else:
                yield from _difference(was, now)


def _difference(was: store.Golden | None, now: store.Golden | None) -> Iterator[Entry]:
    if was is not None and now is not None:
        changes = (
            "new inputs" if was.inputs != now.inputs else "",
            f"origin {now.origin}, was {was.origin}" if was.origin != now.origin else "",
            compare.change(was.outputs, now.outputs),
        )
        if any(changes):
            yield Entry(now.case, "changed", "; ".join(filter(None, changes)))
    elif now is not None:
        yield Entry(now.case, "added", "" if now.origin == "reference" else now.origin)
    elif was is not None:
        yield Entry(was.case, "removed")


def _read_at(root: Path, blob: str) -> store.Golden:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(_git(root, "cat-file", "--filters", blob))  # the filters fetch from Git LFS
        copy.flush()
        return store.read(Path(copy.name))


def _git(root: Path, *args: str) -> bytes:
    done = subprocess.run(["git", *args], cwd=root, capture_output=True)
    if done.returncode:
        raise UsageError(
            f"git {args[0]} {args[-1]}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout
