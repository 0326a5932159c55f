"""The gate's optional TOML policy."""

import difflib
import re
import tomllib
from collections.abc import Collection
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harness.errors import UsageError
from harness.reports.verdict import Category, WeakeningKind
from harness.results import ARCHS, Kind, Status

_Words = Annotated[str, Meta(pattern=r"\S")]
_Count = Annotated[int, Meta(ge=1)]
_Percent = Annotated[float, Meta(ge=0, le=1e6)]
_KINDS = {*Kind, *(s for s in Status if not s.acceptable), *WeakeningKind}
_KINDS |= {Category.MISSING, Category.SLOWER, Category.COSTLIER}
_KINDS.remove(Status.NOT_RUN)
_DATE_HINT = "write the date as year-month-day, such as expires = 2030-01-31"


class Require(Struct, frozen=True):
    archs: tuple[_Words, ...] = ()
    tags: tuple[_Words, ...] = ()
    devices: _Count | dict[str, _Count] = {}  # of every architecture, or by architecture
    clean: bool = False


class Slowdown(Struct, frozen=True):
    percent: _Percent
    runs: Annotated[int, Meta(ge=2)] = 3


class CostLimits(Struct, frozen=True):
    """By how much each of `costs.MEASURES` may grow in one case."""

    cycles_percent: _Percent | None = None
    instructions_percent: _Percent | None = None
    bytes_percent: _Percent | None = None
    flags_percent: _Percent | None = None
    barriers_percent: _Percent | None = None

    def by_measure(self) -> dict[str, float]:
        given = msgspec.structs.asdict(self).items()
        return {key.removesuffix("_percent"): value for key, value in given if value is not None}


class Waiver(Struct, frozen=True):
    case: _Words
    reason: _Words
    expires: date  # the last day on which it holds
    kinds: tuple[str, ...] = ()
    arch: str = ""

    @property
    def note(self) -> str:
        return f"{self.reason} (until {self.expires})"

    def names(self, case_id: str, arch: str) -> bool:
        """Only `*` is special, since ids hold brackets. A family or a file names all its cases."""
        pattern = self.case.strip().replace("[", "[[]").replace("?", "[?]")
        wholes = (case_id, case_id.partition("[")[0], case_id.partition("::")[0])
        return self.arch in ("", arch) and any(fnmatchcase(name, pattern) for name in wholes)


class Policy(Struct, frozen=True):
    require: Require = msgspec.field(default_factory=Require)
    slowdown: Slowdown | None = None
    cost: CostLimits | None = None
    waiver: tuple[Waiver, ...] = ()


def read_policy(path: Path) -> Policy:
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{path}: its tables or lists are nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}") from None


def _parse(text: str) -> Policy:
    if not text.strip():  # a failed download must not switch the requirements off
        raise ValueError("the file is empty")
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(_with_line(str(error), text)) from None
    _check_keys(tables, Policy, "")
    _check_keys(tables.get("require"), Require, " in [require]")
    _check_keys(tables.get("slowdown"), Slowdown, " in [slowdown]")
    _check_keys(tables.get("cost"), CostLimits, " in [cost]")
    waivers = tables.get("waiver", [])
    if not isinstance(waivers, list):
        raise ValueError("start each waiver with [[waiver]], in double brackets")
    for number, waiver in enumerate(waivers, 1):
        _check_keys(waiver, Waiver, f" in waiver {number}")
        if isinstance(waiver, dict) and "expires" in waiver:
            waiver["expires"] = _day(waiver["expires"], number)
    policy = msgspec.convert(tables, Policy)
    for number, checked in enumerate(policy.waiver, 1):
        for kind in checked.kinds:
            _check_word(kind, _KINDS, f"unknown kind {kind!r} in waiver {number}")
    if policy.cost and not policy.cost.by_measure():
        raise ValueError("[cost] limits nothing: add a line such as cycles_percent = 5")
    require = policy.require
    counted = require.devices if isinstance(require.devices, dict) else ()
    for arch in (*require.archs, *counted, *(each.arch for each in policy.waiver if each.arch)):
        _check_word(arch, ARCHS, f"unknown architecture {arch!r}")
    return policy


def _with_line(problem: str, text: str) -> str:
    place = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
    hint = f"; {_DATE_HINT}" if line.startswith("expires") else ""
    return f"{problem}: {line[:200]!r}{hint}" if line else problem


def _check_keys(table: Any, record: type[Struct], where: str) -> None:
    if isinstance(table, dict):
        for key in table:
            _check_word(key, record.__struct_fields__, f"unknown key {key!r}{where}")


def _check_word(word: str, known: Collection[str], problem: str) -> None:
    if word in known:
        return
    choices = sorted(map(str, known))
    if close := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5):
        raise ValueError(f"{problem}: did you mean {close[0]!r}?")
    raise ValueError(f"{problem}: choose from {', '.join(choices)}")


def _day(value: object, number: int) -> date:
    """01/02/2030 is two different days, so only spellings that start with the year are read."""
    try:
        return datetime.fromisoformat(str(value).strip().replace("/", "-")).date()
    except ValueError:
        raise ValueError(f"waiver {number} expires {str(value)!r}: {_DATE_HINT}") from None
