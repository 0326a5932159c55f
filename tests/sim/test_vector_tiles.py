"""Every vector tile op, through ptoas's own templates, against NumPy.

Each op runs in some of its types, taken in turn. ALL_TILE_TYPES=1 runs every type.
"""

import os
from itertools import groupby

import pytest
from tile_kernels import check_tiles
from tile_programs import PROGRAMS, build

EVERY_NTH = 1 if os.environ.get("ALL_TILE_TYPES") else 5


def chosen():
    for turn, (op, group) in enumerate(groupby(sorted(PROGRAMS), lambda name: name.split("-")[0])):
        names, step = list(group), 1 if op in ("cvt", "saturate", "div") else EVERY_NTH
        yield from names[turn % min(step, len(names)) :: step]


@pytest.mark.parametrize("name", list(chosen()))
def test_tile_op(name):
    check_tiles(build(name))
