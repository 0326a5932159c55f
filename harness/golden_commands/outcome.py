"""What a `goldens` command has to say about one golden."""

from typing import NamedTuple


class Outcome(NamedTuple):
    name: str  # a case id, or the path of a file that belongs to none
    state: str
    detail: str = ""
