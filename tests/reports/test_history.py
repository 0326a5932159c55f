"""`pto-harness report` on many results."""

import shutil
import subprocess
from datetime import date, timedelta

import pytest
from click.testing import CliRunner
from made_results import HOSTILE, case, hostile, run
from msgspec.structs import replace
from playwright.sync_api import expect

from harness.cli import report
from harness.errors import UsageError
from harness.reports.files import read_run, write_file, write_reports
from harness.reports.text import to_json
from harness.results import Attempt, Cost, Status


@pytest.fixture
def nights(tmp_path):
    """Writes one run for each day. Folder names do not sort by date."""
    count = 0

    def add(*cases, **fields):
        nonlocal count
        made = run(*cases, **{"commit": str(count) * 40, **fields})
        started = f"{date(2030, 1, 1) + timedelta(count)}T02:00:00+00:00"
        made = replace(made, provenance=replace(made.provenance, started=started))
        path = tmp_path / "nightly" / f"run-{9 - count}" / "results.json"
        write_file(path, to_json(made))
        count += 1
        return path

    return add


def history(*paths):
    result = CliRunner().invoke(report.command, list(map(str, paths)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def part(text, title):
    """The lines of the section whose title starts so."""
    lines = text[text.index(f"\n  {title}") + 1 :].splitlines()[1:]
    end = next(place for place, line in enumerate(lines) if not line.startswith("    "))
    return "\n".join(lines[:end])


def test_a_cause_is_red_since_the_run_that_first_showed_it(nights, tmp_path):
    nights(case("a"), case("b", "failed"))
    nights(case("a"), case("b"))
    nights(case("a", "failed"), case("b"))
    nights(case("a", "skipped", unchanged=True), case("b"))  # it judges nothing of `a`
    nights(case("a", "failed"), case("b"))
    text = history(tmp_path / "nightly")
    now, earlier = part(text, "Red now"), part(text, "Red earlier")
    assert (
        "Red since" in now and "run-7/results.json (2030-01-03T02:00:00+00:00, commit 2222" in now
    )
    assert "bisect cases/a.py::a --arch a5 --good 111111111111 --bad 222222222222" in now
    assert "a.py::b" not in now and "Gone in" in earlier and "commit 1111" in earlier
    assert "come and go" not in text and "1 cause red now, after 5 runs" in text


def test_another_cause_in_the_same_case_starts_anew(nights, tmp_path):
    nights(case("a", "failed"))
    nights(case("a", "failed", kind="race"), commit="0" * 40, toolchain="u" * 32)
    text = history(tmp_path / "nightly")
    assert "race" in part(text, "Red now") and "mismatch" in part(text, "Red earlier")
    assert "The toolchain changed" in text and "bisect" not in text


def test_a_new_cause_says_since_when_its_cases_were_red(nights, tmp_path):
    for status, kind in [("passed", ""), ("failed", ""), ("failed", ""), ("failed", "race")]:
        nights(case("a", status, kind=kind))
    now = part(history(tmp_path / "nightly"), "Red now")
    assert "for another cause, since" in now and "commit 1111" in now and "bisect" not in now


def test_bisect_gets_a_case_that_turned_red_between_its_ends(nights, tmp_path):
    for red in ((), (9,), (1, 9)):
        cases = (case("a", "failed" if n in red else "passed", params={"rows": n}) for n in (1, 9))
        nights(*cases, simulated=True)
    assert (
        "'cases/a.py::a[rows:9]' --arch a5 --good 000000000000 --bad 111111111111 --device sim"
        in history(tmp_path / "nightly")
    )


def test_what_no_longer_exists_is_not_red_for_ever(nights, tmp_path):
    def red_now():
        return history(tmp_path / "nightly").splitlines()[-2].partition(",")[0]

    nights(case("a", "failed"), case("b"), case("c", id="cases/c.py::c"))
    nights(case("b"), keyword="b")
    nights(case("b"), interrupted=True)
    nights(case("x", id="another/project.py::x"))
    assert red_now() == "1 cause red now"
    nights(case("file", "failed", kind="bad-case", id="cases/a.py"), case("c", id="cases/c.py::c"))
    assert red_now() == "2 causes red now"
    nights(case("b"), keyword="b")
    assert red_now() == "1 cause red now"
    nights(case("b"))
    assert red_now() == "Nothing red now"
    assert "Its cases no longer exist in" in history(tmp_path / "nightly")


@pytest.mark.parametrize(
    ("cases", "fields", "why"),
    [
        ([case("a"), case("b", "not-run")], {}, "1 case did not run"),
        ([case("a")], {"interrupted": True}, "interrupted"),
        ([], {"problem": "no device", "arch": ""}, "no device"),
    ],
)
def test_an_incomplete_newest_run_is_not_green(nights, tmp_path, cases, fields, why):
    nights(case("a"), case("b"))
    nights(*cases, **fields)
    text = history(tmp_path / "nightly")
    assert "Nothing red" not in text and f"commit 111111111111): {why}" in text
    assert why in (tmp_path / "nightly/report.html").read_text()
    nights(case("a"), case("b"))
    assert "Nothing red now" in history(tmp_path / "nightly")


def test_a_night_in_which_no_card_started_belongs_to_the_cards(nights, tmp_path):
    path = nights(case("a", "compile-error"))
    write_file(path, to_json(replace(read_run(path), devices=())))
    nights(case("a"))
    text = history(tmp_path / "nightly")
    assert "Nothing red now" in text and "simulated" not in text


def test_a_pass_of_the_same_commit_is_no_fix(nights, tmp_path):
    nights(case("a", "failed"))
    nights(case("a"), commit="0" * 40)
    assert "it may come back" in history(tmp_path / "nightly")


def test_a_step_in_cost_is_compared_with_the_run_that_last_had_the_case(nights, tmp_path):
    nights(case("a", cost=Cost(cycles=100)), simulated=True)
    nights(case("b"), simulated=True, keyword="b")
    nights(case("a", cost=Cost(cycles=200)), simulated=True, commit="1" * 40)
    steps = part(history(tmp_path / "nightly"), "Estimated cycles over time")
    assert "commit 0000" in steps and "stayed the same" not in steps


def test_only_a_verdict_of_the_same_kind_ends_a_cause(nights, tmp_path):
    nights(case("a", "failed"), case("b"))
    nights(case("a"), simulated=True)
    nights(case("a"), arch="a3")
    nights(case("a", "clean"), case("b"))
    nights(case("a"), params=("rows=3",))
    nights(case("a", "skipped", program="p"), compile_only=True)
    text = history(tmp_path / "nightly")
    assert "1 cause red now, after 4 runs, with 2 more left out" in text
    assert "have not been judged since" in text and "simulated, not a hardware result" in text


def test_cases_that_come_and_go_name_their_cards(nights, tmp_path):
    attempts = [("npu:3", Status.HANG), ("npu:0", Status.PASSED)]
    retried = tuple(Attempt(device=d, status=s, start=0, seconds=1) for d, s in attempts)
    for device in ("npu:3", "npu:0", "npu:3", "npu:1"):
        status = "failed" if device == "npu:3" else "passed"
        nights(case("a", status, device=device))
    nights(case("b", attempts=retried), case("c", device="npu:3"))
    found = part(history(tmp_path / "nightly"), "Cases that come and go")
    assert "Red in 2 of 4 runs." in found and "Never failed on 2 other cards" in found
    assert "Failed on box/npu:3 (2 of 2)." in found
    assert "a.py::b" in found and "box/npu:3 (1 of 1)" in found and "a.py::c" not in found


def test_cost_follows_each_case_and_not_the_selection(nights, tmp_path):
    def costing(name, cycles, status="passed"):
        return case(name, status, cost=Cost(cycles=cycles))

    nights(costing("a", 100), costing("b", 9000), simulated=True)
    nights(costing("a", 100), costing("b", 1, "failed"), simulated=True)
    nights(costing("a", 400), costing("b", 9000), simulated=True)
    nights(costing("a", 999), costing("b", 999), simulated=True, simulator="other")
    text = history(tmp_path / "nightly")
    steps = part(text, "Estimated cycles over time. An estimate")
    assert "+100.0% since the first run" in steps and "The simulator changed" in steps
    assert "commit 2222" in steps and "Most: cases/a.py::a, +300.0%" in steps
    assert "a.py::b" not in part(text, "Estimated cycles: the cases that moved most")


def test_links_copies_and_broken_files_are_not_runs(nights, tmp_path):
    first, broken = nights(case("a")), nights(case("a"))
    broken.write_text(broken.read_text()[:99])
    folder = tmp_path / "nightly"
    (folder / "last-go").symlink_to(first.parent)
    shutil.copy(first, folder / "a copy.JSON")
    (folder / "other.json").write_text("{}")
    text = history(folder)
    assert "after 1 run, with 1 more left out" in text and "cut short" in text
    with pytest.raises(UsageError, match="cut short"):
        history(first, broken)
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match=r"no results\.json"):
        history(tmp_path / "empty")


def test_the_page_keeps_text_as_text_and_fits_a_phone(show, tmp_path):
    write_reports(hostile(), tmp_path / "nightly" / "<b>night #1")
    history(tmp_path / "nightly")
    page = show((tmp_path / "nightly" / "report.html").read_text())
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".topic h3").first).to_contain_text(HOSTILE[:30])
    assert page.locator("img, .topic b").count() == 0
    link = page.locator(".topic a").first.get_attribute("href")
    assert link.startswith("%3Cb%3Enight%20%231/report.html#case=cases%2Fa.py")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_real_runs_of_two_commits(project, tmp_path):
    def night(name, amount):
        project.cases(f"@case\ndef sound():\n    return adding(kernel=add({amount}))\n")
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        for command in (["init"], ["add", "."], [*who, "commit", "-m", name]):
            subprocess.run(["git", *command], cwd=project.root, check=True, capture_output=True)
        project.run("--live")
        shutil.move(project.report, tmp_path / "nightly" / name)

    (tmp_path / "nightly").mkdir()
    night("1", 1.0)
    night("2", 2.0)
    text = history(tmp_path / "nightly")
    assert "nightly/2/results.json" in part(text, "Red now") and "pto-harness bisect" in text
    assert "Estimated cycles over time" in text
