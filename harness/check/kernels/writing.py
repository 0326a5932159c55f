"""Writes a checked kernel out as an ordinary case. No file is overwritten."""

import json
import keyword
import os
import re
import shlex
from collections.abc import Mapping
from itertools import count
from math import prod
from pathlib import Path

from msgspec.structs import replace

from harness.check.kernels.buffers import BufferPlan
from harness.check.kernels.contents import FromFile
from harness.check.kernels.plan import Plan
from harness.reports.text import one_line
from harness.results import Finding, Kind, Result, Status

_NAMES = ("InOut", "Launch", "Out", "PtoFile", "Scratch", "case", "read_array", "seeded")
_TAKEN = {*_NAMES, "np", "float", "kernel"}
_CASE = '''\
"""Written by `pto-harness check`. Add a reference, and run `pto-harness goldens update`.

Its kernel is for {arch}, so pass `--arch {arch}`.
"""

{imports}


@case
def {name}():
{body}
    return Launch(
{arguments}
        # reference=lambda: {reference},
    )
'''


def write_case(result: Result, plan: Plan, stored: Mapping[str, int]) -> Result:
    """The result's output says where the case is, or a finding why there is none."""
    assert plan.settings.write_case is not None
    if not any(each.role in ("out", "inout") for each in plan.buffers):
        return replace(result, output="No case was written, as the kernel has no output.")
    try:
        file = _write(plan, plan.settings.write_case, stored)
    except OSError as error:
        finding = Finding(kind=Kind.BAD_CASE, message=f"--write-case: {error}")
        status = Status.FAILED if result.status.acceptable else result.status
        return replace(result, status=status, findings=(*result.findings, finding))
    shown = shlex.quote(os.path.relpath(file, plan.settings.folder))
    words = f"{shown} --arch {plan.program.source.arch}"
    if result.findings:  # what a faulty kernel gives is no golden
        step = f"Add a reference to it, and run: pto-harness run {words} --live"
    else:
        step = f"Add a reference to it, or run: pto-harness goldens record {words}"
    return replace(result, output=f"Wrote {shown}. {step}")


def _write(plan: Plan, folder: Path, stored: Mapping[str, int]) -> Path:
    def saved(name: str, suffix: str, data: bytes) -> str:
        return _create(folder / "kernels", name, suffix, data).relative_to(folder).as_posix()

    kernel, source = plan.kernel, plan.program.source
    stem, name = _identifier(Path(kernel.file).stem), _identifier(source.entry)
    path = saved(stem, ".pto", kernel.saved_text.encode())
    options = f", entry={_literal(source.entry)}"
    if kernel.is_backend_chosen or plan.vpto_error:
        flags = [*source.flags, f"--pto-backend={source.backend}"]
        options += f", flags={_literal(flags)}"
    body = [f"kernel = PtoFile({_literal(path)}{options})"]
    arguments = {key: _number(key, value) for key, value in plan.choice.scalars.items()}
    variables = set(_TAKEN)
    for buffer in plan.buffers:
        # An `Out` must be written whole.
        is_whole = buffer.role == "out" and stored.get(buffer.name) == prod(buffer.shape)
        if is_whole or buffer.role == "scratch":
            kind = "Out" if is_whole else "Scratch"
            arguments[buffer.name] = f'{kind}("{buffer.name}", {buffer.shape}, "{buffer.dtype}"),'
            continue
        variable = _identifier(buffer.name)
        while variable in variables:
            variable += "_"
        variables.add(variable)
        if isinstance(buffer.contents, FromFile):
            data = saved(f"{stem}_{variable}", ".bin", buffer.contents.data.tobytes())
            body.append(f'{variable} = read_array("{data}", "{buffer.dtype}", {buffer.shape})')
        else:
            body.append(f"{variable} = {buffer.contents.code(buffer.shape, buffer.dtype)}")
        arguments[buffer.name] = _buffer(buffer, variable)
    lines = ["kernel,", *(arguments[key] for key in kernel.names), f"grid={plan.choice.grid},"]
    text = _case_text(name, body, lines, plan)
    file = stem if name == stem else f"{stem}_{name}"
    return _create(folder / "cases", file, ".py", text.encode())


def _case_text(name: str, body: list[str], arguments: list[str], plan: Plan) -> str:
    called = {"Launch", "case", *re.findall(r"([\w.]+)\(", "\n".join([*body, *arguments]))}
    imports = "from harness import " + ", ".join(name for name in _NAMES if name in called)
    if "np.resize" in called:
        imports = f"import numpy as np\n\n{imports}"
    outputs = [each.name for each in plan.buffers if each.role in ("out", "inout")]
    return _CASE.format(
        arch=plan.program.source.arch,
        imports=imports,
        name=f"{name}_" if name in _TAKEN else name,
        body="\n".join(f"    {line}" for line in body),
        arguments="\n".join(f"        {line}" for line in arguments),
        reference="{" + ", ".join(f'"{each}": ...' for each in outputs) + "}",
    )


def _buffer(buffer: BufferPlan, variable: str) -> str:
    if buffer.role == "in":
        return f"{variable},"
    return f'InOut("{buffer.name}", {variable}),'


def _literal(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _number(name: str, value: float) -> str:
    text = f'float("{value}")' if str(value).lstrip("-").isalpha() else str(value)  # inf and nan
    return f"{text},  # {one_line(name)}"


def _identifier(text: str) -> str:
    """It does not begin with `_`, which would hide a case file."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:100]
    if not name[:1].isalpha() or keyword.iskeyword(name):
        return f"kernel_{name}"
    return name


def _create(folder: Path, name: str, suffix: str, data: bytes) -> Path:
    """Under the first name that is free, or that holds the same already."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}{suffix}"
    for number in count(2):
        try:
            with path.open("xb") as file:
                file.write(data)
            break
        except FileExistsError:
            if path.is_file() and path.read_bytes() == data:
                break
        path = folder / f"{name}_{number}{suffix}"
    return path
