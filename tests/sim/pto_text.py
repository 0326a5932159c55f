"""Writes .pto kernels for the cube and for mixed kernels, with layouts that PTODSL cannot say."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import sim
from harness.compiler import source
from harness.compiler.lowering import TILE_OPS, lower

_LAYOUTS = {
    "nd": "blayout=row_major, slayout=none_box",
    "dn": "blayout=col_major, slayout=none_box",
    "nz": "blayout=col_major, slayout=row_major",
    "zn": "blayout=row_major, slayout=col_major",
    "zz": "blayout=row_major, slayout=row_major",
    "nn": "blayout=col_major, slayout=col_major",
}
_USUAL = {"vec": "nd", "mat": "nz", "right": "zn", "acc": "nz", "bias": "nd", "scaling": "nd"}


class Value(NamedTuple):
    name: str
    type: str

    def __str__(self):
        return f"{self.name} : {self.type}"


class Function:
    """`pointers` gives the element type of each parameter. ptoas places the tiles."""

    def __init__(self, arch, kind, name="kernel", **pointers):
        self.arch, self.kind, self.name, self.pointers = arch, kind, name, pointers
        self.parameters = [f"%{key}: !pto.ptr<{held}>" for key, held in pointers.items()]
        self.lines = []

    def value(self, text, type):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Value(name, type)

    def number(self, value, type="index"):
        if isinstance(value, Value):
            return value
        return self.value(f"arith.constant {value} : {type}", type)

    def times(self, value, factor):
        return self.value(f"arith.muli {value.name}, {self.number(factor).name} : index", "index")

    def subblock(self):
        number = self.value("pto.get_subblock_idx", "i64")
        return self.value(f"arith.index_cast {number} to index", "index")

    def tile_type(self, space, shape, element, layout=None, valid=None, fractal=None, compact=0):
        layout = layout or _USUAL.get(space) or {"a3": "zz", "a5": "nz"}[self.arch]
        (rows, cols), valid = shape, valid or shape
        return (
            f"!pto.tile_buf<loc={space}, dtype={element}, rows={rows}, cols={cols}, "
            f"v_row={valid[0]}, v_col={valid[1]}, {_LAYOUTS[layout]}, "
            f"fractal={fractal or (1024 if space == 'acc' else 512)}, pad=0, compact={compact}>"
        )

    def tile(self, *arguments, **options):
        held = self.tile_type(*arguments, **options)
        return self.value(f"pto.alloc_tile : {held}", held)

    def tensor(self, pointer, shape, strides=None, layout="nd", static=False):
        strides = strides or ((shape[1], 1) if layout != "dn" else (1, shape[0]))
        extents = "x".join(str(each) if static else "?" for each in shape)
        held = f"!pto.tensor_view<{extents}x{self.pointers[pointer]}>"
        sizes = f"shape = {self._list(shape)}, strides = {self._list(strides)}"
        mark = f"{{layout = #pto.layout<{layout}>}}"
        return self.value(f"pto.make_tensor_view %{pointer}, {sizes} {mark} : {held}", held)

    def part(self, tensor, shape, at=None):
        element = tensor.type.rpartition("x")[2][:-1]
        extents = "x".join("?" if isinstance(each, Value) else str(each) for each in shape)
        held = f"!pto.partition_tensor_view<{extents}x{element}>"
        place = f"offsets = {self._list(at or [0] * len(shape))}, sizes = {self._list(shape)}"
        return self.value(
            f"pto.partition_view {tensor.name}, {place} : {tensor.type} -> {held}", held
        )

    def view(self, pointer, shape, part=None, at=None, **options):
        return self.part(self.tensor(pointer, shape, **options), part or shape, at)

    def _list(self, numbers):
        return f"[{', '.join(self.number(each).name for each in numbers)}]"

    def op(self, name, *operands, **attributes):
        """In MLIR's generic form. Give None for each optional operand that is absent."""
        given = [self.number(each) for each in operands if each is not None]
        if any(each is None for each in operands):
            sizes = ", ".join(str(int(each is not None)) for each in operands)
            attributes["operandSegmentSizes"] = f"array<i32: {sizes}>"
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        names, types = (", ".join(each) for each in zip(*given, strict=True))
        self.lines.append(f'"pto.{name}"({names}) {{{listed}}} : ({types}) -> ()')

    def load(self, view, tile):
        self.lines.append(f"pto.tload ins({view}) outs({tile})")
        return tile

    def store(self, tile, view, fp=None, scalar=None, **attributes):
        self.op("tstore", tile, view, fp, scalar, **attributes)

    def move(self, source, target, fp=None, scalar=None, **attributes):
        self.op("tmov", source, target, fp, scalar, **attributes)
        return target

    def operand(self, pointer, side, shape, element="f16", valid=None, **options):
        """The whole of a matrix in GM, in L0A or L0B."""
        staged = self.tile("mat", shape, element, valid=valid)
        self.load(self.view(pointer, valid or shape), staged)
        return self.move(staged, self.tile(side, shape, element, valid=valid, **options))

    def product(self, a, b, sizes, element="f16", **attributes):
        m, k, n = sizes
        acc = self.tile("acc", (m, n), "i32" if element == "i8" else "f32")
        left, right = (
            self.operand(a, "left", (m, k), element),
            self.operand(b, "right", (k, n), element),
        )
        self.op("tmatmul", left, right, acc, **attributes)
        return acc

    def barrier(self):
        self.lines.append("pto.barrier <PIPE_ALL>")

    def repeat(self, count):
        """Until `end`."""
        bounds = [self.number(each).name for each in (0, count, 1)]
        index = Value(f"%i{len(self.lines)}", "index")
        self.lines.append("scf.for {} = {} to {} step {} {{".format(index.name, *bounds))
        return index

    def end(self):
        self.lines.append("}")

    def __str__(self):
        kind = (
            f"attributes {{pto.kernel_kind = #pto.kernel_kind<{self.kind}>}}" if self.kind else ""
        )
        head = f"func.func @{self.name}({', '.join(self.parameters)}) {kind} {{"
        return "\n".join([head, *self.lines, "return", "}"])


def module(*functions):
    target = f'pto.target_arch = "{functions[0].arch}", pto.backend = "emitc"'
    return "\n".join([f"module attributes {{{target}}} {{", *map(str, functions), "}"])


def without(text, words):
    """The program that ptoas makes, less the lines that have these words."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.pto")
        path.write_text(text)
        read = source.read(path, None, None, "a5")
    lines = lower(read, TILE_OPS).text.splitlines()
    kept = [line for line in lines if words not in line]
    assert kept != lines
    return sim.load("\n".join(kept), read.entry, sim.TILE_TARGETS[read.arch])
