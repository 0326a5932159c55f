"""Matrix products at tile level: ptoas expands their templates and adds the sync."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.cube_tiles import (
    Operands,
    Sizes,
    Tensor,
    accumulator_of,
    at_run_time,
    bias_tile,
    cube_kernel,
    fractal_view,
    l1_layout,
)
from kernels.tiles import gm, tile

Tensors = tuple[Tensor, Tensor, Tensor]  # of a, b and c


@cache
def product(
    arch: str, dtypes: tuple[str, str, str], sizes: Sizes, valid: Sizes, tensors: Tensors
) -> Any:
    """c = a @ b, with every shape known to the compiler."""
    (m, k, n), (in_a, in_b, in_c) = valid, tensors

    @cube_kernel(arch)
    def product(a: gm(dtypes[0]), b: gm(dtypes[1]), c: gm(dtypes[2])):
        operands = Operands(arch, dtypes[:2], sizes, valid, (in_a.order, in_b.order))
        acc = tile("acc", sizes[::2], accumulator_of(dtypes[0]), valid_shape=[m, n])
        # On a5, a static nd2nz load wants a view as wide as the tile, and reads its valid part.
        a_cols = sizes[1] if (arch, in_a.order) == ("a5", "nd") else k
        b_cols = sizes[2] if (arch, in_b.order) == ("a5", "nd") else n
        sides = operands.fetch(in_a.window(a, (m, a_cols)), in_b.window(b, (k, b_cols)))
        pto.tile.matmul(*sides, acc)
        pto.tile.store(acc, in_c.window(c, (m, n)))

    return product


def multiply_tail(
    arch: str, dtypes: tuple[str, ...], sizes: Sizes, tensors: Tensors, pointers: Any, valid: Any
) -> None:
    """c = a @ b, for a `valid` m, k and n that come at run time."""
    in_a, in_b, in_c = (tensor.on(arch) for tensor in tensors)
    (a, b, c), (m, k, n) = pointers, valid
    operands = Operands(arch, dtypes[:2], sizes, (m, k, n))
    acc = tile("acc", sizes[::2], accumulator_of(dtypes[0]), valid_shape=[m, n])
    pto.tile.matmul(*operands.fetch(in_a.window(a, (m, k)), in_b.window(b, (k, n))), acc)
    pto.tile.store(acc, in_c.window(c, (m, n)))


@cache
def tail_product(arch: str, dtypes: tuple[str, str, str], sizes: Sizes, tensors: Tensors) -> Any:
    """m, k and n are the valid shape of every tile."""

    @cube_kernel(arch)
    def tail_product(
        a: gm(dtypes[0]), b: gm(dtypes[1]), c: gm(dtypes[2]), m: pto.i32, k: pto.i32, n: pto.i32
    ):
        multiply_tail(arch, dtypes, sizes, tensors, (a, b, c), (m, k, n))

    return tail_product


@cache
def padded_product(arch: str, dtypes: tuple[str, str, str], sizes: Sizes, tensors: Tensors) -> Any:
    """As `tail_product`, but the cube works on whole tiles, whose padding is never stored.

    So m, k and n may be whole fractals short. ptoas 0.80 cannot build a change of valid shape
    here, so each L1 tile is declared twice at one address.
    """
    rows, depth, cols = sizes
    in_a, in_b, in_c = (tensor.on(arch) for tensor in tensors)
    left_layout = "nz" if arch == "a5" else "zz"

    def fetch(tensor: Tensor, pointer: Any, shape: Any, valid: Any, dtype: str, addr: int) -> Any:
        kind = shape, dtype, l1_layout(arch, tensor.order, shape[0])
        window = tensor.window(pointer, valid)
        pto.tile.load(window, tile("mat", *kind, addr=addr, valid_shape=valid))
        return tile("mat", *kind, addr=addr)

    @cube_kernel(arch, mode="explicit", insert_sync=True)
    def padded_product(
        a: gm(dtypes[0]), b: gm(dtypes[1]), c: gm(dtypes[2]), m: pto.i32, k: pto.i32, n: pto.i32
    ):
        left = tile("left", (rows, depth), dtypes[0], left_layout, addr=0, valid_shape=[rows, k])
        right = tile("right", (depth, cols), dtypes[1], "zn", addr=0, valid_shape=[k, cols])
        acc = tile("acc", (rows, cols), accumulator_of(dtypes[0]), addr=0, valid_shape=[m, n])
        pto.tile.mov(fetch(in_a, a, (rows, depth), [m, k], dtypes[0], 0), left)
        pto.tile.mov(fetch(in_b, b, (depth, cols), [k, n], dtypes[1], 65536), right)
        pto.tile.matmul(left, right, acc)
        pto.tile.store(acc, in_c.window(c, (m, n)))

    return padded_product


@cache
def fractal_product(arch: str, dtypes: tuple[str, str], sizes: Sizes, rows: int, width: int) -> Any:
    """The first `rows` rows of a @ b, stored as NZ strips of `width` columns."""
    m, k, n = sizes

    @cube_kernel(arch)
    def fractal_product(a: gm(dtypes[0]), b: gm(dtypes[0]), c: gm(dtypes[1])):
        operands = Operands(arch, (dtypes[0], dtypes[0]), sizes)
        acc = tile("acc", (m, n), accumulator_of(dtypes[0]), valid_shape=at_run_time(rows, n))
        sides = operands.fetch(Tensor((m, k)).window(a, (m, k)), Tensor((k, n)).window(b, (k, n)))
        pto.tile.matmul(*sides, acc)
        pto.tile.store(acc, fractal_view(c, (rows, n), width))

    return fractal_product


@cache
def two_steps(arch: str, dtype: str, bias_dtype: str, sizes: Sizes, first: str) -> Any:
    """c = a @ b in two halves of k each, for run-time m, k and n; the op `first` starts."""
    rows, depth, cols = sizes
    shapes = (rows, 2 * depth), (2 * depth, cols), (rows, cols)
    in_a, in_b, in_c = (Tensor(shape).on(arch) for shape in shapes)
    start = getattr(pto.tile, first)
    accumulate = pto.tile.gemv_acc if first.startswith("gemv") else pto.tile.matmul_acc
    acc_rows = rows if arch == "a5" else max(rows, 16)  # a3 stores with a step of all the rows
    result = accumulator_of(dtype)

    @cube_kernel(arch)
    def two_steps(
        a: gm(dtype),
        b: gm(dtype),
        bias: gm(bias_dtype),
        c: gm(result),
        m: pto.i32,
        k: pto.i32,
        n: pto.i32,
    ):
        operands = Operands(arch, (dtype, dtype), sizes, (m, k, n))
        acc = tile("acc", (acc_rows, cols), result, valid_shape=[m, n])
        sides = operands.fetch(in_a.window(a, (m, k)), in_b.window(b, (k, n)))
        if pto.const_expr(first.endswith("bias")):
            start(*sides, bias_tile(arch, bias, cols, bias_dtype), acc)
        else:
            start(*sides, acc)
        sides = operands.fetch(in_a.window(a, (m, k), (0, k)), in_b.window(b, (k, n), (k, 0)))
        accumulate(acc, *sides, acc)
        pto.tile.store(acc, in_c.window(c, (m, n)))

    return two_steps


@cache
def k_loop(arch: str, dtype: str, sizes: Sizes, tensors: Tensors, buffers: int) -> Any:
    """c = a @ b in `steps` steps along k, through one or two sets of tiles.

    Each core makes one tile's width of c.
    """
    (m, k, n), (in_a, in_b, in_c) = sizes, tensors
    result, orders = accumulator_of(dtype), (in_a.order, in_b.order)

    @cube_kernel(arch)
    def k_loop(a: gm(dtype), b: gm(dtype), c: gm(result), steps: pto.i32):
        col = pto.get_block_idx() * n
        slots = [Operands(arch, (dtype, dtype), sizes, orders=orders) for _ in range(buffers)]
        acc = tile("acc", (m, n), result)

        def fetch(slot: int, step: Any) -> tuple[Any, Any]:
            return slots[slot].fetch(
                in_a.window(a, (m, k), (0, step * k)), in_b.window(b, (k, n), (step * k, col))
            )

        pto.tile.matmul(*fetch(0, 0), acc)
        for step in range(1, steps, 2):
            pto.tile.matmul_acc(acc, *fetch(-1, step), acc)
            if step + 1 < steps:
                pto.tile.matmul_acc(acc, *fetch(0, step + 1), acc)
        pto.tile.store(acc, in_c.window(c, (m, n), (0, col)))

    return k_loop


@cache
def extracted_product(
    arch: str, dtype: str, sizes: Sizes, part: Sizes, at: Sizes, sides: str
) -> Any:
    """The product of a part of each L1 tile. `sides` says which go by `extract`, not by `mov`."""
    (m, k, n), (rows, depth, cols), (row, step, col) = sizes, part, at
    result = accumulator_of(dtype)

    @cube_kernel(arch)
    def extracted_product(a: gm(dtype), b: gm(dtype), c: gm(result)):
        whole, parts = Operands(arch, (dtype, dtype), sizes), Operands(arch, (dtype, dtype), part)
        acc = tile("acc", (rows, cols), result)
        in_a, in_b = Tensor((m, k)), Tensor((k, n))
        if pto.const_expr("left" in sides):
            pto.tile.load(in_a.window(a, (m, k)), whole.a)
            pto.tile.extract(whole.a, parts.left, row, step)
        else:
            pto.tile.load(in_a.window(a, (rows, depth), (row, step)), parts.a)
            pto.tile.mov(parts.a, parts.left)
        if pto.const_expr("right" in sides):
            pto.tile.load(in_b.window(b, (k, n)), whole.b)
            pto.tile.extract(whole.b, parts.right, step, col)
        else:
            pto.tile.load(in_b.window(b, (depth, cols), (step, col)), parts.b)
            pto.tile.mov(parts.b, parts.right)
        pto.tile.matmul(parts.left, parts.right, acc)
        pto.tile.store(acc, Tensor((rows, cols)).window(c, (rows, cols)))

    return extracted_product


def pitched(rows: Any, cols: Any, order: str, pitch: int | None) -> Tensor:
    """Without a `pitch`, just large enough."""
    return Tensor((rows, pitch or cols) if order == "nd" else (pitch or rows, cols), order)


@cache
def run_time_product(arch: str, sizes: Sizes, order: str, pitch: int | None) -> Any:
    """c = a @ b, where a is as high and, without a `pitch`, as wide as m and k at run time."""
    rows, depth, cols = sizes

    @cube_kernel(arch)
    def run_time_product(
        a: gm("float16"), b: gm("float16"), c: gm("float32"), m: pto.i32, k: pto.i32
    ):
        in_a, in_b = pitched(m, k, order, pitch).on(arch), Tensor((depth, cols)).on(arch)
        operands = Operands(arch, ("float16", "float16"), sizes, (m, k, cols), (order, "nd"))
        acc = tile("acc", (rows, cols), "float32", valid_shape=[m, cols])
        sides = operands.fetch(in_a.window(a, (m, k)), in_b.window(b, (k, cols)))
        pto.tile.matmul(*sides, acc)
        pto.tile.store(acc, Tensor((rows, cols)).window(c, (m, cols)))

    return run_time_product
