"""A case's `rng` is seeded from its id. A renamed case may keep the seed of its first id."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from harness.errors import UsageError
from harness.paths import write_atomically

FILE = "goldens/seeds.json"


def rng_for(root: Path, case_id: str) -> np.random.RandomState:
    seed_id = first_ids(root).get(case_id, case_id)
    return np.random.RandomState(int.from_bytes(hashlib.sha256(seed_id.encode()).digest()[:4]))


@cache
def first_ids(root: Path) -> Mapping[str, str]:
    """By the id that each has now."""
    try:
        return msgspec.json.decode((root / FILE).read_text("utf-8-sig"), type=dict[str, str])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise UsageError(f"{FILE} is damaged; restore it from git ({error})") from None


def write_first_ids(root: Path, ids: Mapping[str, str]) -> None:
    renamed = {now: first for now, first in ids.items() if now != first}
    if renamed:
        write_atomically(root / FILE, f"{json.dumps(renamed, indent=1, sort_keys=True)}\n".encode())
    else:
        (root / FILE).unlink(missing_ok=True)
    first_ids.cache_clear()
