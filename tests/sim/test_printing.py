"""`pto.print` and `pto.tprint`, through the real ptoas."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, module, out, run, run_clean

from harness.sim.machine.printout import Printout, printing
from harness.sim.machine.values import Undefined
from harness.sim.ops.common.printing import formatted

TILE = "!pto.tile_buf<vec, 4x8xf32, valid=3x8>"
PART = "!pto.partition_tensor_view<2x8xf32>"
X = np.arange(16, dtype="f4").reshape(2, 8)
F32 = pto.ptr(pto.f32, "gm")


def printed(kernel, *args, runner=run_clean, **options):
    with printing(printout := Printout()):
        runner(kernel, *args, **options)
    return [line.split() for line in printout.text.splitlines()]


@pytest.mark.parametrize("level", ["micro", "tile"])
def test_a_file_prints_tiles_and_scalars(level):
    body = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 8))
    short = TILE.replace("3x8", "2x8")
    body += f"""
    %all = pto.make_tensor_view %x, shape = [%c2, %c8], strides = [%c8, %c1]
      : !pto.tensor_view<?x?xf32>
    %part = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c2, %c8]
      : !pto.tensor_view<?x?xf32> -> {PART}
    %at = arith.constant 256 : i64
    %loaded = pto.alloc_tile addr = %at : {short}
    %shown = pto.alloc_tile addr = %at : {TILE}
    pto.tload ins(%part : {PART}) outs(%loaded : {short})
    pto.tprint ins(%shown : {TILE})
    pto.print ins("n=%d 100%%\\n", %n : i32)
    pto.print ins("f=%+.1f", %f : f16)"""
    lines = printed(
        module("%x: !pto.ptr<f32, gm>, %n: i32, %f: f16", body), X, -3, 2.5, level=level
    )
    assert np.array(lines[2:4], float).tolist() == X.tolist()
    assert lines[4:] == [["?"] * 8, ["n=-3", "100%"], ["f=+2.5"]]


def copying(target, **options):
    @pto.jit(target=target, backend="emitc", kernel_kind="vector", **options)
    def copy(x: F32, y: F32):
        def part(pointer):
            whole = pto.make_tensor_view(pointer, shape=[2, 8], strides=[8, 1])
            return pto.partition_view(whole, offsets=[0, 0], sizes=[2, 8])

        tile = pto.alloc_tile(shape=[3, 16], dtype=pto.f32, valid_shape=[2, 8])
        pto.tile.load(part(x), tile)
        pto.tprint(tile, print_format="width8_precision2")
        pto.tile.store(tile, part(y))
        pto.tprint(part(x))

    return copy


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_a_whole_tile_and_a_view_are_printed(target):
    lines = printed(copying(target), X, out((2, 8), "f4"), level="tile")
    assert " ".join(lines[0]) == "tile of 3x16 f32 at UB + 0, valid 2x8"
    assert lines[2] == [f"{value:.2f}" for value in X[1]] + ["|"] + ["?"] * 8
    assert lines[4] == ["?"] * 8 + ["|"] + ["?"] * 8
    assert lines[-1] == [f"{value:.4f}" for value in X[1]]


def test_a_print_hides_no_race_and_is_shown_once():
    def racing(*args, **options):
        assert kinds(run(*args, **options)) == ["race"]

    lines = printed(copying("a3", insert_sync=False), X, out((2, 8), "f4"), runner=racing)
    assert [line[0] for line in lines if "of" in line] == ["tile", "view"]


def test_each_iteration_of_each_block_prints_in_order():
    @pto.jit(target="a5", kernel_kind="vector")
    def counting(n: pto.i32):
        for step in range(0, n, 1):
            pto.print("%d ", step)

    steps = [str(step) for step in range(40)]
    assert printed(counting, 40, grid=2) == [["[block", "0]"], steps, ["[block", "1]"], steps]


def test_threads_print():
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def threads():
        with pto.simt(3, 1, 1):
            pto.print("t%d ", pto.get_tid_x())

    assert printed(threads) == [["t0", "t1", "t2"]]


def test_formats_are_those_of_c():
    assert formatted("%u|", -1) == "4294967295|"
    assert formatted("%llx", -1) == "f" * 16
    assert formatted("%-4ld|", 7) == "7   |"
    assert formatted("%d", np.float32("nan")) == "nan"
    assert formatted("%4.1f", Undefined(1.0, 2)) == "   ?"


def test_a_flood_is_cut_short(capsys):
    printout = Printout()
    printout.write("", "x" * (2 << 20))
    assert printout.full
    assert printout.tail.endswith("the rest is left out]\n")
    assert capsys.readouterr().out == printout.text
