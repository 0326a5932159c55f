"""Compile the PyPTO kernels that would otherwise compile only when their case is launched."""

from harness.catalog.case import SkipError
from harness.catalog.listing import CaseInfo
from harness.devices import pypto
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.compiling import CompiledLaunch, compile_pypto, python_kernel
from harness.execute.context import WorkerContext
from harness.execute.launching import guard_all
from harness.execute.task import Phase
from harness.execute.verdict import result_of, settle
from harness.goldens.digests import joint_digest
from harness.results import Result, Status


def rehearse(
    context: WorkerContext, case: CaseInfo, compiled: CompiledLaunch, spec: DeviceSpec
) -> str | Result:
    """Gives a digest of all that has compiled, or the result of a case that ends here."""
    digests = []
    try:
        for each in compiled.sequence:
            if each.program.digest:
                digests.append(each.program.digest)
            elif pypto.is_installed():
                digests += _compile_ahead(context, case, each, spec)
    except SkipError as skipped:
        return result_of(case, Status.SKIPPED, reason=str(skipped))
    except CaseError as error:
        return settle(case, error.status, error.finding)
    return joint_digest(digests) if digests else ""


def _compile_ahead(
    context: WorkerContext, case: CaseInfo, compiled: CompiledLaunch, spec: DeviceSpec
) -> list[str]:
    kernel = python_kernel(context, case, compiled.launch)
    if pypto.is_kernel(kernel):
        # A card compiles it again. But an error in the kernel is found before a card is held.
        if spec.arch != pypto.ARCH:
            return []
        return [compile_pypto(context, case, compiled.launch).digest]
    if not spec.simulated:  # a function for a card may do anything on the CPU
        return []
    from harness.devices.tensors import Tensors

    digests, errors = [], []

    def compile(call: pypto.Call) -> None:
        try:
            digests.append(call.compile().digest)
        except CaseError as error:
            errors.append(error)

    args = Tensors(guard_all(compiled.launch, compiled.args, {}), "cpu").args
    context.enter(Phase.COMPILE)
    try:
        with pypto.catching(compile):
            kernel(*args)
    except CaseError as error:
        errors.append(error)
    except Exception:  # no kernel has run, so its data are wrong, and it may well fail
        pass
    if errors:
        raise errors[0]
    return digests
