"""Vector tile ops: what they leave undefined, and those that the catalog has no case for."""

import ml_dtypes
import numpy as np
import pytest
from support import kinds
from tile_level import Ub, run_ops

F32 = np.float32


def counting(rows, cols, dtype=F32, start=1):
    return (np.arange(rows * cols).reshape(rows, cols) + start).astype(dtype)


def filled(rows, cols, dtype=F32, **options):
    return Ub(np.full((rows, cols), 7, dtype), **options)


def corner(shape, rows, cols):
    """True in these rows and columns."""
    marks = np.zeros(shape, bool)
    marks[rows, cols] = True
    return marks.tolist()


def undefined(tile):
    return tile.mask.tolist()


def defined(tile):
    assert not tile.mask.any()
    return tile.data.tolist()


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_copies_spoil_the_rest_of_each_block_only_on_a3(arch):
    part, x = {"valid": (2, 3)}, counting(4, 16)
    tiles = run_ops(
        """
        pto.tmov ins(%x : $x) outs(%moved : $moved)
        pto.tcolmax ins(%x : $x) outs(%highest : $highest)
        pto.tcolexpand ins(%highest : $highest) outs(%spread : $spread)
        pto.tabs ins(%x : $x) outs(%exact : $exact)
        pto.tor ins(%bytes, %bytes : $bytes, $bytes) outs(%either : $either)
        """,
        arch,
        x=Ub(x, **part),
        moved=filled(4, 16, **part),
        highest=filled(1, 16, valid=(1, 3)),
        spread=filled(4, 16, **part),
        exact=filled(4, 16, **part),
        bytes=Ub(counting(2, 32, np.int8), **part),
        either=filled(2, 32, np.int8, **part),
    )
    rows = np.s_[: 2 * (arch == "a3")]
    assert tiles.findings == ()
    assert undefined(tiles["moved"]) == corner((4, 16), rows, np.s_[3:8])
    assert undefined(tiles["spread"]) == corner((4, 16), rows, np.s_[3:8])
    assert undefined(tiles["highest"]) == corner((1, 16), rows, np.s_[3:8])
    assert undefined(tiles["either"]) == corner((2, 32), rows, 3)
    assert not tiles["exact"].mask.any()
    assert defined(tiles["spread"][:2, :3]) == [[17, 18, 19]] * 2


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_scratch_is_spoiled_as_far_as_a3_uses_it(arch):
    column = {"layout": "dn", "valid": (2, 1)}
    tiles = run_ops(
        """
        pto.trowsum ins(%wide, %sum : $wide, $sum) outs(%y : $y)
        pto.trowmax ins(%wide, %max : $wide, $max) outs(%z : $z)
        pto.trowmax ins(%narrow, %unused : $narrow, $unused) outs(%z : $z)
        pto.trowexpandsub ins(%narrow, %z, %blocks : $narrow, $z, $blocks) outs(%r : $r)
        """,
        arch,
        wide=Ub(counting(8, 264), valid=(2, 260)),
        narrow=Ub(counting(8, 64), valid=(2, 64)),
        **{name: filled(8, 264) for name in ("sum", "max", "unused")},
        blocks=filled(32, 64),
        y=filled(8, 1, **column),
        z=filled(8, 1, **column),
        r=filled(8, 64, valid=(2, 64)),
    )
    a3 = arch == "a3"
    assert tiles.findings == ()
    assert undefined(tiles["sum"]) == corner((8, 264), np.s_[: 2 * a3], np.s_[:128])
    assert undefined(tiles["max"]) == corner((8, 264), np.s_[: 2 * a3], np.s_[:64])
    assert undefined(tiles["blocks"]) == corner((32, 64), np.s_[:a3], np.s_[:])
    assert not tiles["unused"].mask.any()
    assert defined(tiles["y"][:2, 0]) == counting(8, 264)[:2, :260].sum(1).tolist()
    assert defined(tiles["r"][:2]) == [list(range(-63, 1))] * 2


def test_a3_spoils_the_end_of_ub_when_a_broadcast_has_no_scratch_tile():
    tiles = run_ops(
        """
        %end = arith.constant 188416 : i64
        %last = pto.alloc_tile addr = %end : $x
        pto.tmov ins(%x : $x) outs(%last : $x)
        pto.trowexpandmul ins(%x, %column : $x, $column) outs(%y : $y)
        pto.tmov ins(%last : $x) outs(%kept : $kept)
        """,
        x=Ub(counting(8, 64)),
        column=filled(8, 1, layout="dn"),
        y=filled(8, 64),
        kept=filled(8, 64),
    )
    assert defined(tiles["y"]) == (7 * counting(8, 64)).tolist()
    assert undefined(tiles["kept"]) == corner((8, 64), 0, np.s_[:])


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_ops_that_work_in_their_result_cannot_run_in_place_on_a3(arch):
    x = counting(2, 8)
    tiles = run_ops(
        """
        %three = arith.constant 3.0 : f32
        pto.tdivs ins(%three, %a : f32, $a) outs(%a : $a)
        pto.tfmods ins(%b, %three : $b, f32) outs(%b : $b)
        pto.tdivs ins(%c, %three : $c, f32) outs(%c : $c)
        """,
        arch,
        **{name: Ub(x) for name in "abc"},
    )
    if arch == "a3":
        assert tiles["a"].mask.all() and tiles["b"].mask.all()
        assert defined(tiles["c"]) == (x * (F32(1) / F32(3))).tolist()
    else:
        assert [defined(tiles[name]) for name in "abc"] == [
            y.tolist() for y in (3 / x, x % 3, x / 3)
        ]


def test_results_that_pto_isa_gets_wrong_on_a3_are_undefined():
    tiles = run_ops(
        """
        %one = arith.constant 1.0 : f32
        %five = arith.constant 5 : i32
        %zero = arith.constant 0 : i32
        %2 = arith.constant 2 : index
        %8 = arith.constant 8 : index
        %at = arith.constant 0 : i64
        %1 = arith.constant 1 : index
        %whole = pto.alloc_tile addr = %at valid_row = %2 valid_col = %8 : OPEN
        %short = pto.alloc_tile addr = %at valid_row = %1 valid_col = %8 : OPEN
        pto.tadds ins(%whole, %one : OPEN, f32) outs(%short : OPEN)
        pto.trowsum ins(%wide, %narrow : $wide, $narrow) outs(%sums : $sums)
        pto.texpands ins(%one : f32) outs(%padded : $padded)
        pto.tci ins(%five, %tmp : i32, $tmp) outs(%down : $down) {descending = true}
        pto.tci ins(%zero, %tmp : i32, $tmp) outs(%from0 : $from0) {descending = true}
        """.replace("OPEN", "!pto.tile_buf<vec, 2x8xf32, valid=?x?>"),
        skipped=filled(2, 8),
        wide=filled(8, 264),
        narrow=filled(64, 64),
        sums=filled(8, 1, layout="dn"),
        padded=filled(2, 16, valid=(2, 8)),
        tmp=filled(1, 512),
        down=filled(1, 8, np.int32),
        from0=filled(1, 8, np.int32),
    )
    assert undefined(tiles["skipped"]) == corner((2, 8), 0, np.s_[:])
    assert undefined(tiles["padded"]) == corner((2, 16), 1, np.s_[:8])
    assert tiles["down"].mask.all() and tiles["sums"].mask.all()
    assert defined(tiles["from0"]) == [list(range(0, -8, -1))]


def test_a_mask_with_a_tail_selects_defined_elements():
    part, x = {"valid": (2, 13)}, counting(2, 64)
    tiles = run_ops(
        """
        %limit = arith.constant 5.0 : f32
        pto.tmuls ins(%x, %limit : $x, f32) outs(%y : $y)
        pto.tcmps ins(%y, %limit {cmpMode = #pto<cmp gt>} : $y, f32) outs(%mask : $mask)
        pto.tsel ins(%mask, %x, %y, %tmp : $mask, $x, $y, $tmp) outs(%z : $z)
        """,
        x=Ub(x, **part),
        y=Ub.empty((2, 64), F32, **part),
        mask=filled(2, 32, np.uint8, valid=(2, 2)),
        tmp=filled(1, 16, np.uint32),
        z=filled(2, 64, **part),
    )
    assert defined(tiles["z"][:, :13]) == np.where(x > 1, x, 5 * x)[:, :13].tolist()
    assert undefined(tiles["mask"]) == corner((2, 32), np.s_[:], np.s_[2:8])
    assert undefined(tiles["tmp"]) == corner((1, 16), 0, np.s_[:2])


