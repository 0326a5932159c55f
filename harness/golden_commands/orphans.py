"""Goldens whose case is gone: find, remove or move them."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.catalog.listing import CaseInfo
from harness.errors import UsageError
from harness.golden_commands.status import GoldenStatus
from harness.goldens import store


def status(root: Path, cases: Sequence[CaseInfo]) -> Iterator[GoldenStatus]:
    for path, golden in _unowned(root, cases):
        if isinstance(golden, store.Golden):
            yield GoldenStatus(str(path.relative_to(root)), "orphaned", _why_kept(golden))


def prune(root: Path, cases: Sequence[CaseInfo], *, dry_run: bool) -> Iterator[GoldenStatus]:
    for path, golden in _unowned(root, cases):
        name = str(path.relative_to(root))
        if why := _why_kept(golden):
            yield GoldenStatus(name, "kept", why)
            continue
        if not dry_run:
            _remove(path, root)
        yield GoldenStatus(name, "removed")
    for case in cases:
        if case.problem:
            yield GoldenStatus(case.id, "failed", f"{case.problem.message}; its goldens stay")


def move(root: Path, cases: Sequence[CaseInfo], old: str, new: str) -> Iterator[GoldenStatus]:
    """`old` and `new` are both a case file, both a function's id, or both a case's id."""
    ids = {case.id for case in cases}
    moving = [
        (path, golden)
        for path, golden in _unowned(root, cases)
        if isinstance(golden, store.Golden)
        and (golden.case == old or golden.case.startswith((f"{old}::", f"{old}[")))
    ]
    if not moving:
        raise UsageError(f"{old} has no orphaned golden; `goldens status` lists those that exist")
    for path, golden in moving:
        case_id = new + golden.case.removeprefix(old)
        target = store.path_of(root, case_id, store.arch_of(path))
        if case_id not in ids:
            yield GoldenStatus(golden.case, "failed", f"there is no case {case_id}")
        elif os.path.lexists(target):
            yield GoldenStatus(golden.case, "failed", f"{target.relative_to(root)} exists already")
        else:
            store.write(target, replace(golden, case=case_id))
            _remove(path, root)
            yield GoldenStatus(golden.case, "moved", f"to {case_id}")


def _unowned(root: Path, cases: Sequence[CaseInfo]) -> Iterator[tuple[Path, store.Golden | str]]:
    """Each file with its golden, or with why it is not known to be one.

    `cases` are all that the project has. What failed to load keeps its goldens.
    """
    owned = {store.path_of(root, case.id, arch) for case in cases for arch in store.VARIANTS}
    unknown = {
        store.folder_of(root, case.family) for case in cases if case.problem or not case.name
    }
    for path in sorted(filter(store.has_golden_name, (root / "goldens").rglob("*"))):
        if path in owned or not unknown.isdisjoint(path.parents):
            continue
        try:
            golden = store.read(path)
        except store.DamagedGoldenError as error:
            yield path, "; ".join(filter(None, (str(error), error.advice)))
            continue
        if path == store.path_of(root, golden.case, store.arch_of(path)):
            yield path, golden
        else:
            yield path, f"someone copied or moved it here; it was made for {golden.case}"


def _why_kept(golden: store.Golden | str) -> str:
    if isinstance(golden, str):
        return golden
    if not golden.recorded:
        return ""
    return (
        f"it was {golden.origin}, and no reference can make it again. If its case was renamed: "
        f"pto-harness goldens move {shlex.quote(golden.case)} NEW. If not, delete it yourself"
    )


def _remove(path: Path, root: Path) -> None:
    path.unlink()
    with suppress(OSError):  # the first folder that is not empty
        for folder in path.parents[: len(path.relative_to(root / "goldens").parts) - 1]:
            folder.rmdir()
