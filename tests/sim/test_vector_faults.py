"""Faults in vector code, each beside a sound twin that must stay silent."""

import numpy as np
import pytest
from ptodsl import pto
from registers import ALIGN, ROUNDS, Scope, mask, vreg
from support import kinds, load, out, run
from tile_kernels import check_tiles, run_tiles
from tile_programs import Program, values

from harness.compiler import source
from harness.compiler.lowering import lower


@pytest.fixture
def k():
    return Scope()


def pad_in_place(k, *, from_the_row_start):
    """Zeroes columns 7 to 15 of a row of f32."""
    row = k.random("f32", 16)
    target = k.target("f32", np.where(np.arange(16) < 7, row, 0), row)
    zeros = k.op("vbr", k.constant(0.0, "f32"), to=vreg("f32"))
    if from_the_row_start:
        tail = k.op("pnot", k.first("f32", 7), k.first("f32", 16), to=mask("f32"))
        k.op("vsts", zeros, target, k.constant(0), tail)
    else:
        k.op("vsts", zeros, target, k.constant(7), k.first("f32", 9))


def test_padding_stored_at_the_first_invalid_column_is_misaligned(k):
    pad_in_place(k, from_the_row_start=False)
    [finding] = k.run()[0].findings
    assert finding.kind == "misaligned"
    assert "pto.vsts" in finding.message
    assert "28" in finding.message


def test_padding_masked_from_the_row_start_is_sound(k):
    pad_in_place(k, from_the_row_start=True)
    k.check()


def store_lane_by_lane(k, dist):
    rows = k.random("f32", 192)
    base, target = k.source("f32", rows), k.target("f32", rows[:, ::64])
    for row in range(3):
        x = k.op("vlds", base, k.constant(64 * row), to=vreg("f32"))
        k.op("vsts", x, target, k.constant(row), k.first("f32", 1), dist=dist)


def test_a_one_lane_mask_does_not_excuse_an_unaligned_store(k):
    store_lane_by_lane(k, "NORM_B32")
    assert k.kinds() == ["misaligned"]


def test_a_one_point_store_needs_only_the_alignment_of_its_element(k):
    store_lane_by_lane(k, "1PT_B32")
    k.check()


