import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import enso
from enso.report.trajectory import chart_heights
from enso.tasks.grid import format_board
from enso.tasks.sudoku.rules import CLASSIC
from enso.web.app import create_app
from tests.commands import BRIEF, TINY_JEPA, enso_command, train
from tests.report.test_report import copy_with
from tests.samples import AMBIGUOUS, CLASHING, IMPOSSIBLE, texts
from tests.web.browsing import paste, press_solve, served

pytestmark = pytest.mark.slow

EASY, EASY_SOLVED = texts()[0]
HARD = texts(1, "extreme")[0][0]


@pytest.fixture
def client():
    return create_app(enso.load(), "<b>mine</b>", {"localhost"}).test_client()


def test_the_stream_is_the_real_chain(client):
    with client.post("/api/solve", json={"puzzle": EASY, "steps": 500, "seed": 2}) as response:
        *frames, end = map(json.loads, response.text.splitlines())
    moments = enso.load().trace(EASY, steps=500, seed=2)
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
    with served() as address:
        yield address


@pytest.fixture
def page(blank_page, address):
    blank_page.goto(address)
    return blank_page


def shown(page):
    return page.locator(".cell").evaluate_all("cells => cells.map(c => c.lastChild.value || c.textContent).join('')")


def test_a_puzzle_typed_by_keyboard_is_solved_at_phone_width(page):
    page.keyboard.press("Tab")
    page.keyboard.type(EASY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Solved in")
    assert shown(page) == EASY_SOLVED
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


def clues(page):
    return page.locator(".cell input").evaluate_all("cells => cells.map(c => c.value || '.').join('')")


def test_backspace_takes_back_a_digit_and_a_letter_erases_nothing(page):
    page.keyboard.press("Tab")
    for key in ("5", "4", "Backspace", "3", "ArrowLeft", "q"):
        page.keyboard.press(key)
    assert clues(page)[:3] == "53."


def test_solve_works_after_a_draw_that_failed(page):
    page.locator("#text").fill(EASY)
    expect(page.locator(".clue")).to_have_count(81 - EASY.count("0"))
    page.route("**/api/generate", lambda route: route.abort())
    page.get_by_role("button", name="Draw a puzzle").click()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("Solved in")


def test_back_and_reload_restore_the_board_with_its_controls(page, address):
    page.locator("#text").fill(EASY)
    page.locator("#noise").fill("2")
    for come_back in (page.reload, lambda: (page.goto(f"{address}/static/page.css"), page.go_back())):
        come_back()
        expect(page.locator(".clue")).to_have_count(81 - EASY.count("0"))
        shown = (
            page.locator("#text").input_value(),
            page.locator("#noise").input_value(),
            page.locator("#noise-value").text_content(),
        )
        assert shown == (EASY, "2", "2")


def test_one_step_every_clash_and_the_board_in_view(page):
    page.set_viewport_size({"width": 360, "height": 500})
    page.locator("#text").fill(HARD)
    page.locator("#steps").fill("1")
    page.locator("#steps").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Unsolved after 1 step.")
    expect(page.locator("#board")).to_be_in_viewport(ratio=1)
    page.locator("#text").fill(CLASHING[:-2] + "77")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("clues clash")
    expect(page.locator(".clash")).to_have_count(4)


def test_the_chart_shows_the_first_steps_apart(page):
    energies = [900, 400, 100, 30, 12, 8, *[5, 4] * 12]
    frames = [{"step": step, "energy": energy, "terms": {}} for step, energy in enumerate(energies)]
    page.evaluate("async frames => (await import('/static/chart.js')).drawChart(frames)", frames)
    heights = [130 - float(point.split(",")[1]) for point in page.locator("#curve").get_attribute("points").split()]
    assert np.divide(heights, 122) == pytest.approx(chart_heights(np.array(energies, float))[0])
    assert (np.diff(heights[:8]) < -5).all()


@pytest.mark.parametrize(("task", "cells"), [("killer", 81), ("latin", 64), ("queens", 64), ("sudoku16", 256)])
def test_the_general_model_solves_the_other_grid_tasks(page, task, cells):
    page.locator("#task").select_option(task)
    expect(page.locator("#model")).to_have_value("general")
    page.locator("#difficulty").select_option("easy")
    page.get_by_role("button", name="Draw a puzzle").click()
    expect(page.get_by_role("status")).to_contain_text("Ready")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("Solved in")
    expect(page.locator(".cell")).to_have_count(cells)


def test_the_first_solve_says_that_it_compiles_and_high_energy_is_framed(page):
    with served() as fresh:
        page.goto(fresh)
        page.locator("#model").select_option("general")
        page.locator("#text").fill(HARD)
        page.locator("#steps").fill("12")
        page.evaluate(
            "window.said = []; new MutationObserver(() => said.push(document.getElementById('status').textContent))"
            ".observe(document.getElementById('status'), {childList: true})"
        )
        for times in (1, 1):
            press_solve(page)
            expect(page.get_by_role("status")).to_contain_text("Unsolved after 12")
            assert sum("Compiling" in message for message in page.evaluate("said")) == times
        heat = page.locator(".cell").evaluate_all("cells => cells.map(c => +c.style.getPropertyValue('--heat'))")
    assert max(heat) == 1
    assert not any(share for share, clue in zip(heat, HARD, strict=True) if clue != "0")


def test_a_jepa_chain_is_drawn_with_its_two_energies(page):
    train(*TINY_JEPA, *BRIEF, "task=sudoku4", "hydra.run.dir=run").succeeded()
    with served("--checkpoint", "run") as own:
        page.goto(own)
        page.locator("#text").fill("1.34341.2.434.21")
        press_solve(page)
        expect(page.locator("#second-curve-name")).to_have_text("constraint")
        expect(page.locator("#curve-name")).to_have_text("consistency")
        page.locator("#text").fill("1234341221434321")
        page.locator("#steps").fill("900")
        press_solve(page)
        expect(page.get_by_role("status")).to_contain_text("Solved in 0 steps")
        expect(page.locator("#difficulty")).to_have_value("as in training")
        page.get_by_role("button", name="Draw a puzzle").click()
        expect(page.get_by_role("status")).to_contain_text("Ready")
        assert 6 <= page.locator(".clue").count() <= 9
        page.locator("#text").fill("1......2.3..4...")
        page.locator("#steps").fill("1")
        press_solve(page)
        expect(page.get_by_role("status")).to_contain_text("has 4 clues, and the model was trained on 6 or more")


def test_latin_squares_and_killers_show_their_clues_and_solve_stays_in_sight(page):
    page.locator("#task").select_option("latin")
    page.get_by_role("button", name="Draw a puzzle").click()
    expect(page.get_by_role("status")).to_contain_text("Ready")
    assert page.locator(".clue").count() == len(re.findall(r"\d+", page.locator("#text").input_value())) > 0
    expect(page.get_by_role("button", name="Solve")).to_be_in_viewport(ratio=1)
    page.locator("#task").select_option("killer")
    page.locator("#text").fill(json.dumps({"cages": [{"sum": 3, "cells": [0, 1]}], "grid": "." * 80 + "7"}))
    expect(page.locator(".cell input").last).to_have_value("7")
    assert page.locator(".cell").first.evaluate("cell => parseFloat(getComputedStyle(cell, '::before').fontSize)") >= 11


def test_backspace_takes_back_only_the_typo_and_typed_clashes_show_at_once(page):
    page.keyboard.press("Tab")
    for key in ("5", "3", "q", "Backspace", "5"):
        page.keyboard.press(key)
    assert clues(page)[:4] == "535."
    expect(page.locator(".clash")).to_have_count(2)
    page.locator(".cell input").nth(79).click()
    for key in ("1", "2", "Backspace"):
        page.keyboard.press(key)
    assert clues(page)[-2:] == "1."


def test_general_refuses_what_shipped_refuses_and_the_budget_outlasts_the_model(page):
    page.locator("#steps").fill("777")
    page.locator("#task").select_option("queens")
    page.locator("#task").select_option("sudoku9")
    expect(page.locator("#model")).to_have_value("shipped")
    page.locator("#model").select_option("general")
    expect(page.locator("#steps")).to_have_value("777")
    for puzzle, words in ((IMPOSSIBLE, "no solution"), (AMBIGUOUS, "more than one solution")):
        page.locator("#text").fill(puzzle)
        press_solve(page)
        expect(page.get_by_role("status")).to_contain_text(words)


def test_a_paste_replaces_a_refused_puzzle_and_a_part_changes_only_its_place(page):
    page.locator("#text").fill(HARD[:80])
    expect(page.get_by_role("status")).to_contain_text("80 cells")
    paste(page, EASY, page.locator("#text"))
    expect(page.locator("#text")).to_have_value(EASY)
    page.locator("#text").evaluate("box => box.setSelectionRange(9, 18)")
    paste(page, "0" * 9, page.locator("#text"))
    expect(page.locator("#text")).to_have_value(rest := EASY[:9] + "0" * 9 + EASY[18:])
    expect(page.locator(".clue")).to_have_count(81 - rest.count("0"))
    paste(page, "4", page.locator(".cell input").nth(10))
    expect(page.locator("#text")).to_have_value((rest[:10] + "4" + rest[11:]).replace("0", "."))


def test_the_amber_frames_follow_their_box_after_the_chain_has_ended(page):
    def heat():
        return page.locator(".cell").evaluate_all(
            "cells => Math.max(...cells.map(c => +c.style.getPropertyValue('--heat')))"
        )

    page.locator("#text").fill(HARD)
    page.locator("#steps").fill("6")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("Unsolved")
    for is_ticked in (False, True):
        page.locator("#heat").set_checked(is_ticked)
        assert heat() == is_ticked


def test_the_reports_tables_fit_a_laptop(page, finished_run):
    for job in range(2):
        changes = dict.fromkeys(["lambda_ic", "lambda_uniq", "lambda_perception", "blank_decay_epochs"], job)
        copy_with(finished_run, f"sweep/{job}", **changes)
    enso_command("report", "sweep").succeeded()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(Path("sweep/report.html").resolve().as_uri())
    assert (
        page.locator(".scroll").evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)") == [0] * 3
    )


