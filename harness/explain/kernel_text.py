"""Builds the text of a small a5 kernel that moves arrays into tiles and out of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.catalog.arrays import Array, DType
from harness.catalog.launch import Argument, Operand, Out

NZ = "blayout=col_major, slayout=row_major"
_LAYOUTS = {
    "vec": "",
    "mat": f", {NZ}",
    "left": f", {NZ}",
    "right": ", slayout=col_major",
    "acc": f", {NZ}, fractal=1024",
}
ELEMENTS = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    **{f"int{width}": f"i{width}" for width in (8, 16, 32)},
    **{f"uint{width}": f"ui{width}" for width in (8, 16, 32)},
}


class TextValue(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return f"{self.name} : {self.type}"


@dataclass
class KernelText:
    """A barrier follows each op, so that no sync has to be inserted."""

    staging: int  # a free place in L1
    args: list[Argument] = field(default_factory=list)
    _parameters: list[str] = field(default_factory=list)
    _constants: dict[str, str] = field(default_factory=dict)
    _lines: list[str] = field(default_factory=list)

    def module(self, kind: str) -> str:
        marks = f'pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<{kind}>'
        constants = [f"{name} = arith.constant {text}" for text, name in self._constants.items()]
        lines = [
            f"module attributes {{{marks}}} {{",
            f"  func.func @kernel({', '.join(self._parameters)}) attributes {{pto.entry}} {{",
            *(f"    {line}" for line in (*constants, *self._lines, "return")),
            "  }",
            "}",
        ]
        return "\n".join(lines) + "\n"

    def comment(self, text: str) -> None:
        self._lines.append(f"// {text}")

    def op(self, text: str) -> None:
        self._lines += [text, "pto.barrier <PIPE_ALL>"]

    def constant(self, number: int, held: str = "index") -> str:
        name = f"%c{number}" if held == "index" else f"%c{number}_{held}"
        return self._constants.setdefault(f"{number} : {held}", name)

    def parameter(self, arg: Argument, held: str) -> str:
        name = f"%arg{len(self.args)}"
        self.args.append(arg)
        self._parameters.append(f"{name}: {held}")
        return name

    def tile(
        self, held: str, address: int, valid: tuple[int | None, ...] = (None, None)
    ) -> TextValue:
        """`valid` has the extents that the type leaves open."""
        words = [f"addr = {self.constant(address, 'i64')}"]
        for key, extent in zip(("valid_row", "valid_col"), valid, strict=True):
            if extent is not None:
                words.append(f"{key} = {self.constant(extent)}")
        return TextValue(self.define(f"pto.alloc_tile {' '.join(words)} : {held}"), held)

    def plain_tile(
        self, space: str, address: int, shape: tuple[int, ...], dtype: DType
    ) -> TextValue:
        size = f"{shape[0]}x{shape[1]}x{ELEMENTS[dtype.name]}"
        return self.tile(f"!pto.tile_buf<{space}, {size}{_LAYOUTS[space]}>", address)

    def view(
        self,
        buffer: Operand,
        element: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        layout: str = "nd",
        held: str = "",
    ) -> TextValue:
        pointer = self.parameter(buffer, f"!pto.ptr<{element}, gm>")
        sizes, steps = (", ".join(map(self.constant, numbers)) for numbers in (shape, strides))
        whole = f"!pto.tensor_view<{'?x' * len(shape)}{element}>"
        made = self.define(
            f"pto.make_tensor_view {pointer}, shape = [{sizes}], strides = [{steps}] "
            f"{{layout = #pto.layout<{layout}>}} : {whole}"
        )
        held = held or f"!pto.partition_tensor_view<{'x'.join(map(str, shape))}x{element}>"
        zeros = ", ".join([self.constant(0)] * len(shape))
        text = f"pto.partition_view {made}, offsets = [{zeros}], sizes = [{sizes}]"
        return TextValue(self.define(f"{text} : {whole} -> {held}"), held)

    def load(self, space: str, address: int, data: Array) -> TextValue:
        """Into a new tile of UB or L1."""
        tile = self.plain_tile(space, address, data.shape, data.dtype)
        buffer = Operand(f"arg{len(self.args)}", np.ascontiguousarray(data), "in")
        self.op(f"pto.tload ins({self._matrix(buffer)}) outs({tile})")
        return tile

    def load_operand(self, tile: TextValue, data: Array) -> TextValue:
        """Into a tile of L0A or L0B."""
        self.move(self.load("mat", self.staging, data), tile)
        return tile

    def identity(self, space: str, size: int, dtype: DType) -> TextValue:
        tile = self.plain_tile(space, 0, (size, size), dtype)
        return self.load_operand(tile, np.eye(size, dtype=dtype))

    def move(self, source: TextValue, target: TextValue) -> None:
        self.op(f"pto.tmov ins({source}) outs({target})")

    def multiply(self, left: TextValue, right: TextValue, product: TextValue) -> None:
        self.op(
            f"pto.tmatmul ins({left.name}, {right.name} : {left.type}, {right.type}) "
            f"outs({product})"
        )

    def store(self, tile: TextValue, output: Out) -> None:
        self.op(f"pto.tstore ins({tile}) outs({self._matrix(output)})")

    def _matrix(self, buffer: Operand) -> TextValue:
        (rows, cols), element = buffer.data.shape, ELEMENTS[buffer.data.dtype.name]
        return self.view(buffer, element, (1, 1, 1, rows, cols), (*[rows * cols] * 3, cols, 1))

    def define(self, text: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name
