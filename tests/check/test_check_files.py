"""`pto-harness check` on bare .pto files, through the real command."""

import json
import shlex
import shutil

import numpy as np
import pytest
from bare_files import (
    NUMBERS,
    PART,
    POINTERS,
    WHOLE,
    compute,
    file,
    function,
    line_of,
    loop,
    module,
    step,
    views,
)
from projects import Project

from harness.compiler import source, toolchain

ROWS = ", %rows: index"
EACH_ROW = step("%row, %c0")
TRIMMED = "%left = arith.subi %rows, %row : index\n%n = arith.minsi %left, %c8 : index\n" + (
    EACH_ROW.replace("sizes = [%c8", "sizes = [%n")
    .replace("view<8x", "view<?x")
    .replace("alloc_tile", "alloc_tile valid_row = %n")
    .replace("8x64xf32>", "8x64xf32, valid=?x64>")
)
WHOLE_STORE = "%y_all, offsets = [%row, %c0], sizes = [%c8"
BLOCK = "%id = pto.get_block_idx\n%block = arith.index_cast %id : i64 to index"
RAW = """%ub = arith.constant 0 : i64
%zero = arith.constant 0 : i64
%one = arith.constant 1 : i64
%local = pto.castptr %ub : i64 -> !pto.ptr<f32, ub>
pto.mte_gm_ub %x, %local, %zero, %bytes nburst(%one, %zero, %zero)
  : !pto.ptr<f32>, !pto.ptr<f32, ub>, i64, i64, i64, i64, i64
pto.barrier <PIPE_ALL>
pto.mte_ub_gm %local, %y, %bytes nburst(%one, %zero, %zero)
  : !pto.ptr<f32, ub>, !pto.ptr<f32>, i64, i64, i64, i64"""

# As PyPTO writes a mixed kernel. Each vector core takes its own rows.
PAIR = f"""module attributes {{pto.target_arch = "a2a3"}} {{
func.func @k_aic({POINTERS}) attributes {{pto.kernel_kind = #pto.kernel_kind<cube>}} {{
return
}}
func.func @k_aiv({POINTERS}, %core: i32)
attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
{NUMBERS}
{views()}
%number = arith.index_cast %core : i32 to index
%row = arith.muli %number, %c8 : index
{EACH_ROW}
return
}}
}}"""

FILES = {
    "plain": file(views(), loop(EACH_ROW)),
    "on_a5": file(views("%rows"), loop(EACH_ROW, "%rows"), more=ROWS, arch=""),
    "takes_a_tail": file(views("%rows"), loop(TRIMMED, "%rows"), more=ROWS, arch="a3"),
    "of_a_test": "// RUN: ptoas --pto-arch=a3 %s\n" + file(views(), step(), arch=""),
    "limited": file(views(), loop(EACH_ROW, "%rows"), more=ROWS),
    "blocks": file(views(), BLOCK, "%row = arith.muli %block, %c8 : index", EACH_ROW),
    "raw": file(RAW, more=", %bytes: i64", arch="a5"),
    "takes_views": file(compute(), parameters=f"%from: {PART}, %to: {PART}"),
    "open_views": file(step(), parameters=f"%x_all: {WHOLE}, %y_all: {WHOLE}"),
    "indexed": file(
        views(),
        "%index = pto.load %table[%c64] : !pto.ptr<i32>, index -> i32",
        "%row = arith.index_cast %index : i32 to index",
        EACH_ROW,
        more=", %table: !pto.ptr<i32>",
    ),
    "either": file(
        views(),
        f"scf.if %flag {{\n{step()}\n}} else {{\n{step(op='tneg')}\n}}",
        more=", %flag: i1",
    ),
    "past_the_end": file(views(), loop(EACH_ROW, "%c24")),
    "past_any_end": file(
        views("%rows"), "%end = arith.addi %rows, %c8 : index", loop(EACH_ROW, "%end"), more=ROWS
    ),
    "past_a_row": file(views(), loop(step("%c0, %c0", "%c0, %row"))),
    "past_a_moving_view": file(
        loop(
            "%at = arith.muli %row, %c64 : index\n"
            "%x1 = pto.addptr %x, %at : !pto.ptr<f32, gm>, index -> !pto.ptr<f32, gm>\n"
            f"{views('%c8', '%x1')}\n{EACH_ROW}"
        )
    ),
    "races": file(views(), step(placed=True), "pto.barrier <PIPE_ALL>"),
    "stores_nothing": file(views(), step().rpartition("\n")[0]),
    "loop_never_runs": file(views(), loop(EACH_ROW, "%rows", "%rows"), more=ROWS),
    "takes_a_tile": file("", parameters="%t: !pto.tile_buf<vec, 8x64xf32>"),
    "misspelt": file(views(), step(op="tabz")),
    "empty": "",
    "calls_outside": module(function("func.call @far() : () -> ()"), "func.func private @far()"),
    "paired": PAIR,
    "several": module(
        function(views(), step(), name="good"),
        function(views(), loop(EACH_ROW, "%c24"), name="bad"),
        function(views(), step(), "pto.trap", name="traps"),
    ),
}
# It trims the tile to the rows that are left, but not the view that it stores to.
FILES["trims_only_its_load"] = file(
    views("%rows"),
    loop(TRIMMED.replace("%y_all, offsets = [%row, %c0], sizes = [%n", WHOLE_STORE), "%rows"),
    more=ROWS,
)
FILES["saved_on_windows"] = "\ufeff" + FILES["limited"].replace("\n", "\r\n")


