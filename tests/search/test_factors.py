"""Every kind of factor against brute force: its energy, its messages, its exact encoding, and `unique`."""

import json
import threading
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch

import enso
from enso.errors import DataError
from enso.search import driver, encoding, messages, twin
from enso.search.chains import COST_GAINS, ChainBatch, Search
from enso.search.driver import Plan, solve_within
from enso.search.exact import Exact
from enso.search.layout import lay_out, reduce_problem
from enso.search.local_search import FOR_COSTS, LocalSearch, Tactic, fuse
from enso.search.replies import pack_problems
from enso.search.simplify import simplify
from enso.tasks.factors import SoftCosts
from enso.tasks.opb import Opb
from tests.commands import enso_command

WIDTHS = (2, 3, 3, 4, 2)
CELLS = [[(cell, option) for option in range(width)] for cell, width in enumerate(WIDTHS)]
NAMES = [name for cell in CELLS for name in cell]
ANSWERS = [frozenset(answer) for answer in product(*CELLS)]
KINDS = ("counts", "sums", "tables", "mixed", "objective")
CPU = torch.device("cpu")


@cache
def general():
    return enso.load("general")


def chains(**changes):
    return Search(general().engine.weights, replace(general().engine.settings, **{"chains": 8, "steps": 999} | changes))


def stated(kind, random):
    """The arguments of a `Problem`. Most keep a planted answer."""
    planted = ANSWERS[random.integers(len(ANSWERS))] if random.random() < 0.8 else frozenset()

    def some():
        return [NAMES[at] for at in random.permutation(len(NAMES))[: random.integers(1, 9)]]

    def count():
        held = len(planted & {*(members := some())})
        return members, max(0, held - int(random.integers(2))), held + int(random.integers(2))

    def weighted():
        weights = {name: int(random.integers(-9, 10)) / 4 for name in some()}
        total = sum(weights.get(name, 0) for name in planted)
        return weights, *([total, total], [total - 1, total + 0.6], [None, total], [total, None])[random.integers(4)]

    def table():
        scope = random.permutation(len(CELLS))[: random.integers(1, 5)]
        odd = random.integers(len(rows := list(product(*(CELLS[cell] for cell in scope)))))
        return [row for at, row in enumerate(rows) if random.random() < 0.3 or {*row} <= planted or at == odd]

    makers = {"counts": count, "sums": weighted, "tables": table}
    sizes = (
        {kind: random.integers(1, 7)} if kind in makers else dict(zip(makers, random.integers(3, size=3), strict=True))
    )
    costs = {"minimise": {name: int(random.integers(-5, 6)) / 2 for name in some()}} if kind == "objective" else {}
    return {name: [makers[name]() for _ in range(size)] for name, size in sizes.items()} | costs


def faults(given, answer):
    broken = sum(not low <= len(answer & {*members}) <= high for members, low, high in given.get("counts", ()))
    for weights, low, high in given.get("sums", ()):
        total = sum(weights.get(name, 0) for name in answer)
        broken += (low is not None and total < low) or (high is not None and total > high)
    return broken + sum(not any({*row} <= answer for row in rows) for rows in given.get("tables", ()))


def cost(given, answer):
    return sum(given.get("minimise", {}).get(name, 0) for name in answer)


def cases(kind, count):
    random = np.random.default_rng(KINDS.index(kind))
    for _ in range(count):
        given = stated(kind, random)
        yield given, enso.Problem(CELLS, **given), [one for one in ANSWERS if not faults(given, one)]


def named(is_chosen):
    return frozenset(NAMES[at] for at in np.flatnonzero(is_chosen))


@pytest.mark.parametrize("kind", KINDS)
def test_the_energy_counts_just_the_factors_that_are_broken(kind):
    for given, problem, _ in cases(kind, 12):
        for answer in ANSWERS:
            terms, flags = problem.terms(problem.flags(answer)), problem.flags(answer)
            assert (problem.broken_groups(flags).sum(), terms["hard"] > 0) == (
                faults(given, answer),
                faults(given, answer) > 0,
            )
            assert terms.get("objective", 0) == 100 * cost(given, answer)


@pytest.mark.parametrize("kind", KINDS)
def test_simplification_loses_no_solution_and_makes_none_up(kind):
    closed = 0
    for _, problem, valid in cases(kind, 40):
        simplified = simplify(problem, keeps_all=True)
        left = [one for one in ANSWERS if simplified.impossible is None and simplified.problem.is_solution(one)]
        assert left == valid
        closed += (simplified.values == 0).sum()
    assert closed > 40


