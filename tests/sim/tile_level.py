"""Runs a few tile ops on given tiles, through the real ptoas, and reads the tiles back."""

import re
from dataclasses import dataclass

import numpy as np
from support import out, run

from harness.results import Kind
from harness.sim import Buffer
from harness.sim.types import FLOATS

_PADS = ("null", "zero", "max", "min")


def element(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return f"{'ui' if dtype.kind == 'u' else 'i'}{dtype.itemsize * 8}"
    return next(name for name, each in FLOATS.items() if each == dtype)


def module(arch, parameters, body, kind="vector"):
    """The text of a .pto file with one kernel."""
    target = f'pto.target_arch = "{arch}", pto.backend = "emitc"'
    return f"""
module attributes {{{target}, pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{
  func.func @kernel({parameters}) attributes {{pto.kernel}} {{
{body}
    return
  }}
}}
"""


@dataclass
class Ub:
    """A tile in UB that starts as `array`, also outside its valid shape."""

    array: np.ndarray
    valid: tuple[int, int] | None = None
    layout: str = "nd"
    pad: str = "null"
    loaded: bool = True

    @staticmethod
    def empty(shape, dtype, **options):
        return Ub(np.zeros(shape, dtype), loaded=False, **options)

    def type(self, valid, pad):
        rows, cols = self.array.shape
        text = f"vec, {rows}x{cols}x{element(self.array.dtype)}"
        if valid and tuple(valid) != (rows, cols):
            text += f", valid={valid[0]}x{valid[1]}"
        if self.layout == "dn":
            text += ", blayout=col_major"
        if pad != "null":
            text += f", pad={_PADS.index(pad)}"
        return f"!pto.tile_buf<{text}>"

    def stored(self, array):
        return array.T if self.layout == "dn" else array


class Tiles(dict):
    """By name, with undefined elements masked."""

    findings = ()


def run_ops(text, arch="a3", **tiles):
    """In `text`, `%a` is the tile `a` and `$a` is its type.

    Each tile has an address of its own. A barrier follows each op, so that none races.
    """
    parameters, head, tail, address = [], [], [], 0
    for name, tile in tiles.items():
        (rows, cols), held = tile.array.shape, element(tile.array.dtype)
        whole, own = tile.type(None, "null"), tile.type(tile.valid, tile.pad)
        text = re.sub(rf"\${name}\b", own, text)
        parameters += [f"%{name}.in: !pto.ptr<{held}, gm>", f"%{name}.out: !pto.ptr<{held}, gm>"]
        strides = (1, rows) if tile.layout == "dn" else (cols, 1)
        numbers = dict(zip(("rows", "cols", "s0", "s1"), (rows, cols, *strides), strict=True))
        head += [f"%{name}.{key} = arith.constant {n} : index" for key, n in numbers.items()]
        head += [
            f"%{name}.zero = arith.constant 0 : index",
            f"%{name}.at = arith.constant {address} : i64",
            f"%{name} = pto.alloc_tile addr = %{name}.at : {own}",
            f"%{name}.whole = pto.alloc_tile addr = %{name}.at : {whole}",
        ]
        address += -(-tile.array.nbytes // 512) * 512
        view = f"!pto.partition_tensor_view<{rows}x{cols}x{held}>"
        sizes, tensor = f"[%{name}.rows, %{name}.cols]", f"!pto.tensor_view<?x?x{held}>"
        for way in ("in", "out"):
            head += [
                f"%{name}.{way}.all = pto.make_tensor_view %{name}.{way}, shape = {sizes}, "
                f"strides = [%{name}.s0, %{name}.s1] {{layout = #pto.layout<{tile.layout}>}} "
                f": {tensor}",
                f"%{name}.{way}.view = pto.partition_view %{name}.{way}.all, "
                f"offsets = [%{name}.zero, %{name}.zero], sizes = {sizes} : {tensor} -> {view}",
            ]
        if tile.loaded:
            head.append(f"pto.tload ins(%{name}.in.view : {view}) outs(%{name}.whole : {whole})")
        tail.append(f"pto.tstore ins(%{name}.whole : {whole}) outs(%{name}.out.view : {view})")
    barrier = "pto.barrier <PIPE_ALL>"
    text = re.sub(r"^(?=\s*(%\S+ = )?pto\.)", f"{barrier}\n", text, flags=re.MULTILINE)
    kernel = module(arch, ", ".join(parameters), "\n".join([*head, text, barrier, *tail]))
    return _read_back(kernel, tiles)


def _read_back(kernel, tiles):
    buffers, outputs = [], {}
    for name, tile in tiles.items():
        stored = np.ascontiguousarray(tile.stored(tile.array))
        outputs[name] = out(stored.shape, stored.dtype, name)
        buffers += [Buffer(f"{name}.in", stored, "in"), outputs[name]]
    outcome = run(kernel, *buffers, level="tile")
    found = Tiles()
    for name, tile in tiles.items():
        data = outputs[name].data
        marks = outcome.undefined.get(name, np.zeros(data.nbytes, bool))
        mask = marks.reshape(*data.shape, -1).any(axis=-1)
        found[name] = tile.stored(np.ma.MaskedArray(data, mask))
    found.findings = tuple(
        each
        for each in outcome.findings
        if not (each.kind == Kind.UNINITIALISED_READ and each.buffer in tiles)
    )
    return found
