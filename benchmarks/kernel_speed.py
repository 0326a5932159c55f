"""Small and large kernels on one device, in units of one `ptoas` subprocess."""

import time
from collections.abc import Iterator

import large_kernels
import psutil
from rig import HARNESS, Row, Scratch, memory

SMALL = """
import numpy as np
from harness import Launch, Out, case
from large_kernels import add, convert

@case(params={"height": range(1, 11), "width": [16, 48, 64, 80, 208]})
def added(rng, height, width):
    x, y = rng.uniform(-1, 1, (2, 2 * height, width)).astype("float32")
    z = Out("z", x.shape, x.dtype)
    return Launch(add(height, width), x, y, z, len(x), reference=lambda: x + y)

@case(params={"height": range(1, 11), "width": [16, 48, 64, 80, 208]})
def converted(rng, height, width):
    x = rng.uniform(-1, 1, (2 * height, width)).astype("float32")
    y = Out("y", x.shape, "float16")
    return Launch(convert(height, width), x, y, len(x), reference=lambda: x)
"""

LARGE = """
import numpy as np
import large_kernels
from harness import Close, Launch, Out, case

sizes = case(params={"millions": [1, 10]})

def floats(rng, millions, width):
    return rng.uniform(-4, 4, (millions * 2**20 // width, width)).astype("float32")

@sizes
def add(rng, millions):
    x, y = floats(rng, millions, 64), floats(rng, millions, 64)
    z = Out("z", x.shape, x.dtype)
    return Launch(large_kernels.add(), x, y, z, len(x), reference=lambda: x + y)

@sizes
def softmax(rng, millions):
    x = floats(rng, millions, 1024)
    def reference():
        powers = np.exp(x.astype("float64") - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)
    y = Out("y", x.shape, x.dtype)
    close = Close(rtol=1e-5)
    return Launch(large_kernels.softmax(), x, y, len(x), reference=reference, tolerance=close)

@sizes
def matmul(rng, millions):
    a, b = (rng.randint(-4, 5, s).astype("float16") for s in ((millions * 1024, 512), (512, 1024)))
    c = Out("c", (len(a), 1024), "float32")
    return Launch(large_kernels.matmul(), a, b, c, len(a), reference=lambda: a.astype("f4") @ b)

@sizes
def convert(rng, millions):
    x = floats(rng, millions, 256)
    y = Out("y", x.shape, "float16")
    return Launch(large_kernels.convert(), x, y, len(x), reference=lambda: x)

@sizes
def accumulation(rng, millions):
    x, y = floats(rng, millions, 64).round(), Out("y", 64, "float32")
    return Launch(large_kernels.accumulation(), x, y, len(x), reference=lambda: x.sum(0))
"""


def small(project: Scratch) -> Iterator[Row]:
    project.write("cases/small.py", SMALL)
    project.seconds(*HARNESS, "goldens", "update")
    unit = (project.unit(large_kernels.add(5, 80)) + project.unit(large_kernels.convert(5, 80))) / 2
    yield Row("The unit, for these small kernels", f"{unit:.2f} s")
    for cache, share in (("cold", 3), ("warm", 15)):
        seconds = project.seconds(*HARNESS, "run", "--device=sim:1")
        parts = unit / (seconds / 100)
        figures = f"{seconds:.1f} s, 1/{parts:.1f} unit a case"
        yield Row(f"100 small kernels, {cache}", figures, f"1/{share}", parts >= share)


def large(project: Scratch) -> Iterator[Row]:
    project.write("cases/large.py", LARGE)
    project.seconds(*HARNESS, "goldens", "update")
    targets = {"add": 1.5, "softmax": 3, "matmul": 3, "convert": 3, "accumulation": None}
    for name, most in targets.items():
        unit = project.unit(getattr(large_kernels, name)())
        (one, command), (ten, _) = (_cold(project, name, millions) for millions in (1, 10))
        figures = f"{one / unit:.1f} units ({one:.2f} s; the whole command {command:.2f} s)"
        met = most is None or one / unit <= most
        yield Row(f"A million-element {name}, source to verdict", figures, str(most or ""), met)
        small_peak, large_peak = (_peak(project, name, millions) for millions in (1, 10))
        figures = f"{ten / one:.1f}x the time, {large_peak / small_peak:.1f}x the memory"
        linear = ten / one <= 11 and large_peak / small_peak <= 11
        yield Row("  at ten times the size", figures, "linear", linear)


def _command(name: str, millions: int) -> list[str]:
    case = f"cases/large.py::{name}[millions:{millions}]"
    return [*HARNESS, "run", case, "--device=sim:1", "--report=.report"]


def _cold(project: Scratch, name: str, millions: int) -> tuple[float, float]:
    """Seconds of the case (inputs, trace, compile, run, comparison), and of the command."""
    runs = []
    for _ in range(3 if millions == 1 else 1):
        project.empty_cache()
        whole = project.seconds(*_command(name, millions))
        runs.append((project.results["cases"][0]["seconds"], whole))
    return sorted(runs)[len(runs) // 2]


def _peak(project: Scratch, name: str, millions: int) -> float:
    samples = []

    def sample(process: psutil.Process) -> None:
        samples.append(memory(process))
        time.sleep(0.01)

    project.seconds(*_command(name, millions), watch=sample)
    return max(samples)
