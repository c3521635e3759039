import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="package")
def browser():
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"  # the first is the quickest
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        (pytest.fail if os.environ.get("ENSO_REQUIRE_BROWSER") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="package")
def tab(browser):
    """A new one for each test would take longer than most of them."""
    return browser.new_page()


@pytest.fixture
def blank_page(tab):
    """At a phone's width. A script's error fails the test."""
    errors = []
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.on("pageerror", note := lambda error: errors.append(error))
    expect.set_options(timeout=30_000)
    yield tab
    tab.remove_listener("pageerror", note)
    tab.unroute_all()
    tab.goto("about:blank")
    assert not errors
