"""The page of a model that learned from a user's table, in a browser."""

import json
from itertools import permutations

import numpy as np
import pytest
from playwright.sync_api import expect

import enso
from enso.web.table import create_table_app
from tests.commands import train
from tests.samples import is_coloured
from tests.web.browsing import paste, press, press_solve, served, values

pytestmark = pytest.mark.slow
DAYS, NURSES = ["Monday early", "Tuesday", "Wednesday", "<b>Thu"], ["Annabelle-Louise", "Bo", "Christopher", "Di", "Ed"]


def learned(folder, rows):
    (folder / "rows.csv").write_text("".join(",".join(row) + "\n" for row in (DAYS, *rows)))
    train(
        "+experiment=learn", f"data.path={folder}/rows.csv", "trainer.max_steps=100", f"hydra.run.dir={folder}/run"
    ).succeeded()
    return folder / "run/weights.safetensors"


@pytest.fixture(scope="module")
def roster(tmp_path_factory):
    return learned(tmp_path_factory.mktemp("roster"), list(permutations(NURSES, 4)) * 2)


def test_a_roster_is_drawn_edited_solved_and_checked_in_its_own_words(blank_page, roster):
    page, status = blank_page, blank_page.get_by_role("status")
    with served("--checkpoint", roster, "--blank", "off") as address:
        page.goto(address)
        cells = page.locator("#answer input")
        assert page.locator("#answer span").all_text_contents() == DAYS
        expect(page.locator("#rules")).to_contain_text("at most 1 of each symbol")
        expect(page.locator("#figures")).to_contain_text("accepts")
        assert not any(words in page.inner_text("body") for words in ("Draw", "0 or ."))
        paste(page, "Bo\toff\tDi\t", cells.first)
        expect(cells.nth(2)).to_have_value("Di")
        paste(page, "annabelle-louise", cells.nth(3))
        expect(cells.nth(3)).not_to_have_value("")
        assert values(page) == ["Bo", "", "Di", "Annabelle-Louise"]
        assert cells.nth(3).evaluate("cell => cell.scrollWidth <= cell.clientWidth")
        press_solve(page)
        expect(status).to_contain_text("checked against the learned rules")
        expect(status).to_have_class("solved")
        found = values(page)
        assert found[1] in ("Christopher", "Ed")
        cells.nth(1).fill("Di")
        page.get_by_role("button", name="Check").click()
        expect(status).to_contain_text("broken at cells Tuesday, Wednesday")
        expect(page.locator(".clash")).to_have_count(2)
        press_solve(page)
        expect(status).to_contain_text("Nothing can fit: its known cells break a learned rule")
        paste(page, "no such row", cells.first)
        expect(status).to_contain_text("Check the row")
        page.keyboard.press("ControlOrMeta+z")
        assert values(page) == found
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_searches_as_the_command_does():
    model, row = enso.load("learned"), ["1", "2", "3"] + [""] * 78
    client = create_table_app(model, "mine").test_client()
    with client.post("/api/solve", json={"question": row, "steps": 999, "seed": 3}) as response:
        *_, last, end = map(json.loads, response.text.splitlines())
    (result,) = model.solve([row], seed=3)
    assert (last["step"], last["energy"], end["answer"]) == (result.steps, 0, result.solution.split())


def test_a_question_stands_beside_its_answer_and_a_cell_shows_its_ties(blank_page, colouring):
    page, star = blank_page, "101001" + "0" * 15  # the first vertex is joined to the second, fourth and last
    page.set_viewport_size({"width": 1000, "height": 700})
    with served("--checkpoint", colouring) as address:
        page.goto(address)
        paste(page, star, page.locator("#question input").first)
        press_solve(page)
        expect(page.get_by_role("status")).to_contain_text("No learned rule is broken")
        assert ("".join(values(page, "question")), is_coloured(star, values(page))) == (star, True)
        assert page.locator("#question").bounding_box()["y"] == page.locator("#answer").bounding_box()["y"]
        assert page.locator("#curve").get_attribute("points")
        answer = page.locator("#answer input")
        answer.first.click()
        page.wait_for_function("() => +document.querySelectorAll('#answer input')[1].style.getPropertyValue('--tie')")
        ties = answer.evaluate_all("cells => cells.map(cell => +cell.style.getPropertyValue('--tie') > 0.9)")
        assert np.flatnonzero(ties).tolist() == [1, 3, 6]
        answer.nth(1).fill(values(page)[0])
        page.get_by_role("button", name="Check").click()
        expect(page.locator(".clash")).to_have_count(2)


def test_an_untrusted_model_says_so_and_is_never_green(blank_page, tmp_path):
    with served("--checkpoint", learned(tmp_path, np.random.default_rng(0).choice(NURSES, (200, 4)))) as address:
        blank_page.goto(address)
        expect(blank_page.get_by_role("alert")).to_contain_text("cannot be trusted")
        press_solve(blank_page)
        expect(blank_page.get_by_role("status")).to_contain_text("cannot be trusted")
        expect(blank_page.get_by_role("status")).not_to_have_class("solved")


def test_a_found_name_is_text_and_each_change_is_its_own(blank_page, roster):
    page, cells = blank_page, blank_page.locator("#answer input")
    with served("--checkpoint", roster) as address:
        page.goto(address)
        paste(page, "\t\t\tDi", cells.first)
        expect(cells.last).to_have_value("Di")
        cells.first.click()
        page.keyboard.type("bo?")
        assert values(page) == ["Bo", "?", "", "Di"]
        page.keyboard.press("ArrowLeft")
        expect(cells.nth(1)).to_be_focused()
        press_solve(page)
        expect(page.get_by_role("status")).to_have_class("solved")
        found = values(page)
        assert len(set(found) & set(NURSES)) == 4
        cells.nth(1).click()
        page.keyboard.type("xyz")
        assert values(page) == [found[0], "xyz", *found[2:]]
        press(page, "Undo")
        assert values(page) == found
        page.reload()
        expect(cells.nth(1)).to_have_value(found[1])


def test_a_pasted_or_edited_answer_leaves_the_question_and_gets_a_true_verdict(blank_page, colouring):
    page, status, star = blank_page, blank_page.get_by_role("status"), "101001" + "0" * 15
    with served("--checkpoint", colouring) as address:
        page.goto(address)
        paste(page, star, page.locator("#question input").first)
        press_solve(page)
        expect(status).to_contain_text("No learned rule is broken")
        first, answer = values(page)[0], page.locator("#answer input")
        paste(page, first * 7, answer.first)
        expect(answer.nth(1)).to_have_value(first)
        answer.nth(2).fill("?")
        answer.nth(2).press("Enter")
        expect(status).to_contain_text("It is broken")
        assert ("".join(values(page, "question")), "".join(values(page))) == (star, f"{first * 2}?{first * 4}")
        expect(page.locator("#fault")).to_be_visible()
        answer.first.fill("?")
        press(page, "Check")
        expect(status).to_contain_text("It can be completed")
        page.locator("#question input").first.fill("?")
        press(page, "Check")
        expect(status).to_contain_text("not known")


def test_a_grid_of_eight_lines_is_pasted_whole(blank_page):
    lines = ["12.......", *["." * 9] * 6, "........9"]
    with served("--checkpoint", "learned") as address:
        blank_page.goto(address)
        paste(blank_page, "\n".join(lines), blank_page.locator("#answer input").nth(9))
        expect(blank_page.locator("#answer input").last).to_have_value("9")
        assert values(blank_page)[9:12] == ["1", "2", ""]