def test_undefined_elements_reach_only_what_depends_on_them():
    tiles = run_ops(
        """
        %0 = arith.constant 0 : index
        pto.tinsert ins(%x, %0, %0 : $x, index, index) outs(%part : $part)
        pto.trowsum ins(%part, %tmp : $part, $tmp) outs(%rows : $rows)
        pto.ttrans ins(%part, %tmp : $part, $tmp) outs(%turned : $turned)
        pto.tcolargmax ins(%turned, %tmp : $turned, $tmp) outs(%places : $places)
        """,
        x=Ub(counting(4, 8)),
        part=Ub.empty((8, 8), F32),
        tmp=Ub.empty((16, 16), F32),
        rows=filled(8, 1, layout="dn"),
        turned=filled(8, 8),
        places=filled(1, 8, np.int32),
    )
    assert tiles["rows"].ravel().tolist() == [36, 100, 164, 228, *[None] * 4]
    assert tiles["places"].ravel().tolist() == [7] * 4 + [None] * 4


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("pto.tcmp ins(%i, %i {cmpMode = #pto<cmp lt>} : $i, $i) outs(%m : $m)", "illegal-op"),
        ("pto.tgather ins(%x, %i, %j : $x, $i, $j) outs(%y : $y)", "out-of-bounds"),
        ("pto.tscatter ins(%x, %i : $x, $i) outs(%y : $y)", "out-of-bounds"),
        ("pto.tgather ins(%x, %j, %i : $x, $j, $i) outs(%y : $y)", "uninitialised-read"),
    ],
)
def test_misuse_is_found(text, kind):
    tiles = run_ops(
        text,
        x=filled(2, 8),
        i=Ub(counting(2, 8, np.int32)),
        j=Ub.empty((2, 8), np.int32),
        m=filled(2, 32, np.uint8, valid=(2, 8)),
        y=filled(2, 8),
    )
    assert kinds(tiles) == [kind]


def test_a3_conversions_saturate_to_integers_and_keep_infinity():
    x = np.array([[1e6, -1e6, np.inf, 2.5, -2.5, 65537, 0.5, 1 + 2**-12] * 2], F32)
    off = "rmode = #pto<round_mode TRUNC>, satmode = #pto<saturation_mode OFF>"
    tiles = run_ops(
        f"""
        pto.tcvt ins(%x {{rmode = #pto<round_mode ROUND>}} : $x) outs(%clamped : $clamped)
        pto.tcvt ins(%x, %tmp {{{off}}} : $x, $tmp) outs(%wrapped : $wrapped)
        pto.tcvt ins(%x {{rmode = #pto<round_mode ODD>}} : $x) outs(%odd : $odd)
        """,
        x=Ub(x),
        tmp=filled(1, 64, np.int32),
        clamped=filled(1, 16, np.int16),
        wrapped=filled(1, 16, np.int16),
        odd=filled(1, 16, np.float16),
    )
    assert defined(tiles["clamped"][0, :8]) == [32767, -32768, 32767, 3, -3, 32767, 1, 1]
    assert defined(tiles["wrapped"][0, :8]) == [16960, -16960, -1, 2, -2, 1, 0, 1]
    assert defined(tiles["odd"][0, [2, 7]]) == [np.inf, 1 + 2**-10]
    assert undefined(tiles["tmp"]) == corner((1, 64), 0, np.s_[:16])


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_quantisation_multiplies_and_a3_spoils_the_source(arch):
    x, scale = counting(8, 32, start=-99), counting(8, 1) / 4
    tmp = ", %tmp : $y, $tmp" if arch == "a3" else " : $y"
    tiles = run_ops(
        f"pto.tquant ins(%x, %scale, %offset : $x, $scale, $offset) outs(%y{tmp})"
        " {quant_type = #pto<quant_type INT8_ASYM>}",
        arch,
        x=Ub(x),
        scale=Ub(scale, layout="dn"),
        offset=filled(8, 1, layout="dn"),
        tmp=filled(8, 32),
        y=filled(8, 32, np.uint8),
    )
    assert defined(tiles["y"]) == np.rint(x * scale + 7).clip(0, 255).tolist()
    assert tiles["x"].mask.all() == tiles["tmp"].mask.all() == (arch == "a3")


