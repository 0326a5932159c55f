"""Writes a launch as a project that needs nothing but pto-harness and ptoas."""

import dataclasses
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from harness.catalog import loading
from harness.catalog.arrays import Array, bits
from harness.catalog.launch import Argument, Launch, Operand, PtoFile
from harness.catalog.tolerance import Exact
from harness.compiler import source, toolchain
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute import signature
from harness.execute.attempt import CaseAttempt
from harness.execute.compiling import trace_kernel
from harness.execute.context import WorkerContext
from harness.execute.task import SIM_ONLY, Phase, StoredGolden, Task
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError
from harness.explain.reduction import Reduced
from harness.goldens import golden, placement
from harness.reports.terminal import failure_text
from harness.results import Result

_CASE_FILE = "cases/reproducer.py"
_CASE = '''\
"""See README.md."""

from pathlib import Path

import numpy as np

from harness import {names}
{kernel_import}

def array(name, dtype):
    with np.load(Path(__file__).with_name("reproducer.npz")) as stored:
        return stored[name].view(dtype)


@case{options}
def reproducer():
{body}
'''
_README = """\
# Reproducer

Made from `{id}`. It holds {description}.

The compiler was ptoas {version}, and the digest of the toolchain was {digest}.

| Kernel | Flags of ptoas |
|---|---|
{kernels}

Run it in this folder. Add `--toolchain DIR` for another compiler, or other templates.

```sh
pto-harness run --arch {arch} --device sim:1
```
"""


def write(folder: Path, run: CaseRun, reduced: Reduced) -> None:
    """`folder` is new. `complete_and_run` adds the golden."""
    context, case = run.context, run.task.case
    (folder / "cases").mkdir(parents=True)
    writer, generated, kernel_import = _CaseWriter(), reduced.launch.generated, ""
    if generated:
        (folder / "kernels").mkdir()
        (folder / "kernels/program.py").write_text(generated.source, encoding="utf-8")
        kernel_import = "from kernels.program import program\n"
    else:
        writer.names.add("PtoFile")
    kernels: dict[source.Source, str] = {}
    launches = []
    for launch in reduced.launch.sequence:
        traced = _source_of(run, launch)
        if traced not in kernels:
            kernels[traced] = _write_kernel(folder, traced, len(kernels))
        args = signature.bind(traced, launch.args, typed=launch.check is None)
        words = ["program" if generated else kernels[traced], *map(writer.argument, args)]
        if launch.grid > 1:
            words.append(f"grid={launch.grid}")
        launches.append(words)
    launches[-1] += writer.comparison(reduced)
    writer.add_return(launches)
    context.enter(Phase.CHECK)
    options = ""
    if case.timeout or SIM_ONLY in case.tags:
        options = f"(timeout={case.timeout}, tags={[t for t in case.tags if t == SIM_ONLY]})"
    text = _CASE.format(
        names=writer.imports(), kernel_import=kernel_import, options=options, body=writer.body()
    )
    (folder / _CASE_FILE).write_text(text, encoding="utf-8")
    np.savez_compressed(folder / "cases/reproducer.npz", **writer.arrays)
    rows = [
        f"| `{_kernel_file(number)}` | `{shlex.join(_all_flags(each))}` |"
        for number, each in enumerate(kernels)
    ]
    readme = _README.format(
        id=case.id,
        description=reduced.description,
        version=toolchain.version(),
        digest=toolchain.digest()[:12],
        kernels="\n".join(rows),
        arch=run.device.arch,
    )
    (folder / "README.md").write_text(readme, encoding="utf-8")


def complete_and_run(context: WorkerContext, like: Task, device: DeviceSpec) -> Result:
    """In a worker of the new project. Its README gets the result."""
    [case] = loading.cases_in(context.root, _CASE_FILE).values()
    launch = context.launch(case.info, device.arch)
    if launch.reference is not None:
        stored = golden.to_store(context.reference(case.info, launch), ())
        placement.put_computed(context.root, stored, device.arch, shared=True, dry_run=False)
    task = replace(like, case=case.info, oracle=StoredGolden())
    result = CaseAttempt(context, task, device).run()
    shown = failure_text(result).replace(f"{context.root}/", "")
    with (context.root / "README.md").open("a", encoding="utf-8") as readme:
        readme.write(f"\nOn the simulator it gave:\n\n````text\n{shown}\n````\n")
    return result


def _source_of(run: CaseRun, launch: Launch) -> source.Source:
    if not (isinstance(launch.kernel, PtoFile) or source.is_ptodsl_kernel(launch.kernel)):
        raise CannotShowError("--reduce needs a PTODSL kernel or a .pto file")
    run.context.enter(Phase.COMPILE)
    try:
        return trace_kernel(run.context, run.task.case, launch.kernel, run.device.arch)
    except CaseError as error:
        raise CannotShowError(f"there is no IR to write: {error}") from None


def _kernel_file(number: int) -> str:
    return f"kernel{number + 1}.pto" if number else "kernel.pto"


def _all_flags(traced: source.Source) -> list[str]:
    return [*traced.flags, f"--pto-backend={traced.backend}"]


def _write_kernel(folder: Path, traced: source.Source, number: int) -> str:
    """Gives the `PtoFile` that compiles it as before: by its mode if that is enough."""
    name = _kernel_file(number)
    # An entry that was cut out of a larger file has the lines of that file.
    text = re.sub(r' loc\("-":\d+:\d+\)', "", traced.text)
    (folder / name).write_text(text, encoding="utf-8")
    for mode in (None, "auto", "explicit"):
        read = source.read(folder / name, traced.entry, mode, traced.arch)
        if _all_flags(read) == _all_flags(traced):
            return f"PtoFile({name!r}, {traced.entry!r}, mode={mode!r})"
    return f"PtoFile({name!r}, {traced.entry!r}, flags={_all_flags(traced)})"


@dataclasses.dataclass
class _CaseWriter:
    """Users' names stand only in strings, never as identifiers."""

    lines: list[str] = dataclasses.field(default_factory=list)
    arrays: dict[str, Any] = dataclasses.field(default_factory=dict)
    names: set[str] = dataclasses.field(default_factory=lambda: {"Launch", "case"})
    variables: dict[Operand, str] = dataclasses.field(default_factory=dict)

    def imports(self) -> str:
        return ", ".join(sorted(self.names))

    def body(self) -> str:
        return "\n".join(f"    {line}" for line in self.lines)

    def argument(self, arg: Argument) -> str:
        if not isinstance(arg, Operand):
            return repr(arg) if isinstance(arg, int) or np.isfinite(arg) else f"float('{arg}')"
        if arg not in self.variables:
            variable = self.variables[arg] = f"buffer{len(self.variables)}"
            self.lines.append(f"{variable} = {self._operand(arg, variable)}")
        return self.variables[arg]

    def comparison(self, reduced: Reduced) -> Iterator[str]:
        if not reduced.expected:
            return
        self.lines.append("expected = {")
        for number, (name, data) in enumerate(reduced.expected.items()):
            self.lines.append(f"    {name!r}: {self._array(f'expected{number}', data)},")
        self.lines.append("}")
        yield "reference=lambda: expected"
        given = reduced.launch.tolerances.items()
        if loose := {name: each for name, each in given if not isinstance(each, Exact)}:
            self.names.update(type(each).__name__ for each in loose.values())
            yield f"tolerance={loose}"

    def add_return(self, launches: list[list[str]]) -> None:
        calls = []
        for words in launches:
            calls += ["Launch(", *(f"    {word}," for word in words), "),"]
        self.lines += ["return [", *(f"    {line}" for line in calls), "]"]

    def _operand(self, operand: Operand, variable: str) -> str:
        if operand.role == "in":
            return self._array(variable, operand.data)
        kind = {"out": "Out", "inout": "InOut", "scratch": "Scratch"}[operand.role]
        self.names.add(kind)
        words = [repr(operand.name), str(operand.data.shape), repr(operand.data.dtype.name)]
        if operand.has_contents:
            words[1:] = [self._array(variable, operand.data)]
        if operand.where is not None:
            words.append(f"where={self._array(f'{variable}_where', operand.where)}")
        return f"{kind}({', '.join(words)})"

    def _array(self, key: str, data: Array) -> str:
        self.arrays[key] = bits(data)  # NumPy cannot store bfloat16 and fp8
        return f"array({key!r}, {data.dtype.name!r})"
