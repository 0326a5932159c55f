"""The table of ops."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from harness.sim.ir import Op

Run = Callable[..., Any]
Build = Callable[[Op], Run]
_PACKAGE = "harness.sim.ops"


@dataclass(frozen=True, kw_only=True)
class Definition:
    build: Build
    pipe: str
    varying: tuple[int, ...] | Literal["all"]
    batch: bool
    role: Literal["", "scalar", "load", "sync"]
    variants: str


_definitions: dict[str, Definition] = {}


def op(
    *names: str,
    pipe: str = "",
    varying: tuple[int, ...] | Literal["all"] = (),
    batch: bool = True,
    role: Literal["", "scalar", "load", "sync"] = "",
    variants: str = "",
) -> Callable[[Build], Build]:
    """Registers a function that turns an op of the IR into `run(core, *operands)`.

    pipe: where it runs, if it touches memory or state of a pipe.
    varying: the scalar operands that `run` takes as they come: with a batch axis, or `Undefined`.
        All others are plain numbers, the same in the whole batch.
    batch: False if `run` cannot take a batch axis.
    role: "scalar" computes scalars, which are undefined if an operand is; "load" may return an
        `Undefined`; "sync" only orders pipes.
    variants: what is covered, for the table in the docs.
    """

    def register(build: Build) -> Build:
        for name in names:
            if name in _definitions:
                raise ValueError(f"{name} is defined twice")
            _definitions[name] = Definition(
                build=build, pipe=pipe, varying=varying, batch=batch, role=role, variants=variants
            )
        return build

    return register


def find(name: str) -> Definition | None:
    """Imports families of ops only until one has it."""
    for family in ("", "vector", "cube", "simt"):
        if name in _definitions:
            break
        _import(family)
    return _definitions.get(name)


def everything() -> dict[str, Definition]:
    find("")
    return dict(_definitions)


@cache
def _import(family: str) -> None:
    root = importlib.import_module(_PACKAGE)
    modules = {module.name: module.ispkg for module in pkgutil.iter_modules(root.__path__)}
    if not family:
        names = [name for name, is_package in modules.items() if not is_package]
    elif family in modules:
        path = importlib.import_module(f"{_PACKAGE}.{family}").__path__
        names = [f"{family}.{module.name}" for module in pkgutil.iter_modules(path)]
    else:
        names = []
    for name in names:
        importlib.import_module(f"{_PACKAGE}.{name}")
