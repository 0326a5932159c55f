"""Who depends on which read.

A user is a case, an op, or a module. A module has the name of the read of its file, so whoever
has that read also depends on all that the module uses.
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from harness.identity.reads import Read, What

EVERYONE = ""


class Uses:
    def __init__(self) -> None:
        self._reads: dict[str, set[Read]] = defaultdict(set)

    def add(self, user: str, reads: Iterable[Read]) -> set[Read]:
        """Gives those that are new."""
        new = set(reads) - self._reads[user]
        self._reads[user] |= new
        return new

    def has(self, user: str) -> bool:
        return user in self._reads

    def forget(self, user: str) -> None:
        self._reads.pop(user, None)

    def of(self, *users: str, without: Container[Read] = ()) -> set[Read]:
        """Also what they use through others."""
        found: set[Read] = set()
        waiting = list(users)
        while waiting:
            for read in self._reads.get(waiting.pop(), ()):
                if read not in found and read not in without:
                    found.add(read)
                    if read.what in (What.FILE, What.TEMPLATES):
                        waiting.append(read.name)
        return found
