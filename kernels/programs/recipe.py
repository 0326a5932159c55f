"""A generated program: a tree of PTODSL statements, and the scalars to launch it with."""

import ast
import inspect
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from typing import Any, Literal

from kernels.programs import extra_ops

_EXTRA_SOURCE = inspect.getsource(extra_ops)
_EXTRA_OPS = {
    node.name: ast.get_source_segment(_EXTRA_SOURCE, node)
    for node in ast.parse(_EXTRA_SOURCE).body
    if isinstance(node, ast.FunctionDef)
}
_EXTRA_IMPORTS = _EXTRA_SOURCE[_EXTRA_SOURCE.index("import ") : _EXTRA_SOURCE.index("\n\n\ndef ")]
_ELEMENTS = {"float32": "pto.f32", "float16": "pto.f16"}


@dataclass(frozen=True)
class Statement:
    """One line, or a block. `for i in range(n):` has a body, and `if` may have both parts."""

    text: str
    body: tuple["Statement", ...] = ()
    otherwise: tuple["Statement", ...] = ()
    needed: bool = False  # without it the kernel itself would be wrong, so it never shrinks away

    def native_lines(self) -> Iterator[str]:
        yield self.text
        if self.text.endswith(":"):
            yield from indented(self.body, native=True)
        if self.otherwise:
            yield "else:"
            yield from indented(self.otherwise, native=True)

    def with_lines(self) -> Iterator[str]:
        """The same with `pto.for_` and `pto.if_`."""
        if self.text.startswith("for "):
            counter, bounds = re.findall(r"for (.) in range\((.*)\):", self.text)[0]
            if "," not in bounds:
                bounds = f"0, {bounds}"
            start, stop, step = [*bounds.split(", "), "1"][:3]
            yield f"with pto.for_({start}, {stop}, step={step}) as {counter}:"
            yield from indented(self.body, native=False)
        elif self.text.startswith("if "):
            branch = f"branch{self.height}"
            parts = [Statement(f"with {branch}.then_:", self.body)]
            if self.otherwise:
                parts.append(Statement(f"with {branch}.else_:", self.otherwise))
            yield f"with pto.if_({self.text[3:-1]}) as {branch}:"
            yield from indented(tuple(parts), native=False)
        else:
            yield self.text
            if self.text.endswith(":"):
                yield from indented(self.body, native=False)

    @property
    def height(self) -> int:
        return 1 + max((each.height for each in self.body + self.otherwise), default=0)


Block = tuple[Statement, ...]


def indented(block: Block, *, native: bool) -> list[str]:
    lines_of = Statement.native_lines if native else Statement.with_lines
    return [f"    {line}" for each in block for line in lines_of(each)] or ["    pass"]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, int]
    dtype: str
    role: Literal["in", "inout", "scratch"] = "in"


