"""Write a report folder, and read one back."""

import codecs
import math
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.paths import write_atomically
from harness.reports import junit, markdown, programs
from harness.reports.folder import GATE, PROGRAMS, RESULTS, VIEWS, make_room
from harness.reports.text import to_json
from harness.reports.verdict import GateVerdict
from harness.results import ErrorMap, Run

FORMAT = 1
_MOST_AXES, _MOST_ELEMENTS = 64, 2**53  # NumPy's limit, and what the page's script can count


class _FormatField(msgspec.Struct):
    format: int


def write_reports(run: Run, folder: Path) -> None:
    """results.json goes first: the other formats can be made again from it."""
    make_room(folder, [RESULTS])
    write_file(folder / RESULTS.name, to_json(run))
    write_views(run, folder)
    if packed := programs.packed(run):
        make_room(folder, [PROGRAMS])
        write_file(folder / PROGRAMS.name, packed)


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
            "costlier": entry.excess.text if entry.excess else "",
            "weakened": [each.kind for each in entry.weakenings],
            "waiver": entry.waiver,
        }
        for entry in verdict.entries
    ]
    fields = ("go", "simulated", "allow_sim", "evidence", "programs", "reasons", "notes")
    summary = {name: getattr(verdict, name) for name in fields}
    write_file(folder / GATE.name, to_json({**summary, "cases": cases}))
    views = html.of_verdict(verdict), junit.of_verdict(verdict), markdown.of_verdict(verdict)
    _write_views(folder, *views)


def read_run(path: Path) -> Run:
    """Read a results file, or the one in a report folder."""
    if path.is_dir():
        path /= RESULTS.name
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if (found := msgspec.json.decode(data, type=_FormatField).format) > FORMAT:
            raise UsageError(
                f"{path} has results format {found} and this pto-harness reads format {FORMAT}: "
                "upgrade pto-harness"
            )
        run = msgspec.json.decode(data, type=Run)
        _check_maps(run)
        return run
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path} is not a results file of `pto-harness run --report`: {error}"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is cut short, or is not JSON in UTF-8: {error}") from None


def _check_maps(run: Run) -> None:
    for case in run.cases:
        simulated = case.simulation.findings if case.simulation else ()
        for finding in (*case.findings, *simulated):
            if finding.map and not _fits_its_shape(finding.map):
                raise msgspec.ValidationError(f"a `map` of {case.id} does not fit its `shape`")


def _fits_its_shape(errors: ErrorMap) -> bool:
    sizes = (*errors.shape, *errors.cell)
    if len(errors.shape) > _MOST_AXES or min(sizes) < 0 or max(sizes) > _MOST_ELEMENTS:
        return False
    rows, columns = math.prod(errors.shape[:-1]), math.prod(errors.shape[-1:])
    if not errors.wrong:
        return rows * columns <= _MOST_ELEMENTS
    height, width = errors.cell
    return (
        0 < rows * columns <= _MOST_ELEMENTS
        and min(height, width) > 0
        and len(errors.wrong) == math.ceil(rows / height)
        and all(len(row) == math.ceil(columns / width) for row in errors.wrong)
        and min(map(min, errors.wrong)) >= 0
        and max(map(max, errors.wrong)) <= _MOST_ELEMENTS
    )


def _write_views(folder: Path, page: str, xml: str, summary: str) -> None:
    make_room(folder, VIEWS)
    for file, text in zip(VIEWS, (page, xml, summary), strict=True):
        write_file(folder / file.name, text.encode())


def write_file(path: Path, data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
