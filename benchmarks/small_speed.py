"""A hundred distinct small softmax kernels on one device, in units of one `ptoas` subprocess."""

from collections.abc import Iterator

import large_kernels
from rig import HARNESS, Row, Scratch

_CASES = """
import numpy as np
from harness import Close, Launch, Out, case
from large_kernels import softmax

@case(params={"height": range(1, 11), "width": [16, 24, 32, 48, 64, 80, 96, 128, 208, 256]})
def rows(rng, arch, height, width):
    x = rng.uniform(-4, 4, (2 * height, width)).astype("float32")
    def reference():
        powers = np.exp(x.astype("float64") - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)
    y, kernel = Out("y", x.shape, x.dtype), softmax(height, width, arch)
    return Launch(kernel, x, y, len(x), reference=reference, tolerance=Close(rtol=1e-5))
"""


def small_softmax(project: Scratch) -> Iterator[Row]:
    project.write("cases/small.py", _CASES)
    for arch in ("a5", "a3"):
        project.seconds(*HARNESS, "goldens", "update", f"--arch={arch}")
        unit = project.unit(large_kernels.softmax(5, 80, arch))
        yield Row(f"The unit, for a small {arch} softmax", f"{unit:.2f} s")
        project.empty_cache()
        for cache, share in (("cold", 4), ("warm", 20)):
            seconds = project.seconds(*HARNESS, "run", "--device=sim:1", f"--arch={arch}")
            parts = unit / (seconds / 100)
            figures = f"{seconds:.1f} s, 1/{parts:.1f} unit a case"
            work = f"100 small {arch} softmax kernels, {cache}"
            yield Row(work, figures, f"1/{share}", parts >= share)
