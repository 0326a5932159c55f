"""What `compare` says of made-up runs, and above all when it must not say that all is well."""

import json
import lzma

import pytest
from click.testing import CliRunner
from made_results import HOSTILE, case, hostile, run
from msgspec.structs import replace
from projects import REPOSITORY

from harness.cli.compare import command
from harness.reports import folder
from harness.reports.files import write_reports
from harness.results import Cost


def sim(*cases, **fields):
    return run(*cases, **{"simulated": True, "simulator": "s1", **fields})


def costing(name, cycles=100, status="passed", ops=None, **fields):
    cost = Cost(cycles=cycles, ops={"pto.vadd": 1, **(ops or {})})
    usual = {"program": "p1", "level": "micro", "golden": "g", "outputs": "o", "fingerprint": name}
    return case(name, status, cost=cost, **usual | fields)


A, B = costing("a"), costing("b")
BOTH = sim(A, B)


@pytest.fixture
def compare(tmp_path):
    def compare(old, new, *options, programs=None):
        for name, made in {"old": old, "new": new}.items():
            write_reports(made, tmp_path / name)
        if programs:
            (tmp_path / "new" / folder.PROGRAMS.name).write_bytes(programs)
        words = [tmp_path / "old", tmp_path / "new", "--report", tmp_path / "out", *options]
        done = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
        return done.exit_code, done.output

    return compare


def packed(old, new, language="mlir"):
    texts = {"p1": old, "p2": new}
    programs = {name: [{"language": language, "text": text}] for name, text in texts.items()}
    return lzma.compress(json.dumps(programs).encode())


def unchanged(fingerprint):
    return case("b", "skipped", unchanged=True, program="p1", fingerprint=fingerprint)


@pytest.mark.parametrize(
    ("new", "code", "said"),
    [
        (BOTH, 0, "Nothing changed: 2 cases compared, 0 programs changed"),
        (sim(A, costing("b", 105, program="p2")), 0, "No regression: 2 cases compared, 1 program"),
        (sim(A, costing("b", 106)), 1, "estimated cycles 100 → 106 (+6%)"),
        (sim(A, costing("b", 50)), 0, "1 cheaper"),
        (sim(A, costing("b", outputs="other")), 0, "1 with moved outputs"),
        (sim(A, costing("b", outputs="other", golden="g2")), 125, "its check changed too"),
        (sim(A, costing("b", tags=("nondeterministic",))), 0, "but checks changed"),
        (sim(A, case("b", program="p2")), 125, "b — no cost in the new run"),
        (sim(A, B, costing("c")), 0, "New cases: 1"),
        (sim(A, B, case("c", "failed")), 1, "not in the old run"),
        (sim(A, case("b", "hang")), 1, "passed → hang"),
        (sim(A, case("b", "flaky")), 1, "passed → flaky"),
        (sim(A, costing("b", status="known", reason="tracked")), 1, "passed → known: tracked"),
        (sim(A), 125, "cases/a.py::b — in the old run only"),
        (sim(A, keyword="a"), 125, "-k a"),
        (sim(A, case("b", "skipped", reason="later")), 125, "now skipped: later"),
        (sim(A, costing("b", status="clean")), 125, "only checked now"),
        (sim(A, unchanged("b")), 0, "Nothing changed: 2 cases"),
        (sim(A, unchanged("of another run")), 125, "left out by --changed"),
        (sim(costing("c"), params=("rows=3",)), 125, "No case ran in both runs"),
        (sim(A, case("b", "failed"), arch="a3"), 125, "different architectures"),
        (sim(A, costing("b", level="tile")), 125, "the micro level → the tile level"),
        (run(case("a"), case("b")), 125, "the micro level → hardware"),
        (sim(A, B, interrupted=True), 125, "new: interrupted"),
        (sim(A, B, problem="a file changed"), 125, "a file changed"),
        (sim(case("a", "skipped", program="p1"), compile_only=True), 125, "compiled only"),
        (sim(), 125, "Nothing compared"),
        # Another harness: its estimates count only if the unchanged programs bear them out.
        (sim(A, costing("b", 200, program="p2"), simulator="s2"), 1, "1 costlier"),
        (sim(costing("a", 9), costing("b", 9), simulator="s2"), 0, "only counts compare"),
        (sim(costing("a", 9), costing("b", program="p2"), simulator="s2"), 125, "one version"),
    ],
)
def test_the_verdict_on_a_new_run(compare, new, code, said):
    found, text = compare(BOTH, new)
    assert (found, said in text) == (code, True), text
    assert ("Nothing changed" in text) == said.startswith("Nothing changed"), text