@pytest.mark.parametrize(("kind", "most_arcs"), [*((kind, 30_000) for kind in KINDS[:4]), ("sums", 0)])
def test_the_exact_encoding_has_just_the_solutions(kind, most_arcs, monkeypatch):
    monkeypatch.setattr(encoding, "_MOST_ARCS", most_arcs)  # with none, sums are added in binary
    for _, problem, valid in cases(kind, 40):
        exact, found = Exact(reduced := reduce_problem(problem), threading.Event(), [0]), []
        while valid and reduced.cells and exact.decide(10**6):
            found.append(named(reduced.expand(exact.best_choices)))
            exact.refuse(exact.best_choices)
        assert sorted(map(sorted, found)) == sorted(map(sorted, valid)) or not reduced.cells


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("simplifies", [True, False])
def test_unique_optimal_and_impossible_are_true(kind, simplifies):
    seen = set()
    for given, problem, valid in cases(kind, 60):
        outcome = solve_within(
            lambda problem=problem: problem, Plan(chains(), simplifies, "beside", patience=4), [0], None
        )
        assert outcome.is_impossible == (not valid)
        if valid:
            best = [one for one in valid if cost(given, one) == min(cost(given, other) for other in valid)]
            assert (named(outcome.is_chosen) in best, outcome.is_optimal) == (True, True)
            assert outcome.is_unique == (len(best) == 1) or (
                outcome.is_unique is None and not simplifies and len(valid) == 1
            )
        seen.add(outcome.is_unique)
    assert seen >= {True, False}


def test_a_tie_with_a_dearer_answer_is_forgotten_once_the_local_search_finds_the_cheapest(monkeypatch):
    """The local search sits out its first turn, and the exact search cannot tell whether anything is cheaper."""
    descend, decide, keep_below, turns, margins = driver._Contest._descend, Exact.decide, Exact.keep_below, [], [0]
    monkeypatch.setattr(driver._Contest, "_descend", lambda *given: descend(*given) if turns else turns.append(1))
    monkeypatch.setattr(Exact, "keep_below", lambda *given: margins.append(given[-1]) or keep_below(*given))
    monkeypatch.setattr(Exact, "decide", lambda *given: None if margins[-1] else decide(*given))
    for given, problem, valid in cases("objective", 200):
        del turns[:], margins[1:]
        outcome = driver.solve(problem, Plan(chains(), True, "beside"), [0], None)
        if costs := [cost(given, one) for one in valid]:
            assert outcome.is_unique == (costs.count(min(costs)) == 1)


def test_the_chains_show_that_an_easy_problem_has_many_answers_with_no_encoding(monkeypatch):
    monkeypatch.setattr("enso.search.exact.Encoding", None)
    problem = enso.Problem(CELLS, sums=[({name: name[1] for name in NAMES}, 2, 6)])
    assert driver.solve(problem, Plan(chains(), True, "beside", patience=4), [0], None).is_unique is False


@pytest.mark.parametrize("kind", KINDS)
def test_the_chains_torch_and_the_local_search_each_find_a_solution_alone(kind):
    for at, (given, problem, valid) in enumerate(cases(kind, 30)):
        if valid and (reduced := reduce_problem(problem)).cells:
            local = LocalSearch(reduced, (FOR_COSTS if reduced.costs else Tactic(),), [0])
            local.advance(3000)
            found = [reduced.expand(local.best_choices), chains().run(reduced, [0]).answer]
            found += (
                [one.answer for one in twin.search_in_torch(chains(), [reduced] * 2, 0, CPU, False)] if at < 3 else []
            )
            assert all(named(one) in valid for one in [*found, *map(reduced.expand, local.sample(8, 999))])
            assert cost(given, named(found[0])) == min(cost(given, one) for one in valid)


def test_a_solution_is_sampled_about_as_often_as_any_other():
    problem = enso.Problem(CELLS, sums=[({name: name[1] for name in NAMES}, None, 2)])
    found = LocalSearch(reduce_problem(problem), (Tactic(),), [0]).sample(20_000, 999)
    counts = np.unique(found, axis=0, return_counts=True)[1]
    assert (len(counts), counts.max() < 3 * counts.min()) == (sum(map(problem.is_solution, ANSWERS)), True)


