"""From a kernel to the IR and flags that a hardware build hands to ptoas."""

import re
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.compiler import internals
from harness.compiler.extraction import Symbols

ENTRY_MARKS = ("pto.entry", "pto.kernel", "pto.aicore", "hacc.entry")
_ALLOCATIONS = ("pto.alloc_tile", "pto.alloc_multi_tile")
# What orders the pipes of one core. Sync between cores is never inserted, so it does not count.
PIPE_SYNC = (
    "pto.set_flag",
    "pto.wait_flag",
    "pto.record_event",
    "pto.wait_event",
    "pto.get_buf",
    "pto.rls_buf",
    "pto.barrier",
    "pto.tsync",
)
# a2 and a3 have the same cores. PyPTO writes "a2a3", which --pto-arch does not take.
_ARCH_ALIASES = {"a2": "a3", "a2a3": "a3"}
# The architecture steers the parser, so ptoas too looks for it in the text.
_NAMED_ARCH = re.compile(r'^[^/\n]*pto\.target_arch"?\s*=\s*"(\w+)"', re.MULTILINE)
_PAIR_SUFFIX = re.compile(r"_ai[cv]$")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    type: str  # of the scalar, or of the pointer's elements: "f32", "ui8", "index"
    pointer: bool


@dataclass(frozen=True, kw_only=True)
class Source:
    text: str
    entry: str
    arch: str
    backend: str  # "vpto" or "emitc"
    explicit: bool  # the kernel places its own tiles
    insert_sync: bool
    extra_flags: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...]
    place: str  # where the kernel is written
    traced: Any = field(default=None, compare=False, repr=False)  # None for a `.pto` file

    @property
    def flags(self) -> tuple[str, ...]:
        """As ptodsl/_runtime/native_build.py chooses them."""
        return (
            f"--pto-arch={self.arch}",
            *(["--pto-level=level3"] if self.explicit else []),
            *(["--enable-insert-sync"] if self.insert_sync else []),
            *self.extra_flags,
        )


def is_ptodsl_kernel(kernel: object) -> bool:
    return isinstance(kernel, (internals.kernel_class.value, internals.compiled_kernel_class.value))


def specialised(kernel: Any) -> Any:
    """The traced form of a `@pto.jit` kernel, which PTODSL keeps with the kernel."""
    return kernel.compile() if isinstance(kernel, internals.kernel_class.value) else kernel


def trace(kernel: Any) -> Source:
    return _described(specialised(kernel))


@lru_cache(maxsize=64)  # printing the IR again would be a quarter of a small case's time
def _described(compiled: Any) -> Source:
    spec = internals.module_spec(compiled)
    explicit = spec.mode == "explicit"
    names = [parameter.name for parameter in compiled.kernel_signature.positional_parameters]
    return Source(
        text=compiled.mlir_text(),
        entry=spec.function_name,
        arch=spec.target_arch,
        backend=spec.backend,
        explicit=explicit,
        insert_sync=not explicit if spec.insert_sync is None else spec.insert_sync,
        extra_flags=tuple(spec.ptoas_flags),
        parameters=parameters_of(_entry(compiled.mlir_module(), spec.function_name), names),
        place=f"{spec.source_file}:{spec.source_line}",
        traced=compiled,
    )


def read(path: Path, entry: str | None, mode: str | None, arch: str) -> Source:
    """A `.pto` file. `arch` holds where the file names none."""
    return pto_module(path.read_text(encoding="utf-8-sig"), arch).source(entry, mode, str(path))


