from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from enso.losses.constraints import group_sum_errors
from enso.methods.as2 import decode_greedily, refine
from enso.methods.factor.dynamics import langevin_step
from enso.methods.factor.engine import Board, FusedSolver
from enso.methods.factor.model import FactorModel
from enso.methods.factor.peers import GibbsChain
from enso.methods.factor.sampler import FactorLangevin, _guidance, fuse
from enso.methods.factor.weights import FactorSettings, Landscape
from enso.methods.jepa.reference import JepaLangevin, ReferenceJepa, jepa_steps
from enso.runs.trained import load_trained
from enso.samplers.answers import Chains
from enso.samplers.base import by_energy, by_vote
from enso.tasks.grid import SUDOKU
from enso.tasks.sudoku.rules import CLASSIC
from enso.training.evaluator import Scoreboard
from tests.samples import batch, made

JEPA_SETTINGS = JepaLangevin(steps=3, chains=2, consistency_weight=1, constraint_weight=1)


def tiny_jepa():
    return ReferenceJepa(CLASSIC, 16, 1, 2, 16, 8, 16, 8, 1, 2).eval()


@pytest.mark.parametrize("sizes", [(16, 16, 32), (6, 20, 40)])
@torch.no_grad()
def test_the_fused_kernel_follows_the_plain_step(sizes):
    torch.manual_seed(0)
    model, puzzle = FactorModel(CLASSIC, *sizes), made(1, "minimal")[0].puzzle
    settings = FactorSettings(noise_scale=0, check_every=2, hold=0.5, fatigue=((8, 0.9),))
    solver = FusedSolver(fuse(model), settings)
    board = Board.from_puzzle(solver.weights, puzzle, CLASSIC)
    (chain,) = solver.chains(board, 1, [0])
    scene, weights = model.scene(model.observe(torch.tensor(puzzle[None]).long())), model.energy.step_weights()
    z, push, tiredness = torch.tensor(chain.latents), 0, 0
    for step in range(1, 7):
        z = langevin_step(weights, z, scene.context, scene.graph, push * model.kick * model.kick_direction())
        if step % 2 == 0:
            chosen = F.one_hot(model.decode(z, scene).argmax(-1), 9).flatten()[scene.graph.candidates, None]
            tiredness = tiredness + (chosen - tiredness) / 4
            push = 0.5 * chosen - 0.9 * tiredness
        chain.advance(1, 2)
        np.testing.assert_allclose(chain.latents, z, atol=2e-3)
    assert (chain.grid == model.decode(z, scene).argmax(-1)[0].numpy() + 1).all()
    assert Landscape(solver.weights, board.graph, board.context).shares(chain.latents).sum() == pytest.approx(
        float(model.energies(weights, z, scene)), abs=0.1
    )


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_both_backends_solve_and_stop_early(backend):
    shipped, boards = load_trained("shipped"), batch(24, "minimal")
    settings = replace(shipped.sampler, steps=4096, backend=backend)
    answers = settings.solve(shipped.model, boards["puzzles"], 0)
    assert (answers.grids == boards["solutions"].numpy()).all()
    assert 8 < np.median(answers.figures["steps"]) < 100
    assert len(set(answers.figures["steps"].tolist())) > 3


def test_the_kernels_noise_has_the_models_scale():
    weights = fuse(FactorModel(CLASSIC, noise=0.01, kick=0.05))
    weights = replace(weights, descend=0 * weights.descend)
    solver = FusedSolver(weights, FactorSettings())
    moves = []
    for chain in solver.chains(Board.from_puzzle(weights, np.zeros(81, np.uint8), CLASSIC), 8, [0]):
        start = chain.latents.copy()
        chain.advance(1, 8)
        moves.append(chain.latents - start)
    expected = 15 * (0.01**2 + 0.05**2)  # normalising takes back one direction of 16
    assert np.square(moves).sum(-1).mean() == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("term", ["consistency_weight", "constraint_weight"])
