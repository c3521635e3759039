"""The general model's kernel against plain torch, its energy, and its search."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch

import enso
from enso.errors import ConfigError
from enso.methods.factor import sampler as factor_langevin
from enso.methods.general import tuning as tuned_searches
from enso.methods.general.model import GeneralModel
from enso.methods.general.peers import _tactics_for, control_tactics
from enso.methods.general.tuning import Budget, mine_traps
from enso.runs.trained import load_trained
from enso.samplers.race import luby
from enso.search import twin as in_torch
from enso.search import weights as at
from enso.search.chains import ChainBatch, Search, SearchSettings, restarts
from enso.search.layout import lay_out, reduce_problem
from enso.search.replies import pack_problems
from enso.search.weights import Hyperparameters, Specialist, form_of
from enso.tasks.colouring import Colouring
from enso.tasks.grid import Sudoku
from enso.tasks.latin import LatinSquare
from enso.tasks.sat import Formula, Sat
from tests.samples import batch
from tests.tasks.test_problems import GENERATED, generated

CPU = torch.device("cpu")
HUB = enso.Problem([[0, 1], [2, 3, 4]], [[0, other] for other in range(2, 90)], [[5, 6], [1, 7, 8]])


@cache
def shipped():
    return enso.load("general").engine


def reduced_of(name, seed=0):
    if name == "counts":  # ranked from either end, and by selection
        bounds = [(9, 2, 2), (9, 7, 7), (12, 3, 5), (5, 4, 5), (4, 1, 1), (240, 110, 125)]
        random = np.random.default_rng(seed)
        return reduce_problem(enso.Problem(counts=[(random.permutation(240)[:size], *rest) for size, *rest in bounds]))
    if name == "twins":  # neighbours in a layer, which share a vector only if their sizes and quotas are the same
        bounds = [(6, 2), (6, 2), (6, 2), (6, 3), (6, 3), (7, 3), (200, 98), (200, 98)]
        parts = np.split(np.arange(437), np.cumsum([size for size, _ in bounds])[:-1])
        counts = [(part, quota, quota) for part, (_, quota) in zip(parts, bounds, strict=True)]
        return reduce_problem(enso.Problem(counts=counts))
    return reduce_problem(HUB if name == "hub" else generated(name, seed)[0].problem())


@pytest.mark.parametrize("stop", ["rules", "energy"])
@pytest.mark.parametrize("name", ["sat", "colouring", "killer", "exact_cover", "hub", "counts", "twins"])
def test_the_kernel_follows_plain_torch_on_ragged_problems(name, stop):
    random, reduced = np.random.default_rng(0), reduced_of(name)
    weights = replace(shipped().weights, verdicts=random.uniform(1, 2, (3, 3)).astype(np.float32))
    lasting, boost = ((0.3, 0.2, 0.4), 0.3) if stop == "energy" else ((0, 0, 0), 0)
    regime = at.Hyperparameters(limit=9, lasting=lasting, boost=boost)
    search = Search(weights, SearchSettings(stop=stop, noise_scale=0, variety=1, spell=4, regime=regime))
    swarm = ChainBatch(search, lay_out(reduced), [0], enough=9)
    state, graph = swarm.state, pack_problems([reduced], CPU)
    restart = in_torch.Restart(graph, torch.tensor(state.params), torch.tensor(swarm.beliefs))
    restart.weights = torch.tensor(state.weights) if any(lasting) else None
    for step in range(3):
        chosen, _, energies = restart.step((step + 0.5) / 4, torch.zeros(1))
        swarm.advance(1)
        np.testing.assert_array_equal(state.outer[1::2], chosen)
        np.testing.assert_array_equal(swarm.choices(5), chosen[:, 5].nonzero()[:, 0])
        np.testing.assert_allclose(state.outer[::2], restart.beliefs, atol=0.02)
        broken = [reduced.problem.broken_groups(flags).sum() for flags in chosen.bool().numpy().T]
        np.testing.assert_allclose(state.tally[0], energies.sum(0) if stop == "energy" else broken, rtol=1e-4)


def test_the_groups_of_a_layer_share_no_member_however_many_layers_there_are():
    graph = pack_problems([reduced_of(name) for name in ("hub", "killer", "sat")], CPU)
    assert len(graph.layers) > 88
    assert all(len(layer.members.unique()) == len(layer.members) for layer in graph.layers)


def test_a_groups_shape():
    problem = enso.Problem([["a", "b", "c", "d"]], [["a", "b"]], [["a", "b", "c"]])
    # Of its six pairs, ab is in two other groups, and ac and bc in one. Its members have five other places.
    assert lay_out(reduce_problem(problem)).shapes[-1] == pytest.approx([2 / 4, 4 / 10, 5 / 21, 1])


@pytest.mark.parametrize("name", GENERATED)
def test_the_shipped_energy_lies_on_the_broken_groups_and_no_others(name):
    problem = generated(name)[0].problem()
    snapshots = list(enso.load("general").trace_problem(problem, steps=20_000, detail=4))
    assert snapshots[0].energy > 0 == snapshots[-1].energy
    for now in snapshots:
        np.testing.assert_array_equal(now.group_energies > 0, problem.broken_groups(now.is_chosen))
        assert now.shares.sum() == pytest.approx(now.energy, rel=1e-4)


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_stopping_by_energy_believes_the_energy_and_not_the_rules(backend):
    trained, reduced = load_trained("general"), reduced_of("latin")
    rows = torch.tensor(reduced.to_row())[None]

    def solve(stop):
        (found,) = replace(trained.sampler, stop=stop, backend=backend).solve(trained.model, rows, 0)
        return found.steps, reduced.problem.broken_groups(found.answer).any()

    assert solve("energy") == solve("rules")
    assert not solve("energy")[1]
    trained.model.verdicts.data.zero_()
    assert solve("energy") == (1, True)
    assert solve("rules")[0] > 1


def test_a_batch_in_torch_keeps_each_problems_own_best_over_several_spells():
    impossible = reduce_problem(Formula(2, [[1, 2], [-1, 2], [1, -2], [-1, -2]]).problem())
    search = Search(shipped().weights, replace(shipped().settings, steps=40, chains=4, spell=8))
    easy, unsolved = in_torch.search_in_torch(search, [reduced_of("queens"), impossible], 0, CPU, False)
    assert not generated("queens")[0].problem().broken_groups(easy.answer).any()
    assert (easy.steps < 40, unsolved.steps, impossible.problem.broken_groups(unsolved.answer).sum()) == (
        True,
        40,
        1,
    )


def test_a_batchs_spells_are_judged_alike_however_many_problems_are_left(monkeypatch):
    def listening(*_):
        while True:
            heard.append((yield 8, np.tile(search.centre, (4, 1))))

    search, heard = Search(shipped().weights, replace(shipped().settings, steps=9, chains=4, specialists=())), []
    monkeypatch.setattr(search, "restarts", listening)
    two_faults = Formula(4, [[a * x, b * (x + 1)] for x in (1, 3) for a in (1, -1) for b in (1, -1)])
    for left in (1, 3):
        in_torch.search_in_torch(search, [reduce_problem(two_faults.problem())] * left, 0, CPU, False)
    assert np.exp(heard) == pytest.approx(np.full((2, 4), 2))


def test_the_steps_that_a_gpu_compiles_are_each_one_graph(monkeypatch):
    graphs = []
    in_torch._compiled_reply.cache_clear()
    factor_langevin._compiled_step.cache_clear()
    backend = lambda graph, _: graphs.append(graph) or graph.forward  # noqa: E731
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    for module in ("enso.methods.general.sampler", "enso.methods.factor.sampler"):
        monkeypatch.setattr(f"{module}.compiles_on_gpu", lambda _: True)
    for name, puzzles in (
        ("general", torch.tensor(reduced_of("latin").to_row())[None]),
        ("shipped", batch()["puzzles"]),
    ):
        trained, before = load_trained(name), len(graphs)
        replace(trained.sampler, backend="torch", steps=2).solve(trained.model, puzzles, 0)
        assert 0 < len(graphs) - before <= 2
    in_torch._compiled_reply.cache_clear()
    factor_langevin._compiled_step.cache_clear()


def test_restarts_follow_lubys_lengths_and_exploring_follows_the_fewest_faults():
    assert list(map(luby, range(1, 16))) == [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8]
    centre = at.to_vector(shipped().weights, at.Hyperparameters(hold=(1, 1)))
    plan = restarts(centre, 0 * centre, np.full(at.ENERGIES, 0.3), 10, 8, np.random.default_rng(0))
    drawn = [next(plan)]
    for _ in range(39):
        drawn.append(plan.send(abs(np.log(drawn[-1][1][:, at.HOLD] / 8))))
    assert [steps for steps, _ in drawn[:6]] == [10, 10, 10, 10, 20, 20]
    assert (drawn[-2][1] == centre).all()
    assert 4 < np.median(drawn[-1][1][:, at.HOLD]) < 12


def test_a_seed_fixes_the_answer_whether_swarms_race_or_take_turns():
    search, reduced = Search(shipped().weights, replace(shipped().settings, chains=20)), reduced_of("killer")
    first, second = (search.run(reduced, [3], side_by_side) for side_by_side in (True, False))
    assert (first.steps, first.answer.tolist()) == (second.steps, second.answer.tolist())


def test_weights_of_the_wrong_shape_never_reach_the_kernel():
    weights = GeneralModel().plain_weights()
    for wrong in ({"replies": weights.replies[:, :-1]}, {"replies": weights.replies[:2]}, {"verdicts": np.ones(9)}):
        with pytest.raises(ValueError, match="shapes"):
            replace(weights, **wrong)


@pytest.mark.parametrize("width", [3, 5])
def test_a_planted_formula_has_as_many_true_literals_as_false(width):
    formula, solution = Sat(width=width).generate(np.random.default_rng(0), 20, 500)
    assert np.isin(formula.clauses, formula.answer(solution)).mean() == pytest.approx(0.5, abs=0.006)


def test_formulas_that_are_not_planted_and_problems_written_as_clauses():
    formula, solution = Sat(planted=False, width=4).generate(np.random.default_rng(0), 20, 9.0)
    assert {len(clause) for clause in formula.clauses} == {4}
    assert formula.obeys_rules(formula.answer(solution))
    problem = enso.Problem([[0, 1, 2]], [[0, 3]], [[1, 3]])
    for flags in map(np.array, np.ndindex(2, 2, 2, 2)):
        literals = ((2 * flags - 1) * np.arange(1, 5)).tolist()
        assert Formula.of(problem).obeys_rules(literals) == (not problem.broken_groups(flags > 0).any())


def test_a_large_formula_need_not_be_planted_and_its_seed_decides_it(monkeypatch):
    monkeypatch.setattr("enso.tasks.sat._ATTEMPTS", 1)
    monkeypatch.setattr("enso.tasks.sat._MOST_CONFLICTS", 1000)
    formula, solution = Sat(planted=False).generate(np.random.default_rng(0), 800, 4.1)
    assert formula.obeys_rules(formula.answer(solution))
    monkeypatch.setattr("enso.tasks.sat._DRAWN_AT_ONCE", 5000)
    again, its_solution = Sat(planted=False).generate(np.random.default_rng(0), 800, 4.1)
    assert (again, its_solution.tolist()) == (formula, solution.tolist())
    with pytest.raises(ConfigError, match="No model was found"):
        Sat(planted=False).generate(np.random.default_rng(0), 501, 6.0)


def test_a_small_problem_gets_short_spells():
    search = Search(shipped().weights, SearchSettings(spell=256, members_per_step=50))
    assert [next(search.restarts(members, 1, np.random.default_rng(0)))[0] for members in (5, 1000, 10**6)] == [
        16,
        20,
        256,
    ]


def spell_lengths(search, members, plain_faults=1, explorers_faults=2):
    plan = search.restarts(members, 8, np.random.default_rng(0))
    faults = [np.full(8, plain_faults), np.full(8, explorers_faults)] * 10
    lengths = [next(plan)[0]] + [plan.send(sent)[0] for sent in faults[:-1]]
    return [[steps // lengths[0] for steps in lengths[first::2]] for first in (0, 1)]


def test_restarts_grow_on_a_large_problem_and_explorers_only_while_they_lead():
    search, lubys = Search(shipped().weights, shipped().settings), list(map(luby, range(1, 11)))
    grown = [1, 4, 8, 8, 8, 8, 8, 8, 8, 8]
    assert spell_lengths(search, 10**5) == [grown, lubys]
    assert spell_lengths(search, 10**5, explorers_faults=1) == [grown, lubys]
    assert spell_lengths(search, 10**5, plain_faults=3) == [grown, grown]
    assert spell_lengths(search, 48 * 128)[0] == [1, 4, 9] + [16] * 7
    assert spell_lengths(search, 48 * 48)[0] == [1, 4] + [9] * 8
    assert spell_lengths(search, 1000) == [lubys, lubys]
    assert spell_lengths(search.of_form("structured"), 10**5)[0] == lubys


@pytest.mark.parametrize(("growth", "narrowed"), [(1, [1, 1, 1]), (8, [1, 4, 8])])
def test_the_chains_draw_nearer_the_tuned_numbers_as_their_spells_grow(growth, narrowed):
    search = Search(shipped().weights, replace(shipped().settings, growth=growth, exploration=0))
    plan = search.restarts(10**5, 4000, np.random.default_rng(0))
    spreads = [next(plan)[1][:, at.REPLIES].std() for _ in narrowed]
    assert spreads[0] / np.array(spreads) == pytest.approx(narrowed, rel=0.1)


@pytest.mark.parametrize("growth", [1, 8])
def test_tuning_runs_the_spells_that_the_search_does(growth, monkeypatch):
    settings, large, lengths = replace(shipped().settings, growth=growth, spell=48), reduced_of("latin"), []

    def note_spells(*given, restarts, **named):
        lengths.append([next(restarts)[0] for _ in range(10)])
        return ChainBatch(*given, restarts=restarts, **named)

    monkeypatch.setattr(tuned_searches, "ChainBatch", note_spells)
    settings = replace(settings, members_per_step=1, exploration=0)
    tuned_searches.tune_model(
        shipped().weights, settings, [[large]], Budget(1e-4, 1, 1e-4, 0.1), np.random.default_rng(0)
    )
    plan = Search(shipped().weights, settings).restarts(len(lay_out(large).members), 8, np.random.default_rng(0))
    assert lengths[0] == [next(plan)[0] for _ in range(10)]
    assert lengths[0][1] == 48 * min(growth, 4)


def test_a_specialist_stretches_the_spells_and_not_the_repairs():
    own = tuple(replace(one, stretch=3) for one in shipped().settings.specialists)
    search = Search(shipped().weights, SearchSettings(members_per_step=60, specialists=own))
    suited = search.suited_to(reduced_of("sat"))
    assert [suited.shortest_restart(members) for members in (1200, 10**6)] == [60, 768]
    assert suited.settings.repair_share * 60 == pytest.approx(search.settings.repair_share * 20)


@pytest.mark.parametrize("name", GENERATED)
def test_only_a_latin_square_has_the_latin_form(name):
    assert (form_of(reduced_of(name).problem) == "latin") == (name == "latin")


def test_the_latin_form_needs_each_candidate_in_three_groups_that_choose_exactly_one():
    cube = np.arange(27).reshape(3, 3, 3)
    lines = [line for axis in range(3) for line in np.moveaxis(cube, axis, 2).reshape(9, 3).tolist()]
    problems = [
        enso.Problem(lines),
        enso.Problem(lines[:-1], lines[-1:]),
        enso.Problem(lines[:-1], counts=[(lines[-1], 2, 2)]),
        enso.Problem([*lines[:-1], [0, 13, 23]]),
    ]
    assert [form_of(reduce_problem(problem).problem) for problem in problems] == ["latin", None, None, None]


def test_a_nearly_empty_square_and_langfords_pairs_keep_the_usual_numbers_which_suit_them_better():
    squares = [LatinSquare.of(np.zeros((side, side), int)).problem() for side in (7, 8)]
    assert [form_of(reduce_problem(square).problem) for square in squares] == ["latin", None]
    options = [(-gap, place, place + gap + 1) for gap in range(1, 5) for place in range(7 - gap)]
    pairs = enso.Problem([[option for option in options if item in option] for item in range(-4, 8)])
    assert form_of(reduce_problem(pairs).problem) is None


def test_a_latin_square_gets_its_own_numbers_in_spells_that_grow_and_so_does_the_control():
    search, square = Search(shipped().weights, shipped().settings), reduced_of("latin")
    suited = search.suited_to(square)
    assert suited.settings.regime != search.settings.regime
    assert suited.settings.repair is None
    assert spell_lengths(suited, 10**5)[0][:4] == [1, 4, 8, 8]
    assert not set(_tactics_for(search, square)) & set(control_tactics())


def sparse_graph(colours):
    graph, _ = Colouring(colours=colours).generate(np.random.default_rng(0), 100 * colours, 0.9)
    return reduce_problem(graph.problem())


@pytest.mark.parametrize("colours", [3, 4, 8])
def test_a_graph_has_the_graph_form_even_if_some_cliques_hold_every_colour(colours):
    assert form_of(sparse_graph(colours).problem) == "graph"


@pytest.mark.parametrize("name", sorted(set(GENERATED) - {"colouring"}))
def test_no_other_task_has_the_graph_form(name):
    assert form_of(reduced_of(name).problem) != "graph"


def test_the_graph_form_needs_mostly_conflicts_and_no_counts():
    cells, clashes = [[0, 1, 2], [3, 4, 5], [6, 7, 8]], [[0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4], [1, 5], [2, 6]]
    problems = [
        enso.Problem(cells, clashes),
        enso.Problem(cells, clashes[:3]),
        enso.Problem(cells, clashes, counts=[([0, 5, 7], 0, 2)]),
    ]
    assert [form_of(reduce_problem(problem).problem) for problem in problems] == ["graph", None, None]


def test_a_graph_gets_the_usual_search_and_a_repair_whose_tactic_the_control_shares():
    weights = replace(shipped().weights, replies=shipped().weights.replies / 2)
    settings = replace(shipped().settings, regime=Hyperparameters(), exploration=0.5, growth=2)
    search, graph = Search(weights, settings), sparse_graph(5)
    suited = search.suited_to(graph)
    assert suited.settings.repair
    assert replace(suited.settings, repair=None) == replace(search.settings, specialists=())
    np.testing.assert_array_equal(suited.centre, search.centre)
    assert _tactics_for(search, graph) == (suited.settings.repair, *control_tactics()[1:])


def test_no_shipped_specialist_explores_once_that_is_turned_off():
    search = Search(shipped().weights, replace(shipped().settings, exploration=0.0))
    assert {search.of_form(one.form).settings.exploration for one in search.settings.specialists} == {0}


@pytest.mark.parametrize(("size", "width", "form"), [(500, 3, "uniform"), (501, 3, "large"), (501, 4, "uniform")])
def test_only_a_formula_of_many_variables_and_clauses_of_three_is_large(size, width, form):
    formula, _ = Sat(width=width).generate(np.random.default_rng(0), size, 8.0)
    assert form_of(reduce_problem(formula.problem()).problem) == form


def test_a_large_formula_gets_the_uniform_numbers_where_it_has_none_of_its_own():
    uniform, large = Specialist("uniform", exploration=1.5), Specialist("large", exploration=2.5)
    for given, used in [((uniform,), 1.5), ((uniform, large), 2.5), ((large, uniform), 2.5), ((), 3.0)]:
        assert (
            Search(shipped().weights, SearchSettings(specialists=given)).of_form("large").settings.exploration == used
        )
    assert Search(shipped().weights, SearchSettings(specialists=(large,))).of_form("uniform").settings.exploration == 3


def test_the_control_has_its_own_tactic_for_small_uniform_formulas():
    search, random = Search(shipped().weights, shipped().settings), np.random.default_rng(0)
    small, large = (reduce_problem(Sat().generate(random, size, 4.2)[0].problem()) for size in (250, 600))
    assert _tactics_for(search, large) == (search.of_form("large").settings.repair,) != _tactics_for(search, small)
    assert _tactics_for(search, reduced_of("queens")) == control_tactics()


def test_mining_finds_sudokus_on_which_the_search_takes_longer():
    search = Search(shipped().weights, replace(shipped().settings, chains=1))
    plain = [reduce_problem(Sudoku().generate(np.random.default_rng(seed), 0, 0)[0].problem()) for seed in range(8)]
    usual, trapped = (
        np.median([search.run(one, [seed]).steps for one in problems for seed in range(8)])
        for problems in (plain, [trap for lineage in range(3) for trap in mine_traps(search, 150, [lineage])])
    )
    assert trapped > 3 * usual
