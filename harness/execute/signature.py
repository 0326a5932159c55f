"""Check a launch's arguments against its kernel's parameters, and name the inputs after them."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from harness.catalog.arrays import DType, as_dtype, describe
from harness.catalog.launch import Argument, Operand
from harness.compiler.source import Parameter, Source

_FLOATS = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
}
_NATIVE = ("f16", "f32", "f64")


def bind(source: Source, args: Sequence[Argument], *, typed: bool = True) -> list[Argument]:
    """Existing suites pass bare addresses: unless `typed`, buffers take the parameters' types."""
    parameters = source.parameters
    if len(args) != len(parameters):
        listed = ", ".join(f"{parameter.name}: {_shown(parameter)}" for parameter in parameters)
        raise TypeError(
            f"{source.entry}({listed}) takes {len(parameters)} arguments, but got {len(args)}"
        )
    args = args if typed else list(map(_unboxed, parameters, args))
    for number, (parameter, arg) in enumerate(zip(parameters, args, strict=True), 1):
        address = not typed and parameter.pointer and isinstance(arg, Operand)
        if not (address or _fits(parameter, arg)):
            given = describe(arg.data) if isinstance(arg, Operand) else repr(arg)
            raise TypeError(
                f"argument {number} of {source.entry} is {parameter.name}: {_shown(parameter)}, "
                f"but got {given}"
            )
    return _named(args, [p.name for p in parameters]) if typed else _retyped(parameters, args)


def _unboxed(parameter: Parameter, arg: Argument) -> Argument:
    """PTODSL's launcher takes a tensor of one element for a scalar."""
    if isinstance(arg, Operand) and arg.data.size == 1 and not parameter.pointer:
        return int(arg.data.item()) if arg.data.dtype.kind in "biu" else float(arg.data.item())
    return arg


def _retyped(parameters: Sequence[Parameter], args: Sequence[Argument]) -> list[Argument]:
    adapted: dict[Argument, Argument] = {}
    for index, (parameter, arg) in enumerate(zip(parameters, args, strict=True)):
        if isinstance(arg, Operand) and arg not in adapted:
            data, wanted = arg.data, _element_dtype(parameter.type)
            if wanted and not _fits(parameter, arg) and data.nbytes % wanted.itemsize == 0:
                same = data.itemsize == wanted.itemsize
                data = (data if same else data.flatten()).view(wanted)
            name = parameter.name if arg.name == f"arg{index}" else arg.name
            adapted[arg] = Operand(name, data, arg.role)
    return [adapted.get(arg, arg) for arg in args]


def _element_dtype(element: str) -> DType | None:
    if (width := _integer_width(element)) is not None:
        return as_dtype(f"{'u' if element[0] == 'u' else 'i'}{-(-width // 8)}")
    return as_dtype(_FLOATS[element]) if element in _FLOATS else None


def bind_callable(function: Callable[..., Any], args: Sequence[Argument]) -> list[Argument]:
    if not inspect.isfunction(function):
        return list(args)
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args).arguments
    except TypeError as error:
        raise TypeError(
            f"{function.__name__}{signature} got {len(args)} arguments: {error}"
        ) from None
    return _named(args, [name for name, value in bound.items() if not isinstance(value, tuple)])


def _named(args: Sequence[Argument], names: Sequence[str]) -> list[Argument]:
    taken = {arg.name for arg in args if isinstance(arg, Operand)}
    named = list(args)
    for index, (arg, name) in enumerate(zip(args, names, strict=False)):
        if isinstance(arg, Operand) and arg.role == "in" and name not in taken:
            named[index] = Operand(name, arg.data, "in")
    return named


def _shown(parameter: Parameter) -> str:
    return f"pointer to {parameter.type}" if parameter.pointer else parameter.type


def _fits(parameter: Parameter, arg: Argument) -> bool:
    if isinstance(arg, Operand):
        return parameter.pointer and holds(parameter.type, arg.data.dtype)
    if parameter.pointer:
        return False
    if (width := _integer_width(parameter.type)) is None:
        return True
    return fits_integer(arg, width)


def fits_integer(number: object, width: int) -> bool:
    return isinstance(number, int) and -(1 << width - 1) <= number < 1 << width


def holds(element: str, dtype: DType) -> bool:
    if (width := _integer_width(element)) is not None:
        return dtype.kind in "biu" and dtype.itemsize == -(-width // 8)
    if element not in _FLOATS:
        return True  # packed and vendor types, which NumPy has no name for
    # The bits of a float that NumPy itself lacks may come as unsigned integers.
    as_bits = "uint16" if element == "bf16" else "uint8"
    return dtype.name == _FLOATS[element] or (element not in _NATIVE and dtype.name == as_bits)


def _integer_width(type_name: str) -> int | None:
    found = re.fullmatch(r"[su]?i(\d+)", "i64" if type_name == "index" else type_name)
    return int(found[1]) if found else None
