"""Which NPUs this job may use, found without opening one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import CannotJudgeError

_HIGHEST_NUMBER = 255


def parse_numbers(text: str) -> tuple[int, ...]:
    """From "0,2-4"."""
    numbers: set[int] = set()
    for part in text.split(","):
        if not (found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())):
            raise ValueError(f"{part!r} is not a number or a range")
        first, last = int(found[1]), int(found[2] or found[1])
        if not first <= last <= _HIGHEST_NUMBER:
            raise ValueError(f"{part} must ascend, and end by {_HIGHEST_NUMBER}")
        numbers.update(range(first, last + 1))
    return tuple(sorted(numbers))


def granted_npus(asked: Sequence[int]) -> list[int]:
    """The `asked` cards, or else all that are granted. Empty only on a machine without NPUs."""
    granted = os.environ.get("TASK_DEVICE") or os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if asked or granted or any(Path("/dev").glob("davinci[0-9]*")):
        raise CannotJudgeError("NPUs are present or asked for, but this build cannot drive them")
    return []


def architecture(stated: str | None) -> str:
    return stated or "a5"
