import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("ENSO_REQUIRE_BROWSER") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def blank_page(browser):
    """At a phone's width. A script's error fails the test."""
    page, errors = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert not errors
