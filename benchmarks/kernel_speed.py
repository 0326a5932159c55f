"""Small and large kernels on one device, in units of one `ptoas` subprocess."""

import os
import time
from collections.abc import Iterator, Mapping

import large_kernels
import psutil
from rig import HARNESS, Row, Scratch, memory

SMALL = """
import numpy as np
from harness import Launch, Out, case
from large_kernels import add, convert

@case(params={"height": range(1, 11), "width": [16, 48, 64, 80, 208]})
def added(rng, arch, height, width):
    x, y = rng.uniform(-1, 1, (2, 2 * height, width)).astype("float32")
    z = Out("z", x.shape, x.dtype)
    return Launch(add(height, width, arch), x, y, z, len(x), reference=lambda: x + y)

@case(params={"height": range(1, 11), "width": [16, 48, 64, 80, 208]})
def converted(rng, arch, height, width):
    x = rng.uniform(-1, 1, (2 * height, width)).astype("float32")
    y = Out("y", x.shape, "float16")
    return Launch(convert(height, width, arch), x, y, len(x), reference=lambda: x)
"""

LARGE = """
import numpy as np
import large_kernels as kernels
from harness import Close, InOut, Launch, Out, Scratch, case

sizes = case(params={"millions": [1, 10]})

def floats(rng, millions, width):
    return rng.uniform(-4, 4, (millions * 2**20 // width, width)).astype("float32")

@sizes
def add(rng, arch, millions):
    x, y = floats(rng, millions, 64), floats(rng, millions, 64)
    z = Out("z", x.shape, x.dtype)
    return Launch(kernels.add(arch=arch), x, y, z, len(x), reference=lambda: x + y)

@sizes
def softmax(rng, arch, millions):
    x = floats(rng, millions, 1024)
    def reference():
        powers = np.exp(x.astype("float64") - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)
    y = Out("y", x.shape, x.dtype)
    close = Close(rtol=1e-5)
    return Launch(kernels.softmax(arch=arch), x, y, len(x), reference=reference, tolerance=close)

@sizes
def matmul(rng, arch, millions):
    a, b = (rng.randint(-4, 5, s).astype("float16") for s in ((millions * 1024, 512), (512, 1024)))
    c = Out("c", (len(a), 1024), "float32")
    return Launch(kernels.matmul(arch=arch), a, b, c, len(a), reference=lambda: a.astype("f4") @ b)

@sizes
def convert(rng, arch, millions):
    x = floats(rng, millions, 256)
    y = Out("y", x.shape, "float16")
    return Launch(kernels.convert(arch=arch), x, y, len(x), reference=lambda: x)

@sizes
def accumulation(rng, arch, millions):
    x, y = floats(rng, millions, 64).round(), Out("y", 64, "float32")
    return Launch(kernels.accumulation(arch=arch), x, y, len(x), reference=lambda: x.sum(0))

@sizes
def register_sum(rng, arch, millions):
    x, y = floats(rng, millions, 64).round(), Out("y", 64, "float32")
    return Launch(kernels.register_sum(arch=arch), x, y, len(x), reference=lambda: x.sum(0))

@sizes
def online_softmax(rng, arch, millions):
    x, y = floats(rng, millions, 128), Out("y", 128, "float32")
    def reference():
        return np.log(np.exp(x.astype("float64")).sum(0))
    kernel = kernels.online_softmax(arch=arch)
    return Launch(kernel, x, y, len(x), reference=reference, tolerance=Close(rtol=1e-5))

@sizes
def atomic_sum(rng, arch, millions):
    x, y = floats(rng, millions, 64).round(), InOut("y", np.zeros((8, 64), "float32"))
    def reference():
        return np.square(x).reshape(-1, 8, 64).sum(0)
    return Launch(kernels.atomic_sum(arch=arch), x, y, len(x), grid=8, reference=reference)

@sizes
def mixed(rng, arch, millions):
    a, b = (rng.randint(-4, 5, s).astype("float16") for s in ((millions * 1024, 128), (128, 1024)))
    x = floats(rng, millions, 1024)
    ring, c = Scratch("ring", (256, 128), "float32"), Out("c", x.shape, x.dtype)
    def reference():
        return np.maximum(a.astype("float32") @ b / 8, 0) + x
    return Launch(kernels.mixed(arch=arch), a, b, x, ring, c, len(a), reference=reference)

@sizes
def simt_axpy(rng, arch, millions):
    x, y = floats(rng, millions, 64), floats(rng, millions, 64)
    z = Out("z", x.shape, x.dtype)
    return Launch(kernels.simt_axpy(arch=arch), x, y, z, x.size, reference=lambda: 2 * x + y)

@sizes
def simt_histogram(rng, arch, millions):
    x, y = rng.randint(0, 256, millions * 2**20, "int32"), InOut("y", np.zeros(256, "int32"))
    return Launch(kernels.simt_histogram(arch=arch), x, y, x.size, reference=lambda: np.bincount(x))
"""


