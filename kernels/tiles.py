"""What all kernels share: element types, tiles, and the way to each architecture."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ptodsl import pto

from harness.catalog.arrays import as_dtype

Shape = tuple[int, int]

# By NumPy's name, where NumPy has one. PTO's "int8" has no sign of its own, its "si8" has.
ELEMENTS = {
    "float32": pto.f32,
    "float16": pto.f16,
    "bfloat16": pto.bf16,
    "float8_e4m3fn": pto.f8e4m3,
    "float8_e5m2": pto.f8e5m2,
    "hif8": pto.hif8,
    "f4e1m2": pto.f4e1m2x2,
    "f4e2m1": pto.f4e2m1x2,
    **{f"int{bits}": getattr(pto, f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": getattr(pto, f"ui{bits}") for bits in (8, 16, 32, 64)},
    **{f"si{bits}": getattr(pto, f"si{bits}") for bits in (8, 16, 32, 64)},
}
# The order of a tile's fractals, and of the elements within one.
LAYOUTS = {
    "nd": ("RowMajor", "NoneBox"),
    "dn": ("ColMajor", "NoneBox"),
    "nz": ("ColMajor", "RowMajor"),
    "zn": ("RowMajor", "ColMajor"),
    "zz": ("RowMajor", "RowMajor"),
    "nn": ("ColMajor", "ColMajor"),
}
_free_addresses: ContextVar[Counter[str] | None] = ContextVar("by memory", default=None)


def jit(arch: str, kernel_kind: str = "vector", **options: Any) -> Callable[[Any], Any]:
    """Without a kind, PTODSL would build the kernel for the mixed core."""
    backend = "vpto" if arch == "a5" else "emitc"
    return pto.jit(target=arch, backend=backend, kernel_kind=kernel_kind, **options)


def gm(dtype: str) -> Any:
    return pto.ptr(ELEMENTS[dtype], "gm")


@contextmanager
def placing_tiles() -> Iterator[None]:
    """For explicit mode, where ptoas places no tile. Each new one gets the next free address."""
    token = _free_addresses.set(Counter())
    try:
        yield
    finally:
        _free_addresses.reset(token)


def tile(space: str, shape: Shape, dtype: str, layout: str = "nz", **options: Any) -> Any:
    outer, inner = LAYOUTS[layout]
    options.setdefault("fractal_size", 1024 if space == "acc" else 512)
    if (free := _free_addresses.get()) is not None:
        options["addr"] = free[space]
        free[space] += -(-shape[0] * shape[1] * as_dtype(dtype).itemsize // 1024) * 1024
    return pto.alloc_tile(
        shape=list(shape),
        dtype=ELEMENTS[dtype],
        memory_space=space,
        blayout=outer,
        slayout=inner,
        **options,
    )


def ub_tile(shape: Shape, dtype: str, valid: Sequence[Any] | None = None, **options: Any) -> Any:
    return tile("vec", shape, dtype, **{"layout": "nd", "valid_shape": valid, **options})


def window(pointer: Any, shape: Sequence[Any], at: Sequence[Any], size: Sequence[Any]) -> Any:
    """The part of a row-major tensor that starts `at` a corner."""
    strides = [1]
    for extent in reversed(shape[1:]):
        strides.insert(0, extent * strides[0])
    view = pto.make_tensor_view(pointer, shape=list(shape), strides=strides)
    return pto.partition_view(view, offsets=list(at), sizes=list(size))


def whole(pointer: Any, shape: Sequence[int]) -> Any:
    return window(pointer, shape, [0] * len(shape), shape)
