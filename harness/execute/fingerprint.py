"""One digest of all that decides a case's verdict. `--changed` and bisect both go by it."""

import hashlib
from collections.abc import Mapping

from harness.catalog.launch import Launch, Operand
from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.execute.compiling import CompiledLaunch
from harness.execute.oracles import Comparison, Oracle
from harness.goldens.digests import outputs_digest
from harness.identity.contents import harness_stamp
from harness.results import Finding

_HARNESS = harness_stamp()  # of the code that this process has loaded


def fingerprint(
    case: CaseInfo,
    compiled: CompiledLaunch,
    oracle: Oracle,
    spec: DeviceSpec,
    software: Mapping[str, str],
) -> str:
    """Empty where Python code decides: nothing tells what a callable kernel or a check will do."""
    if not compiled.digest or not isinstance(oracle, Comparison):
        return ""
    launch, golden = compiled.launch, oracle.golden
    sources = [each.source for each in compiled.sequence if each.source is not None]
    parts = (
        (case.id, case.tags, case.timeout, case.known),
        (compiled.digest, [(source.entry, source.text) for source in sources]),
        (golden.inputs, [each.grid for each in launch.sequence], launch.tolerances),
        _layout(launch),
        (golden.digest, golden.origin, outputs_digest(oracle.known_output)),
        (spec.kind, spec.arch, software, _HARNESS),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def of_compile_error(case: CaseInfo, finding: Finding, spec: DeviceSpec) -> str:
    """Such a case has no program. Its error decides the verdict."""
    parts = (case.id, case.tags, case.known, finding.message, spec.kind, spec.arch, _HARNESS)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _layout(launch: Launch) -> list[tuple[int, str, int]]:
    """A golden does not depend on scratch memory, or on which is shared, but a verdict does."""
    operands = [arg for each in launch.sequence for arg in each.args if isinstance(arg, Operand)]
    numbers = {operand: number for number, operand in enumerate(operands)}
    return [(numbers[each], each.role, each.data.nbytes) for each in operands]