@pytest.mark.parametrize(
    ("dist", "alignment"), [("NORM", 32), ("BRC_B16", 2), ("E2B_B16", 16), ("UNPK_B16", 32)]
)
def test_each_distribution_has_its_own_alignment(dist, alignment):
    for skip, expected in [(alignment, []), (alignment // 2, ["misaligned"])]:
        k = Scope()
        base = k.source("i16", k.random("i16", 256), skip)
        k.expect(k.op("vlds", base, k.constant(0), to=vreg("i16"), dist=dist), k.random("i16"))
        assert k.kinds() == expected


def test_integer_division_is_illegal_unless_ptoas_expands_it(k, tmp_path):
    a, b = k.random("i32", low=0), k.random("i32", low=1, high=1000)
    k.expect(
        k.op("vdiv", k.load("i32", a), k.load("i32", b), k.first("i32"), to=vreg("i32")), a // b
    )
    k.check()
    # The same kernel from a compiler that leaves the op as it is.
    path = tmp_path / "kernel.pto"
    path.write_text(k.text().replace("pto.vdiv", "pto.vmax"))
    lowered = lower(source.read(path, None, None, "a5"))
    outcome, _ = k.run(load(lowered.text.replace("pto.vmax", "pto.vdiv"), lowered.entry))
    [finding] = outcome.findings
    assert finding.kind == "illegal-op"
    assert "no i32 form" in finding.message


@pytest.mark.parametrize("widened", [False, True])
def test_an_f32_select_must_widen_its_packed_mask(k, widened):
    a, b, flags = k.random("f32"), k.random("f32"), k.rng.rand(ROUNDS, 128) < 0.5
    packed = k.source("ui8", np.packbits(flags, axis=1, bitorder="little"))
    chosen = k.op("plds", packed, k.constant(0), to=mask("f16"), dist="US")
    if widened:
        chosen = k.op("punpack", chosen, to=chosen.type, part="LOWER")
    chosen = k.op("pbitcast", chosen, to=mask("f32"))
    expected = np.where(flags[:, :64], a, b)
    k.expect(k.op("vsel", k.load("f32", a), k.load("f32", b), chosen, to=vreg("f32")), expected)
    outcome, [actual] = k.run()
    assert outcome.findings == ()
    assert np.array_equal(actual, expected) == widened
    assert np.array_equal(actual, np.where(flags[:, ::2], a, b)) != widened


def row_sums(summed):
    @pto.jit(target="a5")
    def kernel(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm")):
        def view(pointer, rows, columns):
            whole = pto.make_tensor_view(pointer, shape=[rows, columns], strides=[columns, 1])
            return pto.partition_view(whole, offsets=[0, 0], sizes=[rows, columns])

        rows = pto.alloc_tile(shape=[8, 64], dtype=pto.f32, valid_shape=[4, 64])
        sums = pto.alloc_tile(shape=[8, 8], dtype=pto.f32, valid_shape=[summed, 1])
        total = pto.alloc_tile(shape=[1, 8], dtype=pto.f32, valid_shape=[1, 1])
        pto.tile.load(view(x, 4, 64), rows)
        pto.tile.rowsum(rows if summed == 4 else pto.tile.reshape(rows, shape=[8, 64]), sums)
        pto.tile.colsum(sums, total)
        pto.tile.store(total, view(y, 1, 1))

    return kernel


@pytest.mark.parametrize(("summed", "expected"), [(8, ["uninitialised-read"]), (4, [])])
def test_a_row_sum_over_rows_that_were_not_loaded(summed, expected):
    y = out(1, np.float32)
    assert kinds(run(row_sums(summed), np.ones((4, 64), np.float32), y)) == expected
    assert expected or y.data[0] == 256


def test_ptoas_loads_a_column_major_row_operand_unaligned():
    def body(x, y):
        column = pto.alloc_tile(shape=[8, 1], dtype=pto.f32, blayout="ColMajor")
        pto.tile.rowmax(x, column)
        pto.tile.rowexpandsub(x, column, y)

    a = values(np.random.RandomState(0), "f32", (8, 64))
    outcome, _ = run_tiles(Program(body, [a], [a], ["f32"]))
    assert kinds(outcome) == ["misaligned"]


def test_ptoas_leaves_the_padding_of_a_long_row_unwritten():
    def padded(columns):
        a = values(np.random.RandomState(0), "f32", (2, columns))
        return Program(pto.tile.fillpad, [a], [np.pad(a, [(0, 0), (0, 20)])], ["f32"], pad="Zero")

    check_tiles(padded(44))
    assert kinds(run_tiles(padded(108))[0]) == ["uninitialised-read"]


def half_defined(k):
    return k.load("i32", k.random("i32", 32, low=1, high=32))


def unsure(k):
    """A mask whose upper 32 lanes are undefined."""
    x = half_defined(k)
    return k.op("vcmp", x, filled(k, 0), k.first("i32"), to=mask("i32"), cmp_mode="gt")


def reflexive(k):
    x = half_defined(k)
    return k.op("vcmp", x, x, k.first("i32"), to=mask("i32"), cmp_mode="eq")


def filled(k, number):
    return k.op("vbr", k.constant(number, "i32"), to=vreg("i32"))


def on(name, *operands, **attributes):
    return lambda k: k.op(name, *(each(k) for each in operands), to=vreg("i32"), **attributes)


def lanes(count):
    return lambda k: k.first("i32", count)


def number(value):
    return lambda k: filled(k, value)


def gated(k):
    return k.op("pand", unsure(k), k.first("i32", 32), k.first("i32"), to=mask("i32"))


def stale_load(k):
    state = k.op("vldas", k.source("i32", k.random("i32")), to=ALIGN)
    return k.op("vldus", k.source("i32", k.random("i32", 72), 4), state, to=[vreg("i32"), ALIGN])[0]


@pytest.mark.parametrize(
    ("register", "defined"),
    [
        (on("vadd", half_defined, number(1), lanes(32)), 64),
        (on("vadd", half_defined, number(1), lanes(33)), 32),
        (on("vadd", number(1), number(1), unsure), 32),
        (on("vadd", number(1), number(1), reflexive), 64),
        (on("vand", half_defined, number(0), lanes(64)), 64),
        (on("vand", half_defined, number(0x100), lanes(64)), 32),
        (on("vsel", half_defined, number(1), lanes(32)), 64),
        (on("vsel", number(1), number(2), unsure), 32),
        (on("vsel", number(1), number(2), gated), 64),
        (on("vcadd", half_defined, lanes(32)), 64),
        (on("vcadd", half_defined, lanes(33)), 0),
        (on("vcgmax", half_defined, lanes(64)), 4),
        (on("vselr", half_defined, half_defined), 32),
        (on("vsqz", number(1), unsure), 32),
        (on("vusqz", number(1), unsure), 33),
        (on("vshls", number(1), lambda k: k.constant(-1, "i16"), lanes(1)), 0),
        (stale_load, 0),
    ],
)
def test_just_so_many_lanes_are_defined(register, defined):
    for count in {max(defined, 1), min(defined + 1, 64)}:
        k = Scope()
        k.expect(register(k), k.random("i32", count))
        assert k.kinds() == ([] if count == defined else ["uninitialised-read"])


@pytest.mark.parametrize(("count", "expected"), [(32, []), (33, ["uninitialised-read"])])
def test_an_undefined_index_is_reported_and_not_followed(k, count, expected):
    base = k.source("i32", k.random("i32"))
    x = k.op("vgather2", base, half_defined(k), k.first("i32", count), to=vreg("i32"))
    k.expect(x, k.random("i32", 8))
    assert k.kinds() == expected


def test_a_gather_past_the_end_of_ub(k):
    x = k.op("vgather2", k.blank("i32"), filled(k, 65536), k.first("i32"), to=vreg("i32"))
    k.expect(x, k.random("i32"))
    assert k.kinds() == ["out-of-bounds"]


@pytest.mark.parametrize(("equal", "expected"), [(True, []), (False, ["uninitialised-read"])])
def test_lanes_scattered_to_one_address_must_be_equal(k, equal, expected):
    x = filled(k, 7) if equal else k.load("i32", k.random("i32"))
    k.op("vscatter", x, k.target("i32", k.random("i32", 1)), filled(k, 0), k.first("i32"))
    assert k.kinds() == expected


def test_a_variant_without_a_specification_is_named(k):
    k.expect(k.op("vci", k.constant(0, "i32"), to=vreg("i32"), order="DESC"), k.random("i32"))
    [finding] = k.run()[0].findings
    assert "pto.vci order=DESC" in finding.message