@pytest.mark.parametrize(
    ("old", "code", "said"),
    [
        (sim(A, costing("b", 1, "failed")), 0, "1 fixed"),
        (sim(A, keyword="a"), 125, "cases/a.py::b — not selected"),
        (sim(A, case("b", "not-run"), interrupted=True), 125, "did not run in the old run: 1"),
        (sim(A, unchanged("x")), 125, "did not run in the old run: 1"),
        (sim(*(case(name, program="p1") for name in "ab")), 0, "cost could not be compared"),
        (sim(*(case(name, program="p0") for name in "ab")), 125, "a — no cost in the old run"),
        (sim(replace(case("a", "failed"), id="cases/a.py")), 125, "a — its file did not load"),
    ],
)
def test_the_verdict_on_an_old_run(compare, old, code, said):
    found, text = compare(old, BOTH)
    assert (found, said in text) == (code, True), text


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ({"status": "failed"}, {"status": "failed"}, 0, "Still failing: 1"),
        ({"status": "compile-error"}, {"status": "failed"}, 125, "fails in another way"),
        ({"status": "failed"}, {"status": "failed", "outputs": "o2"}, 125, "failed in both runs"),
        ({"status": "no-golden"}, {"status": "no-golden", "program": "p2"}, 125, "in both runs"),
        ({"status": "known"}, {"status": "known", "outputs": "o2"}, 125, "unnoticed"),
    ],
)
def test_an_old_failure_does_not_hide_a_change(compare, old, new, code, said):
    found, text = compare(sim(A, costing("b", **old)), sim(A, costing("b", **new)))
    assert (found, said in text) == (code, True), text


def test_results_of_the_first_release_compare_without_cost():
    path = str(REPOSITORY / "tests/reports/results-format-1.json")
    done = CliRunner().invoke(command, [path, path])
    assert done.exit_code == 0 and "Cost could not be compared" in done.output


def test_the_limit_can_be_set(compare):
    new = sim(A, costing("b", 150))
    limits = ("49.9", "50", "50%", "nan", "-1", "half")
    assert [compare(BOTH, new, f"--percent={each}")[0] for each in limits] == [1, 0, 0, 2, 2, 2]


def test_cases_are_grouped_by_the_change_that_they_share(compare, tmp_path):
    changes = {
        "a": {"pto.barrier": 2, "arith.addi": 5},
        "b": {"pto.barrier": 1, "pto.set_flag": 1},
        "c": {"pto.vadd": 0},
    }
    new = sim(*(costing(name, 200, ops=ops, program="p2") for name, ops in changes.items()))
    compare(sim(*map(costing, changes)), new)
    [section] = json.loads((tmp_path / "out/compare.json").read_text())["sections"]
    groups = {group["title"]: len(group["cases"]) for group in section["groups"]}
    assert groups == {"more pto.barrier": 2, "fewer pto.vadd": 1}


def adding(amount):
    body = f"%c = arith.constant {amount} : i32\n%y = arith.addi %x, %c : i32"
    return f"func.func @f(%x: i32) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    ("programs", "said"),
    [
        (None, "old comes without programs.json.xz"),
        (packed(adding(1), adding(2)), "changed arith.addi — 1 case"),
        (packed("of.another ptoas 1", "of.another ptoas 2"), "+of.another ptoas 2"),
        (packed(adding(1), adding(1)), "The IR that was simulated is the same"),
        (packed(adding(1), adding(2))[:-20], "cannot read"),
    ],
    ids=["none", "operand", "unreadable", "same", "cut short"],
)
def test_a_diff_or_the_reason_for_none(compare, programs, said):
    code, text = compare(sim(A), sim(replace(A, program="p2")), programs=programs)
    assert (code, said in text) == (0, True), text


def test_no_verdict_outlives_its_page(compare, tmp_path):
    compare(BOTH, BOTH)
    assert all(file.is_ours(tmp_path / "out" / file.name) for file in folder.OF_COMPARE)
    assert compare(BOTH, BOTH, "--percent=x")[0] == 2
    assert not list((tmp_path / "out").iterdir())


def test_users_text_stays_text_and_the_page_fits_a_phone(compare, show, tmp_path):
    failed = hostile().cases[0]
    old = sim(replace(A, id=failed.id), costing(f"{HOSTILE}2"), costing(f"{HOSTILE}3"))
    costlier = costing(f"{HOSTILE}2", 200, ops={HOSTILE: 1}, program="p2")
    programs = packed("a", f"{HOSTILE} {'wide' * 99}", "c++")
    code, text = compare(old, sim(failed, costlier, compiler=HOSTILE), programs=programs)
    assert code == 1
    assert "\x1b" not in text + (tmp_path / "out/summary.md").read_text()
    page = show((tmp_path / "out/report.html").read_text())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("img, script").count() == 0
    assert "+</script><img src=x" in page.locator(".diff").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