def grid_forms():
    dotted = EASY.replace("0", ".")
    rows = [list(dotted[first : first + 9]) for first in range(0, 81, 9)]
    for mark in "\t,;":
        yield "".join(mark.join(row).replace(".", "") + "\r\n" for row in rows)
    table = ["| " + " | ".join(row).replace(".", " ") + " |" for row in rows]
    yield "\n".join([table[0], "|---" * 9 + "|", *table[1:]])
    yield from ("\n".join(mark.join(row) for row in rows) for mark in ("", " "))
    yield from (EASY, dotted.replace(".", "x"), f"puzzle,solution\n{EASY},{EASY_SOLVED}", format_board(EASY, CLASSIC))
    yield json.dumps({"puzzle": [[int(cell.replace(".", "0")) for cell in row] for row in rows]})
    yield "[Puzzle]\n" + "\n".join(map("".join, rows))
    yield f'<opensudoku><game data="{EASY}"/></opensudoku>'


def expect_clues(page, puzzle):
    page.wait_for_function(
        "want => [...document.querySelectorAll('.cell input')].map(c => c.value || '0').join('') === want", arg=puzzle
    )


def test_each_form_of_grid_replaces_the_puzzle_on_the_board_and_in_the_box(page):
    for text, into in product(grid_forms(), (page.locator(".cell input").nth(40), page.locator("#text"))):
        page.locator("#text").fill(HARD)
        expect_clues(page, HARD)
        paste(page, text, into)
        expect_clues(page, EASY)


