"""What the worker finds out, for the front end to show."""

from dataclasses import dataclass, field

from harness.results import Result


@dataclass(frozen=True)
class Move:
    line: int
    text: str
    wrote_it: bool  # if not, it came shortly before one that did


@dataclass(frozen=True)
class Explanation:
    result: Result
    ir: str = ""
    origins: dict[int, str] = field(default_factory=dict)  # by line of the IR
    element: str = ""  # the first that is wrong
    moves: tuple[Move, ...] = ()