@pytest.mark.parametrize("kind", ["sums", "tables"])
def test_a_message_is_what_the_other_cells_shares_say(kind):
    """A table's is the chance that they keep it. A sum's takes their total for normal."""
    tried = 0
    for given, *_ in cases(kind, 60):
        one = enso.Problem(CELLS, **{kind: given[kind][:1]})
        if (factors := (reduced := reduce_problem(one)).factors) is None:
            continue
        batch = ChainBatch(chains(), lay_out(reduced), [tried := tried + 1], of=reduced)
        batch.talk.manner[:] = np.array([[1, 1, 99, 0, 0]]).T
        batch.advance(1)
        shares, told = (np.split(part[:, 3].astype(float), factors.first_edge[1:-1]) for part in batch.talk[3::-2])
        for layer, cell in enumerate(factors.cells):
            others = [at for at in range(len(shares)) if at != layer]
            rows = np.array(list(product(*(range(len(shares[at])) for at in others))), int)
            chances = np.prod(
                [np.ones(len(rows)), *(shares[at][column] for at, column in zip(others, rows.T, strict=True))], 0
            )
            if kind == "tables":
                cells = [[NAMES[at] for at in own] for own in np.split(reduced.origin, reduced.first_of_cell[1:-1])]
                rest = [
                    {cells[factors.cells[at]][option] for at, option in zip(others, row, strict=True)} for row in rows
                ]
                keeps = [
                    [any({*row} <= {own, *some} for row in given[kind][0]) for some in rest] for own in cells[cell]
                ]
                expected = np.log2((np.array(keeps) @ chances).clip(2.0**-12))
            else:
                totals = sum(
                    (factors.weights_of(at)[column] for at, column in zip(others, rows.T, strict=True)), 0 * chances
                )
                reached, variance = (
                    chances @ totals + factors.weights_of(layer),
                    chances @ totals**2 - (chances @ totals) ** 2,
                )
                gaps = np.maximum(factors.low[0] - reached, reached - factors.high[0]).clip(0)
                expected = -messages.BITS * gaps**2 / (variance + messages.LEAST_VARIANCE * factors.scales[0] ** 2)
            ours, theirs = ((part - part.max()).clip(-6) for part in (told[layer], expected))
            np.testing.assert_allclose(ours, theirs, atol=0.1)  # the kernel's logarithm is off by up to 0.09
    assert tried > 30


@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_kernel_follows_plain_torch(kind):
    for _, problem, _ in cases(kind, 8):
        if not (reduced := reduce_problem(problem)).factors:
            continue
        batch = ChainBatch(
            chains(noise_scale=0, specialists=(), spell=4, growth=1), lay_out(reduced), [0], enough=9, of=reduced
        )
        restart = twin.Restart(
            pack_problems([reduced], CPU), torch.tensor(batch.state.params), torch.tensor(batch.beliefs)
        )
        costs = np.outer(reduced.costs.own if reduced.costs else 0 * reduced.origin, COST_GAINS)
        restart.heed(twin.factors_of([reduced], CPU), torch.tensor(batch.talk.manner), torch.tensor(costs).float())
        for step in range(2):
            chosen = restart.step((step + 0.5) / 4, torch.zeros(1))[0].bool().numpy()
            batch.advance(1)
            np.testing.assert_allclose(batch.state.outer[::2], restart.beliefs, atol=0.05)
            groups = [reduced.problem.broken_groups(flags).sum() for flags in chosen.T]
            assert (sum(restart.broken_factors).numpy() + groups).tolist() == batch.state.tally[0].tolist()


def test_the_local_search_ends_on_the_lowest_soft_costs():
    random = np.random.default_rng(0)
    pairs = np.array([(one, other) for one, other in product(range(14), repeat=2) if NAMES[one][0] < NAMES[other][0]])
    for _, problem, valid in cases("mixed", 20):
        problem.soft = SoftCosts(random.random(14), pairs, random.normal(size=len(pairs)))
        outcome = solve_within(lambda problem=problem: problem, Plan(chains(steps=9999), patience=999), [0], None)
        if valid:
            assert problem.soft.paid(outcome.is_chosen) == min(problem.soft.paid(problem.flags(one)) for one in valid)


