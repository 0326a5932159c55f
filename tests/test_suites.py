"""Existing suites, in their own formats, through both front ends."""

import numpy as np
import pytest
from made_suites import write_folder, write_module
from projects import Project

from harness.catalog.listing import select
from harness.catalog.suites import host

MODULE = """
from types import SimpleNamespace

def with_arrays(*arrays):
    return lambda: (list(arrays), 1 + arrays[0], [8])

def check_nothing(tensors, expected):
    tensors[1].cpu().numpy()

def check_first(tensors, expected):
    assert (tensors[0].cpu().numpy() == expected - 1).all()

ramp = np.arange(512, dtype="float32").reshape(8, 64)
boxed_rows = lambda: ([ramp, 0 * ramp, np.array(8, "int32")], ramp + 1)
as_bits = lambda: ([ramp.view("uint8"), 0 * ramp], ramp + 1, [8])

CASES = [
    simple_case("right", add()),
    simple_case("boxed_scalar", add(), make_case=boxed_rows),
    simple_case("other_dtype", add(), make_case=as_bits),
    simple_case("wrapped", SimpleNamespace(compile=add().compile)),
    simple_case("wrong", add(), expect=2),
    simple_case("tail", add(), rows=7),
    simple_case("toothless", add(), check=check_nothing),
    simple_case("says_no", add(), check=lambda tensors, expected: False),
    simple_case("workspace", add(), make_case=with_arrays(ramp, 0 * ramp), check=check_first),
    simple_case("clobbers", add(), make_case=with_arrays(ramp, -ramp), check=check_first),
    simple_case("idle", add(), make_case=lambda: ([0 * ramp - 1, 0 * ramp], 0 * ramp, [0])),
    {"name": "incomplete", "kernel": add()},
]
"""
TWICE = "LaunchShift(x, y, 1.0f, stream); LaunchShift(y, y, 1.5f, stream);"
SHORT = ("%whole = arith.constant 512", "%whole = arith.constant 256")
FOLDERS = {
    "sound": [],
    "two_launches": [("LaunchShift(x, y, 2.5f, stream);", TWICE), SHORT],
    "differs": [("2.5f", "3.5f")],
    "only_warns": [("2.5f", "3.5f"), ("COMPARE_STRICT", "SOME_OTHER_SWITCH")],
    "reads_junk": [(", count=64", ""), ("array_equal(got, expected)", "isfinite(got).all()")],
    "reads_unwritten": [(", count=64", ""), SHORT],
    "overruns": [("arith.constant 512", "arith.constant 1024")],
    "deadlocks": [('pto.set_flag["PIPE_V", "PIPE_MTE3", "EVENT_ID0"]', "")],
    "host_objects": [("done:", "if (host[1] != 0) rc = 3;\ndone:")],
    "unreadable": [("int rc = 0;", "int rc = 0;\nstd::vector<float> more(4);")],
    "no_data": [('x.tofile("x.bin")', "raise SystemExit(3)")],
    "bad_flag": [],
    "no_compare": [],
}
EXPECTED = {
    "right": ("passed", set()),
    "boxed_scalar": ("passed", set()),
    "other_dtype": ("passed", set()),
    "wrapped": ("passed", set()),
    "wrong": ("failed", {"mismatch"}),
    "tail": ("failed", {"out-of-bounds"}),
    "toothless": ("failed", {"bad-case"}),
    "says_no": ("failed", {"mismatch"}),
    "workspace": ("passed", set()),
    "clobbers": ("failed", {"input-modified"}),
    "idle": ("failed", {"unwritten-output"}),
    "incomplete": ("failed", {"bad-case"}),
    "own_common": ("passed", set()),
    "sound": ("passed", set()),
    "two_launches": ("passed", set()),
    "differs": ("failed", {"mismatch", "uninitialised-read"}),
    "only_warns": ("failed", {"bad-case"}),
    "reads_junk": ("failed", {"uninitialised-read"}),
    "reads_unwritten": ("failed", {"mismatch", "unwritten-output"}),
    "overruns": ("failed", {"out-of-bounds"}),
    "deadlocks": ("hang", {"deadlock"}),
    "host_objects": ("failed", {"mismatch", "uninitialised-read"}),
    "unreadable": ("unsupported", {"unsupported"}),
    "no_data": ("failed", {"bad-case"}),
    "bad_flag": ("compile-error", {"compile-error"}),
    "no_compare": ("failed", {"bad-case"}),
}
NEVER_RUN = "raise SystemExit('this is no case')\n"


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("suites") / "project")
    test = project.root / "test"
    write_module(test / "tiles", "a5/add/case.py", MODULE)
    write_module(test / "dsl", "three.py", "CASES = [simple_case('own_common', add(3.0))]", step=3)
    for name, replacements in FOLDERS.items():
        write_folder(test / "micro/cases/family" / name, *replacements)
    project.write("test/micro/cases/family/bad_flag/ptoas.flags", "--pto-arch a5 --no-such-flag\n")
    (test / "micro/cases/family/no_compare/compare.py").unlink()
    project.write("test/micro/cases/family/make_data.py", NEVER_RUN)
    project.write("test/tiles/run_all.py", NEVER_RUN)
    project.write("test/tiles/test_all.py", f"# from common import discover_cases\n{NEVER_RUN}")
    project.write("no_torch/torch.py", "raise ImportError('torch is not installed')")
    project.env |= {"PYTHONPATH": str(project.root / "no_torch"), "COMPARE_STRICT": "0"}
    return project


def verdicts(outcome):
    return {name: (status, set(outcome.kinds(name))) for name, status in outcome.statuses.items()}


