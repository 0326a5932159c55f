"""The functions for PyPTO's tile ops. C++ tells those of one name apart by their operands."""

from collections import defaultdict
from collections.abc import Callable
from inspect import CO_VARARGS

_MOST_OPERANDS = 20
Function = Callable[..., None]
_FUNCTIONS: dict[str, dict[int, Function]] = defaultdict(dict)


def defines(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        most = function.__code__.co_argcount - 1
        least = most - len(function.__defaults__ or ())
        if function.__code__.co_flags & CO_VARARGS:
            most = _MOST_OPERANDS
        for name in names:
            for count in range(least, most + 1):
                assert count not in _FUNCTIONS[name]
                _FUNCTIONS[name][count] = function
        return function

    return register


def has(name: str) -> bool:
    return name in _FUNCTIONS


def find(name: str, operands: int) -> Function | None:
    return _FUNCTIONS[name].get(operands)


def names() -> list[str]:
    return list(_FUNCTIONS)
