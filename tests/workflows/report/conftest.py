from pathlib import Path

import pytest

from tests.workflows.report.reading import Page

WINDOW = {"width": 1280, "height": 900}


@pytest.fixture
def report(cli):
    return lambda *arguments: Page(cli("report", *arguments))


@pytest.fixture
def opened(browser):
    """Opens a page. Afterwards it must have logged no error, and asked for nothing but itself."""
    problems, contexts = [], []

    def open_page(**options):
        contexts.append(context := browser.new_context(offline=True, **{"viewport": WINDOW} | options))
        context.set_default_timeout(240_000)
        page, address = context.new_page(), Path("report.html").absolute().as_uri()
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url != address and problems.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
