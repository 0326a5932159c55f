"""How an op is defined, and the table in which a target looks ops up."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, Literal

from harness.sim.ir import Op

Run = Callable[..., Any]
Build = Callable[[Op], Run]


@dataclass(frozen=True, kw_only=True)
class Definition:
    names: tuple[str, ...]
    build: Build
    pipe: str
    varying: tuple[int, ...] | Literal["all"]
    batch: bool
    role: Literal["", "scalar", "load", "sync"]
    variants: str


def op(
    *names: str,
    pipe: str = "",
    varying: tuple[int, ...] | Literal["all"] = (),
    batch: bool = True,
    role: Literal["", "scalar", "load", "sync"] = "",
    variants: str = "",
) -> Callable[[Build], Definition]:
    """Defines ops by a function that turns an op of the IR into `run(core, *operands)`.

    pipe: where it runs, if it touches memory or state of a pipe.
    varying: the scalar operands that `run` takes as they come: with a batch axis, or `Undefined`.
        All others are plain numbers, the same in the whole batch.
    batch: False if `run` cannot take a batch axis.
    role: "scalar" computes scalars, which are undefined if an operand is; "load" may return an
        `Undefined`; "sync" only orders pipes.
    variants: what is covered, for the table in the docs.
    """

    def define(build: Build) -> Definition:
        return Definition(
            names=names,
            build=build,
            pipe=pipe,
            varying=varying,
            batch=batch,
            role=role,
            variants=variants,
        )

    return define


class OpTable:
    """The ops that the modules of some packages define. Of two with one name, the first counts."""

    def __init__(self, *packages: ModuleType) -> None:
        self.packages = packages

    def find(self, name: str) -> Definition | None:
        """Most kernels need few of the packages, so the rest is not imported."""
        for package in self.packages:
            definitions = defined_in(package)
            if name in definitions:
                return definitions[name]
        return None


@cache
def defined_in(package: ModuleType) -> dict[str, Definition]:
    """By the name of the op. Packages inside this one do not count."""
    definitions: dict[str, Definition] = {}
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.ispkg:
            continue
        for value in vars(importlib.import_module(found.name)).values():
            if isinstance(value, Definition) and value.build.__module__ == found.name:
                for name in value.names:
                    if definitions.setdefault(name, value) is not value:
                        raise ValueError(f"{name} is defined twice")
    return definitions