class PtoModule:
    """The text of a `.pto` file, parsed once for all its entries."""

    def __init__(self, text: str, arch: str) -> None:
        self.text = text
        self.arch = named_arch(text) or arch
        self._module = parse(text, self.arch)
        self._symbols = Symbols(self._module, has_peers="peer_func" in text)

    @cached_property
    def entries(self) -> list[str]:
        """A pair `NAME_aic` and `NAME_aiv` is one entry, `NAME`."""
        names = dict.fromkeys(map(symbol, _entries(self._module)))
        stems = {name: _PAIR_SUFFIX.sub("", name) for name in names}
        found = (stem if self._is_pair(stem) else name for name, stem in stems.items())
        return list(dict.fromkeys(found))

    def functions_of(self, entry: str) -> list[Any]:
        """One for each kind of core, and none if there is no such entry."""
        names = [f"{entry}_aic", f"{entry}_aiv"] if self._is_pair(entry) else [entry]
        named = (op for name in names for op in self._symbols.by_name.get(name, ()))
        return list(filter(_has_body, named))

    def source(self, entry: str | None, mode: str | None, place: str) -> Source:
        text, module = self.text, self._module
        if entry is not None and len(self.entries) > 1 and (own := self.functions_of(entry)):
            module = self._symbols.module_of(map(symbol, own))
            text = printed(module, self.arch)
        pair = mixed_pair(module, entry)
        function = pair.cube if pair else _entry(module, entry)
        arch = canonical_arch(_inherited(function, "pto.target_arch", self.arch))
        # For a3, VPTO lowers only a few ops.
        usual_backend = "vpto" if arch == "a5" else "emitc"
        explicit, insert_sync = mode == "explicit", mode == "auto"
        if mode is None:
            explicit, insert_sync = self._mode
        return Source(
            text=text,
            entry=pair.name if pair else symbol(function),
            arch=arch,
            backend=_inherited(function, "pto.backend", usual_backend),
            explicit=explicit,
            insert_sync=insert_sync,
            parameters=parameters_of(function, []),
            place=place,
        )

    @cached_property
    def _mode(self) -> tuple[bool, bool]:
        """Of the whole file, as a build has one command line for it."""
        return _inferred_mode(self._module)

    def _is_pair(self, name: str) -> bool:
        known = self._symbols.by_name
        return name not in known and f"{name}_aic" in known and f"{name}_aiv" in known


pto_module = lru_cache(maxsize=4)(PtoModule)


def printed(module: Any, arch: str) -> str:
    """Each op keeps the line that it had in its file."""
    options = {"enable_debug_info": True, "use_local_scope": True}
    text: str = module.operation.get_asm(**options)
    try:
        parse(text, arch)
    except ir.MLIRError:  # ptoas prints some ops in a way that it cannot read
        text = module.operation.get_asm(**options, print_generic_op_form=True)
    return text


def named_arch(text: str) -> str | None:
    named = _NAMED_ARCH.search(text)
    return canonical_arch(named[1]) if named else None


def canonical_arch(name: str) -> str:
    return _ARCH_ALIASES.get(name.lower(), name.lower())


def _inferred_mode(module: Any) -> tuple[bool, bool]:
    """Whether the file places its own tiles, and whether it leaves the sync to ptoas."""
    ops = walk(module.operation)
    tiles = [op for op in ops if op.name in _ALLOCATIONS]
    if any(tile.opview.addr is None for tile in tiles):
        return False, True
    # Inserted sync would hide a mistake in the file's own.
    has_sync = any(op.name.startswith(PIPE_SYNC) for op in ops)
    return True, bool(tiles) and not has_sync


