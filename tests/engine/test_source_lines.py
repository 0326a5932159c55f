"""Each finding and compile error names the one line of its op, and a pass says what it can."""

import re

import pytest
from projects import Project

CASES = """
from ptodsl import pto

F32 = pto.ptr(pto.f32, "gm")
NZ = {"blayout": "ColMajor", "slayout": "RowMajor"}
ONES = np.ones((32, 32), "float32")

def view(pointer):
    whole = pto.make_tensor_view(pointer, shape=[1, 1, 1, 32, 32], strides=[1024] * 3 + [32, 1])
    return pto.partition_view(whole, offsets=[0] * 5, sizes=[1, 1, 1, 32, 32])

def tile(dtype=pto.f32, **options):
    return pto.alloc_tile(shape=[32, 32], dtype=dtype, **options)

def short(): return Out("y", (31, 32), "float32")

@case
def sixth_of_many():
    @pto.jit(target="a5")
    def kernel(x: F32, y: F32):
        a = tile()
        for _ in range(0, 2, 1):
            pto.tile.load(view(x), a)
        pto.tile.load(view(x), a)
        pto.tile.load(view(x), a)
        pto.tile.load(view(x), a)
        pto.tile.load(view(x), a)
        pto.tile.load(view(y), a)  # sixth_of_many
        pto.tile.load(view(x), a)
    return Launch(kernel, ONES, short(), reference=lambda: ONES[1:])

@case
def cube_store():
    @pto.jit(target="a5", mode="explicit", insert_sync=True)
    def kernel(y: F32, z: F32):
        with pto.section("cube"):
            acc = tile(memory_space="acc", addr=0, fractal_size=1024, **NZ)
            pto.tile.store(acc, view(y))  # cube_store
        with pto.section("vector"):
            pto.tile.store(tile(addr=0), view(z))
    z = Out("z", (32, 32), "float32")
    return Launch(kernel, short(), z, reference=lambda: {"y": ONES[1:], "z": ONES})

@case
def too_many_rows():
    @pto.jit(target="a5")
    def kernel(y: F32, n: pto.i32):
        pto.tile.expands(1.0, tile())
        pto.tile.expands(1.0, tile(valid_shape=[n, 32]))  # too_many_rows
    return Launch(kernel, short(), 33, reference=lambda: ONES[1:])

@case
def micro_ops():
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel(y: F32):
        pto.store(pto.f32(0), y, 0)
        pto.store(pto.f32(0), y, 1024)  # micro_ops
    return Launch(kernel, short(), reference=lambda: ONES[1:])

@case
def no_template():
    @pto.jit(target="a5")
    def kernel(y: F32):
        pto.tile.abs(tile(), tile())
        pto.tile.prefetch(view(y), tile())  # no_template
    return Launch(kernel, short(), reference=lambda: ONES[1:])

@case
def unverified():
    @pto.jit(target="a5")
    def kernel(y: F32):
        pto.tile.expands(1.0, tile())
        pto.tile.mov(tile(memory_space="mat"), tile(memory_space="mat"))  # unverified
    return Launch(kernel, short(), reference=lambda: ONES[1:])

@case
def unlowered():
    @pto.jit(target="a5")
    def kernel(y: F32, n: pto.i32):
        a = tile(valid_shape=[n, n])
        for step in range(0, n, 1):
            a.valid_shape = [step, 32]  # unlowered
            pto.tile.expands(1.0, a)
    return Launch(kernel, short(), 2, reference=lambda: ONES[1:])

@case
def other_function():
    return Launch(PtoFile("two.pto", "first"), short(), reference=lambda: ONES[1:])

@case
def prints():
    @pto.jit(target="a5")
    def kernel(x: F32, y: F32, n: pto.i32):
        a = tile(valid_shape=[n - 1, 32])  # so that the check of valid shapes runs too
        pto.print("n is %d\\n", n)
        pto.tile.load(view(x), a)
        pto.tile.store(a, view(y))
    y = Out("y", (32, 32), "float32")
    return Launch(kernel, ONES, y, 33, reference=lambda: ONES + 0.125, tolerance=Close(atol=0.5))
"""
TWO = """module attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  func.func @first(%y: !pto.ptr<f32, gm>) attributes {pto.entry} {
    func.call @second() : () -> ()
    return
  }
  func.func private @second() {
    %t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32>
    pto.tprint ins(%t : !pto.tile_buf<vec, 8x8xf32>) {
      printFormat = #pto<print_format width8_precision2>}
    return
  }
}"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("lines") / "project")
    project.cases(CASES)
    project.write("cases/two.pto", TWO)
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.run("--live")


@pytest.mark.parametrize(
    "name",
    [
        "sixth_of_many",
        "cube_store",
        "micro_ops",
        "too_many_rows",
        "no_template",
        "unverified",
        "unlowered",
    ],
)
def test_the_one_true_line_is_named(project, outcome, name):
    lines = (project.root / "cases/a.py").read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {name}")]
    source = outcome.cases[name]["findings"][0]["source"]
    source = source.removeprefix(f"{project.root}/")
    assert re.fullmatch(rf"cases/a.py:{line}( via TileOps/\S+)?", source), outcome.message(name)


def test_a_compile_error_names_the_function_that_is_rejected(outcome):
    [finding] = outcome.cases["other_function"]["findings"]
    assert finding["message"].startswith("ptoas rejects second: ")
    assert finding["source"] == "cases/two.pto:8"


def test_an_op_that_is_left_unlowered_is_a_compile_error(outcome):
    assert outcome.statuses["unlowered"] == "compile-error"
    assert "leaves pto.set_validshape in kernel unlowered" in outcome.message("unlowered")


def test_a_pass_shows_its_prints_and_the_share_of_its_tolerance(outcome):
    case = outcome.cases["prints"]
    assert (case["status"], case["output"]) == ("passed", "n is 33\n")
    assert "n is 33" in outcome.text
    assert case["tolerance_used"] == 0.25
    assert "tolerance_used" not in outcome.cases["cube_store"]