def test_arithmetic_with_no_case_in_the_catalog():
    x, y = counting(2, 8, start=-5), counting(2, 8) % 3
    base, exponent = counting(2, 8, np.int32, -4), counting(2, 8, np.int32) % 5 - 1
    tiles = run_ops(
        """
        %two = arith.constant 2.0 : f32
        pto.tsubc ins(%x, %y, %x : $x, $y, $x) outs(%subc : $subc)
        pto.taddsc ins(%x, %two, %y : $x, f32, $y) outs(%addsc : $addsc)
        pto.taxpy ins(%x, %two : $x, f32) outs(%axpy : $axpy)
        pto.tpow ins(%x, %y, %tmp : $x, $y, $tmp) outs(%pow : $pow)
        pto.tpow ins(%base, %exponent : $base, $exponent) outs(%whole : $whole)
        pto.tcolsum ins(%x, %tmp {isBinary = true} : $x, $tmp) outs(%sum : $sum)
        """,
        x=Ub(x),
        y=Ub(y),
        base=Ub(base),
        exponent=Ub(exponent),
        whole=filled(2, 8, np.int32),
        sum=filled(1, 8),
        **{name: filled(2, 8) for name in ("subc", "addsc", "axpy", "pow", "tmp")},
    )
    wanted = {"subc": 2 * x - y, "addsc": x + 2 + y, "axpy": 7 + 2 * x, "pow": x**y}
    wanted["sum"] = x.sum(0, keepdims=True)
    with np.errstate(divide="ignore"):
        wanted["whole"] = np.where(base, np.trunc(base.astype(float) ** exponent), exponent == 0)
    assert {name: defined(tiles[name]) for name in wanted} == {
        name: values.tolist() for name, values in wanted.items()
    }


def test_moves_with_no_case_in_the_catalog():
    x, y = counting(2, 8), -counting(2, 8)
    lengths = np.zeros((2, 8), np.int32)
    lengths[:, 0] = 4 * 3, 4 * 6
    tiles = run_ops(
        """
        pto.tinterleave ins(%x, %y : $x, $y) outs(%low, %high : $low, $high)
        pto.tdeinterleave ins(%low, %high : $low, $high) outs(%even, %odd : $even, $odd)
        pto.tconcatidx ins(%x, %y, %n, %n : $x, $y, $n, $n) outs(%joined : $joined)
        pto.tpartargmax ins(%x, %few, %i, %j : $x, $few, $i, $j) outs(%best, %at : $best, $at)
        """,
        "a5",
        x=Ub(x),
        y=Ub(y),
        n=Ub(lengths, valid=(2, 1)),
        few=Ub(np.full((2, 8), 3, F32), valid=(1, 4)),
        i=Ub(np.zeros((2, 8), np.int32)),
        j=Ub(np.ones((2, 8), np.int32), valid=(1, 4)),
        at=filled(2, 8, np.int32),
        **{name: filled(2, 8) for name in ("low", "high", "even", "odd", "joined", "best")},
    )
    assert defined(tiles["low"][0]) == [1, -1, 2, -2, 3, -3, 4, -4]
    assert (defined(tiles["even"]), defined(tiles["odd"])) == (x.tolist(), y.tolist())
    assert defined(tiles["joined"]) == [[1, 2, 3, -1, -2, -3, 7, 7], [*range(9, 15), -9, -10]]
    assert defined(tiles["best"]) == [[3, 3, *range(3, 9)], x[1].tolist()]
    assert defined(tiles["at"]) == [[1, 1, 0, 0, 0, 0, 0, 0], [0] * 8]


def test_a_gather_by_comparison_lists_positions():
    tiles = run_ops(
        "pto.tgather ins(%x, %k, %tmp : $x, $k, $tmp) outs(%y, %count : $y, $count)"
        " {cmpMode = #pto<cmp gt>, offset = 100 : i32}",
        x=Ub(counting(1, 64) % 30),
        k=Ub(np.full((1, 8), 27, np.int32).view(F32)),
        y=filled(1, 64, np.int32),
        count=filled(1, 8, np.int32),
        tmp=filled(1, 32, np.uint8),
    )
    assert defined(tiles["y"][0, :5]) == [127, 128, 157, 158, 7]
    assert tiles["count"][0, 0] == 4


