"""The options of a run, defined once for the command line and for pytest."""

import math
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.catalog.listing import CaseInfo
from harness.catalog.params import Param, parse_params
from harness.compiler.toolchain import packages_in
from harness.devices.spec import DeviceRequest, parse_devices
from harness.errors import UsageError
from harness.execute.task import Deadlines
from harness.paths import try_writing
from harness.results import ARCHS

_USUAL = Deadlines()
_MAX_REPEAT = 100_000


class Option(NamedTuple):
    name: str
    help: str
    metavar: str  # empty for a switch
    parse: Callable[[Any], Any]
    repeatable: bool  # then `parse` gets a sequence of texts

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


def _option(
    default: Any,
    help: str,
    metavar: str = "",
    parse: Callable[[Any], Any] = bool,
    *,
    repeatable: bool = False,
) -> Any:
    return field(default=default, metadata={"option": (help, metavar, parse, repeatable)})


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("it must be a positive number of seconds")
    return float(text)


def _count(text: str) -> int:
    if not 1 <= int(text) <= _MAX_REPEAT:
        raise ValueError(f"it must be between 1 and {_MAX_REPEAT:,}")
    return int(text)


def _arch(text: str) -> str:
    if (arch := text.strip().lower()) not in ARCHS:
        raise ValueError("it must be a3 or a5")
    return arch


def path_of(text: str) -> Path:
    """An unset shell variable must not stand for the current folder."""
    if not text.strip():
        raise ValueError("the name is empty; write . for the current folder")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown ~user)


def _toolchain(text: str) -> Path:
    if not (folder := path_of(text).resolve()).is_dir():
        raise ValueError("no such folder")
    packages_in(folder)
    return folder


def _report_folder(text: str) -> Path:
    folder = path_of(text).resolve()
    try_writing(folder)  # now, and not after a night of results
    return folder


def _command(text: str) -> str:
    shlex.split(text)
    return text


@dataclass(frozen=True, kw_only=True)
class Options:
    device: DeviceRequest = _option(  # noqa: RUF009
        DeviceRequest(),
        "NPUs such as 0-7 or 0,2-4; sim:N for N simulated devices; or auto, the default: the "
        "NPUs granted to this job, or on a machine with none a simulated device for each core.",
        "D",
        parse_devices,
    )
    timeout: float = _option(
        _USUAL.run, "Seconds until a case with no timeout= is a hang. Default: 60.", "S", _seconds
    )
    repeat: int = _option(1, "Run each case N times, spread over the devices.", "N", _count)
    toolchain: Path | None = _option(  # noqa: RUF009
        None, "Use the TileOps, ptodsl or ptoas packages in this folder.", "DIR", _toolchain
    )
    live: bool = _option(False, "Compare with the references, not with stored goldens.")
    param: tuple[Param, ...] = _option(
        (),
        "Run these values in place of a parameter's own, against the references. A value may be "
        "a range of integers such as 1..100. Give it once for each parameter.",
        "NAME=V1,V2",
        parse_params,
        repeatable=True,
    )
    report: Path | None = _option(  # noqa: RUF009
        None, "Write results.json, report.html, junit.xml and summary.md.", "DIR", _report_folder
    )
    changed: bool = _option(False, "Leave out cases in which nothing changed since they passed.")
    resume: bool = _option(False, "Finish the interrupted run of this same command.")
    arch: str | None = _option(None, "a3 or a5. Default: the NPUs' own, or a5.", "ARCH", _arch)
    compile_only: bool = _option(False, "Compile each case, and run none.")
    compile_timeout: float = _option(
        _USUAL.compile, "Seconds for tracing and compiling a kernel. Default: 300.", "S", _seconds
    )
    start_timeout: float = _option(
        _USUAL.start, "Seconds for imports and for opening a device. Default: 300.", "S", _seconds
    )
    wait: float = _option(0.0, "Wait this long for cards that another run holds.", "S", _seconds)
    include_sim_only: bool = _option(False, "Run cases tagged sim-only on NPUs too.")
    reset_command: str = _option(
        "",
        "Run this once for a card that fails its canary. {device} is its number here; {card} and "
        "{chip} are npu-smi's -i and -c.",
        "CMD",
        _command,
    )
    ray_address: str = _option("", "Use the devices of this Ray cluster.", "HOST:PORT", str.strip)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        """From each option's text by name, where None means that it was not given."""
        values = {}
        for option in OPTIONS:
            if (text := given.get(option.name)) is not None:
                try:
                    values[option.name] = option.parse(text)
                except (ValueError, OSError) as error:
                    shown = " ".join(map(repr, text)) if option.repeatable else repr(text)
                    raise UsageError(f"{option.flag} {shown}: {error}") from None
        return cls(**values)

    def deadlines(self, timeout: float | None = None) -> Deadlines:
        seconds = timeout or self.timeout
        return Deadlines(
            start=self.start_timeout, compile=self.compile_timeout, setup=seconds, run=seconds
        )

    def for_case(self, case: CaseInfo) -> "Options":
        """Those that run this one case the same way."""
        if self.param and not case.replaced:
            return replace(self, param=(), live=True)
        return replace(self, param=case.replaced)

    def repeating(self) -> list[str]:
        """The options that bear on a verdict, where they are not the default."""
        words = []
        for option in OPTIONS:
            value = getattr(self, option.name)
            apart = option.name in (
                "device",
                "report",
                "changed",
                "resume",
                "wait",
                "reset_command",
            )
            if option.repeatable:
                words += [word for each in value for word in (option.flag, str(each))]
            elif not apart and value != getattr(Options, option.name):
                text = f"{value:g}" if isinstance(value, float) else str(value)
                words += [option.flag, text] if option.metavar else [option.flag]
        return words


OPTIONS = [Option(each.name, *each.metadata["option"]) for each in fields(Options)]
