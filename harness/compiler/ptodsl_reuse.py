"""Let PTODSL reuse two things that it would make again and again. Its output stays the same.

A ptoas that lacks the private parts for this works too, at its own speed.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from types import FunctionType
from typing import Any

from harness.compiler import internals

_CONTEXTS = 7


def reuse_contexts() -> None:
    """In a worker. PTODSL makes an MLIR context for each kernel, and for each captured dtype.

    One takes over a millisecond, and a kernel keeps its megabyte. Kernels take turns on a few, and
    not on one: what wrongly keeps a type from one kernel for the next must still fail.
    """
    with suppress(internals.MissingPartError):
        for module in (internals.kernel_tracer.value, internals.dtypes.value):
            module.make_context = _taking_turns()


def reuse_template_rewrites() -> None:
    """In the compiler's process. PTODSL turns a template's `for` and `if` into tracing calls.

    It does so for each op of each kernel, which is half of a compile for a5. The template's body
    still runs every time.
    """
    with suppress(internals.MissingPartError):
        rewrite = internals.rewrite_template.value
        internals.template_tracer.value.rewrite_jit_function = _reusing(rewrite)


def _taking_turns() -> Callable[[], Any]:
    contexts = cycle(internals.make_context() for _ in range(_CONTEXTS))
    return lambda: next(contexts)


def _reusing(rewrite: Callable[..., Any]) -> Callable[..., Any]:
    # Each entry keeps its inputs alive, so no other object can get one of their ids.
    made: dict[tuple[int, ...], tuple[Any, list[object]]] = {}

    def rewritten(function: Any, *args: Any, **options: Any) -> Any:
        if args or options or not isinstance(function, FunctionType):
            return rewrite(function, *args, **options)
        inputs = _inputs(function)
        key = tuple(map(id, inputs))
        if key not in made:
            made[key] = rewrite(function), inputs
        return made[key][0]

    return rewritten


def _inputs(function: FunctionType) -> list[object]:
    """A rewrite copies the closure and the defaults, and folds global integers into indexes."""
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    integers = [value for value in function.__globals__.values() if isinstance(value, int)]
    return [function, function.__code__, *closure, *defaults, *integers]
