"""One safetensors file a case, under the project's goldens/."""

import hashlib
import re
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


class DamagedGoldenError(Exception):
    """The argument says how."""


class NewerGoldenError(DamagedGoldenError):
    """It must not be overwritten."""


@dataclass(frozen=True, kw_only=True)
class Golden:
    case: str
    outputs: Mapping[str, Array]
    inputs: str  # `inputs_digest` of the launch that it answers
    origin: str

    @property
    def digest(self) -> str:
        return outputs_digest(self.outputs)


State = Literal["current", "missing", "stale", "damaged", "newer"]


class Found(NamedTuple):
    state: State
    golden: Golden | None
    problem: str  # follows the words "the golden"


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


def look_up(root: Path, case_id: str, launch: Launch) -> Found:
    if not (path := path_of(root, case_id)).exists():
        return Found("missing", None, "is missing")
    try:
        golden = read(path)
    except DamagedGoldenError as error:
        state: State = "newer" if isinstance(error, NewerGoldenError) else "damaged"
        return Found(state, None, f"cannot be read: {error}")
    if golden.inputs != inputs_digest(launch) or golden.case != case_id:
        return Found("stale", golden, "was made for other inputs, shapes or dtypes")
    return Found("current", golden, "")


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
        with safetensors.safe_open(path, framework="np") as file:
            text = (file.metadata() or {}).get(_KEY)
        if text is None:
            raise DamagedGoldenError("pto-harness did not write it")
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise NewerGoldenError(f"it has format {version}, which needs a newer pto-harness")
        header = msgspec.json.decode(text, type=_Header)
        outputs = {
            name: np.frombuffer(tensor["data"], header.dtypes[name]).reshape(tensor["shape"])
            for name, tensor in safetensors.deserialize(path.read_bytes())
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
