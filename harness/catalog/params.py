"""`--param NAME=VALUES`, as far as the front ends understand it."""

import re
from collections.abc import Sequence

from msgspec import Struct

MAX_CASES = 200_000  # of one function
_RANGE = re.compile(r"(-?\d+)\s*\.\.\s*(-?\d+)")


class Param(Struct, frozen=True):
    """Values in place of a parameter's own."""

    name: str
    text: str  # such as "1,17..20"

    def __str__(self) -> str:
        return f"{self.name}={self.text}"

    def words(self) -> list[str]:
        """One for each value. Only the case's file can tell their type."""
        words: list[str] = []
        for word in map(str.strip, self.text.split(",")):
            values: Sequence[object] = [word]
            if ends := _RANGE.fullmatch(word):
                values = range(int(ends[1]), int(ends[2]) + 1)
            if not word:
                raise ValueError("a value is empty")
            if not values:
                raise ValueError(f"the range {word} ends before it starts")
            words += map(str, values[: MAX_CASES + 1])
            if len(words) > MAX_CASES:
                raise ValueError(f"it gives more than {MAX_CASES:,} values")
        return words


def parse_params(texts: Sequence[str]) -> tuple[Param, ...]:
    """A name that is given twice gets the values of both."""
    lists: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = map(str.strip, text.partition("="))
        if not (name and equals):
            raise ValueError("write NAME=V1,V2 or NAME=FIRST..LAST")
        lists.setdefault(name, []).append(values)
    params = tuple(Param(name, ",".join(values)) for name, values in lists.items())
    for param in params:
        param.words()
    return params
