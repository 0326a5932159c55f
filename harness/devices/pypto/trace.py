"""All that Python tells PyPTO's library while a kernel is traced.

That decides the compile, whatever the kernel closes over, calls or reads. So it is the cache's
key. PyPTO's own dumps would not do: they leave out some attributes of ops.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import isroutine
from itertools import count
from numbers import Number
from secrets import token_hex
from typing import Any

from pypto import pypto_impl as library

_PLAIN = (type(None), Number, str, library.CubeTile, library.ConvTile)
_METHODS = ("__init__", "__iter__", "__bool__")  # and those with no leading underscore


class Trace:
    def __init__(self) -> None:
        self.calls: list[str] = []
        self.places: list[str] = []  # the source lines, which do not change what is computed
        self._names: dict[int, str] = {}  # of the library's objects, by id
        self._numbers = count()
        self._paused = False

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.calls.append(self._described(library.CurrentScope().GetAllConfig()))
        originals = list(_entry_points())
        for owner, name, _ in originals:
            setattr(owner, name, self._recorded(f"{owner.__name__}.{name}", getattr(owner, name)))
        try:
            yield
        finally:
            for owner, name, original in originals:
                setattr(owner, name, original)

    def _recorded(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._paused:
                return function(*args, **kwargs)
            constructs = name.endswith(".__init__")
            self._note(name, args[1:] if constructs else args, kwargs)
            result = function(*args, **kwargs)
            self._name_new(args[0] if constructs else result)
            return result

        return call

    def _note(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._paused = True  # to describe an object takes calls too
        try:
            # A file's name and a line come last, where a call has them.
            end = next((index for index, arg in enumerate(args) if _is_file(arg)), len(args))
            self.calls.append(f"{name}{self._described([args[:end], kwargs])}")
            self.places.append(self._described(args[end:]))
        finally:
            self._paused = False

    def _described(self, value: Any) -> str:
        if isinstance(value, _PLAIN) or hasattr(value, "__members__"):  # or of an enum
            return repr(value)
        if id(value) in self._names:
            return self._names[id(value)]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._described, value))}]"
        if isinstance(value, set):
            return self._described(sorted(value))
        if isinstance(value, dict):
            return self._described(list(value.items()))
        # It was made before the trace began.
        if isinstance(value, library.SymbolicScalar):
            return repr((value.Dump(), value.ConcreteValid() and value.Concrete()))
        if isinstance(value, library.Element):
            return repr((value._get_data_type(), _number_in(value)))
        if isinstance(value, library.Tensor):
            self._name_new(value)
            return self._described([value, *_properties(value)])
        return token_hex()  # nothing tells what it holds, so no other trace may equal this one

    def _name_new(self, value: Any) -> None:
        if isinstance(value, list | tuple):
            for each in value:
                self._name_new(each)
            return
        is_object = type(value).__module__ == library.__name__ and not hasattr(value, "__members__")
        if is_object and id(value) not in self._names:
            self._names[id(value)] = f"%{next(self._numbers)}"
            weakref.finalize(value, self._forget, id(value), isinstance(value, library.Tensor))

    def _forget(self, identity: int, is_tensor: bool) -> None:
        name = self._names.pop(identity)
        if is_tensor:  # one that outlives a loop becomes an output of the loop
            self.calls.append(f"del {name}")


def _entry_points() -> Iterator[tuple[Any, str, Any]]:
    """Each function of the library and each method of its classes, with its owner and name."""
    classes = [each for each in vars(library).values() if isinstance(each, type)]
    for owner in (library, *(each for each in classes if not hasattr(each, "__members__"))):
        for name, value in vars(owner).items():
            if isroutine(value) and (name in _METHODS or not name.startswith("_")):
                yield owner, name, value


def _is_file(argument: object) -> bool:
    return isinstance(argument, str) and argument.endswith(".py")


def _number_in(element: Any) -> object:
    return element._get_float_data() if element._is_float() else element._get_signed_data()


def _properties(tensor: Any) -> list[Any]:
    """Without its L2 policy, which is not simulated, and which PyPTO leaves uninitialised."""
    if tensor.IsEmpty():
        return []
    shapes = [tensor.GetShape(), tensor.GetValidShape()]
    return [tensor.GetName(), tensor.GetDataType(), tensor.Format(), shapes]
