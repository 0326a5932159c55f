"""Tiles and views, and transfers between GM and UB, at the tile level."""

import numpy as np
import pytest
from support import kinds, out, run, run_clean
from tile_level import Ub, module, run_ops

from harness.sim import Buffer

ARCHS = pytest.mark.parametrize("arch", ["a3", "a5"])
TILE = "!pto.tile_buf<vec, 8x16xf32, valid=?x?>"
WHOLE = "!pto.tile_buf<vec, 8x16xf32>"
TENSOR, PART = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<?x?xf32>"
X = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)


def kernel(arch, body, numbers=""):
    """It has %x, %y, the given numbers, %c0 to %c32, and the UB addresses %low and %high."""
    parameters = ["%x: !pto.ptr<f32, gm>", "%y: !pto.ptr<f32, gm>"]
    parameters += [f"%{name}: index" for name in numbers.split()]
    head = [f"%c{n} = arith.constant {n} : index" for n in range(33)]
    head += ["%low = arith.constant 0 : i64", "%high = arith.constant 4096 : i64"]
    return module(arch, ", ".join(parameters), "\n".join([*head, body]))


def view(name, pointer, rows, cols, pitch="%c32", row="%c0", layout="nd"):
    strides = f"{pitch}, %c1" if layout == "nd" else f"%c1, {pitch}"
    return f"""
    {name}.all = pto.make_tensor_view {pointer}, shape = [%c32, %c32], strides = [{strides}]
        {{layout = #pto.layout<{layout}>}} : {TENSOR}
    {name} = pto.partition_view {name}.all, offsets = [{row}, %c0], sizes = [{rows}, {cols}]
        : {TENSOR} -> {PART}"""


def load(source, tile, held=TILE):
    return f"\npto.tload ins({source} : {PART}) outs({tile} : {held})"


def store(tile, target, held=TILE, attributes=""):
    return f"\npto.tstore ins({tile} : {held}) outs({target} : {PART}) {attributes}"


def read_back(arch, pad=""):
    """Loads a view into a tile with a valid shape of its own, and stores the whole tile."""
    held = TILE.replace(">", f"{pad}>")
    body = f"""
    %t = pto.alloc_tile addr = %low valid_row = %valid_rows valid_col = %valid_cols : {held}
    %whole = pto.alloc_tile addr = %low : {WHOLE}"""
    body += view("%in", "%x", "%rows", "%cols") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += load("%in", "%t", held) + store("%whole", "%out", WHOLE)
    return kernel(arch, body, "rows cols valid_rows valid_cols")


def tiled(kernel, *args, **options):
    return run(kernel, *args, level="tile", **options)


@ARCHS
def test_an_op_writes_only_the_valid_region(arch):
    x = X[:8, :8]
    tiles = run_ops(
        "pto.tadd ins(%a, %a : $a, $a) outs(%c : $c)",
        arch,
        a=Ub(x, valid=(3, 5)),
        c=Ub.empty((8, 8), np.float32, valid=(3, 5)),
        by_columns=Ub(x, layout="dn"),
    )
    assert tiles.findings == ()
    assert tiles["c"].count() == 15
    assert (tiles["c"][:3, :5] == 2 * x[:3, :5]).all()
    assert (tiles["by_columns"] == x).all()


@ARCHS
@pytest.mark.parametrize(("pad", "value"), [(1, 0), (2, np.inf), (3, -np.inf)])
def test_a_pad_fills_the_last_block_and_no_more(arch, pad, value):
    y = out((8, 16), "f4")
    outcome = tiled(read_back(arch, f", pad={pad}"), X, y, 3, 5, 3, 5)
    defined = ~outcome.undefined["y"].reshape(8, 16, 4).any(axis=-1)
    assert defined[:3, :8].all()
    assert defined.sum() == 24
    assert (y.data[:3, :5] == X[:3, :5]).all()
    assert (y.data[:3, 5:8] == value).all()


@ARCHS
def test_without_a_pad_the_rest_of_the_block_is_undefined(arch):
    outcome = tiled(read_back(arch), X, out((8, 16), "f4"), 8, 13, 8, 13)
    [finding] = outcome.findings
    assert finding.kind == "uninitialised-read"
    assert "24 elements" in finding.message
    assert "the rounded tail of a burst at pto.tload" in finding.message


@ARCHS
@pytest.mark.parametrize(
    ("numbers", "kind", "words"),
    [
        (
            (8, 16, 9, 16),
            "out-of-bounds",
            "axis 0 the valid extent is 9, but the tile's extent is 8",
        ),
        ((8, 17, 8, 17), "out-of-bounds", "axis 1 the valid extent is 17"),
        ((9, 16, 8, 16), "out-of-bounds", "axis 0 the view's extent is 9"),
        ((8, 16, -256, 16), "bad-field", "negative valid extent on axis 0: -256"),
        ((-1, 16, 8, 16), "bad-field", "negative extent on axis 0 of its view"),
    ],
)
def test_shapes_that_do_not_fit(arch, numbers, kind, words):
    [finding] = tiled(read_back(arch), X, out((8, 16), "f4"), *numbers).findings
    assert (finding.kind, finding.op) == (kind, "pto.tload")
    assert words in finding.message


