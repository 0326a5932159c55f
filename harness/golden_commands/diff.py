"""How the goldens differ from those of a git revision."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UsageError
from harness.git import GitError, git, git_bytes
from harness.golden_commands.status import GoldenStatus
from harness.goldens import files, store
from harness.goldens.golden import AnyGolden, change


def diff(root: Path, revision: str) -> Iterator[GoldenStatus]:
    try:
        old = git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError as error:
        raise UsageError(f"cannot compare with {revision!r}: {error}") from None

    def names(*words: str) -> set[str]:
        return set(git(root, *words, "--", "goldens").split("\0"))

    changed = names("diff", "--name-only", "--no-renames", "--relative", "-z", old)
    before = names("ls-tree", "-r", "--name-only", "-z", old)
    for name in sorted(changed | names("ls-files", "--others", "-z")):
        if store.has_golden_name(path := root / name):
            place = str(path.relative_to(root))
            try:
                was = _read_at(root, f"{old}:./{place}") if name in before else None
                now = files.read(path) if path.exists() else None
            except files.ForeignFileError:
                continue
            except files.DamagedGoldenError as error:
                detail = "; ".join(filter(None, (str(error), error.advice)))
                yield GoldenStatus(place, error.state, detail)
            else:
                yield from _difference(was, now, store.arch_of(path))


def _difference(was: AnyGolden | None, now: AnyGolden | None, arch: str) -> Iterator[GoldenStatus]:
    suffix = f" ({arch})" if arch else ""
    if was is not None and now is not None:
        changes = (
            "new inputs" if was.inputs != now.inputs else "",
            f"origin {now.origin}, was {was.origin}" if was.origin != now.origin else "",
            change(was, now),
        )
        if any(changes):
            yield GoldenStatus(now.case + suffix, "changed", "; ".join(filter(None, changes)))
    elif now is not None:
        yield GoldenStatus(
            now.case + suffix, "added", "" if now.origin == "reference" else now.origin
        )
    elif was is not None:
        yield GoldenStatus(was.case + suffix, "removed")


def _read_at(root: Path, blob: str) -> AnyGolden:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(git_bytes(root, "cat-file", "--filters", blob))  # filters fetch from Git LFS
        copy.flush()
        return files.read(Path(copy.name))
