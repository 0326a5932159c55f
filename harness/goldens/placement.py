"""Write a golden for one architecture, without taking away another's."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.goldens import files, store
from harness.goldens.golden import AnyGolden, change, lacks_values_of
from harness.results import ARCHS


class KeptGoldenError(Exception):
    """A file is in the way that must not be overwritten. The argument says why."""


def put_computed(root: Path, new: AnyGolden, arch: str, *, shared: bool, dry_run: bool) -> Path:
    """Gives the file. `shared` says that no other architecture needs other inputs or values."""
    own, common = store.path_of(root, new.case, arch), store.path_of(root, new.case)
    stored = _sound(common)
    computed = stored is not None and not stored.recorded
    fits = computed and _holds(common, new)
    if shared:
        # A recording in the shared file may serve another architecture.
        target = own if own.exists() and _why_kept(common, new) else common
    else:
        others = [store.path_of(root, new.case, other) for other in ARCHS if other != arch]
        only_user = computed and all(path.exists() for path in others)
        target = common if fits or only_user else own
    for path in (own, target):
        if why := _why_kept(path, new):
            raise KeptGoldenError(why.format(path=path.relative_to(root)))
    if dry_run:
        return target
    if not fits:
        files.write(target, new)
    if target == common:
        own.unlink(missing_ok=True)
    _drop_spare_files(root, new.case)
    return target


def put_recorded(root: Path, new: AnyGolden, *, takes_arch: bool) -> None:
    """Only a device could tell what another architecture gives, so a recording says whose it is."""
    [arch] = new.archs
    own, common = store.path_of(root, new.case, arch), store.path_of(root, new.case)
    others = _other_users(root, new.case, arch, takes_arch=takes_arch)
    if others and not _holds(common, new):
        files.write(own, new)
    else:
        files.write(common, replace(new, archs=tuple(sorted({arch, *others}))))
        own.unlink(missing_ok=True)
    _drop_spare_files(root, new.case)


def agree(one: AnyGolden, other: AnyGolden) -> bool:
    return one.inputs == other.inputs and not change(one, other)


def _holds(path: Path, golden: AnyGolden) -> bool:
    stored = _sound(path)
    if stored is None or lacks_values_of(stored, golden):
        return False
    return stored.case == golden.case and agree(stored, golden)


def _sound(path: Path) -> AnyGolden | None:
    with suppress(files.DamagedGoldenError):
        return files.read(path)
    return None


def _why_kept(path: Path, new: AnyGolden) -> str:
    """Empty if a computed golden may replace the file. Otherwise text with `{path}` in it."""
    if not path.exists():
        return ""
    try:
        old = files.read(path)
    except files.DamagedGoldenError as error:
        return "" if error.state == "damaged" else "{path} cannot be read, so it stays"
    if not old.recorded or agree(old, new):
        return ""
    return "{path} was recorded from a device, so it stays; delete it to use the reference"


def _other_users(root: Path, case_id: str, arch: str, *, takes_arch: bool) -> set[str]:
    """The architectures besides `arch` that would lose their golden with the shared file."""
    common = store.path_of(root, case_id)
    if not common.exists():
        return set()
    try:
        users = set(files.read(common).archs)
    except files.DamagedGoldenError as error:
        return set() if error.state == "damaged" else set(ARCHS) - {arch}
    if not users and takes_arch:
        users = set(ARCHS)
    return {user for user in users - {arch} if not store.path_of(root, case_id, user).exists()}


def _drop_spare_files(root: Path, case_id: str) -> None:
    """Architectures that agree share one file, and a file that none reads goes."""
    common = store.path_of(root, case_id)
    if (shared := _sound(common)) is None:
        return
    paths = [store.path_of(root, case_id, arch) for arch in ARCHS]
    for path in paths:
        own = _sound(path)
        if own is None or own.recorded != shared.recorded or not agree(own, shared):
            continue
        if own.recorded:
            shared = replace(shared, archs=tuple(sorted({*shared.archs, *own.archs})))
            files.write(common, shared)
        path.unlink()
    if not shared.recorded and all(path.exists() for path in paths):
        common.unlink()
