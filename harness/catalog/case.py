"""The `@case` decorator, and the cases that one decorated function stands for."""

import inspect
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, overload

from msgspec.structs import replace

from harness.catalog.labels import label
from harness.catalog.launch import Launch
from harness.catalog.listing import ERROR_KINDS, CaseInfo, Known
from harness.catalog.params import MAX_CASES
from harness.catalog.seeds import rng_for
from harness.catalog.sequence import last_launch
from harness.results import Finding, Kind

Function = Callable[..., Launch | Sequence[Launch]]
Params = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
KnownFailure = tuple[str | Sequence[str], str]

_PYTEST_MARKS = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"}
# These say that a case was not judged, so they cannot be expected.
_NEVER_KNOWN = {Kind.UNSUPPORTED, Kind.BAD_CASE, Kind.BAD_GOLDEN, Kind.NOT_AS_KNOWN, Kind.NOT_RUN}


class SkipError(Exception):
    """The argument is the reason."""


def skip(reason: str) -> NoReturn:
    """End the calling case as `skipped`."""
    raise SkipError(reason)


def is_skip(error: BaseException) -> bool:
    """pytest's and unittest's count too."""
    return isinstance(error, SkipError) or type(error).__name__ in ("Skipped", "SkipTest")


@dataclass(frozen=True)
class Case:
    info: CaseInfo
    make: Callable[[str], Launch]  # from the architecture
    function: "CaseFunction | None" = None
    row: Mapping[str, Any] = field(default_factory=dict)  # the values of its parameters


@dataclass(frozen=True, eq=False)
class CaseFunction:
    """A decorated function, as written. `cases` checks it, so a slip costs no other function."""

    function: Function
    home: str  # the file that made it
    params: Params | None
    tags: Sequence[str] | str
    timeout: float | None
    known: KnownFailure | None
    known_error: str

    def cases(self, root: Path, file: str) -> list[Case]:
        name = self.function.__name__
        line = inspect.unwrap(self.function).__code__.co_firstlineno
        try:
            tags, rows = self._checked_tags(), _rows(self.params)
            self._check_timeout()
            known = self._checked_known()
            self._check_rows(rows)
        except (TypeError, ValueError) as error:
            problem = Finding(
                kind=Kind.BAD_CASE, message=f"{name}: {error}", source=f"{file}:{line}"
            )
            return [broken(CaseInfo(file=file, name=name, line=line, problem=problem))]
        common = CaseInfo(
            file=file,
            name=name,
            line=line,
            tags=tags,
            timeout=self.timeout and float(self.timeout),
            known=known,
            takes_arch="arch" in self._extras,
            takes_rng="rng" in self._extras,
        )
        return [self.case_of(common, row, root) for row in rows]

    def case_of(self, common: CaseInfo, row: Mapping[str, Any], root: Path) -> Case:
        """`common` has what all cases of the function share."""
        params = {key: label(value, root) for key, value in row.items()}
        name = self.function.__name__
        if row:
            # Only characters that `-k` takes in a word.
            words = (f"{key}:{re.sub(r'[^-+.a-zA-Z0-9]', _escape, v)}" for key, v in params.items())
            name += f"[{'-'.join(words)}]"
        info = replace(common, name=name, params=params)

        def make(arch: str) -> Launch:
            offered: dict[str, Any] = {}
            if info.takes_rng:
                offered["rng"] = rng_for(root, info.id)
            if info.takes_arch:
                offered["arch"] = arch
            return last_launch(self.function(**offered | dict(row)))

        return Case(info, make, self, row)

    def _checked_tags(self) -> tuple[str, ...]:
        tags = (self.tags,) if isinstance(self.tags, str) else tuple(self.tags)
        for tag in tags:
            if not re.fullmatch(r"[^\W_][-\w.+]*", tag) or tag in _PYTEST_MARKS:
                raise ValueError(
                    f"the tag {tag!r} is not one word, or is one of pytest's own marks"
                )
        return tags

    def _check_timeout(self) -> None:
        if self.timeout is not None and not 0 < float(self.timeout) < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout!r}")

    def _checked_known(self) -> Known | None:
        allowed = [str(kind) for kind in Kind if kind not in _NEVER_KNOWN]
        match self.known:
            case None:
                known = None
            case (str(kind), str(why)) if kind in allowed and why not in allowed:
                known = Known((str(kind),), why, self.known_error)
            case ([_, *_] as kinds, str(why)) if all(kind in allowed for kind in kinds):
                known = Known(tuple(map(str, kinds)), why, self.known_error)
            case _:
                raise ValueError(
                    "known must be (kind, why) or ((kind, kind), why), "
                    f"with kinds from: {', '.join(allowed)}"
                )
        if not isinstance(self.known_error, str):
            raise TypeError("known_error must be text: a part of the error's message")
        if self.known_error and (known is None or ERROR_KINDS.isdisjoint(known.kinds)):
            kinds = ", ".join(sorted(ERROR_KINDS))
            raise ValueError(f"known_error needs known= with one of these kinds: {kinds}")
        return known

    @cached_property
    def _extras(self) -> set[str]:
        """Which of `rng` and `arch` the function asks for."""
        return {"rng", "arch"} & set(inspect.signature(self.function).parameters)

    def _check_rows(self, rows: Sequence[Mapping[str, Any]]) -> None:
        signature = inspect.signature(self.function)
        for keys in {frozenset(row) for row in rows}:
            try:
                signature.bind(**dict.fromkeys(keys | self._extras))
            except TypeError as error:
                raise TypeError(f"params do not fit the function: {error}") from None


