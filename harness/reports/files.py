"""Write a report folder, and read one back."""

import codecs
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.paths import write_atomically
from harness.reports import junit, markdown
from harness.reports.text import to_json
from harness.reports.verdict import GateVerdict
from harness.results import Run

FORMAT = 1
RESULTS = "results.json"
_VERDICT = "gate.json"
_VIEWS = ("report.html", "junit.xml", "summary.md")


class _FormatField(msgspec.Struct):
    format: int


def write_reports(run: Run, folder: Path) -> None:
    """results.json goes first: the other formats can be made again from it."""
    write_file(folder / RESULTS, to_json(run))
    write_views(run, folder)


def discard_reports(folder: Path) -> None:
    """If a run is killed, an earlier one's reports must not pass for its own."""
    for name in (RESULTS, *_VIEWS):
        (folder / name).unlink(missing_ok=True)


def discard_verdict(folder: Path) -> None:
    """If the gate refuses its input, an earlier go must not be published as its answer."""
    if (folder / _VERDICT).exists():
        for name in (*_VIEWS, _VERDICT):
            (folder / name).unlink(missing_ok=True)


def write_views(run: Run, folder: Path) -> None:
    from harness.reports import html

    _write_views(folder, html.of_run(run), junit.of_run(run), markdown.of_run(run))


def write_verdict(verdict: GateVerdict, folder: Path) -> None:
    from harness.reports import html

    cases = [
        {
            "id": entry.result.id,
            "arch": entry.arch,
            "status": entry.result.status,
            "category": entry.category,
            "remark": entry.full_remark,
            "weakened": [each.kind for each in entry.weakenings],
            "waiver": entry.waiver,
        }
        for entry in verdict.entries
    ]
    fields = ("go", "simulated", "allow_sim", "evidence", "reasons", "notes")
    summary = {name: getattr(verdict, name) for name in fields}
    write_file(folder / _VERDICT, to_json({**summary, "cases": cases}))
    views = html.of_verdict(verdict), junit.of_verdict(verdict), markdown.of_verdict(verdict)
    _write_views(folder, *views)


def read_run(path: Path) -> Run:
    """Read a results file, or the one in a report folder."""
    if path.is_dir():
        path /= RESULTS
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if (found := msgspec.json.decode(data, type=_FormatField).format) > FORMAT:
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


def _write_views(folder: Path, page: str, xml: str, summary: str) -> None:
    for name, text in zip(_VIEWS, (page, xml, summary), strict=True):
        write_file(folder / name, text.encode())


def write_file(path: Path, data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
