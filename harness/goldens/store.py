"""One safetensors file a case, or one for each architecture, under the project's goldens/."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.catalog import loading
from harness.catalog.arrays import Array
from harness.catalog.launch import Launch
from harness.catalog.listing import goldens_folder
from harness.errors import CaseError
from harness.goldens.digests import inputs_digest
from harness.goldens.files import DamagedGoldenError, State, read, write
from harness.goldens.golden import AnyGolden, SummarisedGolden
from harness.goldens.golden import Golden as Golden
from harness.goldens.repeatable import inputs_vary
from harness.results import ARCHS, DEFAULT_ARCH, Finding, Kind, Status

VARIANTS = ("", *ARCHS)  # of a case's file: the shared one, and each architecture's own
_NAME = re.compile(rf".+\.[0-9a-f]{{8}}(?:\.({'|'.join(ARCHS)}))?\.safetensors")


class Found(NamedTuple):
    state: State
    golden: AnyGolden | None
    problem: str  # follows the words "the golden"
    advice: str  # what the user can do about the problem
    path: Path  # from the project's root


def folder_of(root: Path, family: str) -> Path:
    """Of a function's goldens, or given a case file, of all its functions'."""
    file, _, function = family.partition("::")
    return goldens_folder(root, file) / function


def path_of(root: Path, case_id: str, arch: str = "") -> Path:
    """goldens/FILE/FUNCTION/PARAMS.HASH.safetensors; the hash keeps apart what the rest cannot.

    With `arch` it is that architecture's own file, which ends in .HASH.ARCH.safetensors.
    """
    file, separator, name = case_id.partition("::")
    function, _, params = name.removesuffix("]").partition("[")
    readable = re.sub(r"[^-+.=\w]", "_", params.replace(":", "="), flags=re.ASCII)[:80] or "case"
    tag = hashlib.sha256(case_id.encode()).hexdigest()[:8]
    file_name = ".".join(filter(None, (readable, tag, arch, "safetensors")))
    return folder_of(root, file + separator + function) / file_name


def path_in_use(root: Path, case_id: str, arch: str) -> Path:
    """An architecture reads its own file if it has one, and otherwise the shared one."""
    own = path_of(root, case_id, arch)
    return own if os.path.lexists(own) else path_of(root, case_id)


def has_golden_name(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def arch_of(path: Path) -> str:
    """Empty for a shared file."""
    match = _NAME.fullmatch(path.name)
    return (match and match[1]) or ""


def look_up(root: Path, case_id: str, launch: Launch, arch: str) -> Found:
    """The golden that judges this launch on this architecture.

    If none fits, it calls the case function again, to see whether any ever could.
    """
    found = _stored(root, case_id, launch, arch)
    if found.state in ("missing", "stale", "damaged") and inputs_vary(root, case_id, launch, arch):
        return found._replace(
            state="unseeded",
            problem="can never fit: the case's inputs differ each time that they are made",
            advice="draw random inputs from the case function's argument `rng`, which is seeded",
        )
    return found


def _stored(root: Path, case_id: str, launch: Launch, arch: str) -> Found:
    path = path_in_use(root, case_id, arch).relative_to(root)
    action = "update" if launch.reference else "record"
    advice = f"pto-harness goldens {action} {shlex.quote(case_id.partition('::')[0])}"
    if arch != DEFAULT_ARCH:
        advice += f" --arch {arch}"
    if not os.path.lexists(root / path):
        if not _is_listed(root, case_id):
            advice = "values from --param get no golden, so give the case a reference="
        problem = "is missing" if launch.reference else "is missing, and the case has no reference="
        return Found("missing", None, problem, advice, path)
    try:
        golden = read(root / path)
    except DamagedGoldenError as error:
        return Found(error.state, None, f"cannot be read: {error}", error.advice or advice, path)
    if golden.archs and arch not in golden.archs and _takes_arch(root, case_id):
        return Found("missing", None, f"was not recorded for {arch}", advice, path)
    if golden.inputs != inputs_digest(launch) or golden.case != case_id:
        return Found("stale", golden, "was made for other inputs, shapes or dtypes", advice, path)
    if isinstance(golden, SummarisedGolden) and launch.reference is None:
        problem = "is only a summary, and the case no longer has a reference="
        return Found("stale", golden, problem, advice, path)
    return Found("current", golden, "", "", path)


def _is_listed(root: Path, case_id: str) -> bool:
    return case_id in loading.cases_in(root, case_id.partition("::")[0])


def _takes_arch(root: Path, case_id: str) -> bool:
    return loading.cases_in(root, case_id.partition("::")[0])[case_id].info.takes_arch


def may_record(found: Found) -> bool:
    """Whether a new golden may be written in place of what is there. If not, `found` says why."""
    return found.state in ("current", "missing", "stale", "damaged")


def write_draft(
    folder: Path, case_id: str, launch: Launch, outputs: Mapping[str, Array], device: str, arch: str
) -> None:
    """Hand what a device computed to `record`, which decides where it belongs."""
    golden = Golden(
        case=case_id,
        outputs=outputs,
        inputs=inputs_digest(launch),
        origin=f"recorded on {device}",
        archs=(arch,),
    )
    try:
        write(path_of(folder, case_id), golden)
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}"
        raise CaseError(Status.FAILED, Finding(kind=Kind.BAD_GOLDEN, message=message)) from None
