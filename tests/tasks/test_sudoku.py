import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.tasks.sudoku.exact import fill_singles, solve_exactly
from enso.tasks.sudoku.generator import DIFFICULTIES, generate, generate_one
from enso.tasks.sudoku.rules import CLASSIC, Rules, from_text, transform
from tests.samples import AMBIGUOUS, CLASHING, IMPOSSIBLE, made


def count_plainly(grid):
    """An independent count of solutions, up to two."""
    options = {c: set(range(1, 10)) - {grid[p] for p in CLASSIC.peers[c]} for c in range(81) if not grid[c]}
    if not options:
        return 1
    cell = min(options, key=lambda c: len(options[c]))
    return min(2, sum(count_plainly([*grid[:cell], digit, *grid[cell + 1 :]]) for digit in options[cell]))


def test_rules_derive_from_the_groups_at_any_size():
    assert CLASSIC.groups.shape == (27, 9)
    assert CLASSIC.peers.shape == (81, 20)
    assert Rules.standard(2, 3).peers.shape == (36, 12)


def test_a_solution_must_keep_the_clues():
    first, second = made(2)
    assert CLASSIC.is_solution(first.solution, first.puzzle)
    assert not CLASSIC.is_solution(second.solution, first.puzzle)
    assert not CLASSIC.is_solution(first.puzzle, first.puzzle)


@pytest.mark.parametrize(("text", "count"), [(CLASHING, 0), (IMPOSSIBLE, 0), (AMBIGUOUS, 2)])
def test_the_exact_solver_counts_solutions(text, count):
    assert solve_exactly(from_text(text), CLASSIC).solutions == count


@given(st.integers(0, 7), st.lists(st.integers(0, 80), max_size=8))
def test_the_exact_solver_agrees_with_a_plain_count(index, removed):
    puzzle = made()[index].puzzle.copy()
    puzzle[removed] = 0
    assert solve_exactly(puzzle, CLASSIC).solutions == count_plainly(puzzle.tolist())


@pytest.mark.parametrize("level", DIFFICULTIES)
def test_generated_puzzles_are_unique_and_as_hard_as_asked(level):
    wanted = DIFFICULTIES[level]
    puzzle, solution, nodes = generate_one(wanted, seed=1, index=0, rules=CLASSIC)
    result = solve_exactly(puzzle, CLASSIC)
    assert (result.solutions, result.nodes) == (1, nodes)
    assert (result.grid == solution).all()
    assert wanted.min_nodes <= nodes <= (np.inf if wanted.max_nodes is None else wanted.max_nodes)
    assert fill_singles(puzzle, CLASSIC).all() == (nodes == 0)


def test_a_seed_fixes_the_puzzles_whatever_the_count():
    few, many, other = (
        [one.puzzle.tolist() for one in generate(n, DIFFICULTIES["minimal"], s, CLASSIC)]
        for n, s in [(3, 0), (50, 0), (3, 1)]
    )
    assert few == many[:3] != other


@given(st.integers(0, 2**32))
def test_symmetries_keep_a_puzzle_sound(seed):
    one = made(1, "minimal")[0]
    puzzles, solutions = transform(one.puzzle[None], one.solution[None], np.random.default_rng(seed), CLASSIC)
    assert (puzzles > 0).sum() == (one.puzzle > 0).sum()
    assert (puzzles != one.puzzle).any()
    assert (solve_exactly(puzzles[0], CLASSIC).grid == solutions[0]).all()
