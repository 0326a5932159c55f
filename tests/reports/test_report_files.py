import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from click.testing import CliRunner
from made_results import case, hostile, run, tails
from markdown_it import MarkdownIt

from harness.cli.report import command
from harness.errors import UsageError
from harness.reports import junit, markdown
from harness.reports.files import read_run, write_reports
from harness.reports.schema import schema
from harness.results import Status

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/results.schema.json").read_bytes())
FORMAT_1 = Path(__file__).with_name("results-format-1.json")  # never to be written again


@pytest.mark.parametrize("made", [run(), run(*tails()), hostile()])
def test_results_read_back_and_fit_the_schema(tmp_path, made):
    write_reports(made, tmp_path)
    assert read_run(tmp_path) == made
    jsonschema.validate(json.loads((tmp_path / "results.json").read_bytes()), SCHEMA)


def test_the_published_schema_is_current():
    current = json.loads(json.dumps(schema()))
    assert current == SCHEMA, "run: python -m harness.reports.schema > docs/results.schema.json"


def test_format_1_still_opens(tmp_path):
    done = CliRunner().invoke(command, [str(FORMAT_1), "--report", str(tmp_path)])
    assert done.exit_code == 0
    assert "Failed: " in done.output
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "junit.xml", "summary.md"}
    jsonschema.validate(json.loads(FORMAT_1.read_bytes()), SCHEMA)


@pytest.mark.parametrize(("name", "folder"), [("results.json", "."), ("old.json", "old-report")])
def test_report_leaves_a_later_releases_file_as_it_is(tmp_path, name, folder):
    later = json.dumps({**json.loads(FORMAT_1.read_bytes()), "added": 1}, indent=1)
    data = later.replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / name).write_bytes(data)
    assert CliRunner().invoke(command, [str(tmp_path / name)]).exit_code == 0
    assert (tmp_path / folder / "report.html").exists()
    assert (tmp_path / name).read_bytes() == data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FORMAT_1.read_bytes()[:500], "cut short"),
        (b"", "cut short"),
        (b"<testsuites/>", "not JSON"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"a":' * 100_000, "not JSON"),
        (b"[1]", "not a results file"),
        (b'{"format": 1, "cases": []}', "not a results file.*missing"),
        (b'{"format": 2, "cases": 7}', "format 2.*upgrade"),
    ],
    ids=range(8),
)
def test_other_files_are_refused_by_name(tmp_path, data, message):
    (tmp_path / "odd.json").write_bytes(data)
    with pytest.raises(UsageError, match=f"odd.json.*{message}"):
        read_run(tmp_path / "odd.json")


def test_wrong_places_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read .*results\.json"):
        read_run(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=r"cannot write .*file"):
        write_reports(run(), tmp_path / "file")


def test_an_undecodable_file_name_loses_no_results(tmp_path):
    write_reports(run(case("caf\udce9", "failed")), tmp_path)
    assert read_run(tmp_path).cases[0].id == "cases/a.py::caf?"


def test_junit_counts_every_status():
    made = run(*(case(status, status) for status in Status), simulated=True)
    suite = ElementTree.fromstring(junit.of_run(made)).find("testsuite")
    counts = [suite.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["13", "2", "7", "3"]
    assert "simulated" in suite.get("name")
    assert [each.get("name") for each in suite.iter("testcase") if not len(each)] == ["passed"]


@pytest.mark.parametrize("made", [run(), run(case("a", "skipped")), run(case("a"), problem="x")])
def test_junit_is_never_green_when_the_run_is_not(made):
    assert ElementTree.fromstring(junit.of_run(made)).find("testsuite").get("errors") == "1"


def test_junit_keeps_users_text():
    failure = ElementTree.fromstring(junit.of_run(hostile())).find(".//failure")
    assert "</script><img" in failure.get("message")
    assert "尾块" in failure.text
    assert r"\x1b[2J\x00" in failure.text


def test_markdown_holds_users_markup_only_in_code():
    blocks = MarkdownIt().parse(markdown.of_run(hostile()))
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not {"html_inline", "html_block", "em_open", "link_open"} & {t.type for t in tokens}
    assert not any("@" in token.content for token in tokens if token.type == "text")
    assert "尾块" in next(token.content for token in tokens if token.type == "fence")


def test_markdown_gives_github_no_address_to_link():
    assert markdown.prose("see (www.example.invalid) now") == "see `(www.example.invalid)` now"


def test_markdown_fits_a_comment():
    cases = (case("f" * 900 + str(n), "failed", command="c" * 2000) for n in range(2000))
    assert len(markdown.of_run(run(*cases))) < 20_000


def test_reports_load_no_heavy_library():
    script = "import sys, harness.reports.files, harness.reports.progress; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "jinja2"} & set(loaded)


@pytest.mark.parametrize("compile_only", [False, True])
def test_no_report_says_passed_when_nothing_did(tmp_path, compile_only):
    made = run(case("k", "known"), case("s", "skipped"), compile_only=compile_only)
    write_reports(made, tmp_path)
    shown = CliRunner().invoke(command, [str(tmp_path)]).output
    assert made.exit_code == 0
    for text in (shown, *((tmp_path / n).read_text() for n in ("summary.md", "report.html"))):
        assert "Only known failures" in text
        assert "Passed" not in text and "✅" not in text


def test_every_report_says_what_narrowed_the_run(tmp_path):
    write_reports(run(case("a"), narrowed=("--deselect cases/b.py",)), tmp_path)
    shown = CliRunner().invoke(command, [str(tmp_path)]).output
    for text in (shown, *(path.read_text() for path in tmp_path.iterdir())):
        assert "--deselect cases/b.py" in text
