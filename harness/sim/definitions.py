"""How an op is defined, and the table in which a target looks ops up."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import ModuleType
from typing import Any, Literal, NamedTuple

from harness.sim.ir import Op

Run = Callable[..., Any]
Role = Literal["", "scalar", "load", "sync"]


class Step(NamedTuple):
    """A part of an op that uses several pipes."""

    run: Run
    pipe: str = ""
    orders: bool = False  # it only orders pipes


Build = Callable[[Op], Any]  # it gives a `Run`, or a list of steps


@dataclass(frozen=True, kw_only=True)
class Definition:
    names: tuple[str, ...]
    build: Build
    pipe: str
    varying: tuple[int | str, ...] | Literal["all"]
    batch: bool
    role: Role
    variants: str
    named: bool = False  # `run` gets one argument for each named operand
    when: Callable[[Op], bool] | None = None


def op(
    *names: str,
    pipe: str = "",
    varying: tuple[int, ...] | Literal["all"] = (),
    batch: bool = True,
    role: Role = "",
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


def tile_op(
    *names: str,
    pipe: str = "",
    when: Callable[[Op], bool] | None = None,
    varying: tuple[str, ...] | Literal["all"] = (),
    batch: bool = True,
    role: Role = "",
    variants: str = "",
) -> Callable[[Build], Definition]:
    """As `op`, but `run` gets every operand that the op can have, and `varying` names them.

    An absent operand is None, and a list of operands is a tuple. The function may also give a list
    of steps in place of `run`.

    when: which ops of these names it defines, where several definitions share a name.
    """
    plain = op(*names, pipe=pipe, batch=batch, role=role, variants=variants)
    return lambda build: replace(plain(build), varying=varying, named=True, when=when)


class OpTable:
    """The ops that the modules of some packages define. Of two with one name, the first counts."""

    def __init__(self, *packages: ModuleType) -> None:
        self.packages = packages

    def find(self, name: str, op: Op) -> Definition | None:
        """Most kernels need few of the packages, so the rest is not imported."""
        for package in self.packages:
            for definition in defined_in(package).get(name, ()):
                if definition.when is None or definition.when(op):
                    return definition
        return None


@cache
def defined_in(package: ModuleType) -> dict[str, list[Definition]]:
    """By the name of the op. Packages inside this one do not count."""
    definitions: dict[str, list[Definition]] = {}
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.ispkg:
            continue
        for value in vars(importlib.import_module(found.name)).values():
            if isinstance(value, Definition) and value.build.__module__ == found.name:
                for name in value.names:
                    namesakes = definitions.setdefault(name, [])
                    if value not in namesakes:
                        namesakes.append(value)
                    if len(namesakes) > 1 and not all(each.when for each in namesakes):
                        raise ValueError(f"{name} is defined twice")
    return definitions
