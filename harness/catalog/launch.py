"""What a case function returns."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from harness.catalog.arrays import Array, as_array, as_dtype, is_float, is_tensor
from harness.catalog.tolerance import Exact, Tolerance

MAX_BYTES = 1 << 32  # of one buffer
MAX_GRID = 65535


@dataclass(frozen=True, eq=False)
class Operand:
    """A buffer that a kernel gets. An "out" or a "scratch" has only a shape and a dtype."""

    name: str
    data: Array
    role: Literal["in", "out", "inout", "scratch"]
    where: Array | None = None  # marks the only elements of an output that count

    @property
    def is_output(self) -> bool:
        return self.role in ("out", "inout")

    @property
    def has_contents(self) -> bool:
        return self.role in ("in", "inout")

    def masked(self, values: Array) -> Array:
        """With zeros outside `where`, so that what does not count is the same everywhere."""
        if self.where is None:
            return values
        return np.where(self.where, values, np.zeros((), values.dtype))


class Out(Operand):
    """An output that the kernel must write: all of it, or the elements that `where` marks."""

    def __init__(
        self, name: str, shape: int | Sequence[int], dtype: Any, *, where: Any = None
    ) -> None:
        data = _placeholder(shape, dtype)
        super().__init__(name, data, "out", _mask(where, name, data))


class Scratch(Operand):
    """Working memory: guarded, undefined at the start, and never compared."""

    def __init__(self, name: str, shape: int | Sequence[int], dtype: Any) -> None:
        super().__init__(name, _placeholder(shape, dtype), "scratch")


class InOut(Operand):
    """An output with initial contents. With `where`, only the marked elements are compared."""

    def __init__(self, name: str, array: Any, *, where: Any = None) -> None:
        _check_contiguous(array, f"InOut {name!r}")
        data = as_array(array)
        super().__init__(name, data, "inout", _mask(where, name, data))


@dataclass(frozen=True)
class PtoFile:
    """A kernel in a `.pto` file, at a path from the project's root or the case file's folder.

    `mode` is PTODSL's: "auto" has ptoas place tiles and insert sync, "explicit" does neither.
    The default is "auto" if a tile has no address. If all have one, sync is inserted only if the
    file has none. Or give `flags`, which are then all that ptoas is told.
    """

    path: str | os.PathLike[str]
    entry: str | None = None
    mode: Literal["auto", "explicit"] | None = None
    flags: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.mode not in (None, "auto", "explicit"):
            raise ValueError(f"mode must be 'auto' or 'explicit', not {self.mode!r}")
        if isinstance(self.flags, str):
            raise TypeError(f"flags must be a list of words, such as {self.flags.split()}")

    def locate(self, *folders: Path) -> Path:
        places = [folder / self.path for folder in folders]
        if found := next((place for place in places if place.is_file()), None):
            return found
        raise FileNotFoundError(f"no file {' or '.join(dict.fromkeys(map(str, places)))}")


@dataclass(frozen=True)
class Generated:
    """Says that the kernel came from a generator, so that `explain --reduce` can shrink it."""

    source: str  # a stand-alone PTODSL module that defines the kernel under the name `program`
    smaller: Callable[[], Iterable["Launch | Sequence[Launch]"]]  # each as a case returns it


Argument = Operand | int | float
Results = Sequence[Mapping[int, Array]]  # for each launch so far, its buffers' bytes by position


@dataclass(frozen=True)
class CheckResult:
    """What an existing suite's own check makes of a case."""

    failure: str | None
    output: str  # what else it printed
    read: frozenset[tuple[int, int]]  # the launch and position of each buffer that it fetched


