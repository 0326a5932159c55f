"""The functions for PyPTO's tile ops. C++ tells those of one name apart by their operands."""

from collections import defaultdict
from collections.abc import Callable

Function = Callable[..., None]
_FUNCTIONS: dict[str, dict[int, Function]] = defaultdict(dict)


def defines(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        most = function.__code__.co_argcount - 1
        for name in names:
            for count in range(most - len(function.__defaults__ or ()), most + 1):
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
