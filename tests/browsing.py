"""Chromium, for the tests of the report and the review page."""

import shutil

import pytest

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
SCREENS = [pytest.param(DESKTOP, id="desktop"), pytest.param(PHONE, id="phone")]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open an address in a new tab. A script error, or a request for anything elsewhere, fails the test."""
    pages, faults = [], []

    def open_tab(address, screen=DESKTOP):
        pages.append(page := browser.new_page(**screen))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("data:", address)) or faults.append(request.url))
        page.goto(address)
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert not faults


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def corners(page, selector):
    """Of each element that can be seen, on the screen."""
    script = """nodes => nodes.filter(node => node.checkVisibility({visibilityProperty: true}))
        .map(node => node.getBoundingClientRect()).map(at => [at.left, at.top, at.right, at.bottom])"""
    return page.locator(selector).evaluate_all(script)


def fits_across(page, selector):
    found = corners(page, selector)
    return found and all(left >= 0 and right <= page.viewport_size["width"] for left, _, right, _ in found)