@torch.no_grad()
def test_each_reference_energy_guides_the_factor_model_downhill(term):
    torch.manual_seed(0)
    model, puzzles = FactorModel(CLASSIC).double(), batch(2)["puzzles"]
    model.energy.rotation.zero_()
    evidence = model.observe(puzzles)
    scene = model.scene(evidence._replace(features=evidence.features.double()))
    false_and_true = torch.randn(2, 16, dtype=torch.double)
    model.targets = lambda: false_and_true

    def energy(z):
        beliefs = model.decode(z, scene).softmax(-1)
        if term == "constraint_weight":
            return group_sum_errors(beliefs, CLASSIC).sum()
        target = torch.lerp(*false_and_true, beliefs.flatten()[scene.graph.candidates, None])
        return (model.predictor(z) - target).square().mean(-1).sum()

    z = torch.randn(len(scene.context), model.latent, dtype=torch.double)
    step = _guidance(model, model.energy.step_weights(), z, scene, FactorSettings(**{term: 1e-6}))
    assert float(energy(z) - energy(z + step)) == pytest.approx(float(step.square().sum()) / 1e-6, rel=1e-3)


def test_the_reference_energies_reach_the_factor_models_chains():
    torch.manual_seed(0)
    model, puzzles, plain = FactorModel(CLASSIC), batch(8)["puzzles"], FactorLangevin(steps=16, backend="torch")
    free, guided = (
        CLASSIC.clashing_cells(replace(plain, constraint_weight=weight).solve(model, puzzles, 0).grids).sum()
        for weight in (0.0, 1.0)
    )
    assert guided < free / 2


def test_the_jepa_chain_descends_and_is_chosen_by_its_final_energy():
    torch.manual_seed(0)
    model, puzzles = tiny_jepa(), batch(2)["puzzles"]
    settings = replace(JEPA_SETTINGS, constraint_weight=0, noise=0)
    first, *_, last = (state for state, *_ in jepa_steps(model, puzzles, settings, 0))
    assert (last.energies < first.energies).all()
    np.testing.assert_allclose(settings.solve(model, puzzles, 0).figures["solver_energy"], last.energies.amin(1))


def test_selection_prefers_valid_grids_then_energy_or_votes():
    good, other = (torch.tensor(one.solution).long() for one in made(2))
    logits = F.one_hot(torch.stack([torch.ones_like(good), good, other, other]) - 1, 9)[None].float().numpy()
    chains = Chains(CLASSIC, logits, np.array([[-9.0, -2, -1, 0]]), np.ones((1, 4)), np.ones((1, 4)))
    assert (by_energy(chains), by_energy(chains, valid_first=False), by_vote(chains)) == (1, 0, 2)


def test_refinement_and_greedy_decoding_mend_doubtful_cells():
    solutions = batch(2)["solutions"]
    logits = 8.0 * F.one_hot(solutions - 1, 9)
    logits[:, 40] = F.one_hot(solutions[:, 40] % 9, 9)
    assert (refine(logits, 5, CLASSIC).argmax(-1) + 1 == solutions).all()
    assert (decode_greedily(logits, CLASSIC) == solutions).all()


def test_the_gibbs_control_solves_an_easy_puzzle():
    chain = GibbsChain(made()[0].puzzle, [0])
    chain.advance(100_000, 1)
    assert CLASSIC.is_solution(chain.grid, made()[0].puzzle)


def test_metrics_count_blank_cells_and_whole_puzzles():
    puzzles, solutions = (part.byte().numpy() for part in batch(2).values())
    grids, cell = solutions.copy(), int(puzzles[0].argmin())
    grids[0, cell] = grids[0, cell] % 9 + 1
    scoreboard = Scoreboard(SUDOKU)
    scoreboard.add_grids("", grids, puzzles, solutions)
    expected = {"puzzle_acc": 0.5, "cell_acc": 1 - 1 / (puzzles == 0).sum(), "groups_satisfied": 51 / 54}
    assert scoreboard.compute() == pytest.approx(expected)
