"""Generated tasks for `learn_pairs.py`, whose rules go beyond pairs of cells. No model sees this file.

Each has `draw`, which gives a question and one right answer, and `is_right`. Cells are whole numbers.
"""

from functools import cache
from itertools import permutations, product

import numpy as np


def subsets(size):
    return np.arange(2**size)[:, None] >> np.arange(size) & 1


def graph_of(edges, size):
    joined = np.zeros((size, size), int)
    joined[np.triu_indices(size, 1)] = edges
    return joined + joined.T


class Seating:
    """40 guests each accept some of 10 tables, which seat five."""

    def draw(self, random):
        tables = random.permutation(50)[:40] % 10
        return (np.eye(10, dtype=int)[tables] | (random.random((40, 10)) < 0.3)).ravel(), tables

    def is_right(self, question, answer):
        return question.reshape(40, 10)[np.arange(40), answer].all() and np.bincount(answer).max() <= 5


class Roster:
    """16 people work at most 8 of 14 days, when they are free. Each day has at least its demand."""

    def draw(self, random):
        works = 1 * (random.random((16, 14)).argsort(1) < random.choice([6, 7, 8, 8], (16, 1)))
        demand = (works.sum(0) - random.integers(2, size=14)).clip(0)
        return np.append(works | (random.random(works.shape) < 0.6), demand), works.ravel()

    def is_right(self, question, answer):
        works = answer.reshape(16, 14)
        return (answer <= question[:224]).all() and works.sum(1).max() <= 8 and (works.sum(0) >= question[224:]).all()


class Packing:
    """Ten items of given sizes go into three bins that hold 18."""

    def draw(self, random):
        while True:
            sizes, bins = random.integers(1, 10, 10), random.integers(3, size=10)
            if sizes.sum() >= 46 and self.is_right(sizes, bins):
                return sizes, bins

    def is_right(self, question, answer):
        return np.bincount(answer, question).max() <= 18


class Cages:
    """A Latin square of side 4. The question gives each cell's cage, and then the sum of each cage."""

    def draw(self, random):
        square = 1 + random.permutation(4)[np.add.outer(random.permutation(4), random.permutation(4)).ravel() % 4]
        cages = random.permutation(16) % 6
        return np.append(cages, np.bincount(cages, square).astype(int)), square

    def is_right(self, question, answer):
        is_latin = all(len(set(line)) == 4 for line in (*answer.reshape(4, 4), *answer.reshape(4, 4).T))
        return is_latin and (np.bincount(question[:16], answer) == question[16:]).all()


class Binairo:
    """Each line of a 6 x 6 grid has three of each bit, and no three alike together. A clue of 2 shows nothing."""

    lines = tuple(
        one for one in product((0, 1), repeat=6) if sum(one) == 3 and set(np.convolve(one, [1] * 3)[2:-2]) <= {1, 2}
    )

    @staticmethod
    @cache
    def grids():
        columns, grids = np.array(Binairo.lines), np.zeros((1, 0, 6), int)
        for rows in range(1, 7):
            grids = np.array([np.vstack([grid, line]) for grid in grids for line in columns])
            grids = grids[
                np.isin(grids.swapaxes(1, 2) @ 2 ** np.arange(rows), columns[:, :rows] @ 2 ** np.arange(rows)).all(1)
            ]
        return grids.reshape(-1, 36)

    def draw(self, random):
        grid = random.choice(self.grids())
        return np.where(random.random(36) < 0.25, grid, 2), grid

    def is_right(self, question, answer):
        return (self.grids() == answer).all(1).any() and ((question == 2) | (question == answer)).all()


class Tour:
    """An order of eight towns in which a road joins each to the next."""

    def draw(self, random):
        order, roads = random.permutation(8), random.random((8, 8)) < 0.15
        roads[order[:-1], order[1:]] = True
        return 1 * (roads | roads.T)[np.triu_indices(8, 1)], order

    def is_right(self, question, answer):
        return len(set(answer)) == 8 and graph_of(question, 8)[answer[:-1], answer[1:]].all()


class LightsOut:
    """The presses that give a 5 x 5 pattern. Each flips a light and its neighbours."""

    def lit(self, presses):
        around = np.pad(presses.reshape(5, 5), 1)
        return (presses + (around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]).ravel()) % 2

    def draw(self, random):
        presses = random.integers(2, size=25)
        return self.lit(presses), presses

    def is_right(self, question, answer):
        return (self.lit(answer) == question).all()


class Cheapest:
    """Any of the `options` that costs least."""

    def draw(self, random):
        question = self.question(random)
        return question, self.options[(self.costs(question) + random.random(len(self.options)) / 2).argmin()]

    def is_right(self, question, answer):
        costs = self.costs(question)
        return (self.options[costs == costs.min()] == answer).all(1).any()


class Knapsack(Cheapest):
    """Ten weights, ten values and a capacity."""

    options = subsets(10)

    def question(self, random):
        return np.append(random.integers(1, 10, 20), random.integers(15, 26))

    def costs(self, question):
        return np.where(self.options @ question[:10] <= question[20], -self.options @ question[10:20], 1)


class Assignment(Cheapest):
    """What each of five jobs costs with each of five workers."""

    options = np.eye(5, dtype=int)[list(permutations(range(5)))].reshape(-1, 25)

    def question(self, random):
        return random.integers(1, 10, 25)

    def costs(self, question):
        return self.options @ question


class Guards(Cheapest):
    """The fewest of ten vertices that touch all the others: a dominating set."""

    options = subsets(10)

    def question(self, random):
        return 1 * (random.random(45) < 0.25)

    def costs(self, question):
        return self.options.sum(1) + 99 * ((self.options @ graph_of(question, 10) + self.options).min(1) == 0)


TASKS = {
    "seating": Seating(),
    "roster": Roster(),
    "packing": Packing(),
    "cages": Cages(),
    "binairo": Binairo(),
    "tour": Tour(),
    "knapsack": Knapsack(),
    "assignment": Assignment(),
    "guards": Guards(),
    "lights": LightsOut(),
}


def rows(name, count, seed):
    random = np.random.default_rng(seed)
    return [[" ".join(map(str, part)) for part in TASKS[name].draw(random)] for _ in range(count)]


def checker(name):
    return lambda question, answer: TASKS[name].is_right(np.array(question, int), np.array(answer, int))