@dataclass(frozen=True)
class Recipe:
    options: dict[str, Any]  # of `pto.jit`
    tensors: tuple[Tensor, ...]
    launches: tuple[dict[str, int], ...]  # the scalars of each
    bodies: dict[str, Block]  # by function: "program", and before it any of a mixed kernel
    # Python's own `for` and `if` read better, but PTODSL is slow to rewrite them.
    native: bool = False

    def functions(self, *, native: bool) -> str:
        """PTODSL traces this text, and the reference runs it on NumPy arrays."""
        pointers = [f'{t.name}: pto.ptr({_ELEMENTS[t.dtype]}, "gm")' for t in self.tensors]
        scalars = [f"{name}: pto.i32" for name in self.launches[0]]
        parameters = ", ".join(pointers + scalars)
        return "\n\n\n".join(
            "\n".join([f"def {name}({parameters}):", *indented(body, native=native)])
            for name, body in self.bodies.items()
        )

    @cached_property
    def source(self) -> str:
        """A module that needs only PTODSL."""
        functions, decorator = self.functions(native=self.native), "pto.jit("
        if len(self.bodies) > 1:
            decorator = "jit_mixed(on_cube, on_vector, "
        elif self.options["backend"] == "emitc" and _extra_ops_in(functions):
            decorator = "jit_from_ir("
        given = self.options | {"ast_rewrite": self.native}
        options = ", ".join(f"{name}={value!r}" for name, value in given.items())
        decorated = f"@{decorator}{options})\ndef program(".replace("'", '"')
        kernel = functions.replace("def program(", decorated) + "\n"
        helpers = [_EXTRA_OPS[name] for name in _extra_ops_in(kernel)]
        imports = _EXTRA_IMPORTS if helpers else "from ptodsl import pto"
        return "\n\n\n".join([imports, *helpers, kernel])

    def kernel(self) -> Any:
        # PTODSL reads a kernel's source through `inspect`.
        name, module = "<generated program>", {"__name__": "generated_program"}
        linecache.cache[name] = len(self.source), None, self.source.splitlines(True), name
        exec(compile(self.source, name, "exec"), module)
        return module["program"]

    def smaller(self) -> Iterator["Recipe"]:
        """Those that cut most come first. Some are no valid program: the reference tells which."""
        if not self.native:
            yield replace(self, native=True)
        if len(self.launches) > 1:
            for number in range(len(self.launches)):
                yield replace(self, launches=self.launches[:number] + self.launches[number + 1 :])
        # With merged tiles, fusion fails for its known bugs, which would replace the real cause.
        fuses = any("fusion" in flag for flag in self.options.get("ptoas_flags", ()))
        for name, body in self.bodies.items():
            merged = () if fuses else _with_fewer_tiles(body)
            for smaller in chain(_smaller_blocks(body), merged):
                yield replace(self, bodies=self.bodies | {name: smaller})
        for number, scalars in enumerate(self.launches):
            for name in ("n", "m"):
                for value in range(scalars[name]):
                    launches = list(self.launches)
                    launches[number] = scalars | {name: value}
                    yield replace(self, launches=tuple(launches))
        if "ptoas_flags" in self.options:
            plain = {key: self.options[key] for key in self.options if key not in _PASS_OPTIONS}
            yield replace(self, options=plain)


_PASS_OPTIONS = ("ptoas_flags", "insert_sync")


def _extra_ops_in(text: str) -> list[str]:
    """Those that it calls, and those that they call."""
    called = [name for name in _EXTRA_OPS if f"{name}(" in text]
    text += "".join(_EXTRA_OPS[name] for name in called)
    return [name for name in _EXTRA_OPS if f"{name}(" in text]


def _smaller_blocks(block: Block) -> Iterator[Block]:
    """Without a run of statements, from the end; then with each statement made simpler."""
    length = len(block)
    while length:
        for end in range(len(block), 0, -length):
            start = max(end - length, 0)
            kept = tuple(each for each in block[start:end] if each.needed)
            if len(kept) < end - start:
                yield block[:start] + kept + block[end:]
        length //= 2
    for place, statement in enumerate(block):
        for simpler in _simpler(statement):
            yield block[:place] + simpler + block[place + 1 :]


def _simpler(statement: Statement) -> Iterator[Block]:
    if not statement.needed:
        if statement.text.startswith("if "):
            yield statement.body
            yield statement.otherwise
        if statement.text.startswith("for "):
            yield _renamed(statement.body, statement.text.split()[1], "0")
        if re.match(r"pto.tile.add\(\w+, ", statement.text):  # a term stands in for its sum
            yield (Statement(re.sub(r"add\(\w+, ", "mov(", statement.text)),)
    for body in _smaller_blocks(statement.body):
        yield (replace(statement, body=body),)
    for otherwise in _smaller_blocks(statement.otherwise):
        yield (replace(statement, otherwise=otherwise),)


def _with_fewer_tiles(block: Block) -> Iterator[Block]:
    """An earlier tile stands in for a later one. The ops between the two may then go."""
    text = "\n".join(indented(block, native=True))
    tiles = re.findall(r"(\w+) = (pto\.alloc_tile.*)", text)
    for (earlier, its_type), (later, same_type) in combinations(tiles, 2):
        if its_type == same_type:
            yield _renamed(block, later, earlier, without=f"{later} = {same_type}")


def _renamed(block: Block, old: str, new: str, without: str = "") -> Block:
    return tuple(
        replace(
            each,
            text=re.sub(rf"\b{old}\b", new, each.text),
            body=_renamed(each.body, old, new, without),
            otherwise=_renamed(each.otherwise, old, new, without),
        )
        for each in block
        if each.text != without
    )
