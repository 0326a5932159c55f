"""Lower a kernel through ptoas, by way of a content-addressed cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ptoas.mlir import ir

from harness.compiler import internals, units
from harness.compiler.cache import cache_key, cached, digest_of
from harness.compiler.process import Ptoas, RejectedError
from harness.compiler.rejections import rejection
from harness.compiler.source import Source, parse

TILE_OPS = "tile ops"  # with their addresses, and with the sync between them
LLVM_IR = "llvm"  # only to learn whether a build for a card would get that far
_ptoas = Ptoas()
_ptoas_for_flags = Ptoas()  # it ends after each kernel, and the other stays warm


@dataclass(frozen=True)
class Lowered:
    text: str
    entry: str
    form: str = "vpto"

    @property
    def digest(self) -> str:
        return digest_of(self.text)


def lower(source: Source, form: str = "vpto") -> Lowered:
    """Raises `CaseError` if ptoas refuses.

    The form "vpto" is micro-ops, "emitc" is C++, and `TILE_OPS` is what both are made from.
    """
    text = cached(cache_key(source, form), lambda: compile_with(_ptoas_for(source), source, form))
    return Lowered(text, source.entry, form)


def tile_ops_of_a_build(source: Source, form: str) -> tuple[Lowered, str]:
    """ptoas must also accept the kernel in `form`. The digest is of both its outputs.

    They share an entry of the cache, as to store one takes half as long as a small compile.
    """

    def make() -> str:
        built = compile_with(_ptoas_for(source), source, form)
        text = compile_with(_ptoas_for(source), source, TILE_OPS)
        return f"{digest_of(text + built)}\n{text}"

    digest, _, text = cached(cache_key(source, TILE_OPS, form), make).partition("\n")
    return Lowered(text, source.entry, TILE_OPS), digest


def _ptoas_for(source: Source) -> Ptoas:
    return _ptoas_for_flags if source.extra_flags else _ptoas


def compile_with(ptoas: Ptoas, source: Source, form: str) -> str:
    try:
        parts = compile_units(ptoas, source, source.text, form)
    except RejectedError as error:
        raise rejection(source, str(error), error.given) from None
    return "".join(parts) if form in ("emitc", LLVM_IR) else units.join(parts)


def compile_units(
    ptoas: Ptoas, source: Source, text: str, form: str, *, locations: bool = False
) -> list[str]:
    """`text` stands for that of `source`. With `locations`, ptoas must know how to print them."""
    parts = []
    try:
        for unit in units.with_backends(text, source.arch, locations=locations):
            # An emitc kernel may call a unit of micro-ops, which has no C++ form.
            micro = unit.backend == "vpto"
            if form == "emitc" and micro:
                continue
            if form == "vpto" or (micro and source.backend != "vpto"):
                flags = ["--pto-backend=vpto", "--emit-vpto"]
            elif form == LLVM_IR:
                flags = ["--pto-backend=vpto", "--emit-vpto-llvm-ir"]
            elif form == TILE_OPS:
                flags = [f"--pto-backend={source.backend}", "--emit-pto-ir"]
                if source.backend == "vpto":  # ptoas lowers a unit with no tile op anyway
                    flags.append("--emit-vpto")
            else:
                flags = [f"--pto-backend={form}"]
            if locations:
                flags.append("--mlir-print-debuginfo")
            part = ptoas.run(unit.text, [*source.flags, *flags])
            if "--emit-pto-ir" in flags and not _parses(part, source.arch):
                part = _in_generic_form(ptoas if locations else None, unit.text, source, flags)
            parts.append(part)
    finally:
        if source.extra_flags:
            ptoas.stop()  # LLVM's options are global: they must not reach the next kernel
    return parts


def _parses(text: str, arch: str) -> bool:
    try:
        parse(text, arch)
    except ir.MLIRError:
        return False
    return True


def _in_generic_form(ptoas: Ptoas | None, text: str, source: Source, flags: list[str]) -> str:
    """ptoas prints some tile ops, such as a tmov with a scale, in a way that it cannot read.

    MLIR's generic form has no such fault, but it is hard for people to read.
    """
    ptoas = ptoas or Ptoas(with_printer_options)
    try:
        return ptoas.run(text, [*source.flags, *flags, "--mlir-print-op-generic"])
    finally:
        ptoas.stop()  # the option would stay on


@contextmanager
def with_printer_options() -> Iterator[None]:
    """ptoas has MLIR's --mlir-print-* options in its library, but does not register them."""
    internals.register_printer_options()
    yield
