import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import enso
from enso.web.app import create_app
from tests.commands import start
from tests.samples import CLASHING, texts

EASY, EASY_SOLVED = texts()[0]
HARD = texts(2, "extreme")[0][0]


@pytest.fixture
def client():
    return create_app(enso.load(), "<b>mine</b>", {"localhost"}).test_client()


def test_the_stream_is_the_real_chain(client):
    with client.post("/api/solve", json={"puzzle": EASY, "steps": 500, "seed": 2}) as response:
        *frames, end = map(json.loads, response.text.splitlines())
    moments = enso.load().trace(enso.api.read_one(EASY), steps=500, seed=2)
    assert [frame["energy"] for frame in frames] == [moment.energy for moment in moments]
    assert (end["status"], end["grid"]) == ("solved", EASY_SOLVED)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"puzzle": EASY, "steps": 10**9}, 400, "at most"),
        ({"puzzle": EASY, "steps": 5, "noise": -1}, 400, "noise"),
        ({"puzzle": 5, "steps": 5}, 400, "puzzle"),
        ([], 400, "request"),
        ({"puzzle": "1" * 10**5, "steps": 5}, 413, "16 KiB"),
        ({"puzzle": CLASHING, "steps": 5}, 422, "row 1 column 2"),
    ],
    ids=range(6),
)
def test_bad_requests_are_refused_with_a_reason(client, body, status, words):
    response = client.post("/api/solve", json=body)
    assert (response.status_code, words in response.json["error"]) == (status, True)


def test_text_stays_text_and_other_host_names_are_refused(client):
    assert "&lt;b&gt;mine" in client.get("/").text
    assert client.get("/", headers={"Host": "elsewhere.test"}).status_code == 403


@pytest.fixture(scope="module")
def address():
    server = start("enso", "serve", "--port", "0")
    try:
        yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
    finally:
        server.kill()
        server.communicate()


@pytest.fixture
def page(address):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("ENSO_REQUIRE_BROWSER") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
            viewport={"width": 360, "height": 740}
        )
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=60_000)
        page.goto(address)
        yield page
        assert not errors


def test_a_puzzle_typed_by_keyboard_is_solved_at_phone_width(page):
    page.keyboard.press("Tab")
    page.keyboard.type(EASY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Solved in")
    shown = page.locator(".cell").evaluate_all("cells => cells.map(c => c.lastChild.value || c.textContent).join('')")
    assert shown == EASY_SOLVED
    assert len(page.locator("#curve").get_attribute("points").split()) > 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_clashing_clues_get_a_clear_message(page):
    page.locator("#text").fill(CLASHING)
    page.get_by_role("button", name="Solve").click()
    expect(page.get_by_role("status")).to_contain_text("clues clash: 5 at row 1 column 1 and at row 1 column 2")
    expect(page.locator(".clash")).to_have_count(2)


def test_drawing_a_puzzle_the_budget_and_stopping(page):
    page.get_by_role("button", name="Draw a puzzle").click()
    expect(page.get_by_role("status")).to_contain_text("Ready")
    assert page.locator(".clue").count() >= 17
    page.locator("#text").fill(HARD)
    page.locator("#steps").fill("2")
    page.get_by_role("button", name="Solve").click()
    expect(page.get_by_role("status")).to_contain_text("Unsolved after 2 steps")
    page.locator("#steps").fill("50000")
    page.locator("#noise").fill("3")
    page.get_by_role("button", name="Solve").click()
    expect(page.locator("#last")).to_contain_text(re.compile(r"step \d\d"))
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