def broken(info: CaseInfo) -> Case:
    def make(arch: str) -> Launch:
        raise ValueError(info.problem and info.problem.message)

    return Case(info, make)


@overload
def case(function: Function, /) -> Function: ...
@overload
def case(
    *,
    params: Params | None = None,
    tags: Sequence[str] | str = (),
    timeout: float | None = None,
    known: KnownFailure | None = None,
    known_error: str = "",
) -> Callable[[Function], Function]: ...
def case(
    function: Function | None = None,
    /,
    *,
    params: Params | None = None,
    tags: Sequence[str] | str = (),
    timeout: float | None = None,
    known: KnownFailure | None = None,
    known_error: str = "",
) -> Function | Callable[[Function], Function]:
    """Make a function that returns a `Launch`, or several, into one case for each set of `params`.

    `params` is a dict of lists, for their product, or a list of dicts. The function may also ask
    for `rng` and `arch`. With `known=(kinds, why)` the case must fail, and only with those kinds
    of finding. `known_error` is a part of the message of a known compile error or crash.
    """

    def register(function: Function) -> Function:
        if not inspect.isfunction(function):
            raise TypeError("@case takes its options by name, as in @case(params=...)")
        # Kept in a list, not found by name: a second function of one name would hide the first.
        frame = sys._getframe()
        while frame.f_code.co_name != "<module>" and frame.f_back is not None:
            frame = frame.f_back
        home = frame.f_globals.get("__file__", "")
        registered = CaseFunction(function, home, params, tags, timeout, known, known_error)
        frame.f_globals.setdefault("__case_functions__", []).append(registered)
        function.__dict__["__case_function__"] = registered
        return function

    return register if function is None else register(function)


def _rows(params: Params | None) -> list[Mapping[str, Any]]:
    rows: Iterable[Any] = [{}] if params is None else params
    if isinstance(params, Mapping):
        for key, values in params.items():
            if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
                raise TypeError(f"params[{key!r}] must be a list of values, not {values!r}")
        columns = [list(itertools.islice(values, MAX_CASES + 1)) for values in params.values()]
        rows = (dict(zip(params, values, strict=True)) for values in itertools.product(*columns))
    listed = list(itertools.islice(rows, MAX_CASES + 1))
    if not 1 <= len(listed) <= MAX_CASES:
        raise ValueError(f"params must give between 1 and {MAX_CASES:,} cases")
    if not all(isinstance(row, Mapping) for row in listed):
        raise TypeError("params must be a dict of lists or a list of dicts")
    return listed


def _escape(match: re.Match[str]) -> str:
    return match[0] if match[0].isalnum() else "_"
