"""Vector tile ops in whole kernels: the sync inside them, batches, and tables in GM."""

import re

import numpy as np
import pytest
from support import kinds, out, run, run_clean
from tile_level import module

from harness.sim import Buffer

TYPES = {
    "x": "8x128xf32",
    "y": "8x128xf32",
    "z": "8x128xf32",
    "total": "8x128xf32",
    "tmp": "8x128xf32",
    "column": "8x1xf32, blayout=col_major",
    "row": "1x128xf32",
    "half": "8x128xf16",
    "int": "8x128xi32",
    "int2": "8x128xi32",
    "places": "1x128xi32",
    "order": "1x128xui32",
    "mask": "8x32xui8, valid=8x16",
    "turned": "128x8xf32",
    "left": "8x64xf32",
    "right": "8x64xf32",
    "padded": "8x128xf32, pad=1",
    "short": "8x128xf32, valid=4x128",
    "records": "1x256xf32",
    "merged": "1x256xf32",
}
VIEW = "!pto.partition_tensor_view<8x128xf32>"


def typed(line):
    """`tadd x y > z` as an op. A name that is no tile is a constant, and gives its type."""
    name, *words = line.partition("{")[0].split()
    attributes = "".join(line.partition("{")[1:])

    def group(names):
        types = [f"!pto.tile_buf<vec, {TYPES[n]}>" if n in TYPES else n for n in names]
        return f"{', '.join(f'%{n}' for n in names)} : {', '.join(types)}"

    at = words.index(">")
    return f"pto.{name} ins({group(words[:at])}) outs({group(words[at + 1 :])}) {attributes}"


def kernel(arch, lines, steps=1, synced=True):
    """Each step loads 8 rows into x, runs the lines and stores z."""
    tiles = [
        f"%{n} = pto.alloc_tile addr = %at.{n} : !pto.tile_buf<vec, {t}>" for n, t in TYPES.items()
    ]
    addresses = [f"%at.{n} = arith.constant {4096 * i} : i64" for i, n in enumerate(TYPES)]
    barrier, tile = "pto.barrier <PIPE_ALL>", f"!pto.tile_buf<vec, {TYPES['x']}>"
    ops = [typed(line) for line in lines]
    numbers = sorted({0, 1, 8, 128, 8 * steps})
    view = "!pto.tensor_view<?x?xf32>"
    body = [
        *(f"%{n} = arith.constant {n} : index" for n in numbers),
        "%f32 = arith.constant 3.0 : f32",
        "%i32 = arith.constant 64 : i32",
        "%ui32 = builtin.unrealized_conversion_cast %i32 : i32 to ui32",
        "%index = arith.constant 0 : index",
        *addresses,
        *tiles,
        *(
            f"%{p}.all = pto.make_tensor_view %{p}, shape = [%{8 * steps}, %128], "
            f"strides = [%128, %1] : {view}"
            for p in ("in", "out")
        ),
        f"scf.for %i = %0 to %{8 * steps} step %8 {{",
        *(
            f"%{p}.part = pto.partition_view %{p}.all, offsets = [%i, %0], sizes = [%8, %128] "
            f": {view} -> {VIEW}"
            for p in ("in", "out")
        ),
        f"pto.tload ins(%in.part : {VIEW}) outs(%x : {tile})",
        barrier,
        (f"\n{barrier}\n" if synced else "\n").join(ops),
        barrier,
        f"pto.tstore ins(%z : {tile}) outs(%out.part : {VIEW})",
        barrier,
        "}",
    ]
    return module(arch, "%in: !pto.ptr<f32, gm>, %out: !pto.ptr<f32, gm>", "\n".join(body))


def rows(steps):
    return np.random.RandomState(0).uniform(-4, 4, (8 * steps, 128)).astype(np.float32)


@pytest.mark.parametrize(
    ("lines", "races"),
    [
        (["tabs x > z", "tadd x x > z"], True),
        # A broadcast reads its column, has a barrier, and then does the rest.
        (["trowmax x tmp > column", "tabs x > z", "trowexpandsub x column > z"], False),
        (["trowmax x tmp > column", "trowexpandsub x column > z", "tabs x > z"], True),
        (
            ["trowmax x tmp > column", "trowexpandsub x column > y", "trowexpandmul x column > z"],
            False,
        ),
        (
            ["textract x index index > left", "trowsum left tmp > column", "trowexpand column > z"],
            True,
        ),
        (["textract x index index > left", "trecip left > right", "tabs x > z"], False),
        (["tcvt x > int", "tshl int int > int2", "tcvt int2 > z"], False),
    ],
)
def test_the_sync_inside_an_op_counts_on_a3(lines, races):
    outcome = run(kernel("a3", lines, synced=False), rows(1), out((8, 128), np.float32))
    assert kinds(outcome) == ["race"] * races


