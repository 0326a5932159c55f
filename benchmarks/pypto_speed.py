"""The founding PyPTO kernel, from the command to its verdict."""

import statistics
import sys
from collections.abc import Iterator

from rig import HARNESS, ROOT, Row, Scratch


def pypto(project: Scratch) -> Iterator[Row]:
    for name in ("cases/pypto_tail.py", "cases/_pypto.py", "kernels/pypto_tail.py"):
        project.write(name, (ROOT / name).read_text())
    project.seconds(*HARNESS, "goldens", "update", "--arch=a3")
    case = "cases/pypto_tail.py::assemble_past_the_tail[length:2]"

    def cold() -> float:
        project.empty_cache()
        return project.seconds(*HARNESS, "run", case, "--arch=a3", "--device=sim:1")

    imports = project.median(sys.executable, "-c", "import torch, pypto")
    seconds = statistics.median(cold() for _ in range(5))
    figures = f"{seconds:.1f} s, {seconds / imports:.1f}x the import of torch and PyPTO"
    yield Row(
        "The founding PyPTO kernel, with an empty cache", figures, "2x", seconds <= 2 * imports
    )