def check(project, *args):
    return project.command("check", f"--report={project.report}", "--device=sim:1", *args)


def with_files(folder, *names):
    project = Project(folder)
    for name in names:
        (project.root / f"{name}.pto").write_bytes(FILES[name].encode())
    return project


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = with_files(tmp_path_factory.mktemp("check") / "a folder", *FILES)
    project.write("secrets.py", "raise SystemExit('a script in the folder was imported')")
    outcome = check(project, ".", "--write-case=../written")
    cases = {c["id"].removesuffix("::k").replace(".pto", ""): c for c in outcome.run["cases"]}
    return project, outcome, cases


def said(case):
    return "\n".join(f"{f['message']} {f.get('hint', '')}" for f in case["findings"])


def test_each_file_gets_its_status(checked):
    _, outcome, cases = checked
    failing = {name: case["status"] for name, case in cases.items() if case["status"] != "clean"}
    assert failing == {
        **dict.fromkeys([name for name in FILES if name.startswith("past_")], "failed"),
        **dict.fromkeys(["races", "several::bad", "trims_only_its_load"], "failed"),
        **dict.fromkeys(["stores_nothing", "loop_never_runs", "empty"], "not-run"),
        "several::traps": "crash",
        **dict.fromkeys(["takes_a_tile", "calls_outside"], "unsupported"),
        "misspelt": "compile-error",
    }, outcome.text
    assert len(cases) == len(FILES) + 2
    assert outcome.code == 1
    assert outcome.run["provenance"]["arch"] == "a3+a5"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("plain", "x: input, float32[16, 64] as its views declare, seeded values"),
        ("plain", "y: output, float32[16, 64] as its views declare\n"),
        ("on_a5", "architecture a5, as the file names none"),
        ("on_a5", "rows=64"),
        ("of_a_test", "architecture a3"),
        ("of_a_test", "only 512 elements written"),
        ("limited", "rows=16"),
        ("saved_on_windows", "rows=16"),
        ("paired", "y: output, float32[16, 64] as its views declare\n"),
        ("blocks", "a grid of 2"),
        ("raw", "y: output, float32[16] as far as the kernel reaches"),
        ("takes_views", "to: output, float32[8, 64]"),
        ("open_views", "x_all_dim0=64"),
        ("indexed", "table: input, int32[65] as far as the kernel reaches, the indexes"),
    ],
)
def test_the_report_says_what_was_assumed(checked, name, words):
    assert words in "\n".join(checked[2][name]["assumed"]) + "\n"


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("past_")])
def test_sizes_do_not_hide_an_access_outside_a_view(checked, name):
    first = checked[2][name]["findings"][0]
    line = line_of(FILES[name], "pto.tstore" if name == "past_a_row" else "pto.tload")
    assert (first["kind"], first["source"]) == ("out-of-bounds", f"{name}.pto:{line}")


def test_only_a_finding_that_may_come_from_an_assumption_says_so(checked):
    cases = checked[2]
    assert "may come from what was assumed: rows=" in said(cases["past_any_end"])
    assert "blame" not in cases["past_any_end"]
    assert "assumed" not in said(cases["past_the_end"]) + said(cases["races"])


def test_what_did_not_run_is_named(checked):
    _, outcome, cases = checked
    assert [name for name, case in cases.items() if case["reason"]] == [
        "either",
        "on_a5",
        "open_views",
    ]
    assert f"{line_of(FILES['either'], 'pto.tneg')}" in cases["either"]["reason"]
    assert "flag=1 (--scalar)" in cases["either"]["reason"]
    assert "clean in part  either.pto::k" in outcome.text
    assert "stores nothing to an output with rows=" in said(cases["loop_never_runs"])


