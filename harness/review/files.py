"""The commands that go through the files under goldens/."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.catalog.listing import CaseInfo
from harness.errors import UsageError
from harness.git import GitError, git, git_bytes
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
    try:
        old = git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError as error:
        raise UsageError(f"cannot compare with {revision!r}: {error}") from None

    def names(*words: str) -> set[str]:
        return set(git(root, *words, "--", "goldens").split("\0"))

    changed = names("diff", "--name-only", "--no-renames", "--relative", "-z", old)
    before = names("ls-tree", "-r", "--name-only", "-z", old)
    for name in sorted(changed | names("ls-files", "--others", "-z")):
        if (path := root / name).match(store.PATTERN):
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
        copy.write(git_bytes(root, "cat-file", "--filters", blob))  # filters fetch from Git LFS
        copy.flush()
        return store.read(Path(copy.name))