def test_a_row_keeps_its_gaps_other_text_is_refused_and_undo_goes_back(page):
    first = page.locator(".cell input").first
    page.locator("#text").fill(HARD)
    expect_clues(page, HARD)
    paste(page, "5\t3\t\t\t7", first)
    expect_clues(page, pasted := "53007" + HARD[5:])
    for into in (first, page.locator("#text")):
        paste(page, "Dear all, see you at 5", into)
        expect(page.get_by_role("status")).to_contain_text("Check the puzzle")
        expect_clues(page, pasted)
    first.press("-")
    page.keyboard.press("x")
    expect_clues(page, typed := "00007" + HARD[5:])
    page.locator("#task").select_option("queens")
    page.get_by_role("button", name="Undo").click()
    expect_clues(page, typed)
    for earlier in ("03007" + HARD[5:], pasted, HARD):
        page.keyboard.press("ControlOrMeta+z")
        expect_clues(page, earlier)
    assert (page.locator("#task").input_value(), page.locator("#text").input_value()) == ("sudoku9", HARD)


def test_the_largest_budget_is_not_advised_to_grow(client, monkeypatch):
    monkeypatch.setattr("enso.web.app._most_steps", lambda _: 2)
    ends = [client.post("/api/solve", json={"puzzle": HARD, "steps": steps}).text.splitlines()[-1] for steps in (1, 2)]
    assert ["raise the budget" in end for end in ends] == [True, False]


