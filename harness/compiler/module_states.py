"""Whether a template has changed another module, which other templates use too."""

import sys
from collections.abc import Iterable, Iterator
from types import ModuleType

_SHARED = ("TileOps", "SoftOps", "ptodsl.pto", "ptodsl.tilelib")


class ModuleStates:
    """What the names of those modules stand for, and what these objects hold."""

    def __init__(self, ignored: object) -> None:
        self._ignored = ignored
        self._states: dict[ModuleType, dict[str, list[object]]] = {}

    def note_new_modules(self) -> None:
        for module in _complete_modules():
            if module not in self._states:
                self._states[module] = self._state_of(module)

    def have_changed(self) -> bool:
        for module, before in self._states.items():
            now = self._state_of(module)
            if now.keys() != before.keys():
                return True
            if not all(_are_the_same(now[name], before[name]) for name in now):
                return True
        return False

    def _state_of(self, module: ModuleType) -> dict[str, list[object]]:
        state = {}
        for name, value in vars(module).items():
            is_module = isinstance(value, ModuleType)  # a package gains each one that is imported
            if not (name.startswith("__") or is_module or value is self._ignored):
                state[name] = [value, *_contents(value)]
        return state


def _complete_modules() -> Iterator[ModuleType]:
    for name, module in list(sys.modules.items()):
        # The harness itself replaces some functions in PTODSL's private modules.
        is_private = name.startswith("ptodsl.") and "._" in name
        shared = name.startswith(_SHARED) and not is_private
        if shared and not getattr(module.__spec__, "_initializing", False):
            yield module


def _contents(value: object) -> Iterable[object]:
    if isinstance(value, list | set):
        return value
    if isinstance(value, dict):
        return value.values()
    members: dict[str, object] = getattr(value, "__dict__", {})
    return members.values()


def _are_the_same(first: list[object], second: list[object]) -> bool:
    return list(map(id, first)) == list(map(id, second))
