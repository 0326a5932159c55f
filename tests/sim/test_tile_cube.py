"""The cube's tile ops as pto-isa runs them, in the forms that the catalog does not have."""

import ml_dtypes
import numpy as np
import pytest
from pto_text import Function, module, without
from support import kinds, out, run, run_clean

from harness.results import Kind
from harness.sim import Buffer

ARCHS = ["a3", "a5"]
RELU = "#pto<relu_pre_mode normal_relu>"
TILE = {"level": "tile"}


def small(shape, dtype=np.float16, seed=0):
    return np.random.RandomState([seed, *shape]).randint(-4, 5, shape).astype(dtype)


def times(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def strips(matrix, width):
    return np.stack(np.split(matrix, matrix.shape[1] // width, axis=1))


def short_product(arch, valid, compact):
    m, k, n = valid
    f = Function(arch, "cube", a="f16", b="f16", c="f32")
    left = f.operand("a", "left", (64, 64), valid=(m, k), compact=compact)
    right = f.operand("b", "right", (64, 64), valid=(k, n), compact=compact)
    acc = f.tile("acc", (64, 64), "f32", valid=(m, n), compact=compact)
    f.op("tmatmul", left, right, acc)
    f.store(acc, f.view("c", (m, n)))
    a, b, c = small((m, k)), small((k, n)), out((m, n), np.float32)
    outcome = run(module(f), a, b, c, **TILE)
    return [each.hint for each in outcome.findings], np.array_equal(c.data, times(a, b))


@pytest.mark.parametrize("arch", ARCHS)
def test_tiles_that_are_whole_fractals_short_must_be_compact(arch):
    assert short_product(arch, (49, 50, 61), compact=0) == ([], True)
    assert short_product(arch, (20, 19, 37), compact=1) == ([], True)
    hints, right = short_product(arch, (20, 19, 37), compact=0)
    assert not right
    assert any("compact" in hint for hint in hints)


def extracts(arch, element, layout, at):
    f = Function(arch, "cube", a=element, b=element, c="i32" if element == "i8" else "f32")
    order = "dn" if layout == "zn" else "nd"
    sides = []
    for pointer, side, shape in [("a", "left", (32, 64)), ("b", "right", (64, 32))]:
        whole = f.load(
            f.view(pointer, (128, 128), layout=order), f.tile("mat", (128, 128), element, layout)
        )
        sides.append(f.tile(side, shape, element))
        f.op("textract", whole, *at, sides[-1], None, None)
    acc = f.tile("acc", (32, 32), f.pointers["c"])
    f.op("tmatmul", *sides, acc)
    f.store(acc, f.view("c", (32, 32)))
    return module(f)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(
    ("element", "dtype", "layout"),
    [("f16", np.float16, "zn"), ("f32", np.float32, "nz"), ("i8", np.int8, "zn")],
)
def test_extract_takes_a_part_of_either_layout(arch, element, dtype, layout):
    a, b = small((128, 128), dtype), small((128, 128), dtype, seed=1)
    c = out((32, 32), np.int32 if element == "i8" else np.float32)
    stored = (a.T, b.T) if layout == "zn" else (a, b)
    run_clean(extracts(arch, element, layout, (32, 64)), *stored, c, **TILE)
    assert np.array_equal(c.data, times(a[32:64, 64:], b[32:96, 64:96]))


def test_extract_from_inside_a_fractal_is_misaligned():
    a = small((128, 128))
    outcome = run(extracts("a3", "f16", "nz", (8, 0)), a, a, out((32, 32), np.float32))
    assert kinds(outcome) == [Kind.MISALIGNED]


@pytest.mark.parametrize("arch", ARCHS)
def test_gemv_with_a_widened_bias_and_a_second_step(arch):
    f = Function(arch, "cube", a="f16", b="f16", bias="f16", c="f32")
    row = f.load(f.view("a", (1, 250)), f.tile("mat", (1, 256), "f16", "nd", valid=(1, 250)))
    left = f.move(row, f.tile("left", (1, 256), "f16", valid=(1, 250)))
    right = f.operand("b", "right", (256, 32), valid=(250, 32))
    bias = f.load(f.view("bias", (1, 32)), f.tile("mat", (1, 32), "f16", "nd"))
    acc = f.tile("acc", (16, 32), "f32", valid=(1, 32))
    f.op("tgemv.bias", left, right, f.move(bias, f.tile("bias", (1, 32), "f32")), acc)
    f.op("tgemv.acc", acc, left, right, acc)
    f.store(acc, f.view("c", (1, 32)))
    a, b, bias, c = small((1, 250)), small((250, 32)), small((1, 32)), out((1, 32), np.float32)
    run_clean(module(f), a, b, bias, c, **TILE)
    assert np.array_equal(c.data, 2 * times(a, b) + bias)


def words(scales, offsets=0):
    """Parameters for signed bytes."""
    bits = np.asarray(scales, np.float32).view(np.uint32).astype(np.int64)
    return bits | (np.asarray(offsets) & 0x1FF) << 37 | 1 << 46


@pytest.mark.parametrize("arch", ARCHS)
def test_stores_convert_quantise_rectify_and_add(arch):
    outputs = {"by_column": "i8", "by_scalar": "f16", "relu": "i32", "total": "i32"}
    f = Function(arch, "cube", a="i8", b="i8", table="ui64", **outputs)
    acc = f.product("a", "b", (32, 32, 32), "i8")
    staged = f.load(f.view("table", (1, 32)), f.tile("mat", (1, 32), "ui64", "nd"))
    table = f.move(staged, f.tile("scaling", (1, 32), "ui64"))
    f.store(acc, f.view("by_column", (32, 32)), fp=table)
    f.store(acc, f.view("by_scalar", (32, 32)), scalar=f.number(words(0.25), "i64"))
    f.store(acc, f.view("relu", (32, 32)), reluPreMode=RELU)
    f.store(acc, f.view("total", (32, 32)), atomicType="#pto<atomic_type atomic_add>")
    a, b = small((32, 32), np.int8), small((32, 32), np.int8, seed=1)
    scales, offsets = np.resize([0.5, 3, -1], 32), np.arange(32) - 9
    by_column, by_scalar = out((32, 32), np.int8, "p"), out((32, 32), np.float16, "q")
    relu = out((32, 32), np.int32, "r")
    total = Buffer("total", np.full((32, 32), 7, np.int32), "inout")
    table = words(scales, offsets).view(np.uint64)
    run_clean(module(f), a, b, table, by_column, by_scalar, relu, total, **TILE)
    c = times(a, b)
    assert np.array_equal(by_column.data, np.clip(np.rint(c * scales) + offsets, -128, 127))
    assert np.array_equal(by_scalar.data, c / 4)
    assert np.array_equal(relu.data, np.maximum(c, 0))
    assert np.array_equal(total.data, c + 7)


@pytest.mark.parametrize("arch", ARCHS)
def test_stores_into_nz_strips(arch):
    f = Function(arch, "cube", a="f16", b="f16", halves="f16", floats="f32")
    acc = f.product("a", "b", (32, 32, 32))
    for name, width in [("halves", 16), ("floats", 8)]:
        strides = (1024, 32 * width, 16 * width, width, 1)
        f.store(acc, f.view(name, (1, 32 // width, 2, 16, width), strides=strides, layout="nz"))
    a, halves, floats = (
        small((32, 32)),
        out((2, 32, 16), np.float16),
        out((4, 32, 8), np.float32, "z"),
    )
    run_clean(module(f), a, a, halves, floats, **TILE)
    assert np.array_equal(halves.data, strips(times(a, a), 16))
    assert np.array_equal(floats.data, strips(times(a, a), 8))


@pytest.mark.parametrize(("phase", "expected"), [("final", []), ("unspecified", [Kind.RACE])])
def test_unit_flags_order_a_product_and_its_store(phase, expected):
    f = Function("a3", "cube", a="f16", b="f16", c="f32")
    acc = f.product("a", "b", (32, 32, 32), accPhase=f"#pto<acc_phase {phase}>")
    f.store(acc, f.view("c", (32, 32)), stPhase=f"#pto<st_phase {phase}>")
    a = small((32, 32))
    program = module(f)
    if phase == "unspecified":  # only then does ptoas put a flag between the two
        program = without(program, "<PIPE_M>, <PIPE_FIX>")
    assert kinds(run(program, a, a, out((32, 32), np.float32))) == expected


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("how", ["tmov", "textract", "tinsert"])
def test_a_product_returns_to_l1_for_the_next(arch, how):
    f = Function(arch, "cube", a="f16", b="f16", zeros="f16", c="f32")
    acc = f.product("a", "b", (32, 32, 32))
    a, b = small((32, 32)), small((32, 32), seed=1)
    first = np.maximum(times(a, b), 0)
    expected = {"tmov": first, "textract": first[16:], "tinsert": np.pad(first, ((16, 0), (0, 0)))}[
        how
    ]
    staged = f.tile("mat", expected.shape, "f16")
    if how == "tinsert":
        f.load(f.view("zeros", expected.shape), staged)
    corner = () if how == "tmov" else (16, 0)
    f.op(how, acc, *corner, staged, None, None, reluPreMode=RELU)
    left, second = (
        f.move(staged, f.tile("left", expected.shape, "f16")),
        f.tile("acc", expected.shape, "f32"),
    )
    f.op("tmatmul", left, f.operand("b", "right", (32, 32)), second)
    f.store(second, f.view("c", expected.shape))
    c = out(expected.shape, np.float32)
    run_clean(module(f), a, b, np.zeros((48, 32), np.float16), c, **TILE)
    assert np.array_equal(c.data, times(expected, b))


def test_l1_holds_fractals_and_zeros_fill_the_padding():
    f = Function("a3", "cube", x="f16", y="f16", z="f16")
    held = f.tile_type("mat", (32, 48), "f16", valid=("?", "?")).replace("pad=0", "pad=1")
    rows, cols = f.number(20), f.number(21)
    tile = f.value(f"pto.alloc_tile valid_row = {rows.name} valid_col = {cols.name} : {held}", held)
    f.load(f.view("x", (20, 21)), tile)
    f.op("tfillpad", tile, tile)
    f.barrier()
    f.op("set_validshape", tile, 32, 48)
    f.store(tile, f.view("y", (1, 3, 2, 16, 16), strides=(1536, 512, 256, 16, 1), layout="nz"))
    columns = f.load(
        f.view("x", (16, 16), strides=(1, 16), layout="dn"), f.tile("mat", (16, 16), "f16", "dn")
    )
    f.store(columns, f.view("z", (16, 16), layout="dn"))
    x, y, z = small((20, 21)), out((3, 32, 16), np.float16), out(256, np.float16, "z")
    run_clean(module(f), x, y, z)
    assert np.array_equal(y.data, strips(np.pad(x, ((0, 12), (0, 27))), 16))
    assert np.array_equal(z.data, x.ravel()[:256])


def test_a_fill_in_l1_covers_the_whole_tile():
    f = Function("a3", "cube", y="f16")
    tile = f.tile("mat", (4, 16), "f16", "nd")
    f.op("texpands", f.number(1.5, "f16"), tile)
    f.barrier()
    f.store(tile, f.view("y", (4, 16)))
    y = out((4, 16), np.float16)
    # ptoas 0.80 takes the fill for a vector op, and sets flags on a pipe that the cube core lacks.
    assert kinds(run(module(f), y)) == [Kind.ILLEGAL_OP]
    run_clean(without(module(f), "<PIPE_V>"), y)
    assert (y.data == 1.5).all()


@pytest.mark.parametrize(
    ("layout", "shape", "strides"),
    [
        ("nd", (16, 16), (65536, 1)),
        ("nz", (1, 2, 1, 16, 16), (1 << 22, (65536 + 16) * 16, 256, 16, 1)),
    ],
)
def test_a3_strides_into_l1_have_16_bits(layout, shape, strides):
    def findings(arch):
        f = Function(arch, "cube", x="f16")
        tile = f.tile("mat", (16, 16 if layout == "nd" else 32), "f16")
        f.load(f.view("x", shape, strides=strides, layout=layout), tile)
        return kinds(run(module(f), np.zeros(1 << 21, np.float16), **TILE))

    assert (findings("a3"), findings("a5")) == ([Kind.BAD_FIELD], [])


@pytest.mark.parametrize(("outside", "last"), [("clamp", 19), ("wrap", 3), ("zero", 20)])
def test_rows_are_gathered_into_l1(outside, last):
    f = Function("a3", "cube", table="f16", index="i32", y="f16")
    tile = f.tile("mat", (16, 32), "f16")
    modes = {"coalesce": "#pto<coalesce row>", "gatherOob": f"#pto<gather_oob {outside}>"}
    f.op("mgather", f.view("table", (20, 32)), f.view("index", (1, 16)), tile, **modes)
    f.store(tile, f.view("y", (1, 2, 1, 16, 16), strides=(512, 256, 256, 16, 1), layout="nz"))
    table, rows, y = small((20, 32)), list(range(15, 0, -1)), out((2, 16, 16), np.float16)
    run_clean(module(f), table, np.array([*rows, 23], np.int32), y)
    assert np.array_equal(y.data, strips(np.pad(table, ((0, 1), (0, 0)))[[*rows, last]], 16))


@pytest.mark.parametrize(("n", "expected"), [(144, [Kind.RACE]), (160, [])])
def test_on_a3_small_products_need_a_barrier_between_them(n, expected):
    f = Function("a3", "cube", a="f16", b="f16", c="f32")
    sides = f.operand("a", "left", (16, 16)), f.operand("b", "right", (16, n))
    acc = f.tile("acc", (16, n), "f32")
    f.op("tmatmul", *sides, acc)
    f.op("tmatmul.acc", acc, *sides, acc)
    f.store(acc, f.view("c", (16, n)))
    program = module(f)
    if expected:  # after a large product, ptoas leaves it out by itself
        program = without(program, "barrier <PIPE_M>")
    assert kinds(run(program, small((16, 16)), small((16, n)), out((16, n), "f4"))) == expected


def test_microscaled_product():
    e4m3, e8m0 = "f8E4M3FN", "!pto.f8E8M0"
    f = Function("a5", "cube", a=e4m3, b=e4m3, p=e8m0, q=e8m0, c="f32")
    operands = []
    for data, scales, side, shape, groups, layout in [
        ("a", "p", "left", (32, 128), (32, 4), "zz"),
        ("b", "q", "right", (128, 64), (4, 64), "nn"),
    ]:
        tile = f.operand(data, side, shape, e4m3)
        staged, held = (
            f.tile(space, groups, e8m0, layout, fractal=32) for space in ("mat", "scaling")
        )
        order = {"zz": "mx_a_zz", "nn": "mx_b_nn"}[layout]
        f.load(f.view(scales, groups, layout=order), staged)
        f.op("tget_scale_addr", tile, held)
        operands += [tile, f.move(staged, held)]
    acc = f.tile("acc", (32, 64), "f32")
    f.op("tmatmul.mx", *operands, acc)
    f.store(acc, f.view("c", (32, 64)))
    a, b = small((32, 128), ml_dtypes.float8_e4m3fn), small((128, 64), ml_dtypes.float8_e4m3fn)
    p, q, c = small((32, 4), int), small((64, 4), int), out((32, 64), np.float32)
    in_gm = [(each + 127).astype(np.uint8).reshape(-1, 16, 2, 2).swapaxes(1, 2) for each in (p, q)]
    run_clean(module(f), a, b, *in_gm, c, **TILE)
    scaled = [x.astype(float) * np.exp2(s).repeat(32, axis=1) for x, s in [(a, p), (b.T, q)]]
    assert np.array_equal(c.data, (scaled[0] @ scaled[1].T).astype(np.float32))


def test_tf32_keeps_ten_bits_of_each_operand():
    f = Function("a5", "cube", a="f32", b="f32", c="f32")
    acc = f.product("a", "b", (16, 16, 16), "f32", tf32_mode="#pto<tf32_mode round_away>")
    f.store(acc, f.view("c", (16, 16)))
    a, c = np.full((16, 16), 1 + 2**-11, np.float32), out((16, 16), np.float32)
    run_clean(module(f), a, np.eye(16, dtype=np.float32), c, **TILE)
    assert (c.data == 1 + 2**-10).all()


def test_blocks_of_a_tail_product_run_as_one_batch():
    f = Function("a3", "cube", a="f16", b="f16", c="f32")
    right = f.operand("b", "right", (32, 32), valid=(27, 20))
    row = f.times(f.repeat(40), 9)
    staged = f.load(
        f.view("a", (360, 27), (9, 27), (row, 0)), f.tile("mat", (16, 32), "f16", valid=(9, 27))
    )
    left, acc = (
        f.tile("left", (16, 32), "f16", valid=(9, 27)),
        f.tile("acc", (16, 32), "f32", valid=(9, 20)),
    )
    f.op("tmatmul", f.move(staged, left), right, acc)
    f.store(acc, f.view("c", (360, 20), (9, 20), (row, 0)))
    f.end()
    a, b, c = small((360, 27)), small((27, 20)), out((360, 20), np.float32)
    assert run_clean(module(f), a, b, c).batched > 30
    assert np.array_equal(c.data, times(a, b))
