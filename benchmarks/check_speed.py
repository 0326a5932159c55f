"""`pto-harness check` on one small file, and on a file with many entries."""

from collections.abc import Iterator

import large_kernels
from rig import HARNESS, Row, Scratch

from harness.compiler import source, units

_ENTRIES = 250
MANY = f"""
import numpy as np
from harness import Launch, Out, PtoFile, case

def adding(file, number):
    x = np.ones((8, 64), "float32")
    kernel = PtoFile(file, entry=f"add{{number}}")
    return Launch(kernel, x, x, Out("z", x.shape, x.dtype), 8, reference=lambda: x + x)

@case(params={{"number": range({_ENTRIES})}})
def together(number):
    return adding("together.pto", number)

@case(params={{"number": range({_ENTRIES})}})
def apart(number):
    return adding(f"apart/{{number}}.pto", number)
"""


def check(project: Scratch) -> Iterator[Row]:
    for arch in ("a5", "a3"):
        kernel = large_kernels.add(8, 64, arch)
        project.write("small.pto", source.trace(kernel).text)
        unit = project.unit(kernel)
        seconds = sorted(_cold(project, "check", "small.pto") for _ in range(5))[2]
        figures = f"{seconds / unit:.1f} units ({seconds:.2f} s)"
        work = f"`check` of one small {arch} file, whole command, cold"
        yield Row(work, figures, "3", seconds <= 3 * unit)


def many_entries(project: Scratch) -> Iterator[Row]:
    [text] = units.split(source.trace(large_kernels.add(8, 64, "a3")).text)
    head, *body, tail = text.strip().split("\n")
    functions = ["\n".join(body).replace("@add(", f"@add{n}(") for n in range(_ENTRIES)]
    project.write("together.pto", head, *functions, tail)
    for number, function in enumerate(functions):
        project.write(f"apart/{number}.pto", head, function, tail)
    project.write("cases/many.py", MANY)
    commands = {
        "check": (["together.pto"], ["apart"]),
        "run": (["--live", "-k", "together"], ["--live", "-k", "apart"]),
    }
    for name, both in commands.items():
        together, apart = (_cold(project, name, "--arch=a3", "--device=sim:1", *a) for a in both)
        figures = f"{together / apart:.2f}x the time of {_ENTRIES} files ({apart:.1f} s)"
        work = f"`{name}` of one a3 file with {_ENTRIES} entries, cold"
        yield Row(work, figures, "1.1x", together <= 1.1 * apart)


def _cold(project: Scratch, *words: str) -> float:
    project.empty_cache()
    return project.seconds(*HARNESS, *words)