def test_a_short_group_sorts_last_and_unsorted_lists_do_not_merge():
    tiles = run_ops(
        """
        %64 = arith.constant 64 : i32
        pto.tsort32 ins(%x, %i, %tmp : $x, $i, $tmp) outs(%y : $y)
        pto.tmrgsort ins(%rising, %64 : $rising, i32) outs(%merged : $merged)
        """,
        x=Ub(counting(1, 32), valid=(1, 5)),
        i=Ub(counting(1, 32, np.uint32, 0), valid=(1, 5)),
        tmp=filled(1, 32),
        y=filled(1, 64),
        rising=Ub(counting(1, 256)),
        merged=filled(1, 256),
    )
    assert defined(tiles["y"][0, :12:2]) == [5, 4, 3, 2, 1, -np.inf]
    assert tiles["y"].data.view(np.uint32)[0, 1:10:2].tolist() == [4, 3, 2, 1, 0]
    assert tiles["tmp"].mask.all() and tiles["merged"].mask.all()


@pytest.mark.parametrize(("algorithm", "exponents"), [("ocp", [127, 120]), ("nv", [128, 120])])
def test_mx_quantisation_shares_an_exponent_among_32(algorithm, exponents):
    x = np.tile(np.repeat(F32([1, 2**-8]), 32) * np.linspace(-500, 500, 64, dtype=F32), (16, 1))
    x[:, 32:] *= 1.5
    tiles = run_ops(
        f"""
        pto.tquant.mx ins(%x : $x) outs(%y, %e, %max, %scale : $y, $e, $max, $scale)
          {{quant_type = #pto<quant_type MXFP8>, quantScaleAlg = #pto<quant_scale_alg {algorithm}>}}
        """,
        "a5",
        x=Ub(x),
        y=filled(16, 64, np.int8),
        e=filled(1, 32, np.uint8),
        max=filled(1, 32),
        scale=filled(1, 64, valid=(1, 32)),
    )
    scaled = (x / np.repeat(2.0 ** (np.array(exponents) - 127), 32)).clip(-448, 448)
    assert defined(tiles["e"]) == [exponents * 16]
    assert defined(tiles["y"]) == scaled.astype(ml_dtypes.float8_e4m3fn).view(np.int8).tolist()


def test_mx_groups_may_run_down_the_columns():
    sizes = np.repeat([1, 4], 32)[:, None] * 2.0 ** (np.arange(64) % 3)
    x = (sizes * np.tile([6, -1.5], 32)[:, None]).astype(ml_dtypes.bfloat16)
    pairs = "!pto.tile_buf<vec, 64x32x!pto.f4E2M1x2>"
    tiles = run_ops(
        f"""
        %codes = pto.alloc_tile addr = %y.at : {pairs}
        pto.tquant.mx ins(%x : $x) outs(%codes, %e, %max, %scale : {pairs}, $e, $max, $scale)
          {{quant_type = #pto<quant_type MXFP4_E2M1>, grpAxis = #pto<mx_group_axis axis0>,
            interleave = true}}
        pto.tcvt ins(%codes : {pairs}) outs(%back : $back)
        """,
        "a5",
        x=Ub(x),
        y=filled(64, 32, np.uint8),
        e=filled(1, 128, np.uint8),
        max=filled(2, 64, x.dtype),
        scale=filled(2, 64, x.dtype),
        back=filled(64, 64, x.dtype),
    )
    assert defined(tiles["e"][0, :6]) == [127, 129, 128, 130, 129, 131]
    assert defined(tiles["y"][:2, 0]) == [0x77, 0xBB]
    assert defined(tiles["back"]) == (x / sizes).tolist()


def test_a5_moves_rows_and_exponents_into_fractals():
    x, exponents = counting(16, 16), counting(1, 64, np.uint8)
    nz = "!pto.tile_buf<vec, 16x16xf32, blayout=col_major, slayout=row_major>"
    zz = "!pto.tile_buf<vec, 16x4xui8, slayout=row_major, fractal=32>"
    tiles = run_ops(
        f"""
        %nz = pto.alloc_tile addr = %y.at : {nz}
        %zz = pto.alloc_tile addr = %z.at : {zz}
        pto.tmov ins(%x : $x) outs(%nz : {nz})
        pto.tmov ins(%e : $e, %tmp : $tmp) outs(%zz : {zz})
        """,
        "a5",
        x=Ub(x),
        e=Ub(exponents),
        y=filled(32, 8),
        z=filled(2, 32, np.uint8),
        tmp=filled(1, 96, np.uint8),
    )
    assert defined(tiles["y"]) == np.vstack(np.hsplit(x, 2)).tolist()
    assert defined(tiles["z"]) == [
        p.ravel().tolist() for p in np.hsplit(exponents.reshape(16, 4), 2)
    ]