def test_the_command_judges_each_case_and_leaves_the_suites_alone(suites):
    before = sorted((suites.root / "test").rglob("*"))
    outcome = suites.run("test")
    assert (outcome.code, verdicts(outcome)) == (1, EXPECTED)
    assert sorted((suites.root / "test").rglob("*")) == before
    assert "compare.py exits with 2; y differs" in outcome.message("differs")
    assert "main.cpp returns 3" in outcome.message("host_objects")
    assert "past the end of x (float32[7, 64])" in outcome.message("tail")
    [finding] = outcome.cases["unreadable"]["findings"]
    assert finding["source"] == "micro/cases/family/unreadable/main.cpp:8"
    assert "vector<float>" in finding["message"]


def test_pytest_gives_the_same_verdicts(suites):
    outcome = suites.pytest("test")
    assert (outcome.code, verdicts(outcome)) == (1, EXPECTED)
    assert outcome.cases["right"]["id"] == "tiles/a5/add/case.py::right"


def test_unseeded_inputs_are_the_same_in_each_repeat(suites):
    outcome = suites.run("test/tiles/a5/add/case.py::right", "--repeat=2")
    assert (outcome.code, outcome.statuses) == (0, {"right": "passed"})


def test_there_is_no_golden_to_write(suites):
    outcome = suites.command("goldens", "update", "test/micro")
    assert (outcome.code, f"Goldens: {len(FOLDERS)} skipped" in outcome.text) == (125, True)
    assert not list(suites.root.rglob("goldens"))


@pytest.mark.parametrize(
    ("path", "root", "file"),
    [
        ("tiles", "tiles", "a5/add/case.py"),
        ("tiles/a5/add", "tiles", "a5/add/case.py"),
        ("micro", "micro", "cases/family/sound/kernel.pto"),
        ("micro/cases/family/sound", "micro", "cases/family/sound/kernel.pto"),
    ],
)
def test_an_id_is_the_same_from_any_path_inside_its_suite(suites, path, root, file):
    selection = select([str(suites.root / "test" / path)])
    assert (selection.root, file in selection.files) == (suites.root / "test" / root, True)


def test_a_project_keeps_its_own_files_beside_a_case_folder(project):
    project.cases("from common import x\nCASES = [1, 2]\n")
    write_folder(project.root / "cases/folder")
    assert set(select([str(project.root)]).files) == {"cases/a.py", "cases/folder/kernel.pto"}


def interpret(folder, body, before=""):
    (folder / "launch.cpp").write_text(
        "void Go(int grid, double value) { k<<<grid, nullptr, nullptr>>>(value); }"
    )
    text = f"\ufeff{before}\nint main() {{\n{body}\n}}\n".replace("\n", "\r\n")
    (folder / "main.cpp").write_bytes(text.encode())
    return host.run(folder, {"n.bin": np.int32(6).tobytes()}, [])


STRUCT = """
struct Pair { int a; size_t b[2]; Pair() : a(4) {} void set(int n) { b[1] = n + a; } };
struct Row { const char *name; int size; };
static void twice(Pair *p, int &out) { out = 2 * p->b[1]; }
"""


@pytest.mark.parametrize(
    ("before", "body", "value"),
    [
        ("#define N 3 + 4", "int v = N * 2;", 11),
        ("#define F(a, b) ((a) - (b))", "int n = 9, v = F(F(n, 1),\n 2) /* F(1) */;", 6),
        ("#if defined(A) || 0\n#define V 1\n#else\n#define V 2\n#endif", "int v = V;", 2),
        ('#include "own.h"', "int v = OWN + kOwn;", 12),
        ("", "int v = -7 / 2 * 10 + -7 % 2;", -31),
        ("", "uint8_t v = 0x1FFu; v += 010;", 7),
        ("", "float v = static_cast<float>(1) / 4 + 1e1f;", 10.25),
        ("", 'int v; size_t n = 4; ReadFile("n.bin", n, &v, sizeof(v));', 6),
        ("", "int a[] = {1, 2, 3}, v = sizeof(a); for (auto x : a) v += x;", 18),
        ("", "int v = 0; for (int i = 0;; ++i) { if (!i) continue; if (i > 3) break; v++; }", 3),
        ("", "int v = 0; switch (2) { case 2: v++; case 3: v++; break; default: v--; }", 2),
        (STRUCT, "Pair p; int v; p.set(1); twice(&p, v);", 10),
        (STRUCT, 'Row t[] = {{"a", 1}, {"b", 2}}; int v = 0; for (auto &r : t) v += r.size;', 3),
    ],
)
def test_a_host_program_computes_as_cpp_does(tmp_path, before, body, value):
    (tmp_path / "own.h").write_text("#pragma once\n#define OWN 5\nconstexpr int kOwn = 7;\n")
    assert interpret(tmp_path, f"{body}\nGo(2, v);", before) == host.Call("k", 2, (value,))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("prepare();", "a call of prepare"),
        ("Go(1, unknown);", "`unknown`"),
        ("int a[2]; a[2] = 1;", "an access to 4 bytes at 8"),
        ("auto f = [](int x) { return x; };", "`[](int x)"),
        ("int n = 1, v = (n) + n * 2;", "`(n) + n"),
        ("int x = ;", "`int x = ;`"),
        ('int x; WriteFile("../x.bin", &x, 4);', "outside the working folder"),
        ("char big[1LL << 40];", "the limit is"),
        ("main();", "nest too deeply"),
    ],
)
def test_what_is_not_understood_is_refused_with_its_line(tmp_path, body, reason):
    with pytest.raises(host.UnreadableError) as caught:
        interpret(tmp_path, body)
    assert (reason in str(caught.value), caught.value.place) == (True, "main.cpp:3"), caught.value
