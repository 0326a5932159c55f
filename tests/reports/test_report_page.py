"""report.html in a real browser, with results that are made up to be large or odd."""

from datetime import date
from urllib.parse import quote

from made_results import HOSTILE, case, hostile, run, tails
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
    cells = page.locator("dialog td button")
    assert cells.count() < 2100
    expect(page.locator("dialog [aria-current]")).to_be_in_viewport()
    page.get_by_text("Show all 5,000 cases").click()
    expect(cells).to_have_count(5000)
    assert page.locator("dialog .tables").evaluate("box => box.scrollWidth == box.clientWidth")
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


def test_an_id_in_an_address_is_encoded_or_typed_as_it_is(show):
    values = ["a+b", "a b", "x&cause=1", "50% 尾#块", "%41", "A", "%42 b", "bad\udcffname"]
    cases = [case("odd", params={"v": value}, reason=f"<{n}>") for n, value in enumerate(values)]
    page = show(html.of_run(run(*cases)), "#case=cases/a.py::gone")
    expect(page.locator("dialog")).to_contain_text("This report has no case cases/a.py::gone")
    start = page.url.partition("#")[0]
    for each in cases[:-1]:
        # Typed as it is, "%41" cannot be told from an encoded "A".
        for written in {quote(each.id, safe=""), each.id} - {cases[4].id}:
            page.goto(f"{start}#")
            expect(page.locator("dialog")).to_be_hidden()
            page.goto(f"{start}#case={written}")
            expect(page.locator("dialog .detail")).to_contain_text(each.reason)
    page.locator("dialog td button[title*=name]").click()
    page.reload()
    expect(page.locator("dialog .detail")).to_contain_text("<7>")


def test_a_few_keys_reach_any_of_many_causes(show):
    page = show(html.of_run(run(*(case(f"f{n:03}", "failed") for n in range(1, 211)))))
    for number in (57, 205):  # the second has no card in the HTML
        page.keyboard.type(f"c{number}\n")
        card = page.locator(f".cause[data-cause='{number}']")
        expect(card.locator("summary")).to_be_focused()
        expect(card.locator(".detail")).to_contain_text(f"::f{number:03}")
        expect(card).to_be_in_viewport()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.url.endswith("#cause=2")
    page.go_back()
    expect(page.locator(".cause[data-cause='2'] .body")).to_be_hidden()
    address = page.url
    page.goto("about:blank")
    page.goto(address)
    expect(card.locator(".detail")).to_be_in_viewport()


def test_a_clean_case_is_not_shown_as_passed(show):
    clean = case("file", "clean", reason="no input was given", assumed=("n = 8", "x: 64 floats"))
    page = show(html.of_run(run(clean, simulated=True)))
    expect(page.locator("header.clean h1")).to_contain_text("Checked only in part")
    expect(page.locator(".timeline .legend")).to_have_text("■ clean")
    expect(page.locator("#list .row.clean")).to_contain_text("no input was given")
    page.locator("#list .row").click()
    expect(page.locator("dialog dt:text('Assumed') + dd")).to_have_text("n = 8 x: 64 floats")


def test_a_known_bug_is_named_in_the_heading_and_the_case(show):
    bug = "cases/pass_bugs.py::lost_wait"
    page = show(html.of_run(run(case("a", "failed", blame="compiler", known_bug=bug))))
    expect(page.locator("summary .whose")).to_have_text(f"A known bug of the compiler; see {bug}")
    expect(page.locator(".detail .blame")).to_contain_text(f"{bug}, in the catalog")


def test_users_text_stays_text(show):
    page = show(html.of_run(hostile()))
    expect(page.locator(".cause .hint")).to_contain_text("</script><img src=x onerror=alert(1)>")
    expect(page.locator(".cause .hint")).to_contain_text("尾块")
    page.goto(f"{page.url}#tag={quote(HOSTILE * 2)}&case={quote(HOSTILE)}")
    expect(page.locator("dialog")).to_contain_text("<img src=x")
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
    titles = page.locator("h2").all_inner_texts()
    assert titles[:4] == ["Why not", "To know", "New failures", "Still failing"]
    page.locator(".cause summary").last.click()
    expect(page.locator(".cause .detail").last).to_contain_text("cases/a.py::old")
    page.select_option("#state", "missing")
    expect(page.locator("#list .row")).to_contain_text("cases/a.py::gone")