def test_a_tail_is_tried_unasked(checked):
    project, _, cases = checked
    assert "another launch, with a tail: rows=63" in cases["takes_a_tail"]["assumed"]
    reason = cases["on_a5"]["reason"]
    assert "a size with a tail gives out-of-bounds" in reason
    options = reason.rpartition("check it with ")[2].split()
    assert check(project, "on_a5.pto", *options).kinds("k") == ["out-of-bounds"]


def test_a_kernel_that_trims_its_tiles_must_take_a_tail(checked):
    case = checked[2]["trims_only_its_load"]
    assert (case["findings"][0]["kind"], case["findings"][0]["buffer"]) == ("out-of-bounds", "y")
    assert "rows=63" in said(case)


def test_a_file_that_is_not_understood_names_its_line(checked):
    cases = checked[2]
    [finding] = cases["misspelt"]["findings"]
    assert finding["source"] == f"misspelt.pto:{line_of(FILES['misspelt'], 'tabz')}"
    assert "tabz" in finding["message"]
    assert cases["takes_a_tile"]["findings"][0]["source"] == "takes_a_tile.pto:2"
    assert "::ENTRY" in said(cases["takes_a_tile"])


def test_an_entry_among_many_keeps_its_lines_and_can_be_repeated(checked):
    project, _, cases = checked
    bad, text = cases["several::bad"], FILES["several"]
    line = line_of(text, "@bad") + line_of(text[text.index("@bad") :], "pto.tload") - 1
    assert bad["findings"][0]["source"] == f"several.pto:{line}"
    assert check(project, *shlex.split(bad["command"])[2:]).statuses == {"bad": "failed"}


def test_an_entry_is_compiled_without_the_others(tmp_path):
    calling = function(f"func.call @inner(%x, %y) : ({'!pto.ptr<f32>, !pto.ptr<f32>'}) -> ()")
    inner = f"func.func private @inner({POINTERS}) {{\nreturn\n}}"
    others = [function(views(), step(), name=f"other{number}") for number in range(20)]
    path = tmp_path / "many.pto"
    path.write_text(f"module {{{module(*others)}{module(calling, inner)}}}")
    text = source.read(path, "k", None, "a5").text
    assert [source.symbol(op) for op in source.functions(source.parse(text).operation)] == [
        "k",
        "inner",
    ]


def test_written_cases_run_and_find_the_same(checked):
    project, _, cases = checked
    written = Project(project.root.with_name("written"))
    passing = ["plain", "of_a_test", "indexed", "open_views", "blocks"]
    files = [f"cases/{name}_k.py" for name in passing]
    recorded = written.command(
        "goldens", "record", *files, "--arch=a3", "--device=sim:1", "--repeat=2"
    )
    assert recorded.code == 0, recorded.text
    run = written.run(*files, "cases/several_bad.py", "--arch=a3").run
    assert [case["status"] for case in run["cases"]] == ["passed"] * len(passing) + ["failed"]
    assert said(run["cases"][-1]).replace("arg0", "x") == said(cases["several::bad"])


def test_given_values_are_used_and_no_file_is_overwritten(tmp_path):
    project = with_files(tmp_path / "p", "limited", "indexed", "raw")
    np.save(project.root / "table.npy", np.full(65, 8, "int32"))
    mine = [project.write(name, "mine") for name in ("cases/indexed_k.py", "kernels/indexed.pto")]
    options = ["--scalar", "%rows=24", "--input=table=table.npy", "--scalar=bytes=0x100"]
    outcome = check(project, "limited.pto", "indexed.pto", "raw.pto", *options, "--write-case=.")
    limited, indexed, raw = outcome.run["cases"]
    assert (limited["status"], indexed["status"], raw["status"]) == ("failed", "clean", "clean")
    assert "assumed" not in said(limited)
    assert limited["command"] == "pto-harness check limited.pto::k --scalar rows=24"
    assert "float32[64]" in raw["assumed"][-1]
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert "Wrote cases/indexed_k_2.py" in outcome.text
    assert project.run("cases/indexed_k_2.py", "--arch=a3").statuses == {"k": "no-golden"}


