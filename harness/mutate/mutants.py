"""Every mutant of a TileOps package, and a seeded sample of them."""

import ast
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff
from importlib.util import decode_source
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from harness.devices.spec import SIMULATOR
from harness.errors import UsageError
from harness.mutate.faults import FAULTS
from harness.mutate.scope import Spot, spots

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Mutant:
    file: str  # from the toolchain's folder: TileOps/a5/tload.py
    start: tuple[int, int]  # line, and column in bytes
    end: tuple[int, int]
    replacement: str
    fault: str = field(compare=False)
    function: str  # empty for code that runs on import
    lines: range  # of its statement
    original: str = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """Every other line keeps its number."""
        lines = self.original.encode().splitlines(keepends=True)
        (first, left), (last, right) = self.start, self.end
        edited = lines[first - 1][:left] + self.replacement.encode() + lines[last - 1][right:]
        return b"".join([*lines[: first - 1], edited, *lines[last:]]).decode()

    @property
    def diff(self) -> str:
        old, new = (text.splitlines(keepends=True) for text in (self.original, self.text))
        return "".join(unified_diff(old, new, f"a/{self.file}", f"b/{self.file}"))


def all_mutants(templates: Path) -> list[Mutant]:
    texts, trees = {}, {}
    for path in sorted((templates / SIMULATOR.arch).rglob("*.py")):
        file = path.relative_to(templates.parent).as_posix()
        try:
            texts[file] = decode_source(path.read_bytes())
            trees[file] = ast.parse(texts[file])
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{path} is not Python: {error}") from None
    made = (_mutants(file, texts[file], spot) for file, spot in spots(trees))
    return list(dict.fromkeys(chain.from_iterable(made)))


def sample(mutants: Sequence[Mutant], count: int, seed: int) -> list[Mutant]:
    """The kinds of fault take turns. A larger count extends a smaller one."""
    shuffled = random.Random(seed).sample(mutants, len(mutants))
    return in_turns([m for m in shuffled if m.fault == fault] for fault in FAULTS)[:count]


def in_turns(groups: Iterable[Sequence[T]]) -> list[T]:
    return [each for turn in zip_longest(*groups) for each in turn if each is not None]


def _mutants(file: str, text: str, spot: Spot) -> Iterator[Mutant]:
    node: Any
    for fault, edits in FAULTS.items():
        for node, new in edits(spot):
            if new != ast.unparse(node):
                yield Mutant(
                    file=file,
                    start=(node.lineno, node.col_offset),
                    end=(node.end_lineno, node.end_col_offset),
                    replacement=_fitted(new, node, spot),
                    fault=fault,
                    function=spot.function.name if spot.function else "",
                    lines=spot.lines,
                    original=text,
                )


def _fitted(new: str, node: Any, spot: Spot) -> str:
    """With as many lines as the node has, and binding as tightly."""
    breaks = "\n" * (node.end_lineno - node.lineno)
    if isinstance(node, ast.stmt):
        return f"{new}{breaks}"
    operand = node is spot.node and isinstance(spot.parent, ast.BinOp | ast.UnaryOp | ast.Attribute)
    loose = isinstance(ast.parse(new, mode="eval").body, ast.BinOp | ast.IfExp | ast.BoolOp)
    return f"({new}{breaks})" if breaks or (operand and loose) else new
