"""Reads a .pto file as it came: its architecture, its entries and their parameters."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from ptoas.mlir import ir

from harness.check.kernels import view_parameters
from harness.check.settings import Settings
from harness.compiler import source
from harness.compiler.locations import line_of
from harness.compiler.source import Parameter, PtoModule, Source
from harness.errors import CaseError
from harness.results import ARCHS, DEFAULT_ARCH, Finding, Kind, Status
from harness.sim.dataflow import Dataflow
from harness.sim.ir import Op, Value
from harness.sim.program import mixed_kernels, reading
from harness.sim.types import ENCODED, FLOATS, Type
from harness.sim.unsupported import UnsupportedError

# A test of ptoas has its command line in a comment.
_ARCH_OF_TEST = re.compile(r"^\s*//\s*RUN:.*--pto-arch[= ]+(\w+)", re.MULTILINE)
_BACKEND_OF_TEST = re.compile(r"^\s*//\s*RUN:.*--pto-backend[= ]+(vpto|emitc)", re.MULTILINE)
# MLIR keeps no names of values, so they come from the text.
_PARAMETER_NAME = re.compile(r"//.*|%([\w$.-]+)\s*:")


@dataclass(frozen=True)
class Kernel:
    file: str  # from the root
    line: int
    source: Source  # its parameters have their names in the file
    functions: tuple[Op, ...]  # one for each kind of core
    assumed: tuple[str, ...]  # about how it is compiled
    saved_text: str  # for an ordinary case
    is_backend_chosen: bool  # by the user, or by a RUN line

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.source.parameters]

    @property
    def types(self) -> dict[str, Type]:
        return {name: value.type for value, name in self.arguments.items()}

    @cached_property
    def arguments(self) -> dict[Value, str]:
        """Of all its functions, with their names."""
        lists = (function.regions[0][0].arguments for function in self.functions)
        return {value: name for each in lists for value, name in zip(each, self.names, strict=True)}

    @cached_property
    def dataflows(self) -> list[Dataflow]:
        return [Dataflow(function) for function in self.functions]

    @cached_property
    def ops(self) -> list[Op]:
        """Also those of the functions that it calls."""
        return list(dict.fromkeys(op for dataflow in self.dataflows for op in dataflow.ops))

    def uses(self, *words: str) -> bool:
        """Whether the name of one of its ops has one of these words."""
        return any(word in name for name in {op.name for op in self.ops} for word in words)


class PtoText:
    """Raises `CaseError` if the text is no module."""

    def __init__(self, text: str, file: str, arch: str | None) -> None:
        self._file = file
        self._lines = text.split("\n")
        self._assumed: list[str] = []
        self._backend_of_test = next(iter(_BACKEND_OF_TEST.findall(text)), None)
        self.module = self._parsed(text, arch)
        if not self.module.entries:
            message = f"{file} defines no function, so there is nothing to check"
            raise CaseError(Status.NOT_RUN, Finding(kind=Kind.NOT_RUN, message=message))

    def line(self, entry: str) -> int:
        return line_of(self.module.functions_of(entry)[0])

    def parameters(self, entry: str) -> tuple[Parameter, ...]:
        """As a launch gives them."""
        function = self.module.functions_of(entry)[0]
        names = self._names(function)
        return view_parameters.as_launched(function, source.parameters_of(function, names))

    def kernel(self, entry: str, root: Path, settings: Settings) -> Kernel:
        """Raises `CaseError` if no launch can give its parameters."""
        read = self.module.source(entry, None, str(root / self._file))
        read, saved_text = replace(read, parameters=self.parameters(entry)), self.module.text
        module = source.parse(read.text, read.arch)
        if view_parameters.replace_with_pointers(module, entry):
            read = replace(read, text=source.printed(module, read.arch))
            saved_text = str(module)
        if settings.flags is not None:
            read = source.with_flags(read, settings.flags)
        backend = settings.backend or (self._backend_of_test if settings.flags is None else None)
        if backend and "pto.backend" not in read.text:
            read = replace(read, backend=backend)
        program = reading.read(module.operation, names=True)
        kernel = Kernel(
            file=self._file,
            line=self.line(entry),
            source=read,
            functions=mixed_kernels.entries(program, entry, of_tile_ops=False),
            assumed=tuple(self._assumed),
            saved_text=saved_text,
            is_backend_chosen=bool(backend) or settings.flags is not None,
        )
        _check_parameters(kernel)
        _check_calls(kernel)
        return kernel

    def _parsed(self, text: str, wanted: str | None) -> PtoModule:
        of_test = _ARCH_OF_TEST.search(text)
        stated = source.named_arch(text) or wanted
        archs = [stated] if stated else sorted(ARCHS, key=lambda arch: arch != DEFAULT_ARCH)
        if of_test and not stated:
            archs = [source.canonical_arch(of_test[1])]
        errors = []
        for arch in archs:
            try:
                module = PtoModule(text, arch)
            except ir.MLIRError as error:
                errors.append(error)
                continue
            if not stated:
                why = "its RUN line says so" if of_test else "the file names none"
                self._assumed.append(f"architecture {arch}, as {why} (--arch)")
            return module
        raise CaseError(Status.COMPILE_ERROR, self._syntax_error(errors[0], archs[0], bool(stated)))

    def _syntax_error(self, error: ir.MLIRError, arch: str, is_stated: bool) -> Finding:
        first = error.error_diagnostics[0]
        line = line_of(first)
        hint = "if the file is for another version of ptoas, pass that with --toolchain DIR"
        if not is_stated:
            hint += f". It was read for {arch}; --arch changes that"
        return Finding(
            kind=Kind.COMPILE_ERROR,
            message=f"ptoas cannot read line {line} of {self._file}: {first.message[:400]}",
            hint=hint,
            detail="".join(self._lines[line - 1 : line]).strip()[:1000],
            source=f"{self._file}:{line}",
        )

    def _names(self, function: ir.Operation) -> list[str]:
        """Empty if the function's location is not its place in the text."""
        count, start = len(function.regions[0].blocks[0].arguments), line_of(function) - 1
        with suppress(IndexError):
            _, found, rest = self._lines[start].partition(f"@{source.symbol(function)}(")
            names = list(_names_in([rest, *self._lines[start + 1 : start + 4 * count + 1]]))
            if found and len(set(names[:count])) == count:
                return names[:count]
        return []


def _names_in(lines: list[str]) -> Iterator[str]:
    return (name for line in lines for name in _PARAMETER_NAME.findall(line) if name)


_parsed_text = lru_cache(maxsize=4)(PtoText)


def pto_text(root: Path, file: str, arch: str | None) -> PtoText:
    """Raises `CaseError`."""
    try:
        text = (root / file).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        message = f"cannot read {file} as UTF-8 text: {error}"
        finding = Finding(kind=Kind.BAD_CASE, message=message, source=file)
        raise CaseError(Status.FAILED, finding) from None
    return _parsed_text(text, file, arch)


def _check_calls(kernel: Kernel) -> None:
    try:
        _ = kernel.ops
    except UnsupportedError as error:
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"@{kernel.source.entry} has a call {error}",
            hint="put that function in the file",
            source=kernel.place,
        )
        raise CaseError(Status.UNSUPPORTED, finding) from None


def _check_parameters(kernel: Kernel) -> None:
    counts = {len(function.regions[0][0].arguments) for function in kernel.functions}
    problem = ""
    if counts != {len(kernel.names)}:
        problem = "its cube and vector functions take different parameters"
    for name, held in kernel.types.items() if not problem else ():
        has_elements = held.is_integer or held.element in FLOATS or held.element in ENCODED
        in_gm = held.kind == "ptr" and held.space == "gm" and has_elements
        if not (in_gm or held.kind in ("int", "float")):
            problem = f"%{name} is a {held.text}, but a launch gives only numbers and buffers in GM"
    if problem:
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"@{kernel.source.entry} cannot be launched: {problem}",
            hint=f"name a function that calls it: {kernel.file}::ENTRY. -k leaves entries out",
            source=kernel.place,
        )
        raise CaseError(Status.UNSUPPORTED, finding)
