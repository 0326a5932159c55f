"""Let ptoas rewrite the syntax tree of each template once.

PTODSL turns a template's `for` and `if` into tracing calls. It does so again for each op of each
kernel, which is half of the time of a compile for a5. The template's body still runs every time.
"""

from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

from harness.compiler import internals


def reuse() -> None:
    """In the compiler's process."""
    with suppress(internals.MissingPartError):  # such a ptoas works, at its own speed
        rewrite = internals.rewrite_template.value
        internals.template_tracer.value.rewrite_jit_function = _reusing(rewrite)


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
