"""The page of one real simulated run, with a fault planted in the compiler's `tmuls`."""

from pathlib import Path

import pytest
from planted import copy_templates
from playwright.sync_api import expect
from projects import Project

BLAMED_KERNELS = Path(__file__).parents[1] / "blame" / "blamed_kernels.py"
CASES = """
from ptodsl import pto
from harness import Scratch
from kernels.blamed import launch, through, with_scalar

@case(params={"factor": [2.0, 3.0]})
def scaled(arch, factor):
    return launch(arch, through(with_scalar("muls", factor)), lambda x: x * factor)

@case
def doubled_root(arch):
    body = through(pto.tile.sqrt, with_scalar("muls", 2.0))
    return launch(arch, body, lambda x: 2 * np.sqrt(x), tolerance=Ulps(2))

@case(params={"rows": [3, 8, 80]})
def tail(rows):
    x = np.ones((80, 64), "float32")
    return Launch(add(), x, Out("y", (rows, 64), "float32"), rows, reference=lambda: x[:rows] + 1)

@case
def in_two_steps():
    x, work = np.ones((8, 64), "float32"), Scratch("work", (8, 64), "float32")
    second = Launch(add(), work, Out("y", (8, 64), "float32"), 16, reference=lambda: x + 2)
    return [Launch(add(), x, work, 8), second]

@case(known=("mismatch", "the reference is ahead"), params={"expect": [2, 3]})
def off_by_design(expect):
    return adding(expect=expect)

@case
def nearly():
    return adding(expect=1.25, tolerance=Close(rtol=0, atol=0.5))

@case
def talks(arch):
    def copy(source, result):
        pto.print("block %lld is here", pto.get_block_idx())
        pto.tile.abs(source, result)
    return launch(arch, through(copy), lambda x: x)

@case(params={"dtype": ["int8", "uint8"], "n": range(60)})
def wide(dtype, n):
    skip("it only fills a grid")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("page") / "project")
    project.write("kernels/blamed.py", BLAMED_KERNELS.read_text())
    project.cases(CASES)
    template = copy_templates(project.root.with_name("toolchain")) / "a5/elementwise/tmuls.py"
    template.write_text(template.read_text().replace("pto.vmuls", "pto.vadds"))
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.run("--live", f"--toolchain={project.root.with_name('toolchain')}")


@pytest.fixture
def page(project, outcome, show):
    return show((project.report / "report.html").read_text(encoding="utf-8"))


def listed(page):
    return [id.partition("::")[2] for id in page.locator("#list .row code").all_inner_texts()]


def open_case(page, name):
    page.goto(f"{page.url.partition('#')[0]}#case=cases/a.py::{name}")
    expect(page.locator("dialog .detail a").first).to_have_text(f"cases/a.py::{name}")
    return page.locator("dialog .detail")


def test_a_cause_shows_its_blame_and_all_its_families(page, outcome):
    cause, last = page.locator(".cause").first, outcome.cases["scaled[factor:3.0]"]
    title = f"The compiler's fault: pto.tmuls ({last['template']})"
    expect(cause.locator("summary .whose")).to_have_text(title)
    expect(cause.locator(".grid figcaption")).to_have_text(["doubled_root", "scaled"])
    expect(cause.locator(".grid .legend span")).to_have_text(["✕ failed"])
    cause.locator("td button").last.click()
    page.reload()
    expect(cause.locator(".detail a")).to_have_text(last["id"])
    expect(cause.locator(".blame")).to_contain_text(last["blame_finding"]["message"])
    expect(cause.locator(".blame")).to_contain_text(last["blame_finding"]["source"])


def test_a_case_shows_its_launch_tolerance_output_and_cost(page, outcome):
    expect(open_case(page, "in_two_steps").locator(".finding").first).to_contain_text("launch 2 ·")
    expect(open_case(page, "nearly")).to_contain_text("used 50% of its tolerance")
    expect(open_case(page, "talks")).to_contain_text("block 0 is here")
    cost = open_case(page, "tail[rows:80]").locator(".cost")
    cycles = f"{outcome.cases['tail[rows:80]']['cost']['cycles']:,} cycles (an estimate)"
    expect(cost).to_contain_text(cycles)
    expect(cost).to_contain_text("GM>UB 20,480")
    page.keyboard.press("Escape")
    page.select_option("#view", "cycles")
    expect(page.locator("#list .row").first).to_contain_text(cycles)
    page.select_option("#view", "tolerance")
    assert listed(page)[0] == "nearly"


def test_a_refused_store_calls_no_element_wrong(page, outcome):
    assert "320 elements would be written past the end" in outcome.text
    assert outcome.cases["tail[rows:3]"]["findings"][0]["map"]["wrong"] == []
    figure = open_case(page, "tail[rows:3]").locator(".map")
    expect(figure.locator("rect.wrong")).to_have_count(0)
    expect(figure.locator(".guard.hit")).to_have_text("320 elements would be written past the end")
    expect(figure.locator("figcaption")).to_contain_text("not compared")
    expect(figure.locator("figcaption")).not_to_contain_text("wrong")


def test_the_bar_and_the_list_follow_reload_back_and_forward(page):
    def shown():
        controls = [page.input_value(f"#{id}") for id in ("cases-of", "search", "view")]
        return controls, listed(page), page.locator("dialog[open]").count()

    steps = [shown()]
    for act in (
        page.get_by_text("List these 3 cases").click,
        lambda: page.select_option("#view", "slowest"),
        lambda: page.locator("#search").press_sequentially("factor=3.0"),
        page.locator("#list .row").click,
    ):
        act()
        steps.append(shown())
    assert sorted(steps[1][1]) == sorted(steps[2][1]) != sorted(steps[0][1])
    assert steps[4] == (["1", "factor=3.0", "slowest"], ["scaled[factor:3.0]"], 1)
    expect(page.locator("#cases-of option:checked")).to_contain_text("pto.tmuls, 3 cases")
    page.reload()
    assert shown() == steps[-1]
    for step in reversed(steps[:-1]):
        page.go_back()
        assert shown() == step
    for step in steps[1:]:
        page.go_forward()
        assert shown() == step
    page.goto("about:blank")
    page.go_back()
    assert shown() == steps[-1]


def test_search_finds_lines_hints_reasons_and_parameters(page, outcome):
    def found(words):
        page.fill("#search", words)
        return listed(page)

    refused = outcome.cases["tail[rows:3]"]["findings"][0]
    assert refused["source"].startswith("kernels/rows.py:")
    assert found(refused["source"]) == ["tail[rows:3]"]
    hinted = {
        name: f["hint"] for name, c in outcome.cases.items() for f in c["findings"] if "hint" in f
    }
    name, hint = hinted.popitem()
    assert name in found(hint)
    assert found("rows=8") == found("ROWS = 8") == ["tail[rows:8]"]
    assert found("dtype=int8 n=5") == ["wide[dtype:int8-n:5]"]
    assert len(found("compiler's fault")) == 3
    assert len(found("reference is ahead")) == 2
    for view in ("cases", "families"):
        page.select_option("#view", view)
        expect(page.locator("#list .row").first).to_contain_text("the reference is ahead")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_grid_is_whole_and_stays_under_the_pointer(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    open_case(page, "wide[dtype:int8-n:0]")
    expect(page.locator("dialog td button")).to_have_count(120)
    for box in ("html", "dialog", "dialog .tables"):
        assert page.locator(box).evaluate("box => box.scrollWidth == box.clientWidth")
    for key in ("Tab", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog .detail a")).to_contain_text("wide[dtype:uint8-n:1]")

    def double_click(place, rows):
        cell = place.locator(f"td button[title*='tail[rows:{rows}]']")
        cell.scroll_into_view_if_needed()
        before = cell.bounding_box()
        cell.dblclick(delay=100)
        assert page.url.endswith(f"tail%5Brows:{rows}%5D")
        assert cell.bounding_box() == before

    open_case(page, "tail[rows:3]")
    double_click(page.locator("dialog"), 8)
    page.click("#close")
    cause = page.locator(".cause", has_text="1 case in cases/a.py::tail")
    cause.locator("summary").click()
    double_click(cause, 80)
    page.select_option("#view", "families")
    family = page.locator(".family", has_text="::tail")
    family.locator("summary").click()
    double_click(family, 8)  # the second click falls on the dialog
    expect(page.locator("dialog .detail a")).to_contain_text("tail[rows:8]")
