"""What the user has said about the kernels. `check` works out the rest."""

import math
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from harness.catalog.listing import Selection
from harness.check.paths import is_script
from harness.errors import UsageError
from harness.paths import try_writing
from harness.session.options import path_of

T = TypeVar("T")


class Settings(Struct, frozen=True, kw_only=True):
    folder: Path  # in which the command was typed
    arch: str | None = None
    arguments: tuple[str, ...] = ()  # of scripts
    # By the name of a parameter:
    scalars: dict[str, int | float] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    inputs: dict[str, Path] = {}
    scratch: tuple[str, ...] = ()
    grid: int | None = None
    seed: int = 0
    backend: str | None = None
    flags: tuple[str, ...] | None = None
    write_case: Path | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any], arch: str | None, folder: Path) -> "Settings":
        try:
            flags = None if given["flags"] is None else tuple(shlex.split(given["flags"]))
        except ValueError as error:
            raise UsageError(f"--flags {given['flags']!r}: {error}") from None
        if given["grid"] is not None and given["grid"] < 1:
            raise UsageError("--grid must be 1 or more")
        if given["write_case"]:
            try_writing(given["write_case"])
        return cls(
            folder=folder,
            arch=arch,
            arguments=given["arguments"],
            scalars=_by_name("--scalar", given["scalars"], _number),
            shapes=_by_name("--shape", given["shapes"], _shape),
            inputs=_by_name("--input", given["inputs"], _file),
            scratch=tuple(map(_name, given["scratch"])),
            grid=given["grid"],
            seed=given["seed"],
            backend=given["backend"],
            flags=flags,
            write_case=given["write_case"] and given["write_case"].absolute(),
        )

    def refuse_unused(self, selection: Selection) -> None:
        scripts = list(filter(is_script, selection.files))
        if self.arguments and not scripts:
            raise UsageError("the words after -- are for a script, and no PATH names one")
        if len(scripts) == len(selection.files) and (self.words() or self.write_case):
            option = (*self.words(), "--write-case")[0].partition("=")[0]
            raise UsageError(f"{option} is for .pto files. Give a script its own options after --")

    def names(self) -> Iterator[tuple[str, str]]:
        """Each option that names a parameter, with that name."""
        yield from (("--scalar", name) for name in self.scalars)
        yield from (("--shape", name) for name in self.shapes)
        yield from (("--input", name) for name in self.inputs)
        yield from (("--scratch", name) for name in self.scratch)

    def words(self, parameters: Sequence[str] | None = None) -> list[str]:
        """The options that say the same for a .pto file, or for a kernel with these parameters."""
        values = {
            "--scalar": {name: f"={value}" for name, value in self.scalars.items()},
            "--shape": {name: "=" + "x".join(map(str, s)) for name, s in self.shapes.items()},
            "--input": {name: f"={file}" for name, file in self.inputs.items()},
            "--scratch": dict.fromkeys(self.scratch, ""),
        }
        words = []
        for option, name in self.names():
            if parameters is None or name in parameters:
                words += [option, name + values[option][name]]
        others = {"--grid": self.grid, "--seed": self.seed, "--backend": self.backend}
        words += [word for flag, value in others.items() if value for word in (flag, str(value))]
        if self.flags is not None:
            words.append(f"--flags={shlex.join(self.flags)}")
        return words


def _by_name(option: str, texts: Sequence[str], parse: Callable[[str], T]) -> dict[str, T]:
    values: dict[str, T] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        try:
            if not (equals and _name(name)):
                raise ValueError("write it as NAME=VALUE")
            if _name(name) in values:
                raise ValueError(f"{_name(name)} is given twice")
            values[_name(name)] = parse(value.strip())
        except ValueError as error:
            raise UsageError(f"{option} {text!r}: {error}") from None
    return values


def _name(text: str) -> str:
    return text.strip().removeprefix("%")


def _number(text: str) -> int | float:
    if re.fullmatch(r"[-+]?0[xX][0-9a-fA-F]+", text):
        return int(text, 16)
    if re.fullmatch(r"[-+]?[0-9]+", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise ValueError("the value is no number") from None


def _shape(text: str) -> tuple[int, ...]:
    extents = re.split(r"\s*[xX,]\s*", text)
    if not all(map(str.isdecimal, extents)) or not math.prod(map(int, extents)):
        raise ValueError("a shape is positive numbers, such as 1024 or 16x64")
    return tuple(map(int, extents))


def _file(text: str) -> Path:
    if not (file := path_of(text).absolute()).is_file():
        raise ValueError("no such file")
    return file
