"""Ops that ptoas has and PTODSL lacks. A generated program gets a copy of those that it uses."""

import re

from ptoas.mlir import ir
from ptoas.mlir.dialects import arith
from ptoas.mlir.dialects import pto as dialect
from ptodsl import pto
from ptodsl._surface_values import wrap_surface_value


def index(number):
    if isinstance(number, int):
        return arith.ConstantOp(ir.IndexType.get(), number).result
    return pto.cast(number, pto.index).value


def subview(parent, row, shape, valid):
    rows, cols = map(index, valid)
    op = dialect.SubViewOp(
        parent.value, [index(row), index(0)], shape, valid_row=rows, valid_col=cols
    )
    return wrap_surface_value(op.result, tile_metadata={"dtype": parent.dtype})


def alloc_slots(count, **options):
    """A multi-slot buffer. A plain tile shows what its slots are like."""
    like = pto.alloc_tile(**options)
    tile_op, slot_type = like.value.owner.opview, like.value.type
    buffer_type = ir.Type.parse(f"!pto.multi_tile_buf<{slot_type}, count={count}>")
    op = dialect.AllocMultiTileOp(
        buffer_type, valid_row=tile_op.valid_row, valid_col=tile_op.valid_col
    )
    tile_op.erase()
    return op.result, slot_type, like.surface_metadata


def slot(slots, number):
    buffer, slot_type, metadata = slots
    op = dialect.MultiTileGetOp(slot_type, buffer, index(number))
    return wrap_surface_value(op.result, tile_metadata=metadata)


def getval(tile, offset):
    return wrap_surface_value(dialect.TGetValOp(ir.F32Type.get(), tile.value, index(offset)).result)


def setval(tile, offset, value):
    dialect.TSetValOp(tile.value, index(offset), value.value)


def traced(function, kind, options):
    """The function's IR. For the backend emitc, PTODSL would refuse some of the ops above."""
    kernel = pto.jit(**options | {"backend": "vpto", "kernel_kind": kind})(function)
    return kernel.compile().mlir_text().replace('"vpto"', '"emitc"')


def jit_from_ir(**options):
    def decorate(function):
        text = traced(function, options["kernel_kind"], options)
        return pto.jit(**options, source=text)(function)

    return decorate


def jit_mixed(on_cube, on_vector, **options):
    """ptoas pairs the ends of a pipe only within one module, and PTODSL makes one for each."""

    def decorate(entry):
        parts = []
        for function, kind in ((on_cube, "cube"), (on_vector, "vector")):
            lines = traced(function, kind, options).splitlines()[2:-2]
            parts += [line.replace("pto.entry, ", "") for line in lines]
        parameters = re.search(r"\((.*)\) attributes", parts[0])[1]
        names, types = zip(*re.findall(r"(%\w+): (i32|\S+ gm>)", parameters), strict=True)
        call = f"({', '.join(names)}) : ({', '.join(types)}) -> ()"
        parts += [f"func.func @program({parameters}) attributes {{pto.entry}} {{"]
        parts += [f"call @on_cube{call}", f"call @on_vector{call}", "return", "}"]
        head = f'module attributes {{pto.target_arch = "{options["target"]}"}} {{'
        return pto.jit(**options, source="\n".join([head, *parts, "}"]))(entry)

    return decorate
