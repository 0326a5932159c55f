"""From a word of `--param` to a value of the parameter's own type. It undoes `labels.label`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from harness.catalog.arrays import as_dtype
from harness.catalog.labels import label

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_TYPE_MODULES = {"torch": "torch", "ptodsl": "ptodsl.pto"}  # where the names of their types are


def values_of(words: Sequence[str], own: Sequence[Any], root: Path) -> list[Any]:
    """Raises `ValueError` for a word that fits the type of none of the `own` values."""
    listed = {label(value, root): value for value in own}
    # Any word is a string and any integer a float, so those two are tried last.
    examples = sorted(
        {type(value): value for value in own}.values(),
        key=lambda value: (isinstance(value, str), isinstance(value, float)),
    )

    def value_of(word: str) -> Any:
        if word in listed:
            return listed[word]
        for example in examples:
            with suppress(ValueError, TypeError, LookupError, OverflowError):
                return _like(example, word)
        raise ValueError(f"{word!r} is not a value like its own: {', '.join(list(listed)[:8])}")

    return list(map(value_of, words))


def _like(example: Any, word: str) -> Any:
    kind = type(example)
    if isinstance(example, bool | np.bool_):
        return kind(_BOOLEANS[word.lower()])
    if isinstance(example, Enum):
        return kind[word]
    if isinstance(example, str | int | float | np.generic):
        return kind(word)
    if isinstance(example, np.dtype):
        return as_dtype(word)
    if isinstance(example, type) and issubclass(example, np.generic):
        return as_dtype(word).type
    if isinstance(example, tuple | list):
        last = len(example) - 1  # further items are like the last
        items = [_like(example[min(i, last)], part) for i, part in enumerate(word.split("x"))]
        return kind(*items) if hasattr(example, "_fields") else kind(items)
    module = sys.modules[_TYPE_MODULES[kind.__module__.partition(".")[0]]]
    if not isinstance(value := getattr(module, word, None), kind):
        raise ValueError(word)
    return value
