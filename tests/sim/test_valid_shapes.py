"""A valid shape larger than its tile, in each way that a kernel can give one."""

import pytest
from projects import Project
from ptodsl import pto
from support import module

from harness.compiler.shape_checks import plan_for
from harness.compiler.source import trace

TILE = "!pto.tile_buf<vec, 8x64xf32, valid=?x?>"
WHOLE = "!pto.tile_buf<vec, 16x64xf32>"
STATIC = "!pto.tile_buf<vec, 8x64xf32>"
SLOTS = f"!pto.multi_tile_buf<{TILE}, count=2>"
FILL = f"pto.texpands ins(%one : f32) outs(%t : {TILE})"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8, 9, 64))
# Each fits when %n is 8, and does not when it is 9.
FILES = {
    "constant": f"""
        %large = arith.cmpi sgt, %n, %c8 : index
        %t = pto.alloc_tile valid_row = %c9 valid_col = %c64 : {TILE}
        scf.if %large {{
          {FILL}
        }}""",
    "slots": f"""
        %slots = pto.alloc_multi_tile valid_row = %n valid_col = %c64 : {SLOTS}
        scf.for %i = %c0 to %c2 step %c1 {{
          %t = pto.multi_tile_get %slots[%i] : {SLOTS} -> {TILE}
          {FILL}
        }}""",
    "subview": f"""
        %whole = pto.alloc_tile : {WHOLE}
        %t = pto.subview %whole[%c0, %c0] sizes [8, 64] valid [%n, %c64] : {WHOLE} -> {TILE}
        {FILL}""".replace("?x?", "?x64"),
    "offset": f"""
        %whole = pto.alloc_tile : {WHOLE}
        %t = pto.subview %whole[%n, %c0] sizes [8, 64] : {WHOLE} -> {STATIC}
        pto.texpands ins(%one : f32) outs(%t : {STATIC})""",
    "reshaped": f"""
        %wide = pto.alloc_tile valid_row = %n valid_col = %c64 : {TILE.replace("8x64", "16x32")}
        %t = pto.treshape %wide : {TILE.replace("8x64", "16x32")} -> {TILE}
        {FILL}""",
    "set": f"""
        %t = pto.alloc_tile valid_row = %c9 valid_col = %c64 : {TILE}
        %small = arith.cmpi sle, %n, %c8 : index
        scf.if %small {{
          pto.set_validshape %t, %n, %c64 : {TILE}
        }}
        {FILL}""",
    "read_back": f"""
        %other = pto.alloc_tile valid_row = %c1 valid_col = %c64 : {TILE}
        pto.set_validshape %other, %n, %c64 : {TILE}
        %rows, %cols = pto.get_validshape %other : {TILE}
        %t = pto.alloc_tile valid_row = %rows valid_col = %cols : {TILE}
        {FILL}""",
    "in_callee": f"""
        func.call @fill(%n, %c64, %one) : (index, index, f32) -> ()
        return
      }}
      func.func private @fill(%rows: index, %cols: index, %one: f32) {{
        %t = pto.alloc_tile valid_row = %rows valid_col = %cols : {TILE}
        {FILL}""",
    "called": f"""
        %rows = func.call @same(%n) : (index) -> index
        %t = pto.alloc_tile valid_row = %rows valid_col = %c64 : {TILE}
        {FILL}
        return
      }}
      func.func private @same(%n: index) -> index {{
        return %n : index
      }}
      func.func private @unused() {{""",
}
CASES = """
from ptodsl import pto

F32, I32 = pto.ptr(pto.f32, "gm"), pto.ptr(pto.i32, "gm")
SIZES = {"n": [8, 9]}

def tile_of(rows, cols=64):
    return pto.alloc_tile(shape=[8, 64], dtype=pto.f32, valid_shape=[rows, cols])

def fill(tile):
    pto.tile.expands(1.0, tile)

def launch(kernel, n, **options):
    y = InOut("y", np.zeros(1, "float32"))
    sizes = np.array([1, n] + [1] * 6, "int32")
    return Launch(kernel, sizes, y, n, reference=lambda: np.zeros(1), **options)

@pto.jit(target="a5")
def rows(sizes: I32, y: F32, n: pto.i32):
    fill(tile_of(n))

@pto.jit(target="a5")
def columns(sizes: I32, y: F32, n: pto.i32):
    fill(tile_of(1, n * 8))

@pto.jit(target="a5")
def late_in_a_loop(sizes: I32, y: F32, n: pto.i32):
    for step in range(0, n * 100, 1):
        fill(tile_of(step // 100 + 1))

@pto.jit(target="a5")
def set_later(sizes: I32, y: F32, n: pto.i32):
    tile = tile_of(n * 100, n * 100)  # no op uses this shape
    for step in range(0, n, 1):
        tile.valid_shape = [step + 1, 64]
        fill(tile)
        tile.valid_shape = [n * 100, 64]

@pto.jit(target="a5")
def clamped(sizes: I32, y: F32, n: pto.i32):
    fill(tile_of(pto.min(n, 9)))

@pto.jit(target="a5")
def from_gm(sizes: I32, y: F32, n: pto.i32):
    for step in range(0, 4, 1):
        fill(tile_of(pto.load(sizes, step)))

@pto.jit(target="a5")
def from_ub(sizes: I32, y: F32, n: pto.i32):
    held = pto.alloc_tile(shape=[1, 8], dtype=pto.i32)
    pto.tile.load(pto.make_tensor_view(sizes, shape=[1, 8], strides=[8, 1]), held)
    pto.pipe_barrier(pto.Pipe.ALL)
    count = pto.load(held.as_ptr(), 1)
    pto.pipe_barrier(pto.Pipe.ALL)
    fill(tile_of(count))

@pto.jit(target="a5")
def by_block(sizes: I32, y: F32, n: pto.i32):
    fill(tile_of(pto.get_block_idx() + 1))

TRACED = ["rows", "columns", "late_in_a_loop", "set_later", "clamped", "from_gm", "from_ub"]

@case(params=SIZES | {"way": TRACED})
def traced(way, n):
    return launch(globals()[way], n)

@case(params=SIZES)
def grid(n):
    return launch(by_block, n, grid=n)

@case(params=SIZES | {"way": WAYS})
def file(way, n):
    return launch(PtoFile(f"{way}.pto", "kernel"), n)

@case
def past_ub():
    return launch(rows, 2000)

@pto.jit(target="a5")
def endless(sizes: I32, y: F32, n: pto.i32):
    for step in range(0, n, 1):
        pto.store(pto.f32(0), y, step)
        fill(tile_of(step % 8 + 1))

@case(timeout=300)  # the check follows 100,000 iterations, which takes 15 s on a quiet machine
def stopped_in_a_long_loop():
    return launch(endless, 2**31 - 1)
"""
ROWS = "a tile of 8x64: on axis 0 the valid extent is 9, but the tile's extent is 8"
WANTED = {
    "traced[n:{}-way:rows]": ROWS,
    "traced[n:{}-way:columns]": "on axis 1 the valid extent is 72, but the tile's extent is 64",
    "traced[n:{}-way:late_in_a_loop]": ROWS,
    "traced[n:{}-way:set_later]": ROWS,
    "traced[n:{}-way:clamped]": ROWS,
    "traced[n:{}-way:from_gm]": ROWS,
    "traced[n:{}-way:from_ub]": ROWS,
    "grid[n:{}]": f"{ROWS}, on block 8",
    **{f"file[n:{{}}-way:{way}]": ROWS for way in FILES},
    "file[n:{}-way:offset]": "a subview of a tile of 16x64: on axis 0 the valid extent is 8 from "
    "index 9, but the tile's extent is 16",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shapes") / "project")
    parameters = "%sizes: !pto.ptr<i32, gm>, %y: !pto.ptr<f32, gm>, %n: index"
    for way, body in FILES.items():
        text = module(parameters, f"{CONSTANTS}%one = arith.constant 1.0 : f32{body}")
        project.write(f"cases/{way}.pto", text)
    project.cases(CASES.replace("WAYS", repr(list(FILES))))
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.run("--live")


@pytest.mark.parametrize("name", WANTED)
def test_one_more_than_fits_is_out_of_bounds(outcome, name):
    if "way:set" in name:
        assert outcome.statuses[name.format(8)] == "compile-error"
        assert "ptoas leaves pto.set_validshape in" in outcome.message(name.format(8))
        return
    assert outcome.statuses[name.format(8)] == "passed", outcome.message(name.format(8))
    assert "out-of-bounds" not in outcome.kinds(name.format(8))
    assert outcome.statuses[name.format(9)] == "failed", outcome.message(name.format(9))
    first = outcome.cases[name.format(9)]["findings"][0]
    assert (first["kind"], first["op"]) == ("out-of-bounds", "pto.texpands")
    assert first["message"].endswith(WANTED[name])


def test_the_line_of_a_file_is_named(project, outcome):
    source = outcome.cases["file[n:9-way:slots]"]["findings"][0]["source"]
    file, _, line = source.rpartition(":")
    assert "pto.texpands" in (project.root / file).read_text().splitlines()[int(line) - 1]


def test_the_shape_comes_before_the_fault_that_it_causes(outcome):
    cause, effect = outcome.message("past_ub").splitlines()[:2]
    assert "the valid extent is 2000" in cause
    assert "past the end of its 256 KiB" in effect


def test_only_data_makes_the_check_run_the_whole_kernel():
    def plan(rows):
        @pto.jit(target="a5", mode="explicit")
        def kernel(sizes: pto.ptr(pto.i32, "gm"), n: pto.i32):
            valid = [rows(sizes, n), 64]
            tile = pto.alloc_tile(shape=[8, 64], dtype=pto.f32, valid_shape=valid, addr=0)
            pto.tile.expands(1.0, tile)

        found = plan_for(trace(kernel))
        return len(found.checks), bool(found.program), found.uses_memory

    assert plan(lambda sizes, n: pto.min(n, 8)) == (0, False, False)
    assert plan(lambda sizes, n: n) == (1, False, False)
    assert plan(lambda sizes, n: n + 1) == (1, True, False)
    assert plan(lambda sizes, n: pto.load(sizes, 0)) == (1, True, True)


def test_the_check_of_a_stopped_kernel_ends(outcome):
    assert outcome.kinds("stopped_in_a_long_loop") == ["out-of-bounds"]
