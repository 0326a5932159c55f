"""Cube tile ops whose inputs or results no other tile op can reach. These exist only on a5.

Micro-ops stage the data and read it back, so the kernels place their own tiles, and keep the
pipes in order with barriers.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from ptoas.mlir.ir import Attribute, InsertionPoint
from ptodsl import pto

from harness.catalog.arrays import as_dtype
from kernels.cube_tiles import Sizes, Tensor, accumulator_of, at_run_time
from kernels.tiles import ELEMENTS, Shape, gm, tile

# Places in L1, far enough apart for the templates that read past a tile.
A, B, A_SCALE, B_SCALE, PARAMETERS, IMAGE = range(0, 6 << 16, 1 << 16)
explicit = pto.jit(target="a5", mode="explicit", kernel_kind="cube")


def barrier() -> None:
    pto.pipe_barrier(pto.Pipe.ALL)


def pointer(address: int, dtype: str, space: str = "mat") -> Any:
    return pto.castptr(pto.ui64(address), pto.ptr(ELEMENTS[dtype], space))


def copy_in(source: Any, address: int, dtype: str, size: int) -> Any:
    target = pointer(address, dtype)
    pto.mte_gm_l1(source, target, size, nburst=(1, 0, 0))
    barrier()
    return target


def load(source: Any, shape: Shape, dtype: str, address: int) -> Any:
    staged = tile("mat", shape, dtype, addr=address)
    pto.tile.load(Tensor(shape).window(source, shape), staged)
    barrier()
    return staged


def store(acc: Any, target: Any, shape: Shape, **options: Any) -> None:
    barrier()
    pto.tile.store(acc, Tensor(shape).window(target, shape), **options)
    barrier()


def multiply(a: Any, b: Any, dtype: str, sizes: Sizes, valid: Shape) -> Any:
    m, k, n = sizes
    left, right = tile("left", (m, k), dtype, addr=0), tile("right", (k, n), dtype, "zn", addr=0)
    acc = tile("acc", (m, n), accumulator_of(dtype), addr=0, valid_shape=at_run_time(*valid))
    pto.tile.mov(load(a, (m, k), dtype, A), left)
    pto.tile.mov(load(b, (k, n), dtype, B), right)
    barrier()
    pto.tile.matmul(left, right, acc)
    barrier()
    return acc


def quantisers(source: Any, channels: int) -> Any:
    """A channel's parameters are 64 bits, which the templates take only as two float32."""
    scaling = tile("scaling", (1, 2 * channels), "float32", "nd", addr=0)
    pto.tile.mov(load(source, (1, 2 * channels), "float32", PARAMETERS), scaling)
    barrier()
    return scaling


@cache
def quantised_store(result: str, sizes: Sizes, rows: int, target: Tensor) -> Any:
    n = sizes[2]

    @explicit
    def quantised_store(a: gm("float16"), b: gm("float16"), scales: gm("float32"), c: gm(result)):
        acc = multiply(a, b, "float16", sizes, (rows, n))
        quantisers(scales, n)
        # The template learns the result's type from that of this tile.
        scaling = tile("scaling", (1, 4 * n), result, "nd", addr=0)
        pto.tile.store(acc, target.window(c, (rows, n)), fp=scaling)
        barrier()

    return quantised_store


