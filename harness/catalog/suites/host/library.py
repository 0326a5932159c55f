"""The functions that a host program calls: the device runtime, files and a little of libc."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from harness.catalog.launch import Results
from harness.catalog.suites.host.arithmetic import binary
from harness.catalog.suites.host.parsing import LAUNCH
from harness.catalog.suites.host.values import (
    BOOL,
    INT,
    TYPES,
    Allocation,
    CPointer,
    CType,
    Number,
    UnreadableError,
    allocate,
    text_of,
)

MAX_LAUNCHES = 64  # the program is run again from its start after each
_FRESH = 0xA5  # what a new allocation holds
_REFUSED = 100000  # ACL_ERROR_INVALID_PARAM
# The harness owns the device and its streams, so these only succeed.
_IDLE = re.compile(
    r"acl(Init|Finalize|GetRecentErrMsg)|getenv|free|fclose|fflush"
    r"|aclrt((Set|Reset|Synchronize)Device|(Create|Destroy|Synchronize)Stream|Free|FreeHost)"
)
_ADDRESS = CType(target=CType("void"))
# All others give an int.
_RESULTS = {"ReadFile": BOOL, "WriteFile": BOOL, "fwrite": TYPES["size_t"]} | dict.fromkeys(
    ("malloc", "memcpy", "memset", "fopen", "getenv", "aclGetRecentErrMsg"), _ADDRESS
)
_CONVERSION = re.compile(r"(%[-+ #0-9.]*)(hh?|ll?|[zjt])?(.)")
_BITS = {"hh": 8, "h": 16, None: 32}  # by the length of a conversion; the others have 64


@dataclass(frozen=True)
class Call:
    kernel: str
    grid: int
    args: tuple[Allocation | int | float, ...]


class PendingError(Exception):
    """The program has come to a launch that has not run yet."""

    def __init__(self, call: Call) -> None:
        self.call = call


class ExitError(Exception):
    """The argument is the exit code."""


class HostLibrary:
    """Files live in `files`, so the program touches no disk."""

    def __init__(self, files: dict[str, bytes], results: Results) -> None:
        self.files, self.output = files, ""
        self.read: set[tuple[int, int]] = set()
        self._results = results
        self._launched: list[Call] = []
        self._functions: dict[str, Callable[..., Any]] = {
            LAUNCH: self._launch,
            "aclrtMalloc": lambda place, size, _: _allocate(place, size, on_device=True),
            "aclrtMallocHost": _allocate,
            "aclrtMemcpy": self._copy_within,
            "aclrtMemcpyAsync": self._copy_within,
            "aclrtMemset": _set_within,
            "ReadFile": self._read_file,
            "WriteFile": self._write_file,
            "fopen": self._open,
            "fwrite": self._append,
            "malloc": lambda size: allocate(size, fill=_FRESH),
            "memcpy": self._copy,
            "memset": _set,
            "snprintf": _format_into,
            "printf": self._print,
            "fprintf": lambda _, *words: self._print(*words),
            "exit": _exit,
        }

    def function(self, name: str) -> Callable[..., Any]:
        if name in ("min", "max"):
            return partial(_extreme, "<" if name == "min" else ">")
        if name == "fill_n":
            return _fill
        if name not in self._functions and not _IDLE.fullmatch(name):
            raise UnreadableError(f"a call of {name}")
        return partial(self._call, name)

    def result_type(self, name: str, arguments: Iterator[Any]) -> CType:
        self.function(name)
        held: CType = next(arguments).type if name in ("min", "max") else _RESULTS.get(name, INT)
        return held

    def _call(self, name: str, *arguments: Any) -> Any:
        """The functions here take and give Python's numbers."""
        plain = [each.value if isinstance(each, Number) else each for each in arguments]
        result = self._functions[name](*plain) if name in self._functions else 0
        if isinstance(result, int):
            return _RESULTS.get(name, INT).convert(Number(int(result), INT))
        return result

    def _launch(self, kernel: str, grid: int, _: object, stream: object, *given: Any) -> None:
        call = Call(kernel, grid, tuple(map(_launch_argument, given)))
        if (number := len(self._launched)) == MAX_LAUNCHES:
            raise UnreadableError(f"more than {MAX_LAUNCHES} launches")
        blocks = dict.fromkeys(arg for arg in call.args if isinstance(arg, Allocation))
        names: set[str] = set()
        for block in blocks:
            if not block.name or block.name in names:
                block.name = f"arg{call.args.index(block)}"
            names.add(block.name)
        if number == len(self._results):
            raise PendingError(call)
        self._launched.append(call)
        for place, after in self._results[number].items():
            written = call.args[place]
            assert isinstance(written, Allocation)
            written.data[:], written.filled = after, True

    def _copy_within(self, to: CPointer, room: int, source: CPointer, size: int, *_: object) -> int:
        if size > room:
            return _REFUSED
        self._copy(to, source, size)
        return 0

    def _copy(self, to: CPointer, source: CPointer, size: int) -> CPointer:
        # A copy of memory that nothing has filled fills nothing.
        filled = to.block.filled or source.block.filled
        to.write(source.span(size))
        to.block.filled, to.block.name = filled, to.block.name or source.block.name
        for number, call in enumerate(self._launched):
            self.read |= {(number, i) for i, arg in enumerate(call.args) if arg is source.block}
        return to

    def _read_file(self, path: CPointer | str, size: CPointer, to: CPointer, room: int) -> bool:
        """Like the one in upstream's test_common.h, it leaves the file's length in `size`."""
        data = self.files.get(name := _file_name(path), b"")
        if not 0 < len(data) <= room:
            self.output += f"ReadFile fails: {name} has {len(data):,} bytes, for {room:,}\n"
            return False
        to.write(data)
        to.block.name = PurePath(name).stem
        size.store(Number(len(data), TYPES["size_t"]))
        return True

    def _write_file(self, path: CPointer | str, source: CPointer, size: int) -> bool:
        self.files[_file_name(path)] = source.span(size).tobytes()
        return True

    def _open(self, path: CPointer | str, mode: str) -> str:
        if mode not in ("w", "wb"):
            raise UnreadableError(f"fopen with mode {mode}")
        self.files[name := _file_name(path)] = b""
        return name

    def _append(self, source: CPointer, size: int, count: int, name: str) -> int:
        self.files[name] += source.span(size * count).tobytes()
        return count

    def _print(self, pattern: str, *values: Any) -> int:
        text = _format(pattern, *values)
        self.output += text
        return len(text.encode())


