import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1366, "height": 768}
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def opened(browser):
    """Open a report offline. The test fails on any script error or request."""
    context = browser.new_context(
        offline=True, viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"]
    )
    page, problems = context.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        if page.locator("#count").count():
            expect(page.locator("#count")).not_to_be_empty()
        return page

    yield open_report
    context.close()
    assert not problems
