"""One project with a case of every sort, judged through both front ends."""

import shlex

import pytest
from projects import Project

CASES = """
import tempfile
from ptodsl import pto
tempfile.mkdtemp()  # as a worker that is killed leaves one

@case(params={"rows": [8, 16]}, tags=["sound"])
def sound(rows):
    return adding(rows)

@case
def wrong():
    return adding(expect=2)

@case
def tail():
    return adding(9)

@case
def unwritten():
    x = np.ones((16, 64), "float32")
    return Launch(add(), x, Out("y", x.shape, "float32"), 8, reference=lambda: x + 1)

@case
def within_tolerance():
    return adding(expect=1.25, tolerance=Close(atol=0.3))

@case
def in_place():
    x = np.ones((8, 64), "float32")
    both = InOut("x", x)
    def reference():
        x[:] += 1
        return x
    return Launch(add(), both, both, 8, reference=reference)

@case(known=("out-of-bounds", "no tail handling"))
def known_tail():
    return adding(9)

@case(params={"amount": [1, 2, 3]}, known=("mismatch", "it adds 2"))
def pinned(amount):
    wrong = np.arange(512).reshape(8, 64) + 2
    return adding(kernel=add(amount), known_output=lambda: wrong)

@case(known=("out-of-bounds", "no tail handling"))
def pinned_but_stopped():
    return adding(9, known_output=lambda: np.zeros((9, 64)))

@case(known=("out-of-bounds", "no tail handling"))
def known_but_passes():
    return adding()

@case(known=("out-of-bounds", "no tail handling"))
def known_but_otherwise():
    return adding(expect=2)

@case
def skipped():
    skip("not today")

@case
def no_reference():
    x = np.ones((8, 64), "float32")
    return Launch(add(), x, Out("y", x.shape, "float32"), 8)

@case
def too_few():
    x = np.ones((8, 64), "float32")
    return Launch(add(), x, Out("y", x.shape, "float32"), reference=lambda: x)

@case
def wrong_dtype():
    x = np.ones((8, 64), "float16")
    return Launch(add(), x, Out("y", x.shape, "float32"), 8, reference=lambda: x)

@case
def wrong_shape():
    x = np.ones((8, 64), "float32")
    return Launch(add(), x, Out("y", x.shape, "float32"), 8, reference=lambda: x[0])

@case
def raises():
    return 1 / 0

@case
def undecodable():
    raise ValueError(os.fsdecode(b"caf\\xe9.bin"))

@case
def twice():
    return adding()

@case
def twice():
    return adding()

@case(params={"row": [8]})
def misspelt(rows):
    return adding(rows)

@case
def does_not_trace():
    return adding(kernel=add(cols="wide"))

@case
def unknown_flag():
    return adding(kernel=add(ptoas_flags=("--no-such-flag",)))

@case
def other_backend():
    return adding(kernel=add(backend="emitc"))

@case
def other_architecture():
    return adding(kernel=add(target="a3", backend="emitc"))

@case
def from_file():
    Path("add.pto").write_text(add().mlir_text(), "utf-8-sig", newline="\\r\\n")
    return adding(kernel=PtoFile("add.pto", entry="add"))

@case
def missing_file():
    return adding(kernel=PtoFile("absent.pto"))

@case
def missing_entry():
    Path("entry.pto").write_text(add().mlir_text())
    return adding(kernel=PtoFile("entry.pto", entry="sub"))

@case(params={"dtype": [pto.f32]})
def two_modules(dtype):
    @pto.jit(target="a5", entry=False, kernel_kind="vector")
    def callee(x: pto.ptr(dtype, "gm"), y: pto.ptr(dtype, "gm")):
        tile = pto.alloc_tile(shape=[8, 64], dtype=dtype)
        pto.tile.load(pto.make_tensor_view(x, shape=[8, 64], strides=[64, 1]), tile)
        pto.tile.adds(tile, 1.0, tile)
        pto.tile.store(tile, pto.make_tensor_view(y, shape=[8, 64], strides=[64, 1]))

    @pto.jit(target="a5", kernel_kind="vector")
    def caller(x: pto.ptr(dtype, "gm"), y: pto.ptr(dtype, "gm"), rows: pto.i32):
        callee(x, y)

    return adding(kernel=caller)

@case
def without_sync():
    return adding(16, kernel=add(insert_sync=False))
"""

