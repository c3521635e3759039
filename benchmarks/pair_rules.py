"""The true rules of the families in `learn_pairs.py`. They check answers, and no model sees them."""

import math
from itertools import combinations

import numpy as np

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri")


def is_latin(answer, side):
    grid = np.reshape(answer, (side, side))
    return all(len(set(line)) == side for line in (*grid, *grid.T))


def keeps_clues(question, answer):
    return all(clue in ".0" or clue == held for clue, held in zip(question, answer, strict=False))


def marks(answer, side):
    return np.reshape(answer, (side, side)) == "x"


def colouring(question, answer):
    pairs = combinations(answer, 2)
    return all(edge == "0" or first != second for edge, (first, second) in zip(question, pairs, strict=True))


def padded_graphs(question, answer):
    size = 1 + sum(edge != "x" for edge in question[:8])
    is_padded = all((colour == "x") == (at >= size) for at, colour in enumerate(answer))
    return is_padded and colouring([edge.replace("x", "0") for edge in question], answer)


def exams(question, answer):
    days, earliest = ([DAYS.index(day) for day in part] for part in (answer, question[8:]))
    is_spread = len(set(zip(question[:8], days, strict=True))) == 8 and np.bincount(days).max() <= 3
    return is_spread and (np.array(days) >= earliest).all() and days[0] < days[-1]


def futoshiki(question, answer):
    pairs = [(at, at + 1) for at in range(36) if at % 6 < 5] + [(at, at + 6) for at in range(30)]
    signs = zip(question[36:], pairs, strict=True)
    obeys_signs = all(sign == "." or (answer[one] < answer[other]) == (sign == "<") for sign, (one, other) in signs)
    return is_latin(answer, 6) and keeps_clues(question, answer) and obeys_signs


def sums(question, answer):
    return [*marks(answer, 8).sum(1), *marks(answer, 8).sum(0)] == list(map(int, question))


def sorting(question, answer):
    return sorted(question) == list(answer)


def jigsaw(question, answer):
    in_regions = set(zip(question[36:], answer, strict=True))
    return is_latin(answer, 6) and keeps_clues(question, answer) and len(in_regions) == 36


def kakurasu(question, answer):
    numbers = np.arange(1, 8)
    return [*(numbers @ marks(answer, 7)), *(marks(answer, 7) @ numbers)] == list(map(int, question))


def stars(question, answer):
    places = np.argwhere(marks(answer, 8))
    regions = [question[8 * row + column] for row, column in places]
    is_one_each = len(places) == 8 and all(len(set(part)) == 8 for part in (*places.T, regions))
    return is_one_each and all(abs(one - other).max() > 1 for one, other in combinations(places, 2))


def steps_to_goal(maze, passable):
    distances, side = {maze.index("S"): 0}, math.isqrt(len(maze))
    for at in (queue := list(distances)):
        for near in (at - side, at + side, at - 1 if at % side else -1, at + 1 if (at + 1) % side else -1):
            if 0 <= near < len(maze) and near not in distances and maze[near] in passable:
                distances[near] = distances[at] + 1
                queue.append(near)
    return distances.get(maze.index("G"))


def maze(question, answer):
    if any(asked != held and (asked, held) != ("-", "o") for asked, held in zip(question, answer, strict=True)):
        return False
    return steps_to_goal(question, "-G") == steps_to_goal(answer, "oG") == answer.count("o") + 1


def maze_hard(question, answer):
    """HRM numbers its symbols."""
    return maze(*(["W-SGo"[int(number) - 1] for number in cells] for cells in (question, answer)))


def sudoku(question, answer):
    in_boxes = {(at // 27, at % 9 // 3, digit) for at, digit in enumerate(answer)}
    return is_latin(answer, 9) and keeps_clues(question, answer) and len(in_boxes) == 81
