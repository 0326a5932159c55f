"""PyPTO's C++ expressions. It puts brackets around each part, so Python reads them the same way."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from harness.results import Kind
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape, packed
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import unsigned
from harness.sim.program.pypto.tensors import ELEMENTS, size_of
from harness.sim.unsupported import UnsupportedError

Names = dict[str, Any]
ReadInt32 = Callable[[Pointer], int]

_TYPE = f"(?:__\\w+__ )?({'|'.join(ELEMENTS)})"
_POINTER_SUM = re.compile(rf"\({_TYPE} ?\*\)(\w+) \+ ")
_CAST = re.compile(rf"\({_TYPE} ?\*?\)|\b{_TYPE}(?=\()")
_SPECIAL_FLOAT = re.compile(r"\b\w+?_(inf_pos|inf_neg|nan)\.f\b")
_RANKS = range(1, 6)


@lru_cache(maxsize=1 << 14)
def compiled(text: str) -> CodeType:
    python = _POINTER_SUM.sub(lambda found: f"{found[2]} + {size_of(found[1])} * ", text)
    python = _SPECIAL_FLOAT.sub(r"\1", _CAST.sub("", python))
    python = re.sub("!(?!=)", " not ", python).strip()
    try:
        if "/" not in python and "%" not in python:
            return compile(python, "<PyPTO expression>", "eval")
        tree = _Divisions().visit(ast.parse(python, mode="eval"))
        return compile(ast.fix_missing_locations(tree), "<PyPTO expression>", "eval")
    except (SyntaxError, RecursionError):
        raise UnsupportedError(f"PyPTO's expression {text[:80]}") from None


def evaluate(code: CodeType, names: Names) -> Any:
    try:
        return eval(code, names)
    except NameError as error:
        raise UnsupportedError(f"with {error.name}") from None


class _Divisions(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = {"Div": "quotient", "Mod": "remainder"}.get(type(node.op).__name__)
        if name is None:
            return node
        return ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], [])


def _quotient(a: int, b: int) -> int:
    """C++ rounds towards zero."""
    if not b:
        raise FaultError(Kind.BAD_FIELD, "divides by zero in a bound, an offset or a shape")
    whole = abs(a) // abs(b)
    if (a < 0) != (b < 0):
        return -whole
    return whole


def _flat(*items: Any) -> Shape:
    """One macro may stand for all the items."""
    if isinstance(items[0], tuple):
        return items[0]
    return tuple(map(int, items))


_SHARED: Names = {
    "__builtins__": {},
    "quotient": _quotient,
    "remainder": lambda a, b: a - _quotient(a, b) * b,
    "inf_pos": math.inf,
    "inf_neg": -math.inf,
    "nan": math.nan,
    "true": 1,
    "false": 0,
    "RUNTIME_Min": min,
    "RUNTIME_Max": max,
    "RUNTIME_Eq": lambda a, b: a == b,
    "RUNTIME_Ne": lambda a, b: a != b,
    "RUNTIME_And": lambda a, b: bool(a and b),
    "RUNTIME_IsLoopBegin": lambda index, begin: index == begin,
    "RUNTIME_IsLoopEnd": lambda index, end: index >= end,
    "RUNTIME_GetViewValidShapeDim": lambda valid, start, most: max(min(valid - start, most), 0),
    **dict.fromkeys(("RUNTIME_Select", "RUNTIME_TernaryOP"), lambda test, a, b: a if test else b),
    **{f"{kind}{rank}Dim": _flat for kind in ("Shape", "Stride", "Coord") for rank in _RANKS},
    **{f"DynLayout{rank}Dim": lambda shape, strides: (shape, strides) for rank in _RANKS},
}


def names_of_launch(tensors: Sequence[tuple[Pointer, Shape]], read: ReadInt32) -> Names:
    """What any expression can use. `tensors` are the kernel's arguments."""

    def element(argument: int, *index: int) -> int:
        pointer, shape = tensors[argument]
        strides = packed((*shape, *(1,) * len(index))[: len(index)], 4)
        return read(pointer + sum(map(math.prod, zip(index, strides, strict=True))))

    return _SHARED | {
        "RUNTIME_GetInputShapeDimSize": lambda argument: len(tensors[argument][1]),
        "RUNTIME_GetInputShapeDim": lambda argument, axis: tensors[argument][1][axis],
        **{f"RUNTIME_GetInputDataInt32Dim{rank}": element for rank in _RANKS},
    }


class TaskArguments:
    """The numbers that a leaf is called with.

    For each tensor there is its place in the root, then its offsets, shape, whole shape and valid
    shape. `base` is where those of one tensor start.
    """

    def __init__(self, read: ReadInt32) -> None:
        self.numbers: list[int] = []
        self.pointers: list[Pointer] = []  # of the root's tensors
        self._read = read

    def part(self, which: int, rank: int, base: int) -> Shape:
        start = base + 1 + which * rank
        return tuple(self.numbers[start : start + rank])

    def _item(self, which: int, rank: int, base: int, axis: int) -> int:
        return self.numbers[base + 1 + which * rank + axis]

    def _pointer(self, *fields: Any) -> Pointer:
        place: int = self.numbers[fields[-1]]
        return self.pointers[place]

    def _strides(self, rank: int, _param: None, _tensor: int, base: int) -> Shape:
        return packed(self.part(2, rank, base), 1)

    def names(self) -> Names:
        """The macros of PyPTO's aicore_runtime.h."""
        names: Names = {
            "param": None,
            "GET_PARAM_ADDR": self._pointer,
            "RUNTIME_COA_GET_PARAM_ADDR": self._pointer,
            "RUNTIME_COA_GET_PARAM": lambda index: self.numbers[index],
            # On the cores, these two compare without a sign.
            "RUNTIME_Min": lambda *pair: min(pair, key=partial(unsigned, bits=64)),
            "RUNTIME_Max": lambda *pair: max(pair, key=partial(unsigned, bits=64)),
        }
        for which, name in enumerate(("OFFSET", "SHAPE", "RAWSHAPE", "VALID_SHAPE")):
            names[f"RUNTIME_COA_GET_PARAM_{name}"] = partial(self._item, which)
            names[f"GET_PARAM_{name}_BY_IDX"] = partial(self._by_index, which)
            for rank in _RANKS:
                names[f"GET_PARAM_{name}_{rank}"] = partial(self._whole, which, rank)
        for rank in _RANKS:
            names[f"GET_PARAM_STRIDE_{rank}"] = partial(self._strides, rank)
            names[f"RUNTIME_GetTensorDataInt32Dim{rank}"] = lambda *fields: self._read(fields[3])
        for name in [name for name in names if name.startswith("RUNTIME_COA_GET_PARAM")]:
            names[f"{name}_MAYBE_CONST"] = partial(_maybe_constant, names[name])
        return names

    def _by_index(self, which: int, _param: None, _: int, base: int, rank: int, axis: int) -> int:
        return self._item(which, rank, base, axis)

    def _whole(self, which: int, rank: int, _param: None, _tensor: int, base: int) -> Shape:
        return self.part(which, rank, base)


def _maybe_constant(look_up: Callable[..., int], constant: int, value: int, *place: int) -> int:
    if constant:
        return value
    return look_up(*place)
