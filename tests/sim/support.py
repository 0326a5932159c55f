"""From a kernel or IR text, through the real ptoas, to a run on the simulator."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from harness import sim
from harness.compiler import source
from harness.compiler.lowering import lower
from harness.sim import Buffer


@cache
def program(kernel):
    """`kernel` is a PTODSL kernel, or the text of a .pto file."""
    if isinstance(kernel, str):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.pto")
            path.write_text(kernel)
            lowered = lower(source.read(path, None, None, "a5"))
    else:
        lowered = lower(source.trace(kernel))
    return sim.load(lowered.text, lowered.entry)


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


def run(kernel, *args, **options):
    """Arrays are inputs; `out(...)` and other buffers hold their results in `.data`."""
    args = [
        Buffer(f"x{index}", np.ascontiguousarray(arg), "in") if isinstance(arg, np.ndarray) else arg
        for index, arg in enumerate(args)
    ]
    loaded = kernel if isinstance(kernel, sim.Program) else program(kernel)
    return sim.run(loaded, args, **options)


def run_clean(kernel, *args, **options):
    outcome = run(kernel, *args, **options)
    assert outcome.findings == (), outcome.findings
    assert outcome.completed
    return outcome


def kinds(outcome):
    return sorted({finding.kind for finding in outcome.findings})
