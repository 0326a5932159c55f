"""One Qwen3-8B decode layer with a warm cache, against NumPy in float32 on one thread."""

import json
import statistics
import sys
import time
from collections.abc import Iterator

import psutil
from rig import HARNESS, ROOT, Row, Scratch, memory

_MOST = 25  # times NumPy's time
_RUNS = 3
_PROJECTION = "cases/layer.py::projection[name:q]"


def layer(project: Scratch) -> Iterator[Row]:
    for name in ("tiles", "cube_tiles", "models"):
        project.write(f"kernels/{name}.py", (ROOT / f"kernels/{name}.py").read_text())
    for name in ("layer_kernels.py", "layer_numpy.py"):
        project.write(name, (ROOT / "benchmarks" / name).read_text())
    project.write("cases/layer.py", (ROOT / "benchmarks/layer_cases.py").read_text())
    one_thread = "env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1"
    project.seconds(*one_thread, sys.executable, "layer_numpy.py")
    in_numpy = json.loads(project.output)
    for arch in ("a3", "a5"):
        project.seconds(*HARNESS, "goldens", "update", f"--arch={arch}")
        command = [*HARNESS, "run", "--device=sim:1", f"--arch={arch}", "--report=.report"]
        peak = _peak(project, command)  # which also fills the cache
        runs = [_times(project, command) for _ in range(_RUNS)]
        whole, cases, projection = map(statistics.median, zip(*runs, strict=True))
        work, more = (
            f"A Qwen3-8B decode layer on {arch}",
            f"; the command {whole:.1f} s, {peak:.0f} MB",
        )
        yield _row(work, cases, in_numpy["layer"], more)
        yield _row("  its 16x4096x4096 projection", projection, in_numpy["projection"])


def _times(project: Scratch, command: list[str]) -> tuple[float, float, float]:
    """Of the command, of all its cases, and of one projection.

    A case's time is all from making its inputs to its verdict.
    """
    whole = project.seconds(*command)
    seconds = {case["id"]: case["seconds"] for case in project.results["cases"]}
    return whole, sum(seconds.values()), seconds[_PROJECTION]


def _peak(project: Scratch, command: list[str]) -> float:
    samples = []

    def sample(process: psutil.Process) -> None:
        samples.append(memory(process))
        time.sleep(0.01)

    project.seconds(*command, watch=sample)
    return max(samples)


def _row(work: str, seconds: float, in_numpy: float, more: str = "") -> Row:
    figures = f"{seconds:.2f} s, {seconds / in_numpy:.0f}x NumPy's {in_numpy * 1000:.1f} ms{more}"
    return Row(work, figures, f"{_MOST}x", seconds <= _MOST * in_numpy)
