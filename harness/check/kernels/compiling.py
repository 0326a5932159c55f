"""Compiles a kernel for the simulator, and names the file's line if ptoas refuses."""

import dataclasses
import re

from msgspec.structs import replace

from harness import sim
from harness.check.kernels.reading import Kernel
from harness.check.settings import Settings
from harness.compiler.source import Source
from harness.devices.simulated import LoweredProgram, SimulatedDevice
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_PLACE = re.compile(r'loc\("(-|kernel\.pto)":(\d+):\d+\): ')
_HINT = "if it needs other flags, pass them all: --flags='--pto-level=level3 --enable-insert-sync'"


def compile_kernel(kernel: Kernel, settings: Settings) -> tuple[LoweredProgram, str]:
    """Also gives the error of the backend vpto, if emitc had to take its place."""
    source = kernel.source
    _check_arch(kernel, settings)
    try:
        return _built(kernel, source), ""
    except CaseError as error:
        is_chosen = kernel.is_backend_chosen or "pto.backend" in source.text
        if source.backend != "vpto" or is_chosen or _is_crash(error.finding):
            raise
        try:
            return _built(kernel, dataclasses.replace(source, backend="emitc")), str(error)
        except CaseError:
            raise error from None


def _is_crash(refusal: Finding) -> bool:
    """Of ptoas or of a template. Any other refusal may be a limit of the backend."""
    has_raised = (
        "Python exception" in refusal.detail and "NoMatchingTemplate" not in refusal.message
    )
    return has_raised or "ptoas died" in refusal.detail


def _check_arch(kernel: Kernel, settings: Settings) -> None:
    arch, hint = kernel.source.arch, ""
    if arch not in sim.TARGETS:
        hint = f"the simulator has {' and '.join(sim.TARGETS)}"
    elif settings.arch not in (None, arch):
        hint = f"leave out --arch {settings.arch}, or change pto.target_arch in the file"
    if hint:
        message = f"@{kernel.source.entry} is for {arch}"
        finding = Finding(kind=Kind.UNSUPPORTED, message=message, hint=hint, source=kernel.place)
        raise CaseError(Status.UNSUPPORTED, finding)


def _built(kernel: Kernel, source: Source) -> LoweredProgram:
    try:
        program = SimulatedDevice(source.arch).build(source, None)
    except CaseError as error:
        raise CaseError(error.status, _in_the_file(error.finding, kernel)) from None
    assert isinstance(program, LoweredProgram)
    return program


def _in_the_file(finding: Finding, kernel: Kernel) -> Finding:
    place = kernel.place if finding.source == kernel.source.place else finding.source
    # A nested module is printed again for ptoas, so its lines are not those of the file.
    outermost = kernel.functions[0].parent
    is_nested = outermost is not None and outermost.parent is not None
    found = _PLACE.search(finding.message)
    if found and (found[1] == "-" or not is_nested):
        place = f"{kernel.file}:{found[2]}"
    hint = finding.hint or (_HINT if finding.kind == Kind.COMPILE_ERROR else "")
    return replace(finding, message=_PLACE.sub("", finding.message), hint=hint, source=place)
