"""A golden as a safetensors file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from harness.catalog.arrays import Array, bits
from harness.goldens.digests import outputs_digest
from harness.goldens.golden import AnyGolden, Golden, SummarisedGolden
from harness.goldens.summary import Summary
from harness.paths import write_atomically

_WHOLE, _SUMMARISED = 1, 2  # the formats
# One key: safetensors writes several in a random order, and the bytes must be reproducible.
_KEY = "pto-harness"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"

State = Literal[
    "current", "missing", "stale", "damaged", "newer", "unfetched", "unreadable", "unseeded"
]


class DamagedGoldenError(Exception):
    """The argument says how. In any `state` but "damaged" the file must not be overwritten."""

    state: State = "damaged"
    advice = ""


class ForeignFileError(DamagedGoldenError):
    """A safetensors file that is someone else's."""


class NewerGoldenError(DamagedGoldenError):
    state = "newer"
    advice = "upgrade pto-harness"


class UnfetchedGoldenError(DamagedGoldenError):
    state = "unfetched"
    advice = "fetch it: git lfs pull"


class UnreadableGoldenError(DamagedGoldenError):
    state = "unreadable"
    advice = "check the file's permissions, or where its link leads"


class _Version(msgspec.Struct):
    format: int


class _Header(_Version, omit_defaults=True):
    case: str
    inputs: str
    origin: str
    dtypes: dict[str, str]
    digest: str
    archs: tuple[str, ...] = ()


class _OutputHeader(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    digest: str
    scale: float


class _SummarisedHeader(_Version):
    case: str
    inputs: str
    origin: str
    outputs: dict[str, _OutputHeader]
    digest: str
    checksum: str


def write(path: Path, golden: AnyGolden) -> None:
    header, tensors = _whole(golden) if isinstance(golden, Golden) else _summarised(golden)
    metadata = {_KEY: msgspec.json.encode(header).decode()}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def _whole(golden: Golden) -> tuple[_Version, dict[str, Array]]:
    header = _Header(
        format=_WHOLE,
        case=golden.case,
        inputs=golden.inputs,
        origin=golden.origin,
        dtypes={name: array.dtype.name for name, array in sorted(golden.outputs.items())},
        digest=golden.digest,
        archs=golden.archs,
    )
    return header, {name: _storable(array) for name, array in golden.outputs.items()}


def _summarised(golden: SummarisedGolden) -> tuple[_Version, dict[str, Array]]:
    summaries = dict(sorted(golden.summaries.items()))
    sums = {name: summary.sums for name, summary in summaries.items()}
    outputs = {n: _OutputHeader(s.dtype, s.shape, s.digest, s.scale) for n, s in summaries.items()}
    header = _SummarisedHeader(
        format=_SUMMARISED,
        case=golden.case,
        inputs=golden.inputs,
        origin=golden.origin,
        outputs=outputs,
        digest=golden.digest,
        checksum=_checksum(outputs, golden.digest, sums),
    )
    return header, sums


def _checksum(outputs: Mapping[str, _OutputHeader], digest: str, sums: Mapping[str, Array]) -> str:
    return hashlib.sha256(msgspec.json.encode((outputs, digest, outputs_digest(sums)))).hexdigest()


def read(path: Path) -> AnyGolden:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableGoldenError(error.strerror) from None
    if data.startswith(_LFS_POINTER):
        raise UnfetchedGoldenError("it is a Git LFS pointer")
    try:
        with safetensors.safe_open(path, framework="np") as file:
            text = (file.metadata() or {}).get(_KEY)
        if text is None:
            raise ForeignFileError("pto-harness did not write it")
        version = msgspec.json.decode(text, type=_Version).format
        if version == _WHOLE:
            return _read_whole(msgspec.json.decode(text, type=_Header), data)
        if version == _SUMMARISED:
            return _read_summarised(msgspec.json.decode(text, type=_SummarisedHeader), data)
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        raise DamagedGoldenError(str(error)) from None
    raise NewerGoldenError(f"it has format {version}, which needs a newer pto-harness")


def _read_whole(header: _Header, data: bytes) -> Golden:
    outputs = {
        name: np.frombuffer(tensor["data"], header.dtypes[name]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(data)
    }
    golden = Golden(
        case=header.case,
        outputs=outputs,
        inputs=header.inputs,
        origin=header.origin,
        archs=header.archs,
    )
    if golden.digest != header.digest:
        raise DamagedGoldenError("its data does not match its digest")
    return golden


def _read_summarised(header: _SummarisedHeader, data: bytes) -> SummarisedGolden:
    sums = safetensors.numpy.load(data)
    if _checksum(header.outputs, header.digest, sums) != header.checksum:
        raise DamagedGoldenError("its data does not match its checksum")
    return SummarisedGolden(
        case=header.case,
        inputs=header.inputs,
        origin=header.origin,
        summaries={
            name: Summary(each.dtype, each.shape, each.digest, each.scale, sums[name])
            for name, each in header.outputs.items()
        },
        digest=header.digest,
    )


def _storable(array: Array) -> Array:
    """Types that not every reader of safetensors knows, such as fp8, go in as their bits."""
    known = array.dtype.isbuiltin == 1 or array.dtype.name == "bfloat16"
    return np.asarray(array if known else bits(array), order="C")
