"""CP-SAT models of six families of puzzles, each written from its rules. They take a record's question."""

from itertools import takewhile

import numpy as np
from ortools.sat.python import cp_model

STEPS = {"n": (-1, 0), "s": (1, 0), "e": (0, 1), "w": (0, -1)}
ARMS = tuple(STEPS.values())


def by_cell(rows):
    return {(row, column): value for row, values in enumerate(rows) for column, value in enumerate(values)}


def ray(grid, cell, step, is_open):
    ahead = ((cell[0] + step[0] * times, cell[1] + step[1] * times) for times in range(1, len(grid)))
    return list(takewhile(lambda other: other in grid and is_open(grid[other]), ahead))


def around(held, cell, steps=ARMS):
    return [held[other] for down, right in steps if (other := (cell[0] + down, cell[1] + right)) in held]


def regions_of(question, held):
    regions = {}
    for cell, name in by_cell(question["regions"]).items():
        regions.setdefault(name, []).append(held[cell])
    return regions.values()


def akari(model, question):
    grid = by_cell(question["grid"])
    lamps = {cell: model.new_bool_var("") for cell, value in grid.items() if value == "-"}
    for cell, value in grid.items():
        if isinstance(value, int):
            model.add(sum(around(lamps, cell)) == value)
        elif value == "-":
            arms = {
                side: [lamps[one] for one in ray(grid, cell, step, lambda held: held == "-")]
                for side, step in STEPS.items()
            }
            model.add_bool_or([lamps[cell], *(lamp for arm in arms.values() for lamp in arm)])
            for back, on in ("we", "ns"):
                if not arms[back]:
                    model.add_at_most_one([lamps[cell], *arms[on]])
    return lambda value, cell: "o" if cell in lamps and value(lamps[cell]) else "-"


def jigsaw_sudoku(model, question):
    side, grid = len(question["grid"]), by_cell(question["grid"])
    held = {
        cell: model.new_int_var(*((clue, clue) if isinstance(clue, int) else (1, side)), "")
        for cell, clue in grid.items()
    }
    lines = np.array(list(held.values())).reshape(side, side)
    for group in (*lines, *lines.T, *regions_of(question, held)):
        model.add_all_different(group)
    return lambda value, cell: value(held[cell])


def kakuro(model, question):
    grid = by_cell(question["grid"])
    held = {cell: model.new_int_var(1, 9, "") for cell, value in grid.items() if value == 0}
    for cell, value in grid.items():
        for total, side in zip(str(value).split(","), "se", strict=False):
            if "," in str(value) and total:
                run = [held[one] for one in ray(grid, cell, STEPS[side], lambda other: other == 0)]
                model.add_all_different(run)
                model.add(sum(run) == int(total))
    return lambda value, cell: value(held[cell]) if cell in held else "-"


def linesweeper(model, question):
    grid = by_cell(question["grid"])
    numbers = {cell: at for at, cell in enumerate(cell for cell, value in grid.items() if value == "-")}
    is_off = {cell: model.new_bool_var("") for cell in numbers}
    steps = ((cell, (cell[0] + down, cell[1] + right)) for cell in numbers for down, right in STEPS.values())
    arcs = {step: model.new_bool_var("") for step in steps if step[1] in numbers}
    loops = {(cell, cell): flag for cell, flag in is_off.items()}
    model.add_circuit([(numbers[start], numbers[end], flag) for (start, end), flag in (arcs | loops).items()])
    for cell, value in grid.items():
        if isinstance(value, int):
            near = around(is_off, cell, [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)])
            model.add(sum(near) == len(near) - value)

    def symbol(value, cell):
        ends = {side: (cell[0] + down, cell[1] + right) for side, (down, right) in STEPS.items()}
        return (
            "".join(
                side
                for side, end in ends.items()
                if (cell, end) in arcs and value(arcs[cell, end]) + value(arcs[end, cell])
            )
            or "-"
        )

    return symbol


def nonogram(model, question):
    held = np.array([[model.new_bool_var("") for _ in question["top"]] for _ in question["left"]])
    for line, runs in (*zip(held, question["left"], strict=True), *zip(held.T, question["top"], strict=True)):
        pattern = [0, *(bit for run in runs if run for bit in (*[1] * run, 0))]
        moves = [(at, bit, at + 1) for at, bit in enumerate(pattern[1:])] + [
            (at, 0, at) for at, bit in enumerate(pattern) if not bit
        ]
        model.add_automaton(list(line), 0, [max(0, len(pattern) - 2), len(pattern) - 1], moves)
    return lambda value, cell: "x" if value(held[cell]) else "-"


def norinori(model, question):
    held = {cell: model.new_bool_var("") for cell in by_cell(question["regions"])}
    for region in regions_of(question, held):
        model.add(sum(region) == 2)
    for cell, flag in held.items():
        model.add(sum(around(held, cell)) == 1).only_enforce_if(flag)
    return lambda value, cell: "x" if value(held[cell]) else "-"


MODELS = {"Akari": akari, "JigsawSudoku": jigsaw_sudoku, "Kakuro": kakuro}
MODELS |= {"Linesweeper": linesweeper, "Nonogram": nonogram, "Norinori": norinori}


def solve(family, question, shape, workers):
    symbol, solver = MODELS[family](model := cp_model.CpModel(), question), cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = workers, 10
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return None
    return [[symbol(solver.value, (row, column)) for column in range(shape[1])] for row in range(shape[0])]
