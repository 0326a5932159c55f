"""What a `goldens` command has to say about one golden."""

from typing import NamedTuple


class GoldenStatus(NamedTuple):
    name: str  # a case id, or the path of a file that belongs to none
    state: str
    detail: str = ""
