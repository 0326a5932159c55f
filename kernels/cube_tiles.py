"""What the cube kernels share: where a matrix lies in GM, and its tiles on the way to the cube."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ptoas.mlir.dialects import arith
from ptoas.mlir.ir import IndexType
from ptodsl import pto

from kernels.tiles import Shape, jit, tile

Sizes = tuple[int, int, int]  # m, k, n


def accumulator_of(dtype: str) -> str:
    return "int32" if dtype == "int8" else "float32"


def cube_kernel(arch: str, **options: Any) -> Callable[[Any], Any]:
    return jit(arch, kernel_kind="cube", **options)


def at_run_time(*sizes: int) -> list[Any]:
    """An accumulator's valid shape may differ from its operands' only if it is not static."""
    return [pto.const(size, dtype=pto.index) for size in sizes]


@dataclass(frozen=True)
class Tensor:
    """A matrix in GM, by rows ("nd") or by columns ("dn"), and the corner of the part in use."""

    shape: Shape
    order: str = "nd"
    corner: Shape = (0, 0)
    outer_axes: int = 3  # of extent 1: a5's loads into L1 take only views of rank 5

    def on(self, arch: str) -> "Tensor":
        """a3 must see a matrix in the view's type, also if its size comes at run time."""
        return self if arch == "a5" else replace(self, outer_axes=0)

    def window(self, pointer: Any, size: Sequence[Any], at: Sequence[Any] = (0, 0)) -> Any:
        (rows, cols), ones = self.shape, [1] * self.outer_axes
        inner = [cols, 1] if self.order == "nd" else [1, rows]
        view = pto.make_tensor_view(
            pointer,
            shape=[*ones, rows, cols],
            strides=[rows * cols] * len(ones) + inner,
            layout=self.order.upper(),
        )
        offsets = [start + step for start, step in zip(self.corner, at, strict=True)]
        return pto.partition_view(view, offsets=[0] * len(ones) + offsets, sizes=[*ones, *size])


def fractal_view(pointer: Any, shape: Shape, width: int, height: int = 0, groups: int = 1) -> Any:
    """The top rows of an NZ matrix in GM, whose strips are `width` wide and `height` high."""
    rows, cols = shape
    strips, strip = cols // width // groups, (height or rows) * width
    view = pto.make_tensor_view(
        pointer,
        shape=_constants(groups, strips, (height or rows) // 16, 16, width),
        strides=_constants(strips * strip, strip, 16 * width, width, 1),
        layout="NZ",
    )
    sizes = _constants(groups, strips, rows // 16, 16, width)
    return pto.partition_view(view, offsets=_constants(0, 0, 0, 0, 0), sizes=sizes)


def _constants(*values: int) -> list[Any]:
    # The verifier of NZ views does not take PTODSL's own constants for constants.
    return [arith.ConstantOp(IndexType.get(), value).result for value in values]


def l1_layout(arch: str, order: str, rows: int) -> str:
    """a3 has no dn2nz load, and moves the single row of a gemv only as a plain row."""
    if arch == "a5":
        return "nz"
    if rows == 1:
        return "nd"
    return "zn" if order == "dn" else "nz"


class Operands:
    """The L1 and L0 tiles of both sides of a product, whose tensors have these `orders`."""

    def __init__(
        self,
        arch: str,
        dtypes: tuple[str, str],
        sizes: Sizes,
        valid: Sequence[Any] | None = None,
        orders: tuple[str, str] = ("nd", "nd"),
    ) -> None:
        (m, k, n), (rows, depth, cols) = sizes, valid or sizes
        a, b = {"valid_shape": [rows, depth]}, {"valid_shape": [depth, cols]}
        self.a = tile("mat", (m, k), dtypes[0], l1_layout(arch, orders[0], m), **a)
        self.b = tile("mat", (k, n), dtypes[1], l1_layout(arch, orders[1], k), **b)
        self.left = tile("left", (m, k), dtypes[0], "nz" if arch == "a5" else "zz", **a)
        self.right = tile("right", (k, n), dtypes[1], "zn", **b)

    def fetch(self, a: Any, b: Any) -> tuple[Any, Any]:
        pto.tile.load(a, self.a)
        pto.tile.load(b, self.b)
        pto.tile.mov(self.a, self.left)
        pto.tile.mov(self.b, self.right)
        return self.left, self.right


def bias_tile(arch: str, pointer: Any, cols: int, dtype: str) -> Any:
    staged = tile("mat", (1, cols), dtype, l1_layout(arch, "nd", 1))
    bias = tile("bias", (1, cols), "int32" if dtype == "int32" else "float32", "nd")
    pto.tile.load(Tensor((1, cols)).window(pointer, (1, cols)), staged)
    pto.tile.mov(staged, bias)
    return bias
