import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """By module, as its event loop would stand in the way of other tests."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    if not path:
        pytest.skip("needs chromium, such as Debian's package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
