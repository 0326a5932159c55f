"""One script as one case."""

import operator
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from harness.catalog.loading import finding_from
from harness.check.scripts import interpreter
from harness.check.scripts.capture import Capture
from harness.check.scripts.findings import ScriptFindings, ScriptStoppedError
from harness.check.scripts.launches import ScriptLaunches
from harness.check.scripts.levels import Levels
from harness.check.scripts.memory import GlobalMemory
from harness.check.scripts.places import Places
from harness.check.scripts.ptodsl_kernels import PtodslKernels
from harness.compiler.cache import digest_of
from harness.devices import pypto
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.context import WorkerContext
from harness.execute.task import Phase, Task
from harness.execute.verdict import not_run, result_of, status_of
from harness.reports.text import listed
from harness.results import Finding, Kind, Result, Status

_CHILD_PROCESS = Finding(
    kind=Kind.UNSUPPORTED,
    message="a child process of the script used the simulated NPU",
    hint="launch the kernels from the script's own process",
)


def check_script(
    context: WorkerContext,
    task: Task,
    spec: DeviceSpec,
    *,
    arguments: tuple[str, ...],
    folder: Path,
    arch: str | None,
) -> Result:
    """It leaves the worker unfit for any other case. `arch` is None if the user gave none."""
    try:
        import_module("harness.check.scripts.backend")
    except ImportError as error:  # an older torch cannot have a backend in Python
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"a script needs a recent torch, such as 2.13: {error}",
            hint=(
                "install pto-harness with its extra [torch]. "
                "If torch-npu needs an older torch, use a second virtual environment for check"
            ),
        )
        return result_of(task.case, Status.UNSUPPORTED, finding)
    os.chdir(folder)
    run = _ScriptRun(context, task, arch, spec.arch)
    return replace(run.result(arguments), params=run.params())


class _ScriptRun:
    def __init__(self, context: WorkerContext, task: Task, arch: str | None, usual: str) -> None:
        self._context, self._task = context, task
        self._arch, self._usual_arch = arch, usual
        self._script = context.root / task.case.file
        self._findings = ScriptFindings(Places(context.root, self._script))
        self._memory = GlobalMemory(self._findings)
        self._capture = Capture()
        self._launches = ScriptLaunches(self._memory, self._findings, self._capture)
        self._levels = Levels(context, self._findings, task.deadlines.run)
        self._assumed: set[str] = set()
        self._own_seconds = 0.0  # of the script, up to its last compile
        self._resumed = time.monotonic()

    def result(self, arguments: tuple[str, ...]) -> Result:
        self._prepare()
        self._resumed = time.monotonic()
        self._context.enter(Phase.RUN)
        failure = self._failure_of_script(arguments)
        self._levels.compare()
        self._context.enter(Phase.CHECK)
        found = self._findings.all()
        findings = [self._numbered(each) for each in found]
        if self._memory.used_by_child_process:
            findings.append(_CHILD_PROCESS)
        if failure is not None:
            findings.append(failure)
        if not findings:
            return self._without_findings()
        result = result_of(self._task.case, status_of(findings), *findings, **self._fields())
        if found and found[0].launch in self._levels.blames:
            return self._levels.blames[found[0].launch].applied(result)
        return result

    def params(self) -> dict[str, str]:
        """The architectures of the kernels that ran."""
        archs = sorted({target.name for target in self._launches.programs.values()})
        return {"arch": "+".join(archs)} if archs else {}

    def _without_findings(self) -> Result:
        case, has_stored = self._task.case, self._launches.has_stored
        if not has_stored:
            return not_run(case, "the script launched no kernel, so nothing was checked")
        idle = [kernel for kernel, stored in has_stored.items() if not stored]
        nothing = f"no launch of {listed(idle)} stored anything to a tensor" if idle else ""
        if not any(has_stored.values()):
            return not_run(case, f"{nothing}, so no result was checked")
        reason = "; ".join(filter(None, (nothing, self._levels.shortfall)))
        return result_of(case, Status.CLEAN, reason=reason, **self._fields())

    def _prepare(self) -> None:
        import torch

        from harness.check.scripts import torch_npu

        os.environ.setdefault("TILE_FWK_DEVICE_ID", "0")  # where PyPTO's scripts look for a card
        os.environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile has no compiler for this device
        torch_npu.install(self._memory, self._findings, self._capture, self._arch_to_tell)
        # A failure can then be repeated, even if the script sets no seed.
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        PtodslKernels(
            self._context, self._task, self._arch, self._launches, self._levels, self._compiling
        ).install()

    def _failure_of_script(self, arguments: tuple[str, ...]) -> Finding | None:
        from harness.check.scripts import pypto_kernels
        from harness.check.scripts.torch_npu import lacking

        case = self._task.case
        try:
            with pypto_kernels.caught(self._launches, self._findings, self._arch, self._compiling):
                code = interpreter.run(self._script, arguments)
        except ScriptStoppedError:
            return None
        except CaseError as error:
            return error.finding
        except BaseException as error:
            root, what = self._context.root, "the script failed"
            finding = finding_from(error, root, Kind.SCRIPT_FAILED, what, case.file)
            if missing := lacking(error):
                message = f"the simulated NPU lacks {missing}"
                return replace(finding, kind=Kind.UNSUPPORTED, message=message)
            return finding
        if code:
            message = f"the script exited with code {code}"
            return Finding(kind=Kind.SCRIPT_FAILED, message=message, source=case.file)
        return None

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        """A compile has its own deadline, and the script's starts anew after it."""
        own_seconds = self._own_seconds + time.monotonic() - self._resumed
        # Else a script that compiles the same kernel for ever would never time out.
        if own_seconds > self._task.deadlines.run * (len(self._launches.programs) + 1):
            yield
            return
        self._context.enter(Phase.COMPILE)
        try:
            yield
        finally:
            self._own_seconds, self._resumed = own_seconds, time.monotonic()
            self._context.enter(Phase.RUN)

    def _arch_to_tell(self) -> str:
        """For a script that asks which chip it has."""
        if self._arch:
            return self._arch
        arch = pypto.ARCH if "pypto" in sys.modules else self._usual_arch
        self._assumed.add(f"the script asked for its chip, and was told {arch}; --arch sets it")
        return arch

    def _numbered(self, finding: Finding) -> Finding:
        if not finding.launch or self._launches.count == 1:
            return replace(finding, launch=0)
        message = f"launch {finding.launch} of {self._launches.count}, {finding.message}"
        return replace(finding, message=message)

    def _fields(self) -> dict[str, Any]:
        launches = self._launches
        fields: dict[str, Any] = {"assumed": tuple(sorted(self._assumed))}
        if launches.programs:
            fields["program"] = digest_of(" ".join(launches.programs))
            levels = {target.level for target in launches.programs.values()}
            fields["level"] = "tile" if "tile" in levels else "micro"
        if launches.costs and len(launches.costs) == launches.count:
            fields["cost"] = reduce(operator.add, launches.costs)
        return fields
