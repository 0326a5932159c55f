"""Which NPUs this job may use, found without opening one.

An NPU has three numbers. The physical one is the host's, as in /dev/davinci5. The logical one
counts the NPUs that this host or container has, from 0: `--device`, the grants and our names use
it. The visible one counts those in ASCEND_RT_VISIBLE_DEVICES, so in a pinned worker it is 0.
TILE_FWK_DEVICE_ID, which PyPTO's programs hand to torch, is a visible number.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import CannotJudgeError

_VISIBLE, _PYPTO_DEVICE = "ASCEND_RT_VISIBLE_DEVICES", "TILE_FWK_DEVICE_ID"
GRANTS = ("TASK_DEVICE", _VISIBLE, _PYPTO_DEVICE)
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
    """From `npu-smi info -m`. A 910B has no column for the physical number, and a 950 has none
    for the logical one."""
    npus = []
    for row in _rows(text):
        card, chip = row.get("NPU ID", ""), row.get("Chip ID", "")
        physical = row.get("Chip Phy-ID", card)
        logical = row.get("Chip Logic ID", physical)
        name = row.get("Chip Name", "")
        is_npu = name != "Mcu" and all(map(str.isdecimal, (logical, physical, card, chip)))
        if is_npu:
            npus.append(Npu(int(logical), int(physical), name, int(card), int(chip)))
    if not npus:
        raise CannotJudgeError(f"npu-smi lists no NPU: {_gist(text)}")
    # In a container the runtime counts from 0, whatever the table says.
    return [npu._replace(logical=number) for number, npu in enumerate(sorted(npus))]


def _rows(text: str) -> Iterator[dict[str, str]]:
    """Each line below the header, by column. Only the last cell may hold a space."""
    columns: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("NPU ID"):
            columns = re.split(r"\s{2,}|\t|(?<=ID)\s", line)
        elif columns:
            yield dict(zip(columns, line.split(maxsplit=len(columns) - 1), strict=False))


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
    """In logical numbers. A variable that is set but empty grants nothing."""
    grants = {}
    for variable in GRANTS:
        if (text := os.environ.get(variable)) is not None:
            try:
                grants[variable] = set(parse_numbers(text) if text.strip() else ())
            except ValueError as error:
                raise CannotJudgeError(f"{variable}={text}: {error}") from None
    if _PYPTO_DEVICE in grants and _VISIBLE in grants:
        # A number beyond the visible ones can only be meant as a logical one.
        visible = dict(enumerate(sorted(grants[_VISIBLE])))
        grants[_PYPTO_DEVICE] = {visible.get(number, number) for number in grants[_PYPTO_DEVICE]}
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