STATUSES = {
    "sound[rows:8]": "passed",
    "sound[rows:16]": "passed",
    "wrong": "failed",
    "tail": "failed",
    "unwritten": "failed",
    "within_tolerance": "passed",
    "in_place": "passed",
    "known_tail": "known",
    "pinned[amount:1]": "failed",
    "pinned[amount:2]": "known",
    "pinned[amount:3]": "failed",
    "pinned_but_stopped": "failed",
    "known_but_passes": "failed",
    "known_but_otherwise": "failed",
    "skipped": "skipped",
    "no_reference": "no-golden",
    "too_few": "failed",
    "wrong_dtype": "failed",
    "wrong_shape": "failed",
    "raises": "failed",
    "undecodable": "failed",
    "in_dist": "passed",
    "dotted": "passed",
    "underscored": "passed",
    "twice": "failed",
    "misspelt": "failed",
    "does_not_trace": "compile-error",
    "unknown_flag": "compile-error",
    "other_backend": "passed",
    "other_architecture": "unsupported",
    "from_file": "passed",
    "missing_file": "failed",
    "missing_entry": "compile-error",
    "two_modules[dtype:f32]": "passed",
    "without_sync": "failed",
    "cases/broken.py": "failed",
    "cases/exits.py": "failed",
}


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("varied") / "a project")
    project.cases(CASES)
    project.write("cases/broken.py", "x = 1\ndef (:\n")
    project.write("cases/exits.py", "import os\nos._exit(0)\n")
    project.write("cases/_helper.py", "raise SystemExit('not a case file')\n")
    for name, file in {"in_dist": "dist/b", "dotted": "c.d", "underscored": "c_d"}.items():
        project.cases(f"@case\ndef {name}(): return adding()", file)
    # Neither may stand in: the project's own TileOps, nor an installed package named `kernels`.
    project.write("TileOps/__init__.py", "raise ImportError('not the toolchain')")
    installed = project.write("../installed/kernels/__init__.py", "").parents[1]
    (scratch := project.root.with_name("scratch")).mkdir()
    project.env |= {"PYTHONPATH": str(installed), "TMPDIR": str(scratch)}
    return project


@pytest.fixture(scope="module")
def outcome(varied):
    return varied.run("--live")


def test_each_case_gets_its_status(outcome):
    assert outcome.statuses == STATUSES
    assert outcome.code == 1
    assert outcome.run["simulated"] is True
    assert "Simulated" in outcome.text


def test_pytest_with_xdist_and_ray_gives_the_same_verdicts(varied, outcome):
    result = varied.pytest("--live", "-n", "auto", "--junitxml=junit.xml", device="sim:2")
    assert result.statuses == STATUSES
    assert result.code == 1
    assert "2 workers" in result.text
    assert "24 failed, 10 passed, 1 skipped, 2 xfailed" in result.text
    assert "Simulated" in result.text
    assert 'name="device" value="sim:' in (varied.root / "junit.xml").read_text()
    assert {name: result.kinds(name) for name in STATUSES} == {
        name: outcome.kinds(name) for name in STATUSES
    }
    assert not varied.processes()
    left = [path.name for path in varied.root.with_name("scratch").iterdir()]
    assert all(name.startswith("pytest-of-") for name in left)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("wrong", "mismatch", "512 of 512 elements of y differ"),
        ("wrong", "mismatch", "y[0, 0]: expected 2.0, got 1.0"),
        ("tail", "out-of-bounds", "x (float32[9, 64])"),
        ("unwritten", "unwritten-output", "within [8:16, 0:64]"),
        ("pinned[amount:1]", "not-as-known", "but it passed"),
        ("pinned[amount:3]", "not-as-known", "the known bug has changed"),
        ("known_but_passes", "not-as-known", "but it passed"),
        ("known_but_otherwise", "not-as-known", "with mismatch"),
        ("too_few", "bad-case", "takes 3 arguments, but got 2"),
        ("wrong_dtype", "bad-case", "x: pointer to f32, but got float16[8, 64]"),
        ("wrong_shape", "bad-case", "shape (64,) for 'y', but that output has shape (8, 64)"),
        ("raises", "bad-case", "ZeroDivisionError"),
        ("twice", "bad-case", "two cases have the id cases/a.py::twice"),
        ("misspelt", "bad-case", "params do not fit"),
        ("unknown_flag", "compile-error", "--no-such-flag"),
        ("missing_file", "bad-case", "absent.pto"),
        ("missing_entry", "compile-error", "no function 'sub'; the module defines: add"),
        ("without_sync", "race", ""),
        ("cases/broken.py", "bad-case", "SyntaxError"),
        ("cases/exits.py", "bad-case", "exited with code 0"),
    ],
)
def test_a_failure_explains_itself(outcome, name, kind, words):
    assert kind in outcome.kinds(name)
    assert words in outcome.message(name)


def test_a_slip_in_a_case_names_its_line(varied, outcome):
    lines = (varied.root / "cases/a.py").read_text().splitlines()
    place = f"cases/a.py:{lines.index('    return 1 / 0') + 1}"
    assert outcome.cases["raises"]["findings"][0]["source"] == place
    assert outcome.cases["cases/broken.py"]["findings"][0]["source"] == "cases/broken.py:2"


def test_the_printed_command_repeats_the_failure(varied, outcome):
    _, *words = shlex.split(outcome.cases["wrong"]["command"])
    again = varied.command(*words, f"--report={varied.report}")
    assert again.statuses == {"wrong": "failed"}
    assert again.message("wrong") == outcome.message("wrong")


def test_a_run_writes_no_golden(varied, outcome):
    assert not (varied.root / "goldens").exists()


def test_a_closed_pipe_costs_neither_the_run_nor_its_report(varied, outcome):
    process = varied.start_run("--live", "-k", "wrong or sound")
    assert "Running" in process.stdout.readline()
    process.stdout.close()
    assert process.wait(timeout=400) == 1
    assert '"status":"passed"' in (varied.report / "results.json").read_text()