def test_a_scalar_follows_from_the_size_of_a_given_input(tmp_path):
    project = Project(tmp_path / "p")
    project.write("tail.pto", file(views("%rows"), loop(EACH_ROW, "%rows"), more=ROWS))
    np.ones((17, 64), "float32").tofile(project.root / "x.bin")
    outcome = check(project, "tail.pto", "--input=x=x.bin")
    assert outcome.kinds("k") == ["out-of-bounds"]
    assert "rows=17" in outcome.message("k")


def test_clean_is_no_pass_in_any_report_or_in_the_gate(tmp_path):
    project = with_files(tmp_path / "p", "plain")
    outcome = check(project, "plain.pto")
    assert (outcome.code, outcome.statuses) == (0, {"k": "clean"})
    texts = [(project.report / name).read_text() for name in ("summary.md", "junit.xml")]
    for text in (outcome.text, *texts):
        assert "clean" in text
        assert "passed" not in text.lower()
    results = project.write("results.json", json.dumps(outcome.run))
    gate = project.command("gate", results, "--allow-sim")
    assert gate.code == 1
    assert "No case passed" in gate.text
    assert "1 clean" in gate.text


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["check", "kernels"], 125, "no .pto file in kernels"),
        (["check", "limited.pto", "--scalar=row=8"], 2, "There are: rows"),
        (["check", "limited.pto::other"], 2, "has no case other"),
        (["check", "limited.pto", "--device=0"], 2, "only on the simulator"),
        (["check", "limited.pto", "--shape=x=8x"], 2, "--shape 'x=8x'"),
        (["check", "limited.pto", "--", "-v"], 2, "are for a script"),
        (["chek", "limited.pto"], 2, "Did you mean 'check'?"),
        (["run", "limited.pto"], 125, "pto-harness check limited.pto"),
        (["run", "conftest.py"], 125, "pto-harness check conftest.py"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, args, code, words):
    outcome = with_files(tmp_path / "p", "limited").command(*args)
    assert outcome.code == code
    assert words in outcome.text


def test_a_template_that_raises_is_not_hidden_by_the_other_backend(tmp_path):
    outcome = with_broken_abs(tmp_path, "pto.no_such_op")
    assert outcome.statuses == {"k": "compile-error"}, outcome.text


def with_broken_abs(folder, instead):
    project = with_files(folder / "p", "on_a5")
    templates = shutil.copytree(toolchain.package_dir("TileOps"), folder / "broken/TileOps")
    for path in (templates / "a5").rglob("*.py"):
        path.write_text(path.read_text().replace("pto.vabs", instead))
    return check(project, "on_a5.pto", f"--toolchain={templates.parent}")


def test_a_fault_of_the_compiler_is_found_with_no_reference(tmp_path):
    outcome = with_broken_abs(tmp_path, "pto.vneg")
    case = outcome.cases["k"]
    assert (outcome.code, outcome.kinds("k")) == (1, ["mismatch"]), outcome.text
    assert (case["blame"], case["tile_op"]) == ("compiler", "pto.tabs")
    assert "assumed" not in said(case)


@pytest.fixture(scope="module")
def with_faulty_templates(tmp_path_factory):
    """They skip the first of an odd number of rows, and have no tneg."""
    project = Project(tmp_path_factory.mktemp("faulty") / "p")
    negating = file(views(), step(op="tneg"), arch="a5")
    project.write("tail.pto", FILES["takes_a_tail"].replace('"a3"', '"a5"'))
    project.write("any_backend.pto", negating)
    project.write("of_vpto.pto", f"// RUN: ptoas --pto-backend=vpto %s\n{negating}")
    templates = project.root.with_name("TileOps")
    shutil.copytree(toolchain.package_dir("TileOps"), templates)
    for name, old, new in (
        ("_elementwise.py", "range(0, valid_rows,", "range(valid_rows % 2, valid_rows,"),
        ("unary/tneg.py", '"f32"', '"i8"'),
    ):
        path = templates / "a5" / name
        path.write_text(path.read_text().replace(old, new))
    outcome = check(project, ".", f"--toolchain={templates.parent}")
    return {case["id"].partition(".")[0]: case for case in outcome.run["cases"]}


def test_a_fault_of_the_compiler_in_a_tail_is_found(with_faulty_templates):
    case = with_faulty_templates["tail"]
    assert (case["status"], case["blame"]) == ("failed", "compiler")
    assert "scalars rows=63 (--scalar)" in case["assumed"]


def test_emitc_stands_in_only_if_nothing_asks_for_vpto(with_faulty_templates):
    assert "With --backend vpto it fails" in with_faulty_templates["any_backend"]["reason"]
    assert with_faulty_templates["of_vpto"]["status"] == "compile-error"
