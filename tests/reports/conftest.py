"""A real browser, for the tests of pages."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test if it errs, raises a dialog or asks for another file."""
    context = browser.new_context(offline=True)
    page, trouble = context.new_page(), []
    path = tmp_path / "report.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: is_the_page(asked.url) or trouble.append(asked.url))

    def is_the_page(url):
        return url.partition("#")[0] == path.as_uri()

    def open_page(text, fragment=""):
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    context.close()
    assert trouble == []
