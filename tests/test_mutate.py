"""`mutate`, mostly on a small template whose every fault has a known fate."""

import ast
import json
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from projects import Project

from harness.catalog.listing import select
from harness.execute.task import Workspace
from harness.fleet.pool import Pool
from harness.mutate.baseline import survey
from harness.mutate.faults import FAULTS
from harness.mutate.judging import judge, templates_of
from harness.mutate.mutants import Mutant, all_mutants, sample
from harness.session.collector import listed
from harness.session.options import Options
from harness.session.tasks import task_for

FILE = "TileOps/a5/elementwise/tadds.py"
TEMPLATE = """\
import ptodsl.tilelib as tilelib
from ptodsl import pto

LANES = 64
SPARE_LANES = 8
LIMIT = 4


def fits(dst_shape, **_):
    return dst_shape[0] > LIMIT - 1


def never_called(tile):
    pto.vlds(tile[0, SPARE_LANES:])


@tilelib.tile_template(
    op="pto.tadds", dtypes=[("f32",) * 3], constraints=[fits], id=1 - 1, loop_depth=1
)
def adding(src: pto.Tile, scalar, dst: pto.Tile):
    rows, _ = dst.valid_shape
    mask, _ = pto.make_mask(dst.dtype, LANES)
    for row in range(0, rows, 1):
        note = "größe"; value = pto.vlds(src[row, 0:])
        value = pto.vadds(
            value, scalar, mask
        )
        pto.vsts(value, dst[row, 0:], mask)


def checked(tile):
    if tile.shape[0] < 1:
        raise ValueError(f"{tile.shape[1] + 1} columns")
    return pto.f32
"""
CASES = """
    @case
    def adds_one():
        return adding()

    @case
    def wrong_already():
        return adding(expect=2)
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mutate") / "project")
    project.cases(CASES)
    needed = {"__init__.py", "_common.py", "_cube.py", "_load_store.py", "tload.py", "tstore.py"}
    shutil.copytree(
        templates_of(None),
        project.root / "tools/TileOps",
        ignore=lambda _, names: {name for name in names if name.endswith(".py")} - needed,
    )
    project.write(f"tools/{FILE}", TEMPLATE)
    return project


@pytest.fixture(scope="module")
def verdict_of(small):
    options = Options(toolchain=small.root / "tools", live=True)
    workspace = Workspace(small.root, options.toolchain)
    cases = listed(select([str(small.root)]), "", "", options)
    with Pool(1) as pool:
        baseline = survey(pool, [task_for(case, workspace, options) for case in cases])

        def judged(old, new):
            mutant = edit(old, new)
            return pool.lend(lambda runner: judge(runner, mutant, baseline)).result()

        yield judged


def edit(old, new):
    before = TEMPLATE[: TEMPLATE.index(old)].encode()
    line, column = before.count(b"\n") + 1, len(before.rpartition(b"\n")[2])
    return Mutant(
        file=FILE,
        start=(line, column),
        end=(line + old.count("\n"), len((before + old.encode()).rpartition(b"\n")[2])),
        replacement=new,
        fault="planted",
        function="some" * (column > 0),
        lines=range(line, line + 1),
        original=TEMPLATE,
    )


@pytest.mark.parametrize(
    ("old", "new", "outcome", "kind"),
    [
        ("vadds", "vmuls", "caught", "mismatch"),
        ("LANES = 64", "LANES = 32", "caught", "uninitialised-read"),
        ("vadds", "vadd", "compile-error", "compile-error"),
        ("src[row, 0:]", "src[row % 8, 0:]", "survived", None),
        ("note =", "other =", "ir-unchanged", None),  # the template's IR is the same
        ("valid_shape", "shape", "ir-unchanged", None),  # it differs, but lowers the same
        ("tile[0,", "tile[1,", "not-reached", None),
        ("SPARE_LANES = 8", "SPARE_LANES = 16", "not-reached", None),
    ],
)
def test_each_outcome(verdict_of, old, new, outcome, kind):
    verdict = verdict_of(old, new)
    assert (verdict.outcome, verdict.finding and verdict.finding.kind) == (outcome, kind)
    assert verdict.case == ("cases/a.py::adds_one" if kind else "")


def test_an_endless_loop_is_caught(verdict_of, monkeypatch):
    monkeypatch.setattr("harness.mutate.judging._LEAST_SECONDS", 0.5)
    monkeypatch.setattr("harness.mutate.judging._SLOWDOWN", 0)
    loop = "for turn in range(0, 2**30, 1):\n        row = turn % 8"
    verdict = verdict_of("for row in range(0, rows, 1):", loop)
    assert (verdict.outcome, verdict.finding.kind) == ("caught", "timeout")


def test_only_code_that_emits_gets_faults(tmp_path):
    (tmp_path / "a5").mkdir()
    (tmp_path / "a5/one.py").write_bytes(TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    mutants = all_mutants(tmp_path)
    assert {mutant.function for mutant in mutants} == {"", "never_called", "adding"}
    assert {mutant.start[0] for mutant in mutants if not mutant.function} == {4, 5}
    assert min(mutant.start[0] for mutant in mutants if mutant.function == "adding") == 21
    assert any('"größe"; value = pto.vlds(src[0, 0:])\n' in mutant.text for mutant in mutants)


def test_a_sample_is_seeded_balanced_and_keeps_line_numbers():
    mutants = all_mutants(templates_of(None))
    chosen = sample(mutants, 70, seed=5)
    assert chosen == sample(mutants, 100, seed=5)[:70] != sample(mutants, 70, seed=6)
    assert Counter(mutant.fault for mutant in chosen) == dict.fromkeys(FAULTS, 10)
    for mutant in chosen:
        assert mutant.text.count("\n") == mutant.original.count("\n")
        assert mutant.text != mutant.original
        ast.parse(mutant.text)


def test_the_command_reports_diffs_that_a_plain_run_confirms(small, tmp_path):
    options = ("--live", "--toolchain=tools", "--templates=tadds.py", f"--report={tmp_path}")
    outcome = small.command("mutate", "--count=4", *options)
    assert outcome.code == 0, outcome.text
    assert (small.root / "tools" / FILE).read_text() == TEMPLATE
    record = json.loads((tmp_path / "mutants.json").read_text())
    assert record["left_out"] == {"cases/a.py::wrong_already": "failed"}
    assert record["unreached"] == {FILE: {"never_called": [14]}}
    assert sum(record["counts"].values()) == len(record["mutants"]) == 4
    assert f"Caught: {record['counts']['caught']} of " in outcome.text

    caught = next(each for each in record["mutants"] if each["outcome"] == "caught")
    shutil.copytree(small.root / "tools", tmp_path / "faulty")
    subprocess.run(
        ["git", "apply"], input=caught["diff"].encode(), cwd=tmp_path / "faulty", check=True
    )
    rerun = small.run(caught["case"], "--live", f"--toolchain={tmp_path / 'faulty'}")
    assert rerun.kinds("adds_one")[0] == caught["finding"]["kind"]


def test_ctrl_c_keeps_what_has_been_judged(small, tmp_path):
    process = small.start("mutate", "--live", "--toolchain=tools", f"--report={tmp_path}")
    first = next(line for line in process.stdout if "TileOps/a5/" in line)
    process.send_signal(signal.SIGINT)
    assert small.finish(process).code == 130
    record = json.loads((tmp_path / "mutants.json").read_text())
    assert record["interrupted"]
    assert record["mutants"][0]["outcome"] == first.split()[0]


def test_nothing_to_measure_is_no_success(small):
    no_file = small.command("mutate", "--templates=tnothing.py", "--toolchain=tools")
    assert (no_file.code, "tnothing.py" in no_file.text) == (2, True)
    no_case = small.command("mutate", "-k", "wrong_already", "--live", "--toolchain=tools")
    assert (no_case.code, "no case passes" in no_case.text) == (125, True)
