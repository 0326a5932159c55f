"""Lowered IR in a form made for comparing. It loads the compiler, so no front end imports it.

In the IR itself, one changed operand is a renamed constant, far from the op that uses it, and
one more op renumbers every later value. Here constants stand in their users, operands have
their names, and values are called after the op that makes them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ptoas.mlir import ir

from harness.compiler.source import parse
from harness.program_texts import ProgramText

_PACKED = 1 << 32  # larger numbers hold bit fields, which show in hexadecimal


def normalised(texts: Sequence[ProgramText]) -> list[str]:
    """Raises `ir.MLIRError` if this ptoas cannot read one of them."""
    lines: list[str] = []
    for each in texts:
        if each.language == "mlir":
            lines += _Lister().inside(parse(each.text).operation, "")
        else:
            lines += each.text.splitlines()
    return lines


class _Lister:
    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._counts: Counter[str] = Counter()

    def inside(self, op: Any, indent: str) -> Iterator[str]:
        for region in op.regions:
            for block in region.blocks:
                if arguments := [self._define(value, "arg") for value in block.arguments]:
                    yield f"{indent}^ {' '.join(arguments)}"
                for child in block.operations:
                    yield from self._op(child.operation, indent)

    def _op(self, op: Any, indent: str) -> Iterator[str]:
        if op.name == "arith.constant":
            self._names[op.results[0]] = _constant(op.attributes["value"])
            return
        values = [self._names.get(value, "%later") for value in op.operands]
        names = _operand_names(type(op.opview))
        if len(names) == len(values):
            values = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
        settings = [f"{each.name}={_word(each.attr)}" for each in op.attributes]
        made = [self._define(value, op.name.rpartition(".")[2]) for value in op.results]
        yield indent + " ".join([*made, *["="] * bool(made), op.name, *values, *settings])
        yield from self.inside(op, indent + "  ")

    def _define(self, value: Any, stem: str) -> str:
        name = self._names[value] = f"%{stem}.{self._counts[stem]}"
        self._counts[stem] += 1
        return f"{name}:{_word(value.type)}"


def _operand_names(view: Any) -> list[str]:
    """The bindings have a property for each operand, which reads `operation.operands`."""
    return [
        name
        for name, member in vars(view).items()
        if (getter := getattr(getattr(member, "fget", None), "__code__", None))
        if "operands" in getter.co_names
    ]


def _constant(attribute: Any) -> str:
    if isinstance(attribute, ir.IntegerAttr) and abs(attribute.value) >= _PACKED:
        return f"{attribute.value % (1 << 64):#021_x}"
    numbers = (ir.BoolAttr, ir.IntegerAttr, ir.FloatAttr)
    return str(attribute.value).lower() if isinstance(attribute, numbers) else _word(attribute)


def _word(thing: object) -> str:
    return "".join(str(thing).split())
