"""From a kernel or IR text, through the real ptoas, to a run on the simulator."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from harness import sim
from harness.compiler import source
from harness.compiler.lowering import TILE_OPS, lower
from harness.sim import Buffer
from harness.sim.targets import A5


def load(text, entry="kernel", target=A5):
    """`text` is lowered already."""
    return sim.load(text, entry, target)


@cache
def program(kernel, level="micro"):
    """`kernel` is a PTODSL kernel, or the text of a .pto file."""
    if isinstance(kernel, str):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.pto")
            path.write_text(kernel)
            read = source.read(path, None, None, "a5")
    else:
        read = source.trace(kernel)
    if level == "tile" or read.arch == "a3":
        return load(lower(read, TILE_OPS).text, read.entry, sim.TILE_TARGETS[read.arch])
    return load(lower(read).text, read.entry)


def module(parameters, body, kind="vector"):
    """The text of a .pto file with one kernel."""
    return f"""
module attributes {{pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{
  func.func @kernel({parameters}) attributes {{pto.kernel}} {{
{body}
    return
  }}
}}
"""


def out(shape, dtype, name="y"):
    data = np.empty(shape, dtype)
    data.reshape(-1).view(np.uint8)[:] = 0xEE
    return Buffer(name, data, "out")


def run(kernel, *args, level="micro", **options):
    """Arrays are inputs; `out(...)` and other buffers hold their results in `.data`."""
    args = [
        Buffer(f"x{index}", np.ascontiguousarray(arg), "in") if isinstance(arg, np.ndarray) else arg
        for index, arg in enumerate(args)
    ]
    loaded = kernel if isinstance(kernel, sim.LoadedProgram) else program(kernel, level)
    return sim.run(loaded, args, **options)


def run_clean(kernel, *args, **options):
    outcome = run(kernel, *args, **options)
    assert outcome.findings == (), outcome.findings
    assert outcome.completed
    return outcome


class EventLog(sim.Listener):
    """All that a listener hears, in order."""

    def __init__(self):
        self.events = []

    def on_op(self, pipe, op):
        self.events.append((str(pipe), op.name, op.line))

    def on_accesses(self, pipe, regions):
        if pipe.name != "S":  # whose accesses come in groups of any size
            self.events += [(str(pipe), each.mode, str(each)) for each in regions]

    def on_sync(self, pipe, op, operands):
        self.events.append((str(pipe), op.name, operands))


def kinds(outcome):
    return sorted({finding.kind for finding in outcome.findings})
