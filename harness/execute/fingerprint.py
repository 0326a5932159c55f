"""One digest of all that decides a case's verdict. `--changed` and bisect both go by it."""

import hashlib
from collections.abc import Mapping

from harness.catalog.launch import Launch, Operand
from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.execute.compiling import CompiledLaunch
from harness.execute.oracles import Comparison, Oracle
from harness.goldens.store import outputs_digest
from harness.identity.contents import harness_stamp

_HARNESS = harness_stamp()  # of the code that this process has loaded


def fingerprint(
    case: CaseInfo,
    compiled: CompiledLaunch,
    oracle: Oracle,
    spec: DeviceSpec,
    software: Mapping[str, str],
) -> str:
    """Empty where Python code decides: nothing tells what a callable kernel or a check will do."""
    if compiled.source is None or not isinstance(oracle, Comparison):
        return ""
    launch, golden = compiled.launch, oracle.golden
    parts = (
        (case.id, case.tags, case.timeout, case.known),
        (compiled.program.digest, compiled.source.entry, compiled.source.text),
        (golden.inputs, launch.grid, launch.tolerances, _layout(launch)),
        (golden.digest, golden.origin, outputs_digest(oracle.known_output)),
        (spec.kind, spec.arch, software, _HARNESS),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _layout(launch: Launch) -> list[tuple[str, int]]:
    """A golden does not depend on scratch memory, but a verdict does."""
    return [(arg.role, arg.data.nbytes) for arg in launch.args if isinstance(arg, Operand)]
