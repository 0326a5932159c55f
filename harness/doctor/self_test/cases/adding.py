# mypy: disable-error-code="valid-type, untyped-decorator"
"""The doctor's self-test: one small kernel, through every step that a project's would take."""

from typing import Any

import numpy as np
from ptodsl import pto

from harness import Launch, Out, case


def _add_one(arch: str, rows: int) -> Launch:
    @pto.jit(target=arch, backend="vpto" if arch == "a5" else "emitc", kernel_kind="vector")
    def add_one(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm")) -> None:
        tiles = [pto.alloc_tile(shape=[8, 64], dtype=pto.f32) for _ in range(2)]
        pto.tile.load(_window(x), tiles[0])
        pto.tile.adds(tiles[0], 1.0, tiles[1])
        pto.tile.store(tiles[1], _window(y))

    x = np.arange(8 * 64, dtype="float32").reshape(8, 64)
    return Launch(add_one, x, Out("y", (rows, 64), x.dtype), reference=lambda: x[:rows] + 1)


def _window(pointer: Any) -> Any:
    whole = pto.make_tensor_view(pointer, shape=[8, 64], strides=[64, 1])
    return pto.partition_view(whole, offsets=[0, 0], sizes=[8, 64])


@case
def a_kernel_adds(arch: str) -> Launch:
    return _add_one(arch, rows=8)


@case(known=("out-of-bounds", "one row too many, which stays within the guard band"))
def an_overrun_is_seen(arch: str) -> Launch:
    return _add_one(arch, rows=7)