def with_flags(source: Source, flags: Sequence[str]) -> Source:
    """For a file that comes with the whole of its ptoas command line."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--pto-arch", default=source.arch)
    parser.add_argument("--pto-backend", default=source.backend)
    known, others = parser.parse_known_args(flags)
    return replace(
        source,
        arch=known.pto_arch,
        backend=known.pto_backend,
        explicit=False,
        insert_sync=False,
        extra_flags=tuple(others),
    )


@cache
def _context() -> Any:
    context = internals.make_context()
    context.enable_multithreading(False)  # its threads would not survive a fork
    return context


def parse(text: str, arch: str = "") -> Any:
    """As `ptoas --pto-arch` reads it.

    Without `arch`, a module that names none is held to the rules of a3, and left tiles keep the
    layout that is written, where ptoas gives them that of the architecture.
    """
    try:
        internals.choose_parser_arch(_context(), arch)
    except internals.MissingPartError:
        if arch == "a5" and not _NAMED_ARCH.search(text):  # it would be held to the rules of a3
            raise
    return ir.Module.parse(text, _context())


def walk(op: Any) -> list[Any]:
    """The ops inside it, in the order of the text. Keep their module: they do not keep it alive."""
    ops = []

    def visit(each: Any) -> Any:
        ops.append(each)
        return ir.WalkResult.ADVANCE

    op.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops[1:]


def functions(module: Any) -> Iterator[Any]:
    """The functions with a body, in this module and in those nested in it."""
    for child in module.regions[0].blocks[0].operations:
        op = child.operation
        if op.name == "builtin.module":
            yield from functions(op)
        elif _has_body(op):
            yield op


def _has_body(op: Any) -> bool:
    return bool(op.name == "func.func" and len(op.regions[0].blocks))


def symbol(function: Any) -> str:
    return str(function.attributes["sym_name"].value)


class MixedPair(NamedTuple):
    """A mixed kernel as PyPTO writes it: `NAME_aic` and `NAME_aiv`, with no function `NAME`.

    A launch gives the parameters of `cube`. `vector` may have one more: its subblock's index.
    """

    name: str
    cube: Any
    vector: Any


def mixed_pair(module: Any, name: str | None) -> MixedPair | None:
    """The pair of this name. Without a name, the pair that is the module's only kernel."""
    defined = {symbol(op): op for op in functions(module.operation)}
    if name is None:
        stems = {_PAIR_SUFFIX.sub("", symbol(op)) for op in _entries(module)}
        if len(stems) != 1:
            return None
        name = stems.pop()
    if name in defined or not {f"{name}_aic", f"{name}_aiv"} <= defined.keys():
        return None
    return MixedPair(name, defined[f"{name}_aic"], defined[f"{name}_aiv"])


def _entries(module: Any) -> list[Any]:
    defined = list(functions(module.operation))
    marked = [op for op in defined if any(mark in op.attributes for mark in ENTRY_MARKS)]
    return marked or _outermost(module, defined)


def _entry(module: Any, name: str | None) -> Any:
    defined = list(functions(module.operation))
    found = [op for op in defined if symbol(op) == name]
    if name is None:
        found = _entries(module)
    # A mixed kernel defines its entry once for the cube and once for the vector cores.
    if len({symbol(op) for op in found}) != 1:
        names = ", ".join(dict.fromkeys(map(symbol, defined))) or "none"
        problem = "say which function with entry=" if name is None else f"no function {name!r}"
        raise LookupError(f"{problem}; the module defines: {names}")
    return found[0]


def _outermost(module: Any, defined: list[Any]) -> list[Any]:
    """The functions that nothing calls."""
    calls = [op for op in walk(module.operation) if "callee" in op.attributes]
    called = {op.attributes["callee"].value for op in calls}
    return [op for op in defined if symbol(op) not in called]


def _inherited(op: Any, attribute: str, default: str) -> str:
    while op is not None:
        if attribute in op.attributes:
            return str(op.attributes[attribute].value)
        op = op.parent
    return default


def parameters_of(function: Any, names: list[str]) -> tuple[Parameter, ...]:
    parameters = []
    for index, argument in enumerate(function.regions[0].blocks[0].arguments):
        held, pointer = argument.type, True
        if pto.PtrType.isinstance(held):
            held = pto.PtrType(held).element_type
        elif ir.MemRefType.isinstance(held):
            held = ir.MemRefType(held).element_type
        else:
            pointer = False
        name = names[index] if index < len(names) else f"arg{index}"
        parameters.append(Parameter(name=name, type=str(held), pointer=pointer))
    return tuple(parameters)
