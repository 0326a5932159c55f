"""Digests of what goes into a launch, and of what comes out."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from harness.catalog.arrays import Array, bits, describe
from harness.catalog.launch import Launch, Operand


def outputs_digest(outputs: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(outputs.items()):
        digest.update(f"{name} {describe(array)}\n".encode())
        digest.update(bits(array).ravel().data)
    return digest.hexdigest()


def inputs_digest(launch: Launch) -> str:
    """Covers what a reference depends on: not the kernel, the grid or the tolerance."""
    digest = hashlib.sha256()
    for arg in (arg for each in launch.sequence for arg in each.args):
        if not isinstance(arg, Operand):
            digest.update(f"{arg!r}\n".encode())
            continue
        if arg.role == "scratch":
            continue
        name = "" if arg.role == "in" else arg.name
        digest.update(f"{arg.role} {name} {describe(arg.data)}\n".encode())
        if arg.role != "out":
            digest.update(bits(arg.data).ravel().data)
        if arg.where is not None:
            digest.update(b"where " + np.packbits(arg.where).tobytes())
    return digest.hexdigest()


def with_masks(digest: str, launch: Launch) -> str:
    """Of outputs, with their masks: an element that is left out must differ from a zero."""
    masks = {name: out.where for name, out in launch.outputs.items() if out.where is not None}
    if not masks:
        return digest
    return joint_digest([digest, outputs_digest(masks)])


def joint_digest(digests: Sequence[str]) -> str:
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
