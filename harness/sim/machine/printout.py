"""Where the prints of a kernel go. A run is silent unless it is inside `printing`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIMIT = 1 << 20  # characters
_TAIL = 8192


class Printout:
    """It also writes to stdout at once, so that a kernel that hangs has had its say."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._core = ""

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def tail(self) -> str:
        """As much as a result keeps."""
        if self._length <= _TAIL:
            return self.text
        return f"…{self.text[-_TAIL:]}"

    @property
    def full(self) -> bool:
        return self._length >= _LIMIT

    def write(self, core: str, text: str) -> None:
        if core != self._core:
            self._core = core
            self.end_line()
            if core:
                self._add(f"[{core}]\n")
        self._add(text[: _LIMIT - self._length])
        if self.full:
            self.end_line()
            self._add(f"[the kernel printed over {_LIMIT:,} characters; the rest is left out]\n")

    def end_line(self) -> None:
        if self._parts and not self._parts[-1].endswith("\n"):
            self._add("\n")

    def _add(self, text: str) -> None:
        if text:
            self._parts.append(text)
            self._length += len(text)
            sys.stdout.write(text)
            sys.stdout.flush()


current: ContextVar[Printout | None] = ContextVar("printout", default=None)


@contextmanager
def printing(printout: Printout) -> Iterator[None]:
    token = current.set(printout)
    try:
        yield
    finally:
        current.reset(token)
        printout.end_line()
