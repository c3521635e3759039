"""Tasks on graphs, rosters and lists: a generator and a checker for each. No learner sees either.

A task gives a question of some size, and states its rules once, for CP-SAT. That labels questions and checks answers.
"""

from itertools import combinations, pairwise

import numpy as np
from ortools.sat.python import cp_model

TASKS = {}
COLOURS = ["red", "green", "blue"]


def task(small=(8, 16), large=50):
    def register(kind):
        TASKS[kind.__name__.lower()] = kind
        kind.small, kind.large = small, large
        return kind

    return register


def edges_where(random, size, degree, is_allowed=lambda a, b: True):
    pairs = [[a, b] for a, b in combinations(range(size), 2) if is_allowed(a, b)]
    return [pairs[at] for at in np.flatnonzero(random.random(len(pairs)) < degree * size / 2 / max(1, len(pairs)))]


def numbers(random, low, high, size):
    return random.integers(low, high + 1, size).tolist()


def around(question):
    ends = [*question["edges"], *(edge[::-1] for edge in question["edges"])]
    return [[at, *(b for a, b in ends if a == at)] for at in range(question["vertices"])]


class Cells:
    """An answer's variables. `holds[cell][symbol]` is a flag, and `value[cell]` the symbol's number or place."""

    def __init__(self, shape, symbols):
        self.model, self.shape, self.symbols = cp_model.CpModel(), shape, list(symbols)
        self.holds = np.empty(shape, object)
        self.value = np.empty(shape, object)
        own = [one if isinstance(one, int) else at for at, one in enumerate(self.symbols)]
        for cell in np.ndindex(shape):
            self.holds[cell] = flags = {one: self.model.new_bool_var("") for one in self.symbols}
            self.value[cell] = self.model.new_int_var(min(own), max(own), "")
            self.model.add_exactly_one(flags.values())
            self.model.add(self.value[cell] == sum(at * flag for at, flag in zip(own, flags.values(), strict=True)))
        self.add, self.cost = self.model.add, None

    def count(self, cells, symbol, weights=None):
        return sum(flags[symbol] * (1 if weights is None else weights[at]) for at, flags in enumerate(cells))

    def solve(self, seed=0):
        solver = cp_model.CpSolver()
        solver.parameters.num_workers, solver.parameters.random_seed = 1, seed
        solver.parameters.linearization_level, solver.parameters.max_time_in_seconds = 2, 30
        return solver if solver.solve(self.model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


def label(kind, question, random):
    """A right answer, or None. Random prices choose among those that are equally good."""
    cells = kind.state(question)
    flags = [flag for own in cells.holds.flat for flag in own.values()]
    leaning = sum(price * flag for price, flag in zip(numbers(random, 0, 9, len(flags)), flags, strict=True))
    if cells.cost is not None:
        cells.model.minimize(cells.cost)
        if solver := cells.solve():
            cells.add(cells.cost == round(solver.objective_value))
    cells.model.minimize(leaning if cells.holds.size <= 80 and cells.shape[0] <= kind.small[1] else 0)
    if not (solver := cells.solve()):
        return None
    chosen = [next(one for one, flag in own.items() if solver.value(flag)) for own in cells.holds.flat]
    return np.array(chosen, object).reshape(cells.shape).tolist()


def is_right(kind, question, answer, best=None):
    """With an objective, it must be as cheap as `best`."""
    costs = []
    for one in (answer, best):
        cells = kind.state(question)
        if np.shape(one) != cells.shape or not set(np.array(one, object).flat) <= set(cells.symbols):
            return False
        for flags, symbol in zip(cells.holds.flat, np.array(one, object).flat, strict=True):
            cells.add(flags[symbol] == 1)
        if not (solver := cells.solve()) or cells.cost is None:
            return bool(solver)
        costs.append(solver.value(cells.cost))
    return costs[0] <= costs[1]


def records(kind, count, seed, is_large=False):
    random, made = np.random.default_rng([seed, is_large]), []
    while len(made) < count:
        question = kind.ask(random, kind.large if is_large else int(random.integers(kind.small[0], kind.small[1] + 1)))
        if (answer := label(kind, question, random)) is not None:
            made.append({"question": question, "answer": answer})
    return made


@task()
class Colouring:
    @staticmethod
    def ask(random, size):
        planted = random.integers(3, size=size)
        return {"vertices": size, "edges": edges_where(random, size, 4, lambda a, b: planted[a] != planted[b])}

    @staticmethod
    def state(question):
        cells = Cells((question["vertices"],), COLOURS)
        for a, b in question["edges"]:
            cells.add(cells.value[a] != cells.value[b])
        return cells


@task()
class Guards:
    @staticmethod
    def ask(random, size):
        return {"vertices": size, "edges": edges_where(random, size, 3)}

    @staticmethod
    def state(question):
        cells = Cells((question["vertices"],), (0, 1))
        for group in around(question):
            cells.add(sum(cells.value[group]) >= 1)
        cells.cost = sum(cells.value)
        return cells


@task()
class Packing:
    @staticmethod
    def ask(random, size):
        weights = numbers(random, 1, 20, size)
        return {"weights": weights, "capacity": max(*weights, sum(weights) // 4) + int(random.integers(2, 9))}

    @staticmethod
    def state(question):
        cells = Cells((len(question["weights"]),), "ABCD")
        for name in "ABCD":
            cells.add(cells.count(cells.holds, name, question["weights"]) <= question["capacity"])
        return cells


@task((4, 8), 20)
class Roster:
    @staticmethod
    def ask(random, size):
        days = size + int(random.integers(3, 7))
        staff = {
            name: numbers(random, size // 6, size // 2 - size // 10, days) for name in ("day_staff", "night_staff")
        }
        return staff | {"leave": np.where(random.random((size, days)) < 0.08, "L", "-").tolist()}

    @staticmethod
    def state(question):
        cells = Cells(np.shape(question["leave"]), "-DN")
        for column, *wanted in zip(cells.holds.T, question["day_staff"], question["night_staff"], strict=True):
            for shift, count in zip("DN", wanted, strict=True):
                cells.add(cells.count(column, shift) == count)
        for flags in cells.holds[np.array(question["leave"]) == "L"]:
            cells.add(flags["-"] == 1)
        for row in cells.holds:
            for before, after in pairwise(row):
                cells.add(before["N"] + after["D"] <= 1)
            for start in range(len(row) - 4):
                cells.add(cells.count(row[start : start + 5], "-") >= 1)
        return cells


@task()
class Cover:
    """The lightest vertex cover, with vertices from 1."""

    @staticmethod
    def ask(random, size):
        return {"cost": numbers(random, 1, 9, size), "links": (np.array(edges_where(random, size, 2.5)) + 1).tolist()}

    @staticmethod
    def state(question):
        cells = Cells((len(question["cost"]),), ("out", "in"))
        for a, b in question["links"]:
            cells.add(cells.value[a - 1] + cells.value[b - 1] >= 1)
        cells.cost = cells.count(cells.holds, "in", question["cost"])
        return cells


@task()
class Independent:
    """The largest independent set, by an adjacency matrix."""

    @staticmethod
    def ask(random, size):
        matrix = np.triu(random.random((size, size)) < 3 / size, 1)
        return {"adjacent": (matrix + matrix.T).astype(int).tolist()}

    @staticmethod
    def state(question):
        cells = Cells((len(question["adjacent"]),), (0, 1))
        for a, b in np.argwhere(question["adjacent"]):
            cells.add(cells.value[a] + cells.value[b] <= 1)
        cells.cost = -sum(cells.value)
        return cells


@task()
class Knapsack:
    @staticmethod
    def ask(random, size):
        weights = numbers(random, 1, 30, size)
        return {"weight": weights, "value": numbers(random, 1, 30, size), "limit": int(sum(weights) * 0.4)}

    @staticmethod
    def state(question):
        cells = Cells((len(question["weight"]),), (0, 1))
        cells.add(cells.count(cells.holds, 1, question["weight"]) <= question["limit"])
        cells.cost = -cells.count(cells.holds, 1, question["value"])
        return cells


@task()
class Precedence:
    """Jobs start in order, after their release, and the starts end at a horizon."""

    @staticmethod
    def ask(random, size):
        starts, takes = random.integers(1, 4 + size // 2, size), numbers(random, 1, 3, size)
        order = random.permutation(size)
        pairs = [order[edge].tolist() for edge in edges_where(random, size, 8)]
        before = [[a, b] for a, b in pairs if starts[a] + takes[a] <= starts[b]]
        release = (starts - random.integers(0, 4, size)).clip(1).tolist()
        return {"takes": takes, "release": release, "before": before, "horizon": int(starts.max())}

    @staticmethod
    def state(question):
        cells = Cells((len(question["takes"]),), range(1, question["horizon"] + 1))
        for a, b in question["before"]:
            cells.add(cells.value[a] + question["takes"][a] <= cells.value[b])
        for start, release in zip(cells.value, question["release"], strict=True):
            cells.add(start >= release)
        return cells


@task()
class Frequencies:
    """Each edge ends in the least distance between the channels of its two ends."""

    @staticmethod
    def ask(random, size):
        planted = random.integers(8, size=size)
        edges = edges_where(random, size, 4, lambda a, b: planted[a] != planted[b])
        return {
            "masts": size,
            "apart": [[a, b, int(min(abs(planted[a] - planted[b]), random.integers(1, 4)))] for a, b in edges],
        }

    @staticmethod
    def state(question):
        cells = Cells((question["masts"],), range(8))
        for a, b, least in question["apart"]:
            cells.model.add_abs_equality(gap := cells.model.new_int_var(least, 8, ""), cells.value[a] - cells.value[b])
            cells.add(gap >= least)
        return cells


@task()
class Hitting:
    """The fewest items that meet every group."""

    @staticmethod
    def ask(random, size):
        return {
            "items": size,
            "groups": [random.choice(size, count, False).tolist() for count in numbers(random, 2, 4, size - 2)],
        }

    @staticmethod
    def state(question):
        cells = Cells((question["items"],), (False, True))
        for group in question["groups"]:
            cells.add(cells.count(cells.holds[group], True) >= 1)
        cells.cost = cells.count(cells.holds, True)
        return cells


@task()
class Tables:
    """Guests of one firm sit apart, and each table has its own number of seats."""

    @staticmethod
    def ask(random, size):
        planted = random.integers(2 + size // 4, size=size)
        firms = [f"firm {np.count_nonzero(planted[:at] == table)}" for at, table in enumerate(planted)]
        return {
            "firm": firms,
            "seats": (np.bincount(planted, minlength=2 + size // 4) + random.integers(0, 2)).tolist(),
        }

    @staticmethod
    def state(question):
        cells = Cells((len(question["firm"]),), range(1, len(question["seats"]) + 1))
        for firm in set(question["firm"]):
            cells.model.add_all_different(cells.value[np.array(question["firm"]) == firm])
        for table, seats in enumerate(question["seats"], 1):
            cells.add(cells.count(cells.holds, table) <= seats)
        return cells


@task()
class Lists:
    """Colouring from each vertex's own list, on a graph that names its vertices."""

    @staticmethod
    def ask(random, size):
        planted, names = random.integers(4, size=size), [f"v{at}" for at in random.permutation(size)]
        allowed = [["pqrs"[at] for at in sorted({own, *numbers(random, 0, 3, 2)})] for own in planted]
        edges = edges_where(random, size, 4, lambda a, b: planted[a] != planted[b])
        return {"name": names, "allowed": allowed, "edges": [[names[a], names[b]] for a, b in edges]}

    @staticmethod
    def state(question):
        cells = Cells((len(question["name"]),), "pqrs")
        for flags, allowed in zip(cells.holds, question["allowed"], strict=True):
            cells.add(sum(map(flags.get, allowed)) == 1)
        for edge in question["edges"]:
            cells.model.add_all_different(cells.value[list(map(question["name"].index, edge))])
        return cells


@task((6, 12), 30)
class Fewest:
    """Colouring with the fewest colours, by lists of neighbours."""

    @staticmethod
    def ask(random, size):
        graph = {"vertices": size, "edges": edges_where(random, size, random.uniform(2, 5))}
        return {"next_to": [group[1:] for group in around(graph)]}

    @staticmethod
    def state(question):
        cells = Cells((len(question["next_to"]),), range(1, 7))
        for a, b in ((a, b) for a, others in enumerate(question["next_to"]) for b in others):
            cells.add(cells.value[a] != cells.value[b])
        cells.cost = cells.model.new_int_var(1, 6, "")
        cells.model.add_max_equality(cells.cost, cells.value)
        return cells


@task((4, 8), 20)
class Assignment:
    """The cheapest way to give each worker another job."""

    @staticmethod
    def ask(random, size):
        return {"price": numbers(random, 1, 30, (size, size))}

    @staticmethod
    def state(question):
        cells = Cells((size := len(question["price"]),), range(size))
        cells.model.add_all_different(cells.value)
        cells.cost = sum(
            row[job] * own[job] for row, own in zip(question["price"], cells.holds, strict=True) for job in own
        )
        return cells


@task((4, 8), 16)
class Shifts:
    """Each person has their own most days, each day its least staff, and some pairs never work together."""

    @staticmethod
    def ask(random, size):
        planted = random.random((size, size + int(random.integers(1, 5)))) < 0.4
        apart = edges_where(random, size, 1)
        for a, b in apart:
            planted[a] &= ~planted[b]
        return {
            "most": (planted.sum(1) + numbers(random, 0, 1, size)).tolist(),
            "least": planted.sum(0).tolist(),
            "apart": apart,
        }

    @staticmethod
    def state(question):
        cells = Cells((len(question["most"]), len(question["least"])), ("off", "on"))
        for row, most in zip(cells.value, question["most"], strict=True):
            cells.add(sum(row) <= most)
        for column, least in zip(cells.value.T, question["least"], strict=True):
            cells.add(sum(column) >= least)
            for a, b in question["apart"]:
                cells.add(column[a] + column[b] <= 1)
        return cells


@task((6, 12), 30)
class Cut:
    """Two sides, with as many edges between them as can be."""

    @staticmethod
    def ask(random, size):
        return {"vertices": size, "edges": edges_where(random, size, 3.5)}

    @staticmethod
    def state(question):
        cells = Cells((question["vertices"],), "LR")
        gaps = [cells.model.new_bool_var("") for _ in question["edges"]]
        for gap, (a, b) in zip(gaps, question["edges"], strict=True):
            cells.model.add_bool_xor([cells.holds[a]["L"], cells.holds[b]["L"], ~gap])
        cells.cost = -sum(gaps)
        return cells


@task()
class Matching:
    """As many edges as can be, of which no two share an end."""

    @staticmethod
    def ask(random, size):
        return {"edges": edges_where(random, size, 3) or [[0, 1]]}

    @staticmethod
    def state(question):
        cells = Cells((len(question["edges"]),), ("no", "yes"))
        for end in set(np.ravel(question["edges"])):
            cells.add(cells.count(cells.holds[(np.array(question["edges"]) == end).any(1)], "yes") <= 1)
        cells.cost = -cells.count(cells.holds, "yes")
        return cells


@task()
class Sets:
    """The cheapest sets that cover every element."""

    @staticmethod
    def ask(random, size):
        sets = [sorted(random.choice(size, count, False).tolist()) for count in numbers(random, 2, 5, size)]
        return {"sets": sets, "price": numbers(random, 1, 9, size)}

    @staticmethod
    def state(question):
        cells = Cells((len(question["sets"]),), (0, 1))
        for element in {one for own in question["sets"] for one in own}:
            cells.add(sum(cells.value[[element in own for own in question["sets"]]]) >= 1)
        cells.cost = cells.count(cells.holds, 1, question["price"])
        return cells


@task((6, 12), 30)
class Order:
    """Each task gets a place of its own, after those that it needs."""

    @staticmethod
    def ask(random, size):
        order = random.permutation(size) + 1
        return {"tasks": size, "needs": [order[edge].tolist() for edge in edges_where(random, size, 3)]}

    @staticmethod
    def state(question):
        cells = Cells((question["tasks"],), range(1, question["tasks"] + 1))
        cells.model.add_all_different(cells.value)
        for a, b in question["needs"]:
            cells.add(cells.value[a - 1] > cells.value[b - 1])
        return cells


@task((8, 16), 40)
class Teams:
    """Friends are together and foes apart, in teams of bounded size."""

    @staticmethod
    def ask(random, size):
        planted = random.integers(3, size=size)
        friends = edges_where(random, size, 0.7, lambda a, b: planted[a] == planted[b])
        foes = edges_where(random, size, 1.5, lambda a, b: planted[a] != planted[b])
        return {"people": size, "friends": friends, "foes": foes, "most": int(np.bincount(planted).max())}

    @staticmethod
    def state(question):
        cells = Cells((question["people"],), "XYZ")
        for a, b in question["friends"]:
            cells.add(cells.value[a] == cells.value[b])
        for a, b in question["foes"]:
            cells.add(cells.value[a] != cells.value[b])
        for name in "XYZ":
            cells.add(cells.count(cells.holds, name) <= question["most"])
        return cells
