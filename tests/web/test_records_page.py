"""The page of a model that learned from records, in a browser."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

import enso
from tests.records import SUBJECTS, akari, graphs, is_coloured, puzzles, timetables
from tests.web.browsing import paste, press, press_solve, served, values

pytestmark = pytest.mark.slow
PUZZLE = puzzles(1, 8, 8, seed=5)[0]


@pytest.fixture(scope="module")
def address(lamps):
    with served("--checkpoint", lamps) as address:
        yield address


@pytest.fixture
def page(blank_page, address):
    blank_page.goto(address)
    ask(blank_page, PUZZLE["question"], 64)
    return blank_page


def ask(page, question, cells):
    paste(page, json.dumps({"question": question}), page.locator("#text"))
    expect(page.locator("#answer input")).to_have_count(cells)


def solved(page):
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("learned rule")
    return values(page)


def clues(grid):
    return [str(word).strip("-") for row in grid for word in row]


def test_a_found_answer_is_text_and_a_broken_rule_is_named_beside_its_cells(page):
    label, cells = np.ravel(PUZZLE["answer"]).tolist(), page.locator("#answer input")
    assert (values(page, "question"), solved(page)) == (clues(PUZZLE["question"]["grid"]), label)
    expect(page.get_by_role("status")).to_contain_text("No other answer fits")
    expect(page.locator("#another")).to_be_hidden()
    cells.nth(lamp := label.index("o")).fill("-")
    cells.nth(lamp).press("Enter")
    expect(page.get_by_role("status")).to_contain_text("It is broken")
    assert values(page) == [*label[:lamp], "-", *label[lamp + 1 :]]
    lowest = max(cell.bounding_box()["y"] for cell in page.locator("#answer .clash").all())
    assert 0 < page.locator("#fault").bounding_box()["y"] - lowest < 60
    assert page.inner_text("#fault").partition(" (at row")[0] in page.inner_text("#rules")
    cells.nth(lamp).fill("?")
    press(page, "Check")
    expect(page.get_by_role("status")).to_contain_text("It can be completed")
    assert solved(page) == label
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_size_can_be_changed_and_undo_and_a_reload_lose_nothing(page):
    before = values(page, "question")
    page.get_by_label("Rows").fill("9")
    page.get_by_label("Rows").press("Tab")
    expect(page.locator("#answer input")).to_have_count(72)
    assert values(page, "question") == [*before, *[""] * 8]
    page.locator("#question input").nth(64).click()
    page.keyboard.type("#1 ")
    page.keyboard.press("ArrowUp")
    expect(page.get_by_label("grid row 8, column 3")).to_be_focused()
    page.keyboard.press("ControlOrMeta+z")
    assert values(page, "question")[64:66] == ["#", ""]
    page.reload()
    expect(page.locator("#answer input")).to_have_count(72)
    assert values(page, "question") == [*before, "#", *[""] * 7]


def test_a_paste_lands_where_it_was_aimed(page):
    before, cells = values(page, "question"), page.locator("#answer input")
    paste(page, "\t\to", cells.nth(8))
    expect(cells.nth(10)).to_have_value("o")
    paste(page, "\n".join(map("".join, PUZZLE["answer"])), cells.first)
    expect(cells.last).to_have_value(PUZZLE["answer"][-1][-1])
    assert (values(page), values(page, "question")) == (np.ravel(PUZZLE["answer"]).tolist(), before)
    press(page, "Check")
    expect(page.get_by_role("status")).to_contain_text("It fits what was learned")


def test_choosing_a_rule_shows_where_it_applies(page):
    page.locator("#rules button", has_text="says how many").first.click()
    ties = "() => [...document.querySelectorAll('#answer input')].map(cell => +cell.style.getPropertyValue('--tie'))"
    page.wait_for_function(f"() => ({ties})().some(Boolean)")  # the page forbids the eval that a bare one needs
    grid, framed = akari.by_cell(PUZZLE["question"]["grid"]), np.reshape(page.evaluate(ties), (8, 8))
    numbers = [cell for cell, clue in grid.items() if isinstance(clue, int)]
    near = {(row + down, column + right) for row, column in numbers for down, right in (*akari.STEPS, (0, 0))}
    assert set(map(tuple, np.argwhere(framed).tolist())) <= near and framed.max() == 1


def test_a_question_with_no_answer_has_a_cell_at_fault(page):
    ask(page, {"grid": [[4, "-", "-"], ["-", "-", "-"], ["-", "-", "-"]]}, 9)
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("no answer fits the learned rules")
    expect(page.locator("#answer .clash").first).to_be_visible()


def test_a_graph_is_drawn_as_one_and_another_answer_can_be_shown(blank_page, graph_model):
    page, question = blank_page, graphs(1, (14, 14), seed=3)[0]["question"]
    with served("--checkpoint", graph_model) as address:
        page.goto(address)
        ask(page, question, 14)
        first = solved(page)
        assert (page.locator(".graph circle").count(), page.locator(".graph line").count() > 14) == (14, True)
        expect(page.get_by_role("status")).to_contain_text("Another answer fits too")
        press(page, "Show another answer")
        expect(page.get_by_role("status")).to_contain_text("This answer fits too")
        assert values(page) != first and is_coloured(question, first) and is_coloured(question, values(page))


def test_regions_are_outlined_and_clues_stand_on_their_sides(blank_page):
    generator, records = np.random.default_rng(0), []
    for height, width in generator.integers(3, 7, (40, 2)).tolist():
        answer = generator.integers(2, size=(height, width))
        regions = np.add.outer(np.arange(height) // 2 * 4, np.arange(width) // 2) + 1
        question = {"parts": regions.tolist(), "top": answer.sum(0).tolist(), "left": answer.sum(1).tolist()}
        records.append({"question": question, "answer": np.array(["-", "x"])[answer].tolist()})
    enso.learn(records).save("sums.safetensors")
    question = {"parts": [[1, 1, 2, 2]] * 2 + [[3, 3, 4, 4]], "top": [3, 0, 1, 2], "left": [3, 2, 1]}
    with served("--checkpoint", "sums.safetensors") as address:
        blank_page.goto(address)
        ask(blank_page, question, 12)
        walls = blank_page.locator("#answer .square").evaluate_all(
            "cells => cells.map(cell => cell.classList.contains('wall-right'))"
        )
        assert walls == [False, True] * 6
        corner, top, left = (
            blank_page.get_by_label(name, exact=True).bounding_box()
            for name in ("parts row 2, column 3", "top 3", "left 2")
        )
        assert top["y"] < corner["y"] and abs(top["x"] - corner["x"]) < 8
        assert left["x"] < corner["x"] and corner["y"] <= left["y"] < corner["y"] + corner["height"] / 2


def test_a_roster_has_its_names(blank_page):
    enso.learn(timetables(), question="teacher_*", answer="day_*").save("days.safetensors")
    with served("--checkpoint", "days.safetensors") as address:
        blank_page.goto(address)
        assert blank_page.locator("#answer span").all_text_contents() == SUBJECTS
        paste(blank_page, "Ann\tAnn\tAnn\tBo\tCy", blank_page.locator("#question input").first)
        expect(blank_page.locator("#question input").last).to_have_value("Cy")
        assert sorted(solved(blank_page)[:3]) == ["Mon", "Tue", "Wed"]
