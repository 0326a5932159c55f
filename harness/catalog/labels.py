"""How the value of a parameter appears in a case's id."""

import ast
import hashlib
import linecache
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from harness.catalog.arrays import as_array, is_tensor


def label(value: object, root: Path) -> str:
    """The same in every process and checkout, and wherever the value stands in its list."""
    if isinstance(value, tuple | list):
        return "x".join(label(item, root) for item in value)
    if (text := _plain(value)) is not None:
        return text
    name = getattr(value, "__name__", "")
    if isinstance(name, str) and name.isidentifier():
        return name
    kind = "lambda" if isinstance(value, FunctionType) else type(value).__name__
    return f"{kind}_{_Contents(root).digest(value)[:8]}"


def _plain(value: object) -> str | None:
    if isinstance(value, str | int | float | np.generic | np.dtype | None):
        return str(value)
    if isinstance(value, Enum) and (value.name or "").isidentifier():
        return value.name
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if type(value).__module__.startswith("ptodsl."):  # such as pto.f32, which knows no name
        names = [name for name, each in vars(sys.modules["ptodsl.pto"]).items() if each is value]
        return min(sorted(names), key=len, default=None)
    return None


class _Contents:
    """Digests what an object holds. A repr will not do: it may hold an address."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[int, tuple[object, str]] = {}  # holds the object, so its id stays its own

    def digest(self, value: object) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            text = f"{type(value).__name__} {self._text(value)}"
            self._seen[id(value)] = value, hashlib.sha256(ascii(text).encode()).hexdigest()
        return self._seen[id(value)][1]

    def _text(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            return str(value).replace(f"{self._root}/", "")
        if (text := _plain(value)) is not None:
            return text
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, type | ModuleType):
            return value.__name__
        if isinstance(value, set | frozenset):
            return " ".join(sorted(map(self.digest, value)))
        return " ".join(map(self.digest, _parts(value)))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if is_tensor(value):
        value = as_array(value)
    if isinstance(value, np.ndarray):
        data = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [value.dtype, value.shape, data]
    if isinstance(value, FunctionType):
        name = _lambda_text(value.__code__) if value.__name__ == "<lambda>" else value.__name__
        return [name, value.__defaults__, value.__kwdefaults__, _captured(value)]
    if type(value).__module__.startswith("ptodsl."):
        from harness.compiler import internals, source  # they load ptoas

        if source.is_ptodsl_kernel(value):
            return internals.kernel_definition(value)
    try:
        recipe = value.__reduce_ex__(4)  # what pickle would keep
    except Exception:
        return []
    if isinstance(recipe, str):
        return [recipe]
    # Without the function that builds it, whose name differs between versions of Python.
    return [*recipe[1:3], *(list(items) for items in recipe[3:5] if items is not None)]


def _captured(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            values.append(cell.cell_contents)
    return values


def _lambda_text(code: CodeType) -> str:
    """From the source, since bytecode differs between versions of Python."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    texts = [
        text
        for start, end, text in _lambdas("".join(linecache.getlines(code.co_filename)))
        if start[0] == code.co_firstlineno and all(start <= a and b <= end for a, b in spans)
    ]
    return min(texts, key=len, default="")


@cache
def _lambdas(source: str) -> list[tuple[tuple[int, int], tuple[int, int], str]]:
    return [
        ((n.lineno, n.col_offset), (n.end_lineno or 0, n.end_col_offset or 0), ast.unparse(n))
        for n in ast.walk(ast.parse(source))
        if isinstance(n, ast.Lambda)
    ]
