"""Each flag and barrier of an a3 program is taken out in turn."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, load, out, run, run_clean
from sync_removal import Recording, removals, without

from harness.compiler.lowering import TILE_OPS, lower
from harness.compiler.source import trace
from harness.sim.targets import A3

F32, SIZE, ROWS = pto.ptr(pto.f32, "gm"), [2, 16], 40
X = np.arange(ROWS * 16, dtype=np.float32)
jit = pto.jit(target="a3", backend="emitc", kernel_kind="vector")


def rows_of(pointer, row):
    view = pto.make_tensor_view(pointer, shape=[ROWS, 16], strides=[16, 1])
    return pto.partition_view(view, offsets=[row, 0], sizes=SIZE)


def tiles(count):
    return [pto.alloc_tile(shape=SIZE, dtype=pto.f32) for _ in range(count)]


@jit
def chain(x: F32, y: F32, rows: pto.i32):
    a, b, c = tiles(3)
    for row in range(0, rows, 2):
        pto.tile.load(rows_of(x, row), a)
        pto.tile.adds(a, 1.0, b)
        pto.tile.add(a, b, c)
        pto.tile.add(c, c, b)
        pto.tile.store(b, rows_of(y, row))


@jit
def two_slots(x: F32, y: F32, rows: pto.i32):
    even, odd, total = tiles(3)
    pto.tile.load(rows_of(x, 0), total)
    for row in range(0, rows, 4):
        pto.tile.load(rows_of(x, row), even)
        pto.tile.load(rows_of(x, row + 2), odd)
        pto.tile.add(total, even, total)
        pto.tile.store(total, rows_of(y, row))
        pto.tile.add(total, odd, odd)
        pto.tile.store(odd, rows_of(y, row + 2))


@pytest.mark.parametrize("kernel", [chain, two_slots])
def test_a_removal_is_a_race_just_when_it_unorders_a_conflicting_pair(kernel):
    lowered = lower(trace(kernel), TILE_OPS)

    def found_without(lines, **options):
        program = load(without(lowered.text, lines), lowered.entry, A3)
        return kinds(run(program, X, out(len(X), "f4"), ROWS, **options))

    recording, sound = Recording(), load(lowered.text, lowered.entry, A3)
    run_clean(sound, X, out(len(X), "f4"), ROWS, listener=recording)
    conflicts, verdicts = recording.conflicts(), []
    for lines in removals(lowered.text):
        expected = [] if recording.is_ordered(conflicts, lines) else ["race"]
        assert found_without(lines) == found_without(lines, batching=False) == expected, lines
        verdicts.append(expected)
        if len(lines) > 1:  # of a flag, no single set or wait may go
            for line in lines:
                assert {"deadlock", "leftover-state"} & set(found_without({line}))
    assert verdicts.count(["race"]) >= 5
    assert [] in verdicts


def dependent_ops(rows, valid_cols=64, second_from=0):
    """Each vector op takes the result of the one before. The last two work in place."""
    shape = {"shape": [rows, 64], "dtype": pto.f32, "valid_shape": [rows, valid_cols]}

    @pto.jit(target="a3", backend="emitc", kernel_kind="vector", mode="explicit", insert_sync=True)
    def kernel():
        places = 0, 16384, 16384 + second_from, 49152
        a, written, read, c = (pto.alloc_tile(**shape, addr=place) for place in places)
        pto.tile.adds(a, 1.0, written)
        pto.tile.add(a, read if second_from else written, c)
        pto.tile.adds(c, 1.0, c)
        pto.tile.adds(c, 1.0, c)

    return lower(trace(kernel), TILE_OPS).text


@pytest.mark.parametrize(
    ("options", "needs_barrier"),
    [
        ({"rows": 16}, False),
        ({"rows": 15}, True),
        ({"rows": 32, "valid_cols": 56}, True),
        ({"rows": 16, "second_from": 3840}, True),
    ],
)
def test_long_vector_ops_need_no_barrier_just_where_ptoas_leaves_it_out(options, needs_barrier):
    text = dependent_ops(**options)
    assert ("<PIPE_V>" in text) == needs_barrier
    run_clean(load(text, target=A3))
    bare = load(text.replace("pto.barrier <PIPE_V>", ""), target=A3)
    assert kinds(run(bare)) == ["race"] * needs_barrier
