"""Faults that are planted in kernels are never the compiler's."""

from pathlib import Path

import msgspec
import pytest
from projects import REPOSITORY, Project

from harness.reports.terminal import failure_text
from harness.results import Result

CASES = """
from ptodsl import pto
from kernels.blamed import flag, launch, through, tile, view, with_scalar
from kernels.tiles import gm, jit, tile as boxed, whole

BY_HAND = {"mode": "explicit"}
PLACED = {"mode": "explicit", "insert_sync": True}
plus_one = with_scalar("adds", 1.0)

def moved(x, y, a, b, target_row=0, **source):
    pto.tile.load(view(x, **source), a)
    plus_one(a, b)
    pto.tile.store(b, view(y, target_row))

def by_hand(before=lambda: flag("MTE2", "V"), after=lambda: None):
    def body(x, y):
        a, b = tile(addr=0), tile(addr=4096)
        pto.tile.load(view(x), a)
        before()
        plus_one(a, b)
        flag("V", "MTE3")
        pto.tile.store(b, view(y))
        after()
    return body

def never_loaded(x, y):
    a, b = tile(), tile()
    plus_one(a, b)
    pto.tile.store(b, view(y))

def half_stored_twice(x, y):
    with pto.for_(0, 16, step=8) as row:
        a, b, c = tile(), tile(), tile(valid_shape=[4, 64])
        pto.tile.load(view(x, row), a)
        plus_one(a, b)
        pto.tile.load(view(x, row, 4), c)
        pto.tile.store(b, view(y, row))
        pto.tile.store(c, view(y, row, 4))

def overwritten(x, y):
    source, kept, scratch, total = (tile(addr=at) for at in (0, 4096, 5120, 12288))
    pto.tile.load(view(x), source)
    pto.tile.muls(source, 0.0, kept)
    plus_one(source, scratch)
    pto.tile.add(kept, scratch, total)
    pto.tile.store(total, view(y))

def loaded_once(x, y):
    # The tiles are so large that ptoas gives `c` the address of `a`.
    with pto.for_(0, 512, step=256) as row:
        a, b, c, d, e = (tile(256) for _ in range(5))
        with pto.if_(row == 0) as branch, branch.then_:
            pto.tile.load(view(x, row, 256), a)
        plus_one(a, b)
        for source, result in ((b, c), (c, d), (d, e)):
            pto.tile.abs(source, result)
        pto.tile.store(e, view(y, row, 256))

def onto_its_broadcast_row(x, y):
    a, ones, result = tile(addr=0), tile(1, addr=4096), tile(addr=4096)
    pto.tile.load(view(x), a)
    pto.tile.expands(1.0, ones)
    pto.tile.colexpandadd(a, ones, result)
    pto.tile.store(result, view(y))

FAULTS = {
    "operand": (through(with_scalar("adds", 2.0)), {}),
    "op": (through(with_scalar("muls", 1.0), pto.tile.exp, pto.tile.log), {}),
    "pitch": (lambda x, y: moved(x, y, tile(), tile(), pitch=32), {}),
    "past_the_input": (lambda x, y: moved(x, y, tile(), tile(), row=4), {}),
    "past_the_output": (lambda x, y: moved(x, y, tile(), tile(), target_row=4), {}),
    "into_the_input": (lambda x, y: moved(x, x, tile(), tile()), {}),
    "too_few_trips": (through(plus_one), {"rows": 16}),
    "blocks_on_one_output": (lambda x, y: moved(x, y, tile(), tile()), {"grid": 2}),
    "never_loaded": (never_loaded, {}),
    "half_stored_twice": (half_stored_twice, {"rows": 16}),
    "past_ub": (lambda x, y: moved(x, y, tile(addr=0), tile(addr=(256 << 10) - 32)), PLACED),
    "overwritten": (overwritten, PLACED),
    "no_flag": (by_hand(before=lambda: None), BY_HAND),
    "no_set": (by_hand(before=lambda: pto.wait_flag("MTE2", "V", event_id=0)), BY_HAND),
    "no_wait": (by_hand(after=lambda: pto.set_flag("MTE3", "V", event_id=1)), BY_HAND),
    "own_flags_stop_insertion": (by_hand(before=lambda: None), PLACED),
    "half_in_place": (lambda x, y: moved(x, y, tile(addr=0), tile(addr=256)), PLACED),
    "onto_its_broadcast_row": (onto_its_broadcast_row, PLACED),
    "loaded_once": (loaded_once, {"rows": 512}),
}

@case(params={"fault": list(FAULTS)})
def planted(arch, fault):
    body, options = FAULTS[fault]
    return launch(arch, body, lambda x: x + 1, **options)

@case()
def sound(arch):
    return launch(arch, by_hand(), lambda x: x + 1, **BY_HAND)

@case(params={"rows": [8, 16]})
def wrong_reference(arch, rows):
    return launch(arch, through(plus_one, trips=rows // 8), lambda x: x - 1, rows=rows)

@case()
def prints(arch):
    def body(x, y):
        pto.print("n is %d\\n", pto.i32(3))
        moved(x, y, tile(), tile())
    return launch(arch, body, lambda x: x)

@case(params=[{"op": "gemv", "rows": 16}, {"op": "matmul", "rows": 32}])
def one_row_in_taller_tiles(arch, op, rows):
    half, row = gm("float16"), {"valid_shape": [1, 32]}
    @jit(arch, "cube")
    def kernel(a: half, b: half, c: gm("float32")):
        a1, b1 = boxed("mat", (16, 32), "float16", **row), boxed("mat", (32, 32), "float16")
        left = boxed("left", (16, 32), "float16", "nz" if arch == "a5" else "zz", **row)
        right = boxed("right", (32, 32), "float16", "zn")
        result = boxed("acc", (rows, 32), "float32", **row)
        pto.tile.load(whole(a, [1, 32]), a1)
        pto.tile.load(whole(b, [32, 32]), b1)
        pto.tile.mov(a1, left)
        pto.tile.mov(b1, right)
        getattr(pto.tile, op)(left, right, result)
        pto.tile.store(result, whole(c, [1, 32]))
    a, b = np.ones((1, 32), "float16"), np.ones((32, 32), "float16")
    return Launch(kernel, a, b, Out("c", (1, 32), "float32"), reference=lambda: a @ b)

@case()
def broken():
    raise ValueError("no launch")
"""
# The tile level runs an op as a whole, so on a5 it does not fail.
UNSHOWN = {"a5": {"half_in_place", "onto_its_broadcast_row"}, "a3": set()}