def _launch_argument(value: Any) -> Allocation | int | float:
    if not isinstance(value, CPointer):
        return value if isinstance(value, float) else int(value)
    if not value.block.on_device or value.offset:
        raise UnreadableError("a kernel argument that is not the start of a device allocation")
    return value.block


def _allocate(place: CPointer, size: int, *, on_device: bool = False) -> int:
    if size == 0:
        return _REFUSED
    fresh = place.block.pointers[place.offset] = allocate(size, fill=_FRESH)
    fresh.block.on_device = on_device
    return 0


def _set_within(to: CPointer, room: int, byte: int, size: int) -> int:
    if size > room:
        return _REFUSED
    to.write(np.full_like(to.span(size), byte & 0xFF))
    return 0


def _set(to: CPointer, byte: int, size: int) -> CPointer:
    _set_within(to, size, byte, size)
    return to


def _extreme(order: str, first: Number, second: Number) -> Number:
    """Of two that are equal, std::min and std::max give the first."""
    if first.type.dtype != second.type.dtype:
        raise UnreadableError(f"min or max of {first.type.name} and {second.type.name}")
    return second if binary(order, second, first) else first


def _fill(to: CPointer, count: Number, value: Number) -> None:
    if count.value > 0:
        to.store(value)
        to.span(count.value * to.target.size)
        to.write(np.tile(to.span(to.target.size), count.value))


def _format(pattern: str, *values: Any) -> str:
    remaining = list(values)

    def convert(found: re.Match[str]) -> str:
        flags, length, letter = found.groups()
        if letter == "%":
            return "%"
        value = remaining.pop(0)
        if letter in "diuxXo":  # reads so many bits, whatever the type of the argument
            bits = _BITS.get(length, 64)
            lowest = -(1 << bits - 1) if letter in "di" else 0
            value = (value - lowest) % (1 << bits) + lowest
        elif isinstance(value, CPointer):
            value = text_of(value)
        return str((flags + letter.replace("p", "s")) % value)

    return _CONVERSION.sub(convert, pattern)


def _format_into(to: CPointer, room: int, pattern: str, *values: Any) -> int:
    text = _format(pattern, *values).encode()
    to.write(text[: room - 1] + b"\0")
    return len(text)


def _file_name(path: CPointer | str) -> str:
    name = os.path.normpath(text_of(path))
    if name.startswith(("/", "..")):
        raise UnreadableError(f"the file {name}, which is outside the working folder")
    return name


def _exit(code: int) -> None:
    raise ExitError(code)