class Launch:
    """One run of `kernel` on `grid` cores, with `args` in the kernel's own order.

    `known_output` gives, as `reference` does, what a `known=` bug is expected to leave instead.
    `check` is for the adapters in `suites`. It stands in for the golden, and gives the verdict or
    the case's next launch.

    In the last launch of a case, `outputs` and `tolerances` also cover the `earlier` ones.
    """

    def __init__(
        self,
        kernel: Any,
        *args: Any,
        grid: int = 1,
        reference: Callable[[], Any] | None = None,
        tolerance: Tolerance | Mapping[str, Tolerance] | None = None,
        known_output: Callable[[], Any] | None = None,
        generated: Generated | None = None,
        check: "Callable[[Results], Launch | CheckResult] | None" = None,
    ) -> None:
        self.kernel = kernel
        self.args = tuple(_argument(index, value) for index, value in enumerate(args))
        self.grid = operator.index(grid)
        self.reference = reference
        self.known_output = known_output
        self.generated = generated
        self.check = check
        self.tolerance = dict(tolerance) if isinstance(tolerance, Mapping) else tolerance
        self.earlier: tuple[Launch, ...] = ()
        self.outputs = outputs_among(self.args)
        self.tolerances = tolerances_for(list(self.outputs), self.tolerance)
        if check is not None:
            require_an_element(self.outputs)
        if not 1 <= self.grid <= MAX_GRID:
            raise ValueError(f"grid must be between 1 and {MAX_GRID}, not {grid}")
        for name, given in (("reference", reference), ("known_output", known_output)):
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be a function: write {name}=lambda: ...")

    @property
    def sequence(self) -> tuple["Launch", ...]:
        return (*self.earlier, self)


def _mask(where: Any, name: str, data: Array) -> Array | None:
    """None if every element counts."""
    if where is None:
        return None
    mask = as_array(where)
    if mask.dtype != bool:
        raise TypeError(f"where= of {name!r} must hold booleans, not {mask.dtype.name}")
    try:
        whole = np.broadcast_to(mask, data.shape)
    except ValueError:
        raise ValueError(
            f"where= of {name!r} has shape {mask.shape}, which does not broadcast to {data.shape}"
        ) from None
    return None if mask.all() else whole


def _placeholder(shape: int | Sequence[int], dtype: Any) -> Array:
    return np.broadcast_to(np.zeros((), as_dtype(dtype)), shape)


def _argument(index: int, value: Any) -> Argument:
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, float) or (isinstance(value, np.generic) and is_float(value.dtype)):
        return float(value)
    if not (isinstance(value, Operand | np.ndarray) or is_tensor(value)):
        raise TypeError(
            f"argument {index + 1} is a {type(value).__name__}: "
            "pass an array, a tensor, a number, Out, InOut or Scratch"
        )
    size = (value.data if isinstance(value, Operand) else value).nbytes
    if size > MAX_BYTES:
        raise ValueError(f"argument {index + 1} has {size:,} bytes; the limit is {MAX_BYTES:,}")
    _check_contiguous(value, f"argument {index + 1}")
    # A copy, so that a reference which works in place cannot change what the kernel gets.
    return value if isinstance(value, Operand) else Operand(f"arg{index}", as_array(value), "in")


def _check_contiguous(value: Any, what: str) -> None:
    """A real launch gets the tensor's address. Putting it in order would test other bytes."""
    if is_tensor(value) and not value.is_contiguous():
        raise ValueError(
            f"{what} is not contiguous, as after a transpose or a slice, so a real launch would "
            "read other elements than it shows. Pass x.contiguous(), or the tensor that it views"
        )


def outputs_among(args: Sequence[Argument]) -> dict[str, Operand]:
    named: dict[str, Operand] = {}
    for arg in args:
        if isinstance(arg, Operand) and arg.role != "in":
            if not isinstance(arg.name, str) or not arg.name:
                raise TypeError("the first argument of Out, InOut and Scratch is its name")
            if named.setdefault(arg.name, arg) is not arg:
                raise ValueError(f"two outputs are named {arg.name!r}")
    return {name: operand for name, operand in named.items() if operand.is_output}


def require_an_element(outputs: Mapping[str, Operand]) -> None:
    filled = [output for output in outputs.values() if output.data.size]
    if not filled:
        raise ValueError("the case has no Out or InOut with an element, so nothing is compared")
    if not any(output.where is None or output.where.any() for output in filled):
        raise ValueError("where= marks no element, so nothing is compared")


def tolerances_for(names: Sequence[str], given: object) -> dict[str, Tolerance]:
    by_name: Mapping[str, Any] = given if isinstance(given, dict) else dict.fromkeys(names, given)
    for tolerance in by_name.values():
        if not isinstance(tolerance, Tolerance | None):
            raise TypeError(f"a tolerance is Ulps(n) or Close(rtol=, atol=), not {tolerance!r}")
    return {name: by_name.get(name) or Exact() for name in names}
