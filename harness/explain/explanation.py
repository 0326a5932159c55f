"""What the front end asks of the worker, and what the worker finds out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.explain.waits import PipeTrace
from harness.results import Result


class KernelLine(NamedTuple):
    file: Path  # as the user gave it
    number: int
    visit: int  # which time that an op of the line runs, from 1
    folder: Path  # where the user is

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True, kw_only=True)
class ExplainRequest:
    """With none of these, the IR is listed."""

    at: KernelLine | None = None
    save: Path | None = None
    trace: Path | None = None
    reduce: Path | None = None


@dataclass(frozen=True)
class Move:
    line: int
    text: str
    wrote_it: bool  # if not, it came shortly before one that did


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The lowered IR of one launch. All is by the number of the line."""

    title: str  # empty if the case has one launch
    lines: dict[int, str]  # only of the entry and of what it calls
    origins: dict[int, str]
    marks: dict[int, list[str]]
    element: str = ""  # the first that is wrong, where nothing else leads to the fault
    moves: tuple[Move, ...] = ()


@dataclass(kw_only=True)
class Explanation:
    result: Result
    printed: str = ""  # by the kernel
    fault: list[str] = field(default_factory=list)  # the op at fault, and then its text
    listings: list[Listing] = field(default_factory=list)
    values: str = ""  # the answer to `ExplainRequest.at`
    trace: PipeTrace | None = None
    reduced: str = ""  # what the project in `ExplainRequest.reduce` holds
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why a request was not met


class CannotShowError(Exception):
    """What was asked for does not exist in this case. The message says why."""
