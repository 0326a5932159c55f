"""`explain`: the op at fault, the IR, values and reproducers."""

import json
import re

import numpy as np
import pytest
from planted import copy_templates, plant
from projects import REPOSITORY, Project

CASES = """
from ptodsl import pto
from harness import Scratch

F32, BF16 = pto.ptr(pto.f32, "gm"), pto.ptr(pto.bf16, "gm")

def view(pointer, rows):
    return pto.make_tensor_view(pointer, shape=[rows, 16], strides=[16, 1])

@case
def tail(): return adding(9)

@case
def from_file():
    text = add(kernel_kind="vector").mlir_text()
    text = text.replace("func.func", "func.func @unused() {return}\\nfunc.func", 1)
    Path("核 1.pto").write_text(text)
    return adding(9, kernel=PtoFile("核 1.pto", "add"))

@case(params={"row": [3, 11]})
def wrong(row):
    return adding(24, expect=1 + (np.arange(24)[:, None] >= row))

@case
def sound(): return adding(16)

@case
def two_launches(arch):
    @pto.jit(target=arch, backend="emitc", kernel_kind="vector")
    def copy(x: BF16, y: BF16):
        tile = pto.alloc_tile(shape=[4, 16], dtype=pto.bf16, valid_shape=[3, 16])
        pto.tile.load(view(x, 3), tile)  # three rows
        pto.tile.store(tile, view(y, 3))
    x = np.arange(48).reshape(3, 16).astype("bfloat16")
    between, y = Scratch("between", x.shape, x.dtype), Out("it's/y", x.shape, x.dtype)
    last = Launch(copy, between, y, reference=lambda: x + (x == 7), tolerance=Ulps(1))
    return [Launch(copy, x, between), last]

@case
def micro_ops():
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel(y: F32):
        pto.store(pto.f32(2.5), y, 0)  # a scalar store
    return Launch(kernel, Out("y", 1, "float32"), reference=lambda: [2.5])
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("explain") / "project")
    project.cases(CASES)
    return project


@pytest.fixture(scope="module")
def subtracting(tmp_path_factory):
    """A toolchain whose tadds subtracts."""
    folder = tmp_path_factory.mktemp("toolchain")
    [path] = copy_templates(folder).rglob("tadds.py")
    text = path.read_text()
    assert "pto.vadds" in text
    path.write_text(text.replace("pto.vadds", "(lambda a, b, mask: pto.vadds(a, -b, mask))"))
    return f"--toolchain={folder}"


def place(project, file, words):
    lines = (project.root / file).read_text().splitlines()
    return next(f"{file}:{number}" for number, line in enumerate(lines, 1) if words in line)


def test_it_leads_with_the_op_at_fault_and_lists_only_the_entry(project):
    shown = project.command("explain", "from_file")
    assert shown.code == 1
    assert shown.text.startswith(f"At fault: pto.tload, at {place(project, '核 1.pto', 'tload')}")
    assert re.search(r">\s+\d+\s+pto.copy_gm_to_ubuf.*\n(.*\n)?\s+\^ out-of-bounds", shown.text)
    assert "@add" in shown.text
    assert "@unused" not in shown.text


def test_it_shows_the_transfers_of_the_first_wrong_element(project):
    shown = project.command("explain", "wrong", "--param=row=10").text
    assert "Transfers that wrote y[10, 0]" in shown
    assert re.search(r"before .*copy_gm_to_ubuf: x \+ 2048", shown)
    assert re.search(r"wrote .*copy_ubuf_to_gm: UB .* -> y \+ 2048", shown)
    assert "Simulated" in shown


def test_a_template_is_seen_in_the_values_and_reduced_to_its_op(project, subtracting, tmp_path):
    at = place(project, "kernels/rows.py", "tile.adds")
    saved, folder = tmp_path / "values.npz", tmp_path / "reduced"
    options = f"--at={at}", "--visit=2", f"--save={saved}", f"--reduce={folder}"
    shown = project.command("explain", "sound", subtracting, *options)
    assert shown.code == 1, shown.text
    assert shown.text.startswith(f"At fault: pto.tadds, at {at}")
    assert re.search(r"dst: tile of 8x64 f32 .*\n\[\[ *511.0 +512.0 ", shown.text)
    arrays = np.load(saved)
    np.testing.assert_array_equal(arrays["at.dst"], arrays["input.x"][8:] - 1)
    np.testing.assert_array_equal(arrays["golden.y"], arrays["output.y"] + 2)

    assert "pto.tadds alone" in shown.text
    assert "scf.for" not in (folder / "kernel.pto").read_text()
    [again] = project.run(folder, subtracting).cases.values()
    assert (again["blame"], again["tile_op"]) == ("compiler", "pto.tadds")
    assert project.run(folder).code == 0


def test_a_load_into_l1_is_reduced_to_its_op(project, tmp_path):
    plant("nd2nz", tmp_path / "toolchain")
    case = f"{REPOSITORY}/cases/layouts.py::nd2nz_wide_tensor[col:8064]"
    toolchain, folder = f"--toolchain={tmp_path / 'toolchain'}", tmp_path / "reduced"
    shown = project.command("explain", case, toolchain, f"--reduce={folder}")
    assert "pto.tload alone" in shown.text
    assert "the view's pitch is 16,384" in (folder / "README.md").read_text()
    assert sum(path.stat().st_size for path in folder.rglob("*.*")) < 100_000
    assert project.run(folder).code == 0


def test_several_launches_on_a3(project, tmp_path):
    at = place(project, "cases/a.py", "# three rows")
    saved, folder = tmp_path / "values.npz", tmp_path / "reduced"
    options = f"--at={at}", "--visit=2", f"--save={saved}", f"--reduce={folder}"
    shown = project.command("explain", "two_launches", "--arch=a3", *options)
    assert shown.code == 1, shown.text
    assert "visit 2, in launch 2: pto.tload" in shown.text
    assert re.search(r"\[( +\?){16}\]\]\n16 of 64 elements are undefined", shown.text)
    arrays = np.load(saved)
    assert arrays["output.it's/y"].tolist() == np.arange(48.0).reshape(3, 16).tolist()
    assert arrays["undefined.dst"].any(axis=1).tolist() == [False, False, False, True]
    assert "the whole kernel with its inputs" in shown.text
    [again] = project.run(folder, "--arch=a3").cases.values()
    assert "1 of 48 elements of it's/y differ (Ulps(1))" in again["findings"][0]["message"]


def test_a_line_of_micro_ops_and_a_timeline(project, tmp_path):
    at, trace = place(project, "cases/a.py", "# a scalar store"), tmp_path / "trace.json"
    shown = project.command("explain", "micro_ops", f"--at={at}", f"--trace={trace}")
    assert shown.code == 0, shown.text
    assert "pto.store writes y + 0, as float32\n[2.5]" in shown.text
    assert json.loads(trace.read_text())["traceEvents"]


def test_what_cannot_be_done_is_said_and_nothing_is_overwritten(project, tmp_path):
    options = "--at=rows.py:1", f"--reduce={tmp_path / 'new'}"
    shown = project.command("explain", "sound", *options)
    assert shown.code == 125
    assert "no op of rows.py:1 reads or writes a tile" in shown.text
    assert "nothing to reduce" in shown.text
    assert not (tmp_path / "new").exists()
    (mine := tmp_path / "mine").write_text("mine")
    for words in (["wrong"], ["tail", f"--save={mine}"], ["tail", f"--reduce={tmp_path}"]):
        refused = project.command("explain", *words)
        assert refused.code == 2
        assert re.search("name (one case|a new)", refused.text)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
