"""programs.json.xz: the programs of a run, by digest, so that another machine can compare them."""

import lzma
from pathlib import Path

import msgspec

from harness import program_texts
from harness.program_texts import ProgramText
from harness.reports.folder import PROGRAMS
from harness.results import Run

Programs = dict[str, list[ProgramText]]

_MOST_BYTES = 1 << 30  # unpacked


class NoProgramsError(Exception):
    """The message says why."""


def packed(run: Run) -> bytes:
    """Empty if there is no program. Those of one function are alike, so they stay together."""
    digests = dict.fromkeys(case.program for case in run.cases if case.program)
    programs = {digest: texts for digest in digests if (texts := program_texts.kept(digest))}
    if not programs:
        return b""
    return lzma.compress(msgspec.json.encode(programs), preset=0)


def read_programs(results: Path) -> Programs:
    """Those in a report folder, or beside a results file."""
    path = (results if results.is_dir() else results.parent) / PROGRAMS.name
    try:
        with lzma.open(path) as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise NoProgramsError(f"{path} holds over 1 GiB")
        return msgspec.json.decode(data, type=Programs)
    except FileNotFoundError:
        raise NoProgramsError(
            f"{results} comes without {PROGRAMS.name}, which a simulated run puts in its report "
            "folder"
        ) from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, msgspec.DecodeError) as error:
        raise NoProgramsError(f"cannot read {path}: {error}") from None
