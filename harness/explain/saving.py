"""`explain --save`: a case's arrays in one file that NumPy alone can read."""

from pathlib import Path
from typing import Any

import numpy as np

from harness.catalog.arrays import Array, is_float
from harness.catalog.launch import Operand
from harness.execute.task import Phase
from harness.explain.case_run import CaseRun
from harness.explain.explanation import CannotShowError
from harness.explain.values import Values
from harness.reports.text import listed

_NUMPY_FLOATS = (np.float16, np.float32, np.float64)


def save(path: Path, run: CaseRun, shown: Values | None) -> str:
    """Gives a note of what it has saved."""
    launcher = run.launcher
    if not launcher.launched:
        raise CannotShowError(f"nothing to save, as no kernel ran: {run.why_not_run}")
    run.context.enter(Phase.CHECK)
    arrays = {f"output.{name}": data for name, data in launcher.outputs.items()}
    arrays |= {f"golden.{name}": data for name, data in launcher.expected.items()}
    for number, compiled in enumerate(launcher.launched, 1):
        prefix = "input" if number == 1 else f"input{number}"
        for arg in compiled.args:
            if isinstance(arg, Operand) and arg.has_contents:
                arrays[f"{prefix}.{arg.name}"] = arg.data
    for name, data in shown.contents.items() if shown else ():
        arrays[f"at.{name}"] = data.values
        arrays[f"undefined.{name}"] = data.shadow != 0
    stored: dict[str, Any] = {name: _for_numpy(data) for name, data in arrays.items()}
    try:
        with path.open("xb") as file:
            np.savez(file, **stored)
    except OSError as error:
        raise CannotShowError(f"cannot write {path}: {error.strerror}") from None
    note = f"Saved in {path}, for numpy.load: {listed(list(arrays), 12)}."
    if not launcher.outputs:
        note += " The kernel was stopped, so it has no outputs."
    return note


def _for_numpy(array: Array) -> Array:
    """NumPy cannot store bfloat16 and fp8. float32 holds each of their values exactly."""
    if is_float(array.dtype) and array.dtype not in _NUMPY_FLOATS:
        return array.astype(np.float32)
    return array
