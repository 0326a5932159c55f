"""Goldens whose case is gone: find, remove or move them."""

import os
import shlex
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.catalog import seeds
from harness.catalog.listing import CaseInfo
from harness.errors import UsageError
from harness.golden_commands.status import GoldenStatus
from harness.goldens import files, store
from harness.goldens.golden import AnyGolden, to_store


def status(root: Path, cases: Sequence[CaseInfo]) -> Iterator[GoldenStatus]:
    for path, golden in _unowned(root, cases):
        if isinstance(golden, AnyGolden):
            yield GoldenStatus(str(path.relative_to(root)), "orphaned", _why_kept(golden))


def prune(root: Path, cases: Sequence[CaseInfo], *, dry_run: bool) -> Iterator[GoldenStatus]:
    removed = set()
    for path, golden in _unowned(root, cases):
        name = str(path.relative_to(root))
        if why := _why_kept(golden):
            yield GoldenStatus(name, "kept", why)
            continue
        if not dry_run:
            assert not isinstance(golden, str)
            _remove(path, root)
            removed.add(golden.case)
        yield GoldenStatus(name, "removed")
    _drop_seeds(root, removed)
    for case in cases:
        if case.problem:
            yield GoldenStatus(case.id, "failed", f"{case.problem.message}; its goldens stay")


def move(root: Path, cases: Sequence[CaseInfo], old: str, new: str) -> Iterator[GoldenStatus]:
    """`old` and `new` are both a case file, both a function's id, or both a case's id."""
    by_id = {case.id: case for case in cases}
    moving = [
        (path, golden)
        for path, golden in _unowned(root, cases)
        if isinstance(golden, AnyGolden)
        and (golden.case == old or golden.case.startswith((f"{old}::", f"{old}[")))
    ]
    if not moving:
        raise UsageError(f"{old} has no orphaned golden; `goldens status` lists those that exist")
    first_ids, accepted = dict(seeds.first_ids(root)), []
    for path, golden in moving:
        case_id = new + golden.case.removeprefix(old)
        if case_id not in by_id:
            yield GoldenStatus(golden.case, "failed", f"there is no case {case_id}")
            continue
        case, first_id = by_id[case_id], first_ids.get(golden.case, golden.case)
        # Another seed would also spoil the goldens that the case has for other architectures.
        reseeded = case.takes_rng and seeds.first_ids(root).get(case_id) != first_id
        variants = store.VARIANTS if reseeded else [store.arch_of(path)]
        taken = list(filter(os.path.lexists, (store.path_of(root, case_id, v) for v in variants)))
        if taken:
            detail = f"{taken[0].relative_to(root)} exists already"
            yield GoldenStatus(golden.case, "failed", detail)
            continue
        accepted.append((path, golden, case))
        if reseeded:
            first_ids[case_id] = first_id
    seeds.write_first_ids(root, first_ids)  # first, as a moved golden is stale without them
    for path, golden, case in accepted:
        target = store.path_of(root, case.id, store.arch_of(path))
        files.write(target, to_store(replace(golden, case=case.id), case.tags))
        _remove(path, root)
        yield GoldenStatus(golden.case, "moved", f"to {case.id}")
    _drop_seeds(root, {golden.case for _, golden, _ in accepted})


def _drop_seeds(root: Path, ids: Set[str]) -> None:
    first_ids = seeds.first_ids(root)
    if not ids.isdisjoint(first_ids):
        seeds.write_first_ids(root, {now: first_ids[now] for now in first_ids.keys() - ids})


def _unowned(root: Path, cases: Sequence[CaseInfo]) -> Iterator[tuple[Path, AnyGolden | str]]:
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
            golden = files.read(path)
        except files.DamagedGoldenError as error:
            yield path, "; ".join(filter(None, (str(error), error.advice)))
            continue
        if path == store.path_of(root, golden.case, store.arch_of(path)):
            yield path, golden
        else:
            yield path, f"someone copied or moved it here; it was made for {golden.case}"


def _why_kept(golden: AnyGolden | str) -> str:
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
