"""What a command may do to the folder of --report."""

import pytest
from click.testing import CliRunner
from made_results import case, hostile, run

from harness.cli import main
from harness.reports import folder
from harness.reports.files import write_reports

ALL = {"results.json", "gate.json", "report.html", "junit.xml", "summary.md"}


def cli(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def names(place):
    return {path.name for path in place.iterdir()}


def fill_with_go(place):
    write_reports(run(case("ok")), place)
    assert cli("gate", place, "--report", place).exit_code == 0
    assert names(place) == ALL


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `main` would take this process's


@pytest.mark.parametrize(
    ("words", "left"),
    [
        ("gate", {"results.json"}),
        ("gate out --no-such-option", {"results.json"}),
        ("gate out --policy absent.toml", {"results.json"}),
        ("gate absent --baseline=out/results.json", {"results.json"}),
        ("gate out/gate.json", {"results.json", "gate.json"}),
        ("report absent", {"results.json"}),
        ("run --no-such-option", set()),
        ("run --device sim:two", set()),
        ("run absent", set()),
        ("run", set()),
    ],
)
def test_a_command_that_fails_leaves_no_earlier_verdict(tmp_path, words, left):
    fill_with_go(tmp_path / "out")
    assert cli(*words.split(), "--report", "out").exit_code in (2, 125)
    assert names(tmp_path / "out") == left


@pytest.mark.parametrize("words", ["run --help --report out", "report out"])
def test_looking_removes_nothing(tmp_path, words):
    fill_with_go(tmp_path / "out")
    assert cli(*words.split()).exit_code == 0
    assert names(tmp_path / "out") == ALL


@pytest.mark.parametrize(
    ("words", "name"),
    [
        *(("run --report .", file.name) for file in folder.OF_RUN),
        *(("gate in --report .", file.name) for file in folder.OF_GATE),
        ("report in --report .", "summary.md"),
        ("mutate --report .", "mutants.json"),
    ],
)
def test_a_users_own_file_is_never_lost(tmp_path, words, name):
    write_reports(run(case("ok")), tmp_path / "in")
    fill_with_go(tmp_path / "out")
    mine = '## ✅ Notes on pto-harness\n{"format": 1}'
    (tmp_path / name).write_text(mine)
    done = cli(*words.split())
    assert done.exit_code == 2
    assert f"{name} is not a report of pto-harness" in done.output
    assert (tmp_path / name).read_text() == mine


def test_a_summary_that_someone_added_to_is_theirs(tmp_path):
    write_reports(run(case("ok")), tmp_path)
    with (tmp_path / "summary.md").open("a") as summary:
        summary.write("\nSigned off by Li.\n")
    assert cli("report", ".").exit_code == 2
    assert "Signed off" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize("made", [hostile(), run(), run(case("k", "known"))])
def test_every_report_is_known_again(tmp_path, made):
    write_reports(made, tmp_path)
    assert all(file.is_ours(tmp_path / file.name) for file in (folder.RESULTS, *folder.VIEWS))
    cli("gate", ".", "--report", ".")
    assert all(file.is_ours(tmp_path / file.name) for file in folder.OF_GATE)


@pytest.mark.parametrize("blank", ["", " "])
@pytest.mark.parametrize(
    "words",
    [
        *(f"{command} --report" for command in ("run", "mutate", "gate .", "report .")),
        "bisect --good HEAD --report",
        *(f"{command} --toolchain" for command in ("run", "doctor", "explain x")),
        *("run", "list", "mutate", "explain", "goldens update", "gate", "report"),
        *("gate . --baseline", "gate . --policy"),
    ],
)
def test_a_blank_name_is_not_the_current_folder(tmp_path, words, blank):
    fill_with_go(tmp_path)
    done = cli(*words.split(), blank)
    assert (done.exit_code, "the name is empty" in done.output) == (2, True)
    assert names(tmp_path) == ALL


def test_pytest_leaves_no_earlier_verdict_when_it_refuses_its_arguments(project):
    for word, code in (("--no-such-option", 4), ("--repeat=0", 2), ("", 2)):
        fill_with_go(project.report)
        assert project.pytest(word).code == code
        assert names(project.report) == set()


def test_pytest_keeps_a_users_own_file(project):
    project.write(project.report / "summary.md.1.bak", "older")
    project.write(project.report / "summary.md", "mine")
    outcome = project.pytest()
    kept = [path.read_text() for path in sorted(project.report.glob("summary.md.*"))]
    assert kept == ["older", "mine"]
    assert "summary.md is not a report" in outcome.text
