"""Any rectangle of a tile, in any layout, against the place of each element by itself."""

import random

import numpy as np
import pytest
from support import load, run
from tile_level import module

from harness.sim import TILE_TARGETS
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data
from harness.sim.ops.tile.regions import read, spoil, write
from harness.sim.ops.tile.tiles import tile_at
from harness.sim.types import Type

SHAPE = ROWS, COLS = 64, 96


@pytest.fixture
def core(monkeypatch):
    """That of a kernel which has ended."""
    cores = []
    monkeypatch.setattr(Core, "check_races", lambda core: cores.append(core))
    run(load(module("a3", "", ""), target=TILE_TARGETS["a3"]))
    return cores[0]


def stored(matrix, layout, inner):
    """The elements in the order of memory."""
    fractals = matrix.reshape(ROWS // inner[0], inner[0], COLS // inner[1], inner[1])
    outer = (0, 2) if layout in ("nd", "zz", "zn") else (2, 0)
    inside = (1, 3) if layout[1] == "z" else (3, 1)
    return fractals.transpose(*outer, *inside).reshape(-1)


@pytest.mark.parametrize(
    ("layout", "element", "fractal", "inner"),
    [
        ("nd", "i16", 512, (1, 1)),
        ("dn", "i32", 512, (1, 1)),
        ("nz", "i8", 512, (16, 32)),
        ("nz", "i32", 512, (16, 8)),
        ("nz", "i32", 1024, (16, 16)),
        ("zn", "i32", 512, (8, 16)),
        ("zz", "i16", 512, (16, 16)),
        ("zz", "i8", 32, (16, 2)),
        ("nn", "i8", 32, (2, 16)),
    ],
)
def test_rectangles(core, layout, element, fractal, inner):
    held = Type("tile", "", element, int(element[1:]), 0, "l1", SHAPE, SHAPE, layout, fractal)
    tile, rng = tile_at(core.pointer("l1", 512), held), random.Random(0)
    matrix, undefined = np.zeros(SHAPE, held.dtype), np.zeros(SHAPE, bool)
    write(core, tile, Data(matrix))
    for turn in range(40):
        at = rng.randrange(ROWS), rng.randrange(COLS)
        shape = rng.randint(0, ROWS - at[0]), rng.randint(0, COLS - at[1])
        part = np.s_[at[0] : at[0] + shape[0], at[1] : at[1] + shape[1]]
        found = read(core, tile, shape, at)
        assert ((found.shadow != 0) == undefined[part]).all()
        assert (found.values == matrix[part])[~undefined[part]].all()
        undefined[part] = turn % 4 == 3
        if turn % 4 == 3:
            spoil(core, tile, "scratch", shape=shape, at=at)
        else:
            matrix[part] = np.random.default_rng(turn).integers(100, size=shape)
            write(core, tile, Data(matrix[part]), at)
    raw = core.memory.read(tile.pointer, held.dtype, ROWS * COLS)
    defined = ~stored(undefined, layout, inner)
    assert ((raw.shadow == 0) == defined).all()
    assert (raw.values == stored(matrix, layout, inner))[defined].all()