@dataclass(frozen=True, kw_only=True)
class Drain:
    """A tile op from the accumulator to a tile in L1 ("mat") or UB ("vec")."""

    op: str  # "mov", "extract" or "insert"
    space: str
    layout: str
    result: str
    shape: Shape  # of the target
    dtype: str = "float16"
    sizes: Sizes = (32, 32, 32)
    rows: int = 32  # that are valid
    cols: int | None = None  # the same, if not all
    at: Shape = (0, 0)
    scaled: bool = False
    fractal: int = 512  # bytes in 16 rows of one of the target's strips
    relu: bool = False
    mode: str | None = None  # which vector cores get the result

    @property
    def held(self) -> str:
        return self.result.replace("si8", "int8")

    @property
    def valid(self) -> Shape:
        return self.rows, self.cols or self.sizes[2]

    @property
    def moved(self) -> Shape:
        """A row ends with a whole block."""
        block = 32 // as_dtype(self.held).itemsize
        return self.rows, min(-(-self.valid[1] // block) * block, self.sizes[2], self.shape[1])

    def apply(self, acc: Any, scales: Any) -> None:
        valid = [start + size for start, size in zip(self.at, self.moved, strict=True)]
        address = IMAGE if self.space == "mat" else 0
        options = {"addr": address, "valid_shape": valid, "fractal_size": self.fractal}
        target = tile(self.space, self.shape, self.result, self.layout, **options)
        scaling = quantisers(scales, self.sizes[2]) if self.scaled else None
        at = () if self.op == "mov" else self.at
        # PTODSL 0.80 misspells this attribute when it is given the mode's name.
        mode = self.mode and Attribute.parse(f"#pto.acc_to_vec_mode<{self.mode}>")
        getattr(pto.tile, self.op)(acc, target, *at, fp=scaling, mode=mode)
        if self.relu:  # PTODSL has no word for it
            made = list(InsertionPoint.current.block.operations)[-1]
            made.attributes["reluPreMode"] = Attribute.parse("#pto<relu_pre_mode normal_relu>")
        barrier()


@cache
def drained(drain: Drain) -> Any:
    """`c` holds the target tile, once for each vector core, before and after."""
    held, count = drain.held, drain.shape[0] * drain.shape[1]
    size = count * as_dtype(held).itemsize

    @pto.jit(target="a5", mode="explicit")
    def drained(a: gm(drain.dtype), b: gm(drain.dtype), scales: gm("float32"), c: gm(held)):
        with pto.section("cube"):
            acc = multiply(a, b, drain.dtype, drain.sizes, drain.valid)
            image = copy_in(c, IMAGE, held, size)
            pto.wait_intra_block(pto.Pipe.FIX, 0)
            pto.wait_intra_block(pto.Pipe.FIX, 16)
            drain.apply(acc, scales)
            if pto.const_expr(drain.space == "mat"):
                pto.mte_l1_ub(image, pointer(0, held, "vec"), size // 32, nburst=(1, 0, 0))
                barrier()
            pto.set_intra_block(pto.Pipe.FIX, 1)
            pto.set_intra_block(pto.Pipe.FIX, 17)
        with pto.section("vector"):
            own, ub = pto.addptr(c, pto.get_subblock_idx() * count), pointer(0, held, "vec")
            pto.mte_load(own, ub, 0, size, nburst=(1, size, size))
            pto.set_intra_block(pto.Pipe.MTE2, 0)
            pto.wait_intra_block(pto.Pipe.MTE3, 1)
            pto.mte_store(ub, own, size, nburst=(1, size, size))
            barrier()

    return drained


@cache
def transposed_extract(side: str, dtype: str, sizes: Sizes, held: Shape, at: Shape) -> Any:
    """a @ b, where `side` is a part of a matrix of shape `held`, which is given transposed.

    The NZ tile of a transpose is the matrix's ZN tile.
    """
    m, k, n = sizes
    shapes, result = {"left": (m, k), "right": (k, n)}, accumulator_of(dtype)

    def fetch(source: Any, space: str, layout: str, address: int) -> Any:
        shape = shapes[space]
        target = tile(space, shape, dtype, layout, addr=0)
        if space == side:
            load(source, held[::-1], dtype, address)
            pto.tile.extract(tile("mat", held, dtype, "zn", addr=address), target, *at)
        else:
            pto.tile.mov(load(source, shape, dtype, address), target)
        barrier()
        return target

    @explicit
    def transposed_extract(a: gm(dtype), b: gm(dtype), c: gm(result)):
        acc = tile("acc", (m, n), result, addr=0)
        pto.tile.matmul(fetch(a, "left", "nz", A), fetch(b, "right", "zn", B), acc)
        store(acc, c, (m, n))

    return transposed_extract


@cache
def microscaled(name: str, dtypes: tuple[str, str], sizes: Sizes, form: str) -> Any:
    """A matmul_mx or gemv_mx: "plain", with a "bias", or twice over with "acc".

    a, the transpose of b and their scales come in the order of L0A and L0B. Each tile is larger
    than its valid part.
    """
    m, k, n = sizes
    rows, depth, cols = 1 if name == "gemv_mx" else -(-m // 16) * 16, k + 512, n + 32
    row_bytes = k // 2 if dtypes[0].startswith("f4") else k
    plain, biased, accumulate = (getattr(pto.tile, name + end) for end in ("", "_bias", "_acc"))

    def at_zero(space: str, shape: Shape, valid: Shape, *kind: str, **options: Any) -> Any:
        return tile(space, shape, *kind, addr=0, valid_shape=list(valid), **options)

    def fetch(a: Any, b: Any, a_scale: Any, b_scale: Any) -> tuple[Any, ...]:
        left = at_zero("left", (rows, depth), (m, k), dtypes[0])
        right = at_zero("right", (depth, cols), (k, n), dtypes[1], "zn")
        pto.mte_l1_l0a(copy_in(a, A, dtypes[0], rows * row_bytes), left.as_ptr(), m, k)
        pto.mte_l1_l0b(copy_in(b, B, dtypes[1], n * row_bytes), right.as_ptr(), k, n)
        pto.mte_l1_l0a_mx(copy_in(a_scale, A_SCALE, dtypes[0], rows * k // 32), left.as_ptr(), m, k)
        pto.mte_l1_l0b_mx(copy_in(b_scale, B_SCALE, dtypes[1], n * k // 32), right.as_ptr(), k, n)
        barrier()
        # The scales lie beside L0A and L0B; these two tiles only stand for them.
        used, small = k // 32, {"fractal_size": 32}
        groups = used if name == "gemv_mx" else depth // 32
        left_scale = at_zero("scaling", (rows, groups), (m, used), "float16", "zz", **small)
        right_scale = at_zero("scaling", (groups, cols), (used, n), "float16", "nn", **small)
        return left, left_scale, right, right_scale

    @explicit
    def microscaled(
        a: gm(dtypes[0]),
        b: gm(dtypes[1]),
        a_scale: gm(dtypes[0]),
        b_scale: gm(dtypes[1]),
        bias: gm("float32"),
        c: gm("float32"),
    ):
        sides, acc = fetch(a, b, a_scale, b_scale), at_zero("acc", (rows, cols), (m, n), "float32")
        if pto.const_expr(form == "bias"):
            table = at_zero("bias", (1, cols), (1, n), "float32", "nd")
            pto.tile.mov(load(bias, (1, cols), "float32", PARAMETERS), table)
            barrier()
            biased(*sides, table, acc)
        else:
            plain(*sides, acc)
        if pto.const_expr(form == "acc"):
            barrier()
            accumulate(acc, *sides, acc)
        store(acc, c, (m, n))

    return microscaled
