"""Case folders: golden.py writes files, main.cpp launches kernel.pto, compare.py judges."""

import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.case import Case, broken
from harness.catalog.launch import CheckResult, InOut, Launch, Operand, Out, PtoFile, Results
from harness.catalog.listing import CaseInfo
from harness.catalog.suites import host
from harness.catalog.suites.scripts import captured, run_script, scratch
from harness.errors import CaseError
from harness.results import Finding, Kind, Status


def case(kernel: Path, file: str) -> Case:
    info = CaseInfo(file=file, name=kernel.parent.name, suite=True)
    if not kernel.is_file():
        others = ", ".join(sorted(p.name for p in kernel.parent.glob("*.[pP][tT][oO]*")))
        message = f"the case folder {kernel.parent.name} has no {kernel.name} that can be read"
        hint = f"it has {others}" if others else ""
        problem = Finding(kind=Kind.BAD_CASE, message=message, hint=hint, source=file)
        return broken(replace(info, problem=problem))
    return Case(info, partial(_first_launch, kernel, info))


def _first_launch(kernel: Path, info: CaseInfo, arch: str) -> Launch:
    for name in ("golden.py", "compare.py"):
        if not kernel.with_name(name).is_file():
            raise FileNotFoundError(f"the folder has no {name}")
    with scratch(info.id, {}) as folder:
        if code := run_script(kernel.with_name("golden.py")):
            raise RuntimeError(f"golden.py ended with exit code {code}")
        made = filter(Path.is_file, folder.rglob("*"))
        files = {str(path.relative_to(folder)): path.read_bytes() for path in made}
    step = _Folder(kernel, info, files).advance([])
    if isinstance(step, CheckResult):
        raise RuntimeError(f"main.cpp ends before it launches a kernel: {step.failure}")
    return step


class _Folder:
    def __init__(self, kernel: Path, info: CaseInfo, files: dict[str, bytes]) -> None:
        self._kernel, self._info, self._files = kernel, info, files

    def advance(self, results: Results) -> Launch | CheckResult:
        """Run main.cpp from its start, with the launches so far answered by `results`."""
        try:
            step = host.run(self._kernel.parent, self._files, results)
        except host.UnreadableError as error:
            finding = Finding(
                kind=Kind.UNSUPPORTED,
                message=f"the launch cannot be read: {error}",
                hint="docs/existing-suites.md lists the C++ that is understood",
                source=str(Path(self._info.file).parent / (error.place or "main.cpp")),
            )
            raise CaseError(Status.UNSUPPORTED, finding) from None
        if isinstance(step, host.Call):
            kernel = PtoFile(self._kernel, step.kernel, flags=self._flags())
            operands = {a: _operand(a) for a in step.args if isinstance(a, host.Allocation)}
            args = [operands[a] if isinstance(a, host.Allocation) else a for a in step.args]
            return Launch(kernel, *args, grid=step.grid, check=self.advance)
        if step.code or not results:
            failure = f"main.cpp returns {step.code}\n{step.output}".strip()
            return CheckResult(failure, "", step.read)
        return self._compare(step)

    def _compare(self, ending: host.Ending) -> CheckResult:
        with scratch(self._info.id, ending.files), captured() as printed:
            os.environ["COMPARE_STRICT"] = "1"  # as upstream's runner does; else some only warn
            try:
                code = run_script(self._kernel.with_name("compare.py"))
            except AssertionError as error:
                print(str(error).strip())
                code = 1
        failure = f"compare.py exits with {code}\n{printed.getvalue()}".strip() if code else None
        return CheckResult(failure, "" if code else printed.getvalue(), ending.read)

    def _flags(self) -> tuple[str, ...]:
        """As upstream's runner chooses them."""
        own = self._kernel.with_name("ptoas.flags")
        if own.is_file():
            return tuple(own.read_text(encoding="utf-8-sig").partition("\n")[0].split())
        return tuple((os.environ.get("PTOAS_FLAGS") or "--pto-arch a5 --pto-backend=vpto").split())


def _operand(block: host.Allocation) -> Operand:
    if block.filled:
        return InOut(block.name, block.data)
    return Out(block.name, len(block.data), "uint8")