def test_fusion_takes_each_part_whole_from_the_solution_where_it_costs_less():
    """Two stars of three cells. A centre rules out its tips, and as many cells as possible are wanted."""
    cells, edges = np.arange(12).reshape(6, 2).tolist(), [[1, 3], [1, 5], [7, 9], [7, 11]]
    problem = enso.Problem(cells, edges, minimise=dict.fromkeys(range(0, 12, 2), 1))
    search = LocalSearch(reduce_problem(problem), (FOR_COSTS,), [0])
    search._walk.best[:], search._walk.choices[:] = 2 * np.arange(6) + [[1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0]]
    assert fuse(search._wiring, search._factors, search._walk)
    assert (search.best_choices % 2).tolist() == [0, 1, 1, 0, 1, 1]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_opb_is_written_and_solved_to_the_same_cost(kind):
    for given, problem, valid in cases(kind, 15):
        (record,) = Opb().read(problem.to_opb())
        (result,) = general().solve_records([record], general().request(fallback="exact"), counts_solutions=False)
        assert (result.solved, result.impossible) == (bool(valid), not valid)
        if valid:
            answer = named(np.array(result.answer[: len(NAMES)]) > 0)
            assert answer in valid and cost(given, answer) == min(cost(given, one) for one in valid)


def test_a_stated_objective_is_proved_best_only_by_the_exact_search():
    sizes, values = {"a": 3, "b": 4, "c": 5, "d": 6}, {"a": -0.4, "b": -0.5, "c": -0.7, "d": -0.85}
    problem = enso.Problem(sums=[(sizes, None, 10)], minimise=values)
    results = general().solve_problem(problem, steps=999), general().solve_problem(problem, fallback="exact")
    assert [(one.chosen, one.cost, one.optimal, one.unique) for one in results] == [
        ({"b", "d"}, -1.35, False, None),
        ({"b", "d"}, -1.35, True, True),
    ]


@pytest.mark.parametrize(("aim", "cost"), [("min: -4 x1 -5 x2 -7 x3", -11), ("MAX: 4 x1 +5 x2 +7 x3", 11)])
def test_the_command_takes_weights_and_an_objective(aim, cost):
    text = f"{aim} ;\n3 x1 +4 x2 +5 x3 <= 8 ;\n".encode()
    said = enso_command("solve", "--task", "opb", "--fallback", "exact", stdin=text).succeeded().out
    assert said.splitlines()[1:] == [f"o {cost}", "s OPTIMUM FOUND", "v x1 -x2 x3"]
    (result,) = json.loads(enso_command("solve", "--task", "opb", "--steps", "999", "--format", "json", stdin=text).out)
    assert (result["solution"], result["cost"], result["optimal"]) == ("x1 -x2 x3", cost, False)


def test_a_sum_past_what_floats_hold_is_met_exactly():
    weights = dict(enumerate(np.random.default_rng(0).integers(10**12, 10**13, 14).tolist()))
    total = sum(weights[at] for at in range(0, 14, 3))
    assert general().solve_problem(enso.Problem(sums=[(weights, total, total)])).chosen == set(range(0, 14, 3))
    assert general().solve_problem(enso.Problem(sums=[(weights, total + 1, total + 1)]), fallback="exact").impossible


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"sums": [({"a": 1}, 1)]}, r"sums\[0\] must be \(weights, low, high\)"),
        ({"sums": [(["a"], 0, 1)]}, "as a dict"),
        ({"sums": [({"a": "2"}, 0, 1)]}, "finite numbers"),
        ({"sums": [({"a": 1}, 2, 1)]}, "low <= high"),
        ({"sums": [({"a": 1 / 3, "b": 99}, 0, 1)]}, "too many digits"),
        ({"minimise": {"a": float("nan")}}, "finite numbers"),
        ({"tables": [[[(0, 0), (1, 0)], [(0, 1)]]]}, "all of one length"),
        ({"tables": [[[(0, 0)], [(1, 0)]]]}, r"column 0 of tables\[0\] must lie in a group of exactly_one"),
    ],
)
def test_a_bad_factor_is_named(given, cause):
    with pytest.raises(DataError, match=cause):
        enso.Problem(CELLS, **given)


def test_tables_too_large_to_list_are_walked():
    random, cells = np.random.default_rng(0), [[(cell, option) for option in range(4)] for cell in range(9)]
    rows = random.integers(4, size=(3, 300, 6))
    rows[:, 0] = 3
    scopes = [range(6), range(3, 9), [8, 0, 7, 1, 6, 2]]
    tables = [
        [list(zip(scope, row, strict=True)) for row in own.tolist()] for scope, own in zip(scopes, rows, strict=True)
    ]
    found = LocalSearch(reduced := reduce_problem(enso.Problem(cells, tables=tables)), (Tactic(),), [0]).sample(
        9, 10**5
    )
    assert len(found) == 9
    for answer in (reduced.expand(one).reshape(9, 4).argmax(1) for one in found):
        assert all(answer[list(scope)].tolist() in own.tolist() for scope, own in zip(scopes, rows, strict=True))