EVERY_FAMILY = """
    texpands f32 > y
    tadd x y > z
    tdivs f32 z > y
    trem x y records > z
    taxpy x f32 > z
    tcvt z > half
    tcvt half > y
    trowsum y tmp > column
    trowexpandsub x column > z
    trowmax z tmp > column
    trowexpand column > y
    tcmp x z > mask
    tcmps x f32 > mask
    tsel mask x z places > y
    tpartadd y short > z
    tcolmin z > row
    tcolexpandmul x row > y
    tcolargmax y tmp > places
    tcvt places > row
    tcolexpand row > z
    tcolsum y > row
    tci ui32 records > order
    tsort32 row order > records
    tmrgsort records i32 > merged
    textract merged index index > row
    tcolexpandmax z row > y
    ttrans y tmp > turned
    ttrans turned tmp > z
    textract z index index > left
    tconcat left left > y
    tfillpad y > padded
    tsub padded x > z
"""


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_batch_gives_what_single_steps_give(arch):
    lines = ["texpands f32 > short", "texpands f32 > total"]
    for line in EVERY_FAMILY.strip().splitlines():
        lines.append(line)
        if line.endswith(("> y", "> z")):  # so that every result reaches the output
            lines.append(f"tadd total {line[-1]} > total")
    text = kernel(arch, [*lines, "tabs total > z"], steps=24)
    results = [out((8 * 24, 128), np.float32) for _ in range(2)]
    assert run_clean(text, rows(24), results[0], level="tile").batched > 12
    run_clean(text, rows(24), results[1], level="tile", batching=False)
    assert np.isfinite(results[0].data).all()
    assert results[0].data.tobytes() == results[1].data.tobytes()


TABLE = """
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %4 = arith.constant 4 : index
    %8 = arith.constant 8 : index
    %t = pto.make_tensor_view %table, shape = [%4, %8], strides = [%8, %1] : $tensor
    %all = pto.partition_view %t, offsets = [%0, %0], sizes = [%4, %8] : $tensor -> $view
    %s = pto.make_tensor_view %sums, shape = [%4, %8], strides = [%8, %1] : $tensor
    %to = pto.partition_view %s, offsets = [%0, %0], sizes = [%4, %8] : $tensor -> $view
    %n = pto.make_tensor_view %numbers, shape = [%1, %8], strides = [%8, %1] : $numbers
    %line = pto.partition_view %n, offsets = [%0, %0], sizes = [%1, %8] : $numbers -> $line
    %index = pto.alloc_tile : $index
    %rows = pto.alloc_tile : $rows
    pto.tload ins(%line : $line) outs(%index : $index)
    pto.mgather ins(%all, %index : $view, $index) outs(%rows : $rows)
      {coalesce = #pto<coalesce row>, gatherOob = #pto<gather_oob OUTSIDE>}
    pto.mscatter ins(%rows, %index : $rows, $index) outs(%to : $view)
      {coalesce = #pto<coalesce row>, scatterOob = #pto<scatter_oob wrap>,
       scatterAtomicOp = #pto<scatter_atomic_op add>}
"""
TABLE_TYPES = {
    "tensor": "!pto.tensor_view<?x?xf32>",
    "numbers": "!pto.tensor_view<?x?xi32>",
    "view": "!pto.partition_tensor_view<4x8xf32>",
    "line": "!pto.partition_tensor_view<1x8xi32>",
    "index": "!pto.tile_buf<vec, 1x8xi32>",
    "rows": "!pto.tile_buf<vec, 8x8xf32>",
}


@pytest.mark.parametrize(
    ("arch", "outside"), [("a3", "zero"), ("a5", "clamp"), ("a3", "undefined")]
)
def test_rows_of_a_table_are_gathered_and_added_back(arch, outside):
    body = re.sub(r"\$(\w+)", lambda name: TABLE_TYPES[name[1]], TABLE.replace("OUTSIDE", outside))
    parameters = "%table: !pto.ptr<f32, gm>, %numbers: !pto.ptr<i32, gm>, %sums: !pto.ptr<f32, gm>"
    table, index = rows(1)[:4, :8].round(), np.array([3, 0, 3, 5, 1, 3, 0, 6], np.int32)
    sums = Buffer("sums", np.ones((4, 8), np.float32), "inout")
    outcome = run(module(arch, parameters, body), table, index, sums, level="tile")
    if outside == "undefined":
        assert kinds(outcome) == ["out-of-bounds"]
        return
    wanted = np.ones((4, 8))
    np.add.at(
        wanted, index % 4, table[index.clip(0, 3)] * ((index < 4) | (outside == "clamp"))[:, None]
    )
    assert outcome.findings == ()
    assert sums.data.tolist() == wanted.tolist()
