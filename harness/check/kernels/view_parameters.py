"""A launch gives pointers. So an entry that takes tensor views gets pointers, and makes its views.

Each view is packed, row by row. An extent that its type leaves open becomes a further parameter.
"""

from collections.abc import Sequence
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import arith, pto

from harness.compiler.source import Parameter, functions, symbol


def as_launched(function: Any, parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    own, extents = [], []
    for parameter, argument in zip(parameters, _arguments(function), strict=True):
        view = _view_type(argument.type)
        if view is None:
            own.append(parameter)
            continue
        own.append(Parameter(name=parameter.name, type=str(view.element_type), pointer=True))
        extents += [f"{parameter.name}_dim{axis}" for axis, n in enumerate(view.shape) if n < 0]
    return (*own, *(Parameter(name=name, type="index", pointer=False) for name in extents))


def replace_with_pointers(module: Any, entry: str) -> bool:
    """Changes the module, and tells whether it did."""
    names = (entry, f"{entry}_aic", f"{entry}_aiv")
    changed = False
    for function in [op for op in functions(module.operation) if symbol(op) in names]:
        views = [each for each in _arguments(function) if _view_type(each.type) is not None]
        body = function.regions[0].blocks[0]
        with module.context, function.location, ir.InsertionPoint(body.operations[0]):
            for argument in views:
                _make_view(body, argument)
            results = function.opview.type.results
            signature = ir.FunctionType.get([each.type for each in body.arguments], results)
            function.attributes["function_type"] = ir.TypeAttr.get(signature)
        changed |= bool(views)
    return changed


def _arguments(function: Any) -> list[Any]:
    return list(function.regions[0].blocks[0].arguments)


def _view_type(held: Any) -> Any:
    kinds = (pto.TensorViewType, pto.PartitionTensorViewType)
    return next((kind(held) for kind in kinds if kind.isinstance(held)), None)


def _make_view(body: Any, argument: Any) -> None:
    held, index = _view_type(argument.type), ir.IndexType.get()

    def number(value: int) -> Any:
        if value < 0:
            return body.add_argument(index, ir.Location.current)
        return arith.ConstantOp(index, value).result

    shape = [number(extent) for extent in held.shape]
    strides = [number(1)]
    for extent in shape[:0:-1]:
        strides.insert(0, arith.MulIOp(strides[0], extent).result)
    uses = [(use.owner, use.operand_number) for use in argument.uses]
    argument.set_type(pto.PtrType.get(held.element_type))
    if isinstance(held, pto.TensorViewType):
        view = pto.MakeTensorViewOp(held, argument, shape, strides).result
    else:
        whole = pto.TensorViewType.get(len(shape), held.element_type)
        view = pto.MakeTensorViewOp(whole, argument, shape, strides).result
        view = pto.PartitionViewOp(held, view, [number(0)] * len(shape), shape).result
    for user, position in uses:
        user.operands[position] = view
