"""What the benchmarks share: scratch projects, timed commands, and the rows that they print."""

import json
import os
import statistics
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
HARNESS = [sys.executable, "-P", "-m", "harness"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]

TINY_CASE = """
import time
import numpy as np
from harness import Launch, Out, case
from large_kernels import add

def tiny():
    x = np.ones((8, 64), "float32")
    return Launch(add(), x, x, Out("z", x.shape, x.dtype), 8, reference=lambda: x + x)
"""


class Row(NamedTuple):
    work: str
    figures: str
    target: str = ""
    met: bool = True


class Scratch:
    """A project with a cache of its own, which starts empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._caches = 0
        self.write("conftest.py", 'pytest_plugins = ["harness.plugin"]')
        self.write("large_kernels.py", (ROOT / "benchmarks/large_kernels.py").read_text())

    def write(self, name: str, *texts: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("\n".join(map(textwrap.dedent, texts)))

    def empty_cache(self) -> None:
        self._caches += 1

    def seconds(
        self,
        *command: object,
        code: int = 0,
        watch: Callable[[psutil.Process], None] | None = None,
    ) -> float:
        """Of the whole command. `watch` is called now and then while it runs."""
        env = os.environ | {"PTO_HARNESS_CACHE": str(self.root / f".cache{self._caches}")}
        log, start = self.root / ".log", time.perf_counter()
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.root, env=env, stdout=output, stderr=output
            )
            while watch and process.poll() is None:
                watch(psutil.Process(process.pid))
            if process.wait() != code:
                raise SystemExit(
                    f"{command} ended with {process.returncode}:\n{self.output[-3000:]}"
                )
        return time.perf_counter() - start

    def median(self, *command: object, code: int = 0) -> float:
        return statistics.median(self.seconds(*command, code=code) for _ in range(5))

    @property
    def output(self) -> str:
        return (self.root / ".log").read_text()

    @property
    def results(self) -> Any:
        """Of the last command with `--report=.report`."""
        return json.loads((self.root / ".report/results.json").read_text())

    def unit(self, kernel: Any) -> float:
        """Seconds for one `ptoas` subprocess on this kernel."""
        from harness.compiler import source, units

        traced = source.trace(kernel)
        self.write(".unit.pto", units.split(traced.text)[0])
        ptoas = Path(sys.executable).with_name("ptoas")
        flags = [*traced.flags, f"--pto-backend={traced.backend}"]
        if traced.backend == "vpto":
            flags.append("--emit-vpto")
        return self.median(ptoas, *flags, ".unit.pto", "-o", os.devnull)


def memory(process: psutil.Process) -> float:
    """Megabytes of PSS, of a process and all below it."""
    total = 0
    try:
        for each in (process, *process.children(recursive=True)):
            total += each.memory_full_info().pss
    except psutil.Error:
        return 0.0
    return total / 1e6
