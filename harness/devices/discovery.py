"""Which NPUs this job may use, found without opening one.

An NPU has three numbers. The physical one is the host's, as in /dev/davinci5. The logical one
counts the NPUs that this host or container has, from 0: `--device`, the grants and our names use
it. The visible one counts those in ASCEND_RT_VISIBLE_DEVICES, so in a pinned worker it is 0.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import CannotJudgeError

GRANTS = ("TASK_DEVICE", "ASCEND_RT_VISIBLE_DEVICES")
_HIGHEST_NUMBER = 255
_SMI_SECONDS = 30
# The first that fits. A 910B takes the same code as an a3, whose family is plain "910".
_ARCHITECTURES = {r"950|910_95": "a5", r"910(B\d|_93|$)": "a3"}


class Npu(NamedTuple):
    logical: int
    physical: int
    name: str = ""  # this and the rest are known only through npu-smi
    card: int | None = None  # its -i; an a3 card has two NPUs
    chip: int | None = None  # its -c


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


def granted_npus(asked: Sequence[int]) -> list[Npu]:
    """The `asked` NPUs, or else all that are granted. Empty only on a machine without NPUs."""
    grants, present = _grants(), present_npus()
    for variable, numbers in grants.items():
        if outside := set(asked) - numbers:
            raise CannotJudgeError(
                f"--device names {_listed(outside)}, outside this job's grant "
                f"{variable}={os.environ[variable]}"
            )
    if not (present or asked or any(grants.values())):
        return []
    had = set(range(len(present)))
    wanted = set(asked) or (set.intersection(*grants.values()) if grants else had)
    origin = "--device" if asked else " and ".join(f"{v}={os.environ[v]}" for v in grants)
    if not wanted:
        raise CannotJudgeError(f"no NPU is granted by {origin}; --device sim simulates instead")
    if missing := wanted - had:
        there = f"only npu:0 to npu:{max(had)}" if had else "no NPU (no npu-smi, no /dev/davinci*)"
        raise CannotJudgeError(f"{origin} names {_listed(missing)}, but this machine has {there}")
    return [present[number] for number in sorted(wanted)]


def present_npus() -> list[Npu]:
    """Some boxes have no npu-smi, and in a container it may fail while the NPUs work."""
    files = sorted(int(path.name[7:]) for path in Path("/dev").glob("davinci[0-9]*"))
    try:
        listed = read_mapping(_ask_smi()) if shutil.which("npu-smi") else []
    except CannotJudgeError:
        if not files:
            raise
        listed = []
    return listed or [Npu(*numbers) for numbers in enumerate(files)]


def read_mapping(text: str) -> list[Npu]:
    """From `npu-smi info -m`. Only cards of two NPUs have a column for the physical number."""
    physical = r"(\d+)\s+" if "Phy-ID" in text else "()"
    rows = re.findall(rf"^\s*(\d+)\s+(\d+)\s+(\d+)\s+{physical}(\S.*?)\s*$", text, re.MULTILINE)
    if not rows:
        raise CannotJudgeError(f"npu-smi lists no NPU: {_gist(text)}")
    rows.sort(key=lambda row: int(row[2]))
    return [
        Npu(logical, int(physical or card), name, int(card), int(chip))
        for logical, (card, chip, _, physical, name) in enumerate(rows)
    ]


def architecture(npus: Sequence[Npu], stated: str | None) -> str:
    """A worker checks this again when it opens its NPU, so `stated` may stand in for npu-smi."""
    names = " and ".join(sorted({npu.name for npu in npus}))
    found = {architecture_of(npu.name) for npu in npus}
    if len(found) > 1:
        raise CannotJudgeError(f"the NPUs are a mix of {names}: choose one kind with --device")
    arch = found.pop()
    if arch and stated and arch != stated:
        raise CannotJudgeError(f"--arch is {stated}, but the NPUs are {arch} ({names})")
    if not (arch := arch or stated):
        why = f"{names} is not known as a3 or a5" if names else "npu-smi does not name the NPUs"
        raise CannotJudgeError(f"{why}: pass --arch")
    return arch


def architecture_of(name: str) -> str | None:
    """From npu-smi's name of a chip, or the runtime's."""
    model = re.sub(r"^Ascend ?", "", name)
    return next((arch for form, arch in _ARCHITECTURES.items() if re.match(form, model)), None)


def _grants() -> dict[str, set[int]]:
    """A variable that is set but empty grants nothing."""
    grants = {}
    for variable in GRANTS:
        if (text := os.environ.get(variable)) is not None:
            try:
                grants[variable] = set(parse_numbers(text) if text.strip() else ())
            except ValueError as error:
                raise CannotJudgeError(f"{variable}={text}: {error}") from None
    return grants


def _ask_smi() -> str:
    try:
        done = subprocess.run(
            ["npu-smi", "info", "-m"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_SMI_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotJudgeError(f"npu-smi does not answer: {error}") from None
    return done.stdout


def _gist(text: str) -> str:
    return " ".join(text.split())[:300] or "it printed nothing"


def _listed(numbers: set[int]) -> str:
    return ", ".join(f"npu:{number}" for number in sorted(numbers))
