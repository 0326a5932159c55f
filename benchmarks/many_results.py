"""Reports and the gate on made-up runs of 5,000 and 50,000 cases, of which a tenth fail."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from harness.cli import gate
from harness.reports.files import write_reports
from harness.reports.progress import Progress
from harness.reports.terminal import print_summary
from harness.results import Attempt, DeviceInfo, ErrorMap, Finding, Provenance, Result, Run, Status

_DEVICES = tuple(
    DeviceInfo(name=f"sim:{index}", simulated=True, arch="a5", host="box") for index in range(16)
)
_MISMATCH = Finding(
    kind="mismatch",
    message="y: 64 of 1,024 elements differ, first at [15, 0]: expected 1.5, got 0.0",
    buffer="y",
    map=ErrorMap(shape=(16, 64), cell=(1, 1), wrong=((0,) * 64,) * 15 + ((1,) * 64,), tile=(8, 64)),
)


def made_run(count: int) -> Run:
    return Run(
        format=1,
        simulated=True,
        provenance=Provenance(harness="0", started="2030-01-01T00:00:00Z", arch="a5"),
        seconds=count / 16 * 0.2,
        cases=tuple(map(_result, range(count))),
        devices=_DEVICES,
    )


def _result(index: int) -> Result:
    rows, cols, fails = index % 10, index // 10 % 10, index % 10 == 7
    case_id = f"cases/file{index // 1000}.py::family{index // 100}[rows:{rows}-cols:{cols}]"
    status, device = Status.FAILED if fails else Status.PASSED, _DEVICES[index % 16].name
    return Result(
        id=case_id,
        status=status,
        device=device,
        seconds=0.2,
        findings=(_MISMATCH,) if fails else (),
        params={"rows": str(rows), "cols": str(cols)},
        attempts=(Attempt(device=device, status=status, start=index // 16 * 0.2, seconds=0.2),),
        command=f"pto-harness run '{case_id}'" if fails else "",
        tolerance="exact",
        golden=f"{index:032x}",
    )


def _report(run: Run, folder: Path) -> None:
    console = Console(file=io.StringIO())
    with Progress(console) as progress:
        progress.begin(len(run.cases), run.devices)
        for case in run.cases:
            progress.started(case.device, case.id)
            progress.finished(case)
    print_summary(run, console)
    write_reports(run, folder / "run")


def _gate(run: Run, folder: Path) -> None:
    results = str(folder / "run")
    arguments = [results, "--baseline", results, "--allow-sim", "--report", str(folder / "gate")]
    with contextlib.redirect_stdout(io.StringIO()):
        gate.command.main(arguments, standalone_mode=False)


def measure() -> dict[str, float]:
    """CPU milliseconds a case. Equal figures at both sizes mean linear time."""
    steps: dict[str, Callable[[Run, Path], None]] = {"reports": _report, "gate": _gate}
    figures = {}
    for count in (5_000, 50_000):
        run = made_run(count)
        with tempfile.TemporaryDirectory() as folder:
            for name, step in steps.items():
                start = time.process_time()
                step(run, Path(folder))
                seconds = time.process_time() - start
                figures[f"{name}, {count:,} cases, ms a case"] = seconds / count * 1000
    return figures


if __name__ == "__main__":
    for title, figure in measure().items():
        print(f"{title}: {figure:.3f}")
