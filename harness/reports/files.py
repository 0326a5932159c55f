"""Write a report folder, and read one back."""

import codecs
import json
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.paths import write_atomically
from harness.results import Run

FORMAT = 1


class _Header(msgspec.Struct):
    format: int


def write_reports(run: Run, folder: Path) -> None:
    """results.json goes first: the other formats can be made again from it."""
    _write(folder / "results.json", _json(run))


def read_run(path: Path) -> Run:
    """Read a results file, or the one in a report folder."""
    if path.is_dir():
        path /= "results.json"
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if (found := msgspec.json.decode(data, type=_Header).format) > FORMAT:
            raise UsageError(
                f"{path} has results format {found} and this pto-harness reads format {FORMAT}: "
                "upgrade pto-harness"
            )
        return msgspec.json.decode(data, type=Run)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path} is not a results file of `pto-harness run --report`: {error}"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is cut short, or is not JSON in UTF-8: {error}") from None


def _json(record: object) -> str:
    # msgspec's own encoder refuses the lone surrogates of an undecodable file name.
    return json.dumps(msgspec.to_builtins(record), ensure_ascii=False, separators=(",", ":")) + "\n"


def _write(path: Path, text: str) -> None:
    try:
        write_atomically(path, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
