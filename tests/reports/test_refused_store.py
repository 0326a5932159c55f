"""A store that the simulator refused wrote nothing, and no value was compared."""

from playwright.sync_api import expect
from test_report_page import browser, pytestmark, show  # noqa: F401


def test_the_terminal_and_the_page_call_no_element_wrong(project, show):  # noqa: F811
    project.cases("""
        @case
        def tail():
            x = np.ones((8, 64), "float32")
            return Launch(add(), x, Out("y", (3, 64), "float32"), 3, reference=lambda: x[:3] + 1)
    """)
    outcome = project.run("--live")
    assert "320 elements would be written past the end" in outcome.text
    assert "█" not in outcome.text
    page = show((project.report / "report.html").read_text(encoding="utf-8"))
    figure = page.locator(".cause .map")
    expect(figure.locator("rect.wrong")).to_have_count(0)
    expect(figure.locator(".guard.hit")).to_have_text("320 elements would be written past the end")
    expect(figure.locator("figcaption")).to_contain_text("not compared")
    expect(figure.locator("figcaption")).not_to_contain_text("wrong")