@pytest.fixture(scope="module", params=["a5", "a3"])
def outcome(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kernels") / "project")
    project.write("kernels/blamed.py", Path(__file__).with_name("blamed_kernels.py").read_text())
    project.write("kernels/tiles.py", (REPOSITORY / "kernels/tiles.py").read_text())
    project.cases(CASES)
    return project.run("--live", "--arch", request.param)


def planted(outcome):
    cases = [case for case in outcome.cases.values() if "fault" in case["params"]]
    return {case["params"]["fault"]: case for case in cases}


def test_each_fault_is_the_kernels_or_is_not_shown(outcome):
    cases, unshown = planted(outcome), UNSHOWN[outcome.run["provenance"]["arch"]]
    assert "passed" not in {case["status"] for case in cases.values()}
    assert {name: case.get("blame") for name, case in cases.items()} == {
        name: None if name in unshown else "kernel" for name in cases
    }


def test_only_failures_have_a_cause(outcome):
    with_a_cause = {name for name, case in outcome.cases.items() if case["cause"]}
    assert with_a_cause == set(outcome.cases) - {"sound"}
    assert "blame" not in outcome.cases["sound"]
    assert "blame" not in outcome.cases["broken"]


def test_a_wrong_value_may_be_the_references(outcome):
    result = msgspec.convert(outcome.cases["wrong_reference[rows:8]"], Result)
    assert "The fault of the kernel, or of its reference or golden" in failure_text(result)


def test_a_finding_names_its_tile_op(outcome):
    cases = planted(outcome)
    assert cases["past_the_input"]["tile_op"] == "pto.tload"
    assert cases["past_the_output"]["tile_op"] == "pto.tstore"


def test_an_overwritten_tile_is_named_with_the_other_and_the_address(outcome):
    shown = planted(outcome)["overwritten"]["blame_finding"]
    for words in ("UB bytes 5120 to 6143", "f32 at UB byte 4096", "f32 at UB byte 5120"):
        assert words in shown["message"]
    assert "pto.tile.muls(source, 0.0, kept)" in shown["detail"]
    assert "pto.tile.add(kept, scratch, total)" in shown["detail"]


@pytest.mark.parametrize("params", ["op:gemv-rows:16", "op:matmul-rows:32"])
def test_tiles_that_the_cube_cannot_take_are_not_the_compilers_fault(outcome, params):
    case = outcome.cases[f"one_row_in_taller_tiles[{params}]"]
    if case["level"] == "tile":
        assert case["blame"] == "kernel"
    else:
        assert "blame" not in case
        assert "no gaps" in case["blame_finding"]["hint"]


def test_a_failure_shows_its_prints_once(outcome):
    assert outcome.cases["prints"]["output"] == "n is 3\n"
