"""Akari: put lamps into a grid so that all of it is lit and no two see each other. A wall's number counts its lamps.

    python examples/akari.py make 20 --sides 6 10 > solved.jsonl    puzzles with their one solution
    python examples/akari.py make 1 --sides 16 16 --unsolved        without it
    python examples/akari.py check new.jsonl answers.txt            how many answers obey the rules

In a question, # is a wall with no number. An answer has o for a lamp. Enso is told none of this.
"""

import argparse
import json
import random
from itertools import combinations
from pathlib import Path

from pysat.solvers import Minisat22

Cell = tuple[int, int]
Grid = dict[Cell, str | int]
STEPS, WALLS = ((0, 1), (1, 0), (0, -1), (-1, 0)), 0.22


def beside(grid: Grid, cell: Cell) -> list[Cell]:
    return [near for down, right in STEPS if grid.get(near := (cell[0] + down, cell[1] + right)) == "-"]


def seen(grid: Grid, cell: Cell) -> set[Cell]:
    found = set()
    for down, right in STEPS:
        ahead = cell
        while grid.get(ahead := (ahead[0] + down, ahead[1] + right)) == "-":
            found.add(ahead)
    return found


def is_right(grid: Grid, lamps: set[Cell]) -> bool:
    is_lit = all((cell in lamps) != bool(seen(grid, cell) & lamps) for cell in grid if grid[cell] == "-")
    counts_hold = all(
        len(lamps & {*beside(grid, cell)}) == clue for cell, clue in grid.items() if isinstance(clue, int)
    )
    return is_lit and counts_hold and all(grid[cell] == "-" for cell in lamps)


def other_solution(grid: Grid, lamps: set[Cell]) -> set[Cell]:
    """Empty, if these lamps are the only one."""
    number = {cell: at for at, cell in enumerate(grid, 1)}
    clauses = [[-number[cell] for cell in lamps]]
    for cell, clue in grid.items():
        if clue == "-":
            others = [number[other] for other in seen(grid, cell)]
            clauses += [[number[cell], *others], *([-number[cell], -other] for other in others)]
        elif isinstance(clue, int):
            near = [number[other] for other in beside(grid, cell)]
            clauses += [[-one for one in some] for some in combinations(near, clue + 1)]
            clauses += map(list, combinations(near, len(near) - clue + 1))
    with Minisat22(bootstrap_with=clauses) as solver:
        chosen = set(solver.get_model() if solver.solve() else ())
    return {cell for cell in grid if grid[cell] == "-" and number[cell] in chosen}


def make(chance: random.Random, height: int, width: int) -> tuple[Grid, set[Cell]]:
    """Adds walls until numbers on all of them leave one solution, and then takes off the numbers that it can."""
    cells = [(row, column) for row in range(height) for column in range(width)]
    grid: Grid = {cell: "#" if chance.random() < WALLS else "-" for cell in cells}
    lamps: set[Cell] = set()
    while True:
        for cell in chance.sample(cells, len(cells)):
            if grid[cell] == "-" and not seen(grid, cell) & lamps:
                lamps.add(cell)
        grid |= {cell: len(lamps & {*beside(grid, cell)}) for cell in cells if grid[cell] != "-"}
        if not (other := other_solution(grid, lamps)):
            break
        grid[chance.choice(sorted(other - lamps))] = "#"
    for cell in chance.sample(cells, len(cells)):
        if grid[cell] != "-" and not other_solution(grid | {cell: "#"}, lamps):
            grid[cell] = "#"
    return grid, lamps


def record(chance: random.Random, least: int, most: int) -> dict[str, object]:
    rows, columns = range(chance.randint(least, most)), range(chance.randint(least, most))
    grid, lamps = make(chance, len(rows), len(columns))
    return {
        "question": {"grid": [[grid[row, column] for column in columns] for row in rows]},
        "answer": [["o" if (row, column) in lamps else "-" for column in columns] for row in rows],
    }


def by_cell(rows: list[list[str | int]]) -> Grid:
    return {(row, column): value for row, values in enumerate(rows) for column, value in enumerate(values)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    making, checking = commands.add_parser("make"), commands.add_parser("check")
    making.add_argument("count", type=int)
    making.add_argument("--sides", type=int, nargs=2, default=(6, 10), metavar=("LEAST", "MOST"))
    making.add_argument("--seed", type=int, default=0)
    making.add_argument("--unsolved", action="store_true")
    checking.add_argument("questions", type=Path)
    checking.add_argument("answers", type=Path)
    options = parser.parse_args()
    if options.command == "make":
        chance = random.Random(options.seed)
        for made in (record(chance, *options.sides) for _ in range(options.count)):
            print(json.dumps({"question": made["question"]} if options.unsolved else made))
        return
    right = []
    for asked, line in zip(
        options.questions.read_text().splitlines(), options.answers.read_text().splitlines(), strict=True
    ):
        answer = by_cell(json.loads(line)) if line.startswith("[") else {}
        right.append(
            is_right(by_cell(json.loads(asked)["question"]["grid"]), {cell for cell in answer if answer[cell] == "o"})
        )
    print(f"{sum(right)} of {len(right)} answers obey the rules")


if __name__ == "__main__":
    main()
