"""One safetensors file a case, under the project's goldens/."""

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from harness.catalog.arrays import Array, bits, describe
from harness.catalog.launch import Launch, Operand
from harness.paths import write_atomically

FORMAT = 1
PATTERN = f"*.{'[0-9a-f]' * 8}.safetensors"  # of the names that `path_of` gives
# One key: safetensors writes several in a random order, and the bytes must be reproducible.
_KEY = "pto-harness"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class DamagedGoldenError(Exception):
    """The argument says how."""


class NewerGoldenError(DamagedGoldenError):
    """It must not be overwritten."""


class UnfetchedGoldenError(DamagedGoldenError):
    """The file only points to data in Git LFS. It must not be overwritten."""


@dataclass(frozen=True, kw_only=True)
class Golden:
    case: str
    outputs: Mapping[str, Array]
    inputs: str  # `inputs_digest` of the launch that it answers
    origin: str

    @property
    def digest(self) -> str:
        return outputs_digest(self.outputs)


State = Literal["current", "missing", "stale", "damaged", "newer", "unfetched"]


class Found(NamedTuple):
    state: State
    golden: Golden | None
    problem: str  # follows the words "the golden"
    advice: str  # what the user can do about the problem
    path: Path  # from the project's root


class _Version(msgspec.Struct):
    format: int


class _Header(_Version):
    case: str
    inputs: str
    origin: str
    dtypes: dict[str, str]
    digest: str


def outputs_digest(outputs: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(outputs.items()):
        digest.update(f"{name} {describe(array)}\n".encode())
        digest.update(bits(array).ravel().data)
    return digest.hexdigest()


def inputs_digest(launch: Launch) -> str:
    """Covers what a reference depends on: not the kernel, the grid or the tolerance."""
    digest = hashlib.sha256()
    for arg in launch.args:
        if not isinstance(arg, Operand):
            digest.update(f"{arg!r}\n".encode())
            continue
        name = "" if arg.role == "in" else arg.name
        digest.update(f"{arg.role} {name} {describe(arg.data)}\n".encode())
        if arg.role != "out":
            digest.update(bits(arg.data).ravel().data)
    return digest.hexdigest()


def folder_of(root: Path, family: str) -> Path:
    """Of a function's goldens, or given a case file, of all its functions'."""
    file, _, function = family.partition("::")
    return root / "goldens" / file.removeprefix("cases/").removesuffix(".py") / function


def path_of(root: Path, case_id: str) -> Path:
    """goldens/FILE/FUNCTION/PARAMS.HASH.safetensors; the hash keeps apart what the rest cannot."""
    file, separator, name = case_id.partition("::")
    function, _, params = name.removesuffix("]").partition("[")
    readable = re.sub(r"[^-+.=\w]", "_", params.replace(":", "="), flags=re.ASCII)[:80] or "case"
    tag = hashlib.sha256(case_id.encode()).hexdigest()[:8]
    return folder_of(root, file + separator + function) / f"{readable}.{tag}.safetensors"


def look_up(root: Path, case_id: str, launch: Launch, arch: str) -> Found:
    """The golden that judges this launch on this architecture."""
    path = path_of(Path(), case_id)
    action = "update" if launch.reference else "record"
    advice = f"pto-harness goldens {action} {shlex.quote(case_id.partition('::')[0])}"
    if arch != "a5":
        advice += f" --arch {arch}"
    if not (root / path).exists():
        problem = "is missing" if launch.reference else "is missing, and the case has no reference="
        return Found("missing", None, problem, advice, path)
    try:
        golden = read(root / path)
    except NewerGoldenError as error:
        return Found("newer", None, f"cannot be read: {error}", "upgrade pto-harness", path)
    except UnfetchedGoldenError as error:
        return Found("unfetched", None, f"cannot be read: {error}", "git lfs pull", path)
    except DamagedGoldenError as error:
        return Found("damaged", None, f"cannot be read: {error}", advice, path)
    if golden.inputs != inputs_digest(launch) or golden.case != case_id:
        return Found("stale", golden, "was made for other inputs, shapes or dtypes", advice, path)
    return Found("current", golden, "", "", path)


def may_record(found: Found) -> bool:
    """Whether `record` may write over what is there. If not, `found` says why."""
    return found.state not in ("newer", "unfetched")


def write_draft(
    folder: Path, case_id: str, launch: Launch, outputs: Mapping[str, Array], device: str, arch: str
) -> None:
    """Hand what a device computed to `record`, which decides where it belongs."""
    origin = f"recorded on {device}"
    golden = Golden(case=case_id, outputs=outputs, inputs=inputs_digest(launch), origin=origin)
    write(path_of(folder, case_id), golden)


def write(path: Path, golden: Golden) -> None:
    header = _Header(
        format=FORMAT,
        case=golden.case,
        inputs=golden.inputs,
        origin=golden.origin,
        dtypes={name: array.dtype.name for name, array in sorted(golden.outputs.items())},
        digest=golden.digest,
    )
    tensors = {name: _storable(array) for name, array in golden.outputs.items()}
    metadata = {_KEY: msgspec.json.encode(header).decode()}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read(path: Path) -> Golden:
    try:
        data = path.read_bytes()
        if data.startswith(_LFS_POINTER):
            raise UnfetchedGoldenError("it is a Git LFS pointer, whose data was not fetched")
        with safetensors.safe_open(path, framework="np") as file:
            text = (file.metadata() or {}).get(_KEY)
        if text is None:
            raise DamagedGoldenError("pto-harness did not write it")
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise NewerGoldenError(f"it has format {version}, which needs a newer pto-harness")
        header = msgspec.json.decode(text, type=_Header)
        outputs = {
            name: np.frombuffer(tensor["data"], header.dtypes[name]).reshape(tensor["shape"])
            for name, tensor in safetensors.deserialize(data)
        }
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        raise DamagedGoldenError(str(error)) from None
    golden = Golden(case=header.case, outputs=outputs, inputs=header.inputs, origin=header.origin)
    if golden.digest != header.digest:
        raise DamagedGoldenError("its data does not match its digest")
    return golden


def _storable(array: Array) -> Array:
    """Types that not every reader of safetensors knows, such as fp8, go in as their bits."""
    known = array.dtype.isbuiltin == 1 or array.dtype.name == "bfloat16"
    return np.asarray(array if known else bits(array), order="C")