def small(project: Scratch) -> Iterator[Row]:
    return _small(project, "a5", {"cold": 3, "warm": 15})


def large(project: Scratch) -> Iterator[Row]:
    return _large(project, "a5", {"add": 1.5, "softmax": 3, "matmul": 3, "convert": 3})


def loops(project: Scratch) -> Iterator[Row]:
    names = ("accumulation", "register_sum", "online_softmax", "atomic_sum", "mixed")
    return _large(project, "a5", dict.fromkeys((*names, "simt_axpy", "simt_histogram"), 1.5))


def small_a3(project: Scratch) -> Iterator[Row]:
    return _small(project, "a3", {"cold": 4})


def large_a3(project: Scratch) -> Iterator[Row]:
    return _large(project, "a3", {"add": 1, "softmax": 1, "matmul": 1})


def loops_a3(project: Scratch) -> Iterator[Row]:
    return _large(project, "a3", {"accumulation": None, "online_softmax": None})


def _small(project: Scratch, arch: str, shares: dict[str, int]) -> Iterator[Row]:
    project.write("cases/small.py", SMALL)
    project.seconds(*HARNESS, "goldens", "update", f"--arch={arch}")
    kernels = large_kernels.add(5, 80, arch), large_kernels.convert(5, 80, arch)
    unit = sum(map(project.unit, kernels)) / 2
    yield Row(f"The unit, for these small {arch} kernels", f"{unit:.2f} s")
    for cache, share in shares.items():
        seconds = project.seconds(*HARNESS, "run", "--device=sim:1", f"--arch={arch}")
        parts = unit / (seconds / 100)
        figures = f"{seconds:.1f} s, 1/{parts:.1f} unit a case"
        yield Row(f"100 small {arch} kernels, {cache}", figures, f"1/{share}", parts >= share)


def _large(project: Scratch, arch: str, targets: Mapping[str, float | None]) -> Iterator[Row]:
    project.write("cases/large.py", LARGE)
    cases = [f"cases/large.py::{name}" for name in targets]
    project.seconds(*HARNESS, "goldens", "update", *cases, f"--arch={arch}")
    for name, most in targets.items():
        unit = _unit(project, arch, name)
        (one, command), (ten, _) = (_cold(project, arch, name, millions) for millions in (1, 10))
        figures = f"{one / unit:.1f} units ({one:.2f} s; the whole command {command:.2f} s)"
        met = most is None or one / unit <= most
        work = f"A million-element {name} on {arch}, source to verdict"
        yield Row(work, figures, str(most or ""), met)
        small_peak, large_peak = (_peak(project, arch, name, millions) for millions in (1, 10))
        figures = f"{ten / one:.1f}x the time, {large_peak / small_peak:.1f}x the memory"
        linear = ten / one <= 11 and large_peak / small_peak <= 11
        yield Row("  at ten times the size", figures, "linear", linear)


def _unit(project: Scratch, arch: str, name: str) -> float:
    cores = os.sched_getaffinity(0)
    if name == "mixed":  # with two threads, ptoas 0.80 fails on a cube and a vector section
        os.sched_setaffinity(0, {min(cores)})
    try:
        return project.unit(getattr(large_kernels, name)(arch=arch))
    finally:
        os.sched_setaffinity(0, cores)


def _command(arch: str, name: str, millions: int) -> list[str]:
    case = f"cases/large.py::{name}[millions:{millions}]"
    return [*HARNESS, "run", case, "--device=sim:1", f"--arch={arch}", "--report=.report"]


def _cold(project: Scratch, arch: str, name: str, millions: int) -> tuple[float, float]:
    """Seconds of the case (inputs, trace, compile, run, comparison), and of the command."""
    runs = []
    for _ in range(3 if millions == 1 else 1):
        project.empty_cache()
        whole = project.seconds(*_command(arch, name, millions))
        runs.append((project.results["cases"][0]["seconds"], whole))
    return sorted(runs)[len(runs) // 2]


def _peak(project: Scratch, arch: str, name: str, millions: int) -> float:
    samples = []

    def sample(process: psutil.Process) -> None:
        samples.append(memory(process))
        time.sleep(0.01)

    project.seconds(*_command(arch, name, millions), watch=sample)
    return max(samples)
