"""Case modules: a `CASES` list of dicts with `name`, `kernel`, `make_case` and `check`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.catalog import suite_layout
from harness.catalog.arrays import Array
from harness.catalog.case import Case, broken
from harness.catalog.launch import CheckResult, InOut, Launch, Results
from harness.catalog.listing import CaseInfo
from harness.catalog.suites.scripts import Imports, captured, scratch
from harness.compiler.source import is_ptodsl_kernel
from harness.results import Finding, Kind

_KEYS = ("name", "kernel", "make_case", "check")


def cases(path: Path, file: str, load: Callable[[], ModuleType]) -> list[Case]:
    imports = Imports([path.parent, suite_layout.home(path.parent) or path.parent])
    with imports.active(), scratch(file, {}):
        entries = list(getattr(load(), "CASES", None) or ())
    if not entries:
        raise ValueError("its CASES list is missing or empty")
    return [_case(file, number, entry, imports) for number, entry in enumerate(entries)]


def _case(file: str, number: int, entry: Any, imports: Imports) -> Case:
    fields = entry if isinstance(entry, Mapping) else {}
    name = str(fields.get("name") or f"CASES[{number}]")
    if missing := [key for key in _KEYS if key not in fields]:
        message = f"{name} lacks {', '.join(missing)}: a case is a dict of {', '.join(_KEYS)}"
        problem = Finding(kind=Kind.BAD_CASE, message=message, source=file)
        return broken(CaseInfo(file=file, name=name, suite=True, problem=problem))
    info = CaseInfo(file=file, name=name, suite=True)
    return Case(info, partial(_launch, info.id, fields, imports))


def _launch(case_id: str, entry: Mapping[str, Any], imports: Imports, arch: str) -> Launch:
    with imports.active(), scratch(case_id, {}):
        made, kernel = entry["make_case"](), entry["kernel"]
        # Upstream asks no more of a kernel than that it has `compile`.
        kernel = kernel if is_ptodsl_kernel(kernel) else kernel.compile()
    if not isinstance(made, tuple | list) or len(made) not in (2, 3):
        raise TypeError("make_case must return (arrays, expected) or (arrays, expected, scalars)")
    arrays, expected, scalars = (*made, ())[:3]
    # Upstream makes tensors of them as they are, strides and all.
    if any(isinstance(array, np.ndarray) and not array.flags.c_contiguous for array in arrays):
        raise ValueError("an array of make_case is not contiguous: return np.ascontiguousarray(x)")
    buffers = [InOut(f"arg{index}", array) for index, array in enumerate(arrays)]

    def check(results: Results) -> CheckResult:
        tensors = [_tensor(b.data, results[0].get(place)) for place, b in enumerate(buffers)]
        failure = None
        with imports.active(), scratch(case_id, {}), captured() as output:
            try:
                # Upstream ignores what a check returns, but False can only mean that it failed.
                returned = entry["check"](tensors, expected)
                if isinstance(returned, bool | np.bool_) and not returned:
                    failure = "it returned False"
            except AssertionError as error:
                failure = str(error).strip() or "an assertion failed"
            except SystemExit as stop:
                failure = f"it exits with {stop.code}" if stop.code else None
        read = frozenset((0, place) for place, tensor in enumerate(tensors) if tensor.read)
        return CheckResult(failure, output.getvalue(), read)

    return Launch(kernel, *buffers, *scalars, check=check)


def _tensor(before: Array, after: Array | None) -> "_Tensor":
    """An array that was passed as a scalar has no bytes `after`."""
    array = before if after is None else after.view(before.dtype).reshape(before.shape)
    return _Tensor(array.copy())


@dataclass
class _Tensor:
    """What a check is given: as much of a torch tensor as it takes to get the array out."""

    _array: Array
    read: bool = False

    def cpu(self) -> "_Tensor":
        return self

    detach = contiguous = cpu

    def numpy(self) -> Array:
        self.read = True
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.numpy(), name)

    def __getitem__(self, index: Any) -> "_Tensor":
        return _Tensor(self.numpy()[index])