def test_other_tasks_show_their_rules_and_fit_a_phone(page):
    for task, words in (("latin", "with . for a blank"), ("queens", "queens 8"), ("killer", '{"cages"')):
        page.locator("#task").select_option(task)
        expect(page.locator("#about")).to_contain_text(words)
    page.locator("#text").fill(json.dumps({"cages": [{"sum": 17, "cells": [0, 1]}], "grid": "8" + "." * 80}))
    expect(page.locator(".cell input").first).to_have_value("8")
    cell, digit = (page.locator(part).first.bounding_box() for part in (".cell", ".cell input"))
    assert digit["y"] - cell["y"] >= 12  # below the cage's sum
    assert page.locator("#task").bounding_box()["width"] > 300


def test_typed_letters_stay_the_digits_that_they_were_typed_as(page):
    page.locator("#task").select_option("sudoku12")
    page.locator(".cell input").first.focus()
    page.keyboard.type("A.B.C")
    for _ in range(2):
        expect(page.locator(".clue")).to_have_count(3)
        press_solve(page)
        expect(page.get_by_role("status")).to_contain_text("Solved in", timeout=60_000)
        grid = shown(page)
        assert (grid[:5:2], sorted(grid[:12]), sorted(grid[::12])) == ("ABC", *[list("123456789ABC")] * 2)
        page.reload()


def test_a_pasted_board_keeps_its_own_alphabet(page):
    marks = "0123456789ABCDEF"
    solution = "".join(marks[(4 * row + row // 4 + column) % 16] for row in range(16) for column in range(16))
    puzzle = "".join("." if at % 5 == 1 else mark for at, mark in enumerate(solution))
    page.locator("#task").select_option("sudoku16")
    paste(page, puzzle, page.locator(".cell input").first)
    expect(page.locator(".clue")).to_have_count(256 - puzzle.count("."))
    assert clues(page) == puzzle
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("Solved in", timeout=60_000)
    assert shown(page) == solution
    page.locator(".cell input").nth(1).press("0")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("clues clash: 0 at row 1 column 1 and at row 1 column 2")


def test_undo_keeps_the_focus_on_the_board(page):
    page.locator(".cell input").first.click()
    page.keyboard.type("123")
    page.keyboard.press("ControlOrMeta+z")
    page.keyboard.type("45")
    expect_clues(page, "1245" + "0" * 77)


def test_a_column_and_a_grid_with_spaces_keep_their_gaps(page):
    cells = page.locator(".cell input")
    paste(page, "\n\n7\n8\n", cells.nth(1))
    expect_clues(page, "0" * 19 + "7" + "0" * 8 + "8" + "0" * 52)
    paste(page, "\n".join(HARD[at : at + 9] for at in range(0, 81, 9)).replace(".", " ").replace("0", " "), cells.first)
    expect_clues(page, HARD.replace(".", "0"))


def test_a_grid_of_another_size_is_refused_in_sight(page):
    page.set_viewport_size({"width": 360, "height": 400})
    paste(page, "1.34\n341.\n2.43\n4.21", page.locator(".cell input").first)
    expect(page.get_by_role("status")).to_contain_text("4 x 4")
    expect(page.get_by_role("status")).to_be_in_viewport()
    expect_clues(page, "0" * 81)


def test_a_puzzle_is_pasted_into_the_box_in_parts(page):
    for at in range(0, 81, 27):
        paste(page, EASY[at : at + 27], page.locator("#text"))
        expect(page.locator("#text")).to_have_value(EASY[: at + 27])
    expect_clues(page, EASY.replace(".", "0"))


@pytest.mark.parametrize(("side", "words"), [(4, "2 x 2 box holds 1 to 4"), (16, "1 to 9 and A to G")])
def test_each_size_of_sudoku_shows_its_rules_symbols_and_format(page, side, words):
    page.locator("#task").select_option(f"sudoku{side}")
    expect(page.locator("#about")).to_contain_text(words)
    expect(page.locator("#about")).to_contain_text(f"{side**2} cells row by row")


def test_queens_that_attack_each_other_have_no_solution(page):
    page.locator("#task").select_option("queens")
    page.locator("#text").fill("queens 4\nQQ..\n....\n....\n....")
    press_solve(page)
    expect(page.get_by_role("status")).to_contain_text("no solution")


def test_the_charts_labels_are_whole(page):
    frames = [{"step": step, "energy": energy} for step, energy in ((0, 12_345_678), (9, 400_000), (262_144, -1234))]
    page.evaluate("async frames => (await import('/static/chart.js')).drawChart(frames)", frames)
    chart, labels = page.locator("#energy").bounding_box(), page.locator("#high, #middle, #low, #last").all()
    assert page.locator("#high").text_content() == "12M"
    for box in (label.bounding_box() for label in labels):
        assert chart["x"] <= box["x"] and box["x"] + box["width"] <= chart["x"] + chart["width"] + 1
