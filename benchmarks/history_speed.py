"""`pto-harness report` on a year of nightly runs of the catalog."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace
from rig import HARNESS, ROOT, Row, Scratch

from harness.reports.files import read_run
from harness.reports.text import to_json
from harness.results import Finding, Run, Status

_MISMATCH = Finding(kind="mismatch", message="y: 64 of 1,024 elements differ")


def write_year(run: Run, folder: Path) -> None:
    """Copies of one real run. About 50 cases are red each night, and others each week."""
    for day in range(365):
        cases = list(run.cases)
        for place in random.Random(day // 7).sample(range(len(cases)), 50):
            cases[place] = replace(cases[place], status=Status.FAILED, findings=(_MISMATCH,))
        started = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(day)
        about = replace(run.provenance, started=started.isoformat(), commit=f"{day + 1:040x}"[::-1])
        (folder / str(day)).mkdir(parents=True)
        night = replace(run, provenance=about, cases=tuple(cases))
        (folder / str(day) / "results.json").write_bytes(to_json(night))


def history(project: Scratch) -> Iterator[Row]:
    project.seconds(*HARNESS, "run", ROOT, "--device", "sim:2", "--report", "night")
    write_year(read_run(project.root / "night"), project.root / "year")
    seconds = project.median(*HARNESS, "report", "year")
    yield Row("History of 365 runs of the catalog", f"{seconds:.1f} s", "10 s", seconds < 10)
