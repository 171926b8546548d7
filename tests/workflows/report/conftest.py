import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    """By module, as its event loop would stand in the way of other tests."""
    path = shutil.which("chromium")
    if not path:
        pytest.skip("needs chromium, such as Debian's package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def opened(browser):
    """Opens a page. Afterwards it must have logged no error, and asked for nothing but itself."""
    problems, context = [], browser.new_context(offline=True)
    context.set_default_timeout(120_000)

    def open_page(name="report.html"):
        page, address = context.new_page(), Path(name).absolute().as_uri()
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url != address and problems.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert problems == []