def test_only_a3_misplaces_rows_when_the_view_is_wider_than_the_valid_shape():
    y = out((8, 16), "f4")
    assert "bad-field" not in kinds(tiled(read_back("a5"), X, y, 8, 16, 8, 8))
    assert (y.data[:, :8] == X[:8, :8]).all()
    assert "bad-field" in kinds(tiled(read_back("a3"), X, y, 8, 16, 8, 8))
    assert y.data[1, 0] == X[0, 24]  # the gap is 32 - 16, after a burst of 8


@pytest.mark.parametrize(
    ("address", "a3", "a5"),
    [(192 * 1024 - 512, [], []), (192 * 1024, ["out-of-bounds"], []), (16, *[["misaligned"]] * 2)],
)
def test_an_address_that_is_given_at_run_time(address, a3, a5):
    body = f"""
    %address = arith.index_cast %at : index to i64
    %declared = pto.declare_tile -> {WHOLE}
    %t = pto.tassign %declared, %address : {WHOLE} -> {WHOLE}"""
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += load("%in", "%t", WHOLE) + "\npto.barrier <PIPE_ALL>" + store("%t", "%out", WHOLE)
    for arch, expected in (("a3", a3), ("a5", a5)):
        assert kinds(tiled(kernel(arch, body, "at"), X, out((8, 16), "f4"), address)) == expected


def test_an_op_that_waits_keeps_the_valid_shape_that_it_was_issued_with():
    body = f"%t = pto.alloc_tile addr = %low valid_row = %c8 valid_col = %c16 : {TILE}"
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += "\npto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]" + store("%t", "%out")
    body += load("%in", "%t") + f"\npto.set_validshape %t, %c1, %c1 : {TILE}"
    body += "\npto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]"
    y = out((8, 16), "f4")
    run_clean(kernel("a3", body), X, y)
    assert (y.data == X[:8, :16]).all()


@pytest.mark.parametrize("rows", [403, 400])
def test_a_valid_shape_that_changes_in_a_loop_is_the_same_in_batches(rows):
    body = f"""
    %t = pto.alloc_tile valid_row = %c8 valid_col = %c16 : {TILE}
    scf.for %row = %c0 to %rows step %c8 {{
      %left = arith.subi %rows, %row : index
      %some = arith.minsi %left, %c8 : index
      pto.set_validshape %t, %some, %c16 : {TILE}"""
    body += view("%in", "%x", "%some", "%c16", "%c16", "%row")
    body += view("%out", "%y", "%some", "%c16", "%c16", "%row")
    body += load("%in", "%t") + store("%t", "%out") + "}"
    x = np.arange(rows * 16, dtype=np.float32)
    for batching in (True, False):
        y = out(x.shape, "f4")
        outcome = run_clean(kernel("a3", body, "rows"), x, y, rows, batching=batching)
        assert (outcome.batched > 0) == batching
        assert (y.data == x).all()


@ARCHS
def test_subviews_of_slots_keep_the_strides_of_their_tile(arch):
    slots, half = f"!pto.multi_tile_buf<{WHOLE}, count=2>", "!pto.tile_buf<vec, 8x8xf32>"
    body = f"""
    %slots = pto.alloc_multi_tile : {slots}
    scf.for %i = %c0 to %c4 step %c1 {{
      %slot = arith.remui %i, %c2 : index
      %row = arith.muli %i, %c8 : index
      %t = pto.multi_tile_get %slots[%slot] : {slots} -> {WHOLE}
      %right = pto.subview %t[%c0, %c8] sizes [8, 8] : {WHOLE} -> {half}"""
    body += view("%in", "%x", "%c8", "%c16", row="%row")
    body += view("%out", "%y", "%c8", "%c8", "%c8", "%row")
    body += load("%in", "%t", WHOLE) + store("%right", "%out", half) + "}"
    y = out((32, 8), "f4")
    run_clean(kernel(arch, body), X, y, level="tile")
    assert (y.data == X[:, 8:16]).all()


@pytest.mark.parametrize(("valid", "found"), [("", []), (", valid=?x?", ["uninitialised-read"])])
def test_a_reshape_has_the_same_bytes_but_not_the_valid_shape(valid, found):
    tall = f"!pto.tile_buf<vec, 16x8xf32{valid}>"
    body = f"%t = pto.alloc_tile : {WHOLE}\n%tall = pto.treshape %t : {WHOLE} -> {tall}"
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c16", "%c8", "%c8")
    body += load("%in", "%t", WHOLE) + store("%tall", "%out", tall)
    y = out((16, 8), "f4")
    assert kinds(run(kernel("a3", body), X, y)) == found
    assert found or (y.data.reshape(8, 16) == X[:8, :16]).all()


@pytest.mark.parametrize(
    ("attributes", "found"), [("{atomicType = #pto<atomic_type atomic_add>}", []), ("", ["race"])]
)
def test_blocks_may_share_an_output_only_by_atomic_adds(attributes, found):
    body = f"%t = pto.alloc_tile : {WHOLE}"
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += load("%in", "%t", WHOLE) + store("%t", "%out", WHOLE, attributes)
    y = Buffer("y", np.ones((8, 16), "f4"), "inout")
    assert kinds(run(kernel("a3", body), X, y, grid=6)) == found
    assert found or (y.data == 1 + 6 * X[:8, :16]).all()


@pytest.mark.parametrize(
    ("index", "found"), [(1, []), (0, ["uninitialised-read"]), (2, ["out-of-bounds"])]
)
def test_scalars_go_through_tiles_and_arrays(index, found):
    array = "!pto.local_array<2xf32>"
    body = f"%t = pto.alloc_tile : {WHOLE}"
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += load("%in", "%t", WHOLE)
    body += f"""
    %got = pto.tgetval ins(%t, %c17 : {WHOLE}, index) outs : f32
    %array = pto.declare_local_array -> {array}
    pto.local_array_set %array[%c1], %got : {array}, f32
    %again = pto.local_array_get %array[%index] : {array} -> f32
    pto.tsetval ins(%c0, %again : index, f32) outs(%t : {WHOLE})"""
    y = out((8, 16), "f4")
    assert (
        kinds(run(kernel("a3", body + store("%t", "%out", WHOLE), "index"), X, y, index)) == found
    )
    assert found or y.data[0, :2].tolist() == [X[1, 1], X[0, 1]]


def test_a_fence_orders_the_pipes_and_a_prefetch_spoils_its_tile():
    body = f"%t = pto.alloc_tile addr = %low : {WHOLE}"
    body += view("%in", "%x", "%c8", "%c16") + view("%out", "%y", "%c8", "%c16", "%c16")
    body += load("%in", "%t", WHOLE) + "\npto.barrier <PIPE_MTE2>\nMORE"
    body += "\npto.fence.barrier_all #pto.fence_scope<gm>" + store("%t", "%out", WHOLE)
    run_clean(kernel("a3", body.replace("MORE", "")), X, out((8, 16), "f4"))
    prefetch = f"pto.tprefetch ins(%in : {PART}) outs(%t : {WHOLE})"
    [finding] = run(kernel("a3", body.replace("MORE", prefetch)), X, out((8, 16), "f4")).findings
    assert "the scratch tile at pto.tprefetch" in finding.message


@ARCHS
def test_a_fractal_tile_lies_in_ub_as_its_view_lies_in_gm(arch):
    fractal = "!pto.tile_buf<vec, 32x16xf32, blayout=col_major, slayout=row_major>"
    flat = "!pto.tile_buf<vec, 16x32xf32>"
    tensor, part = "!pto.tensor_view<1x2x2x16x8xf32>", "!pto.partition_tensor_view<1x2x2x16x8xf32>"
    sizes = "[%c1, %c2, %c2, %c16, %c8]"
    body = f"""
    %c128 = arith.constant 128 : index
    %c512 = arith.constant 512 : index
    %c1024 = arith.constant 1024 : index
    %t = pto.alloc_tile addr = %low : {fractal}
    %flat = pto.alloc_tile addr = %low : {flat}
    %all = pto.make_tensor_view %x, shape = {sizes}, strides = [%c1024, %c512, %c128, %c8, %c1]
        {{layout = #pto.layout<nz>}} : {tensor}
    %in = pto.partition_view %all, offsets = [%c0, %c0, %c0, %c0, %c0], sizes = {sizes}
        : {tensor} -> {part}
    pto.tload ins(%in : {part}) outs(%t : {fractal})"""
    body += view("%out", "%y", "%c16", "%c32") + store("%flat", "%out", flat)
    y = out((2, 256), "f4")
    run_clean(kernel(arch, body), X, y, level="tile")
    assert (y.data == X.reshape(2, 512)[:, :256]).all()


@pytest.mark.parametrize(("arch", "found"), [("a3", ["illegal-op"]), ("a5", [])])
def test_only_a5_has_buffer_ids(arch, found):
    body = "\n".join(f"pto.{verb}_buf [#pto.pipe_event_type<TVEC>, 0]" for verb in ("get", "rls"))
    assert kinds(tiled(module(arch, "", body))) == found
