"""A real Chromium, in which any console message, error or request fails the test."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    """Per module, because Playwright keeps an event loop running until it is stopped."""
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services stay offline too.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    contexts, trouble = [], []

    def open_page(path, address="", width=1440, **options):
        url = Path(path).absolute().as_uri()
        contexts.append(browser.new_context(viewport={"width": width, "height": 900}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(url) or trouble.append(sent.url))
        page.goto(url + address)
        page.wait_for_selector(".pane-body", state="attached")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []
