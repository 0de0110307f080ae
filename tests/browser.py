"""Opens a page in headless Chromium, and fails the test if the page misbehaves."""

import shutil
from contextlib import contextmanager

from tests.conftest import skip_outside_ci

OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        skip_outside_ci("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@contextmanager
def open_page(path, browser=None):
    """Playwright's page, in a fresh profile. On leaving, asserts that there was no console error,
    no dialog, and no request but for a page itself. A `browser` from `chromium()` saves a start."""
    if browser is None:
        with chromium() as browser, open_page(path, browser) as page:
            yield page
        return
    problems = []

    def on_console(message):
        if message.type == "error":
            problems.append(f"console: {message.text}")

    def on_request(request):
        is_page = request.url.startswith("file:") and request.is_navigation_request()
        if not (is_page or request.url.startswith("data:")):
            problems.append(f"request: {request.url}")

    def on_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(offline=True, viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: problems.append(f"exception: {error}"))
        page.goto(path.resolve().as_uri())
        yield page
        # Events arrive only while Playwright is being called.
        page.title()
    assert not problems, problems


def in_view(locator):
    """Whether a click on its middle would reach it without scrolling."""
    return locator.evaluate(
        """(element) => {
            const { x, y, width, height } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )
