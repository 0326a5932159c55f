"""report.html in a real browser."""

from datetime import date

from made_results import case, hostile, run, tails
from msgspec.structs import replace
from playwright.sync_api import expect

from harness.gate.policy import Policy
from harness.gate.rules import judge
from harness.reports import html
from harness.reports.verdict import ResultsFile
from harness.results import DeviceEvent, Finding, Simulation


def test_simulated_findings_are_set_apart_from_the_cards(show):
    race = Finding(kind="race", message="<b>MTE2</b> and V")
    failure = replace(
        case("a", "failed"), simulation=Simulation(outcome="failed", findings=(race,))
    )
    simulation = show(html.of_run(run(failure))).locator(".cause .simulation")
    expect(simulation).to_contain_text("These findings are simulated")
    expect(simulation.locator(".finding")).to_have_text("race: <b>MTE2</b> and V")


def test_a_failure_has_its_map_grid_and_command(show):
    page = show(html.of_run(run(*tails(), simulated=True)))
    expect(page.locator("h1")).to_contain_text("Failed")
    expect(page.locator("#evidence")).to_contain_text("Simulated")
    cause = page.locator(".cause")
    expect(cause.locator("rect.wrong")).to_have_count(3)
    expect(cause.locator(".guard.hit")).to_have_text("5 elements written past the end")
    assert cause.locator("path.tiles").get_attribute("d").count("M") == 2
    expect(cause.locator(".command pre")).to_contain_text("tail[rows:3-dtype:float16]")
    expect(cause.locator(".grid button.passed")).to_have_count(7)
    cause.locator(".grid button.bad").last.click()
    expect(cause.locator(".command pre")).to_contain_text("tail[rows:17-dtype:float16]")
    cause.get_by_text("List these 3 cases").click()
    expect(page.locator("#list .row")).to_have_count(3)


def test_search_and_filters_reach_every_case_but_draw_few(show):
    many = [case("many", params={"n": n}, device="npu:1") for n in range(5000)]
    page = show(html.of_run(run(*tails(), *many)))
    rows = page.locator("#list .row")
    expect(rows).to_have_count(50)
    page.fill("#search", "MANY n:4999")
    rows.click()
    expect(page.locator("dialog .detail")).to_contain_text("many[n:4999]")
    assert page.locator("dialog .grid button").count() <= 48
    page.keyboard.press("Escape")
    page.fill("#search", "")
    page.select_option("#device", "npu:0")
    expect(rows).to_have_count(10)
    page.select_option("#tag", "sound")
    expect(rows).to_have_count(7)
    page.locator("#counts button.bad").click()
    expect(rows).to_have_count(3)


def test_the_timeline_shows_events_and_opens_a_hang(show):
    event = DeviceEvent(device="npu:0", kind="quarantine", time=0.9, message="three hangs")
    page = show(html.of_run(run(case("stuck", "hang", kind="timeout"), events=(event,))))
    expect(page.locator(".events")).to_contain_text("three hangs")
    page.locator("canvas").click(position={"x": 300, "y": 10})
    expect(page.locator("dialog")).to_contain_text("cases/a.py::stuck")


def test_users_text_stays_text(show):
    page = show(html.of_run(hostile()))
    expect(page.locator(".cause .hint")).to_contain_text("</script><img src=x onerror=alert(1)>")
    expect(page.locator(".cause .hint")).to_contain_text("尾块")
    assert page.locator("img").count() == 0
    assert not {"\x1b", "\u202e"} & set(page.inner_text("body"))


def test_an_empty_run_is_not_green(show):
    page = show(html.of_run(run(problem="no usable device")))
    expect(page.locator("header.bad h1")).to_contain_text("Nothing judged")
    expect(page.locator("#reasons")).to_contain_text("no usable device")


def test_the_gate_puts_new_failures_before_old_ones(show):
    old = case("old", "failed")
    now, before = ResultsFile("now", run(old, *tails())), ResultsFile("old", run(old, case("gone")))
    verdict = judge([now], [before], Policy(), allow_sim=False, today=date(2030, 1, 1))
    page = show(html.of_verdict(verdict))
    expect(page.locator("h1")).to_contain_text("No-go")
    assert page.locator("h2").all_inner_texts()[:3] == ["Why not", "New failures", "Still failing"]
    page.locator(".cause summary").last.click()
    expect(page.locator(".cause .detail").last).to_contain_text("cases/a.py::old")
    page.select_option("#state", "missing")
    expect(page.locator("#list .row")).to_contain_text("cases/a.py::gone")
