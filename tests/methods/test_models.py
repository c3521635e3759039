import pytest
import torch
import yaml
from torch import nn

from enso.methods.factor.dynamics import lifted_gradient, sum_to_candidates, sum_to_constraints
from enso.methods.factor.model import FactorModel
from enso.methods.recursive import Recursion
from enso.models.base import build_model
from enso.models.layers import TransformerLayer, dropout, hashed_draws
from enso.tasks.sudoku.rules import CLASSIC
from tests.commands import train
from tests.samples import batch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("experiment", "parameters", "batch_size", "steps", "chains", "lambda_ic"),
    [
        ("run2", 7_471_945, 512, 50, 8, 0),
        ("run3", 7_471_945, 2048, 50, 8, 0),
        ("run4", 7_471_945, 2048, 100, 8, 0.1),
        ("run5", 36_505_481, 2048, 100, 4, 0.1),
    ],
)
def test_the_reference_experiments(experiment, parameters, batch_size, steps, chains, lambda_ic):
    config = yaml.safe_load(train(f"+experiment={experiment}", "--cfg", "job").succeeded().out)
    model = build_model(config["model"])
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == parameters
    assert (config["data"]["name"], config["data"]["batch_size"]) == ("kaggle", batch_size)
    assert (config["solver"]["steps"], config["solver"]["chains"]) == (steps, chains)
    assert (config["loss"]["lambda_ic"], config["loss"]["constraint"]) == (lambda_ic, "group_sum")
    assert model.normalise_latent == (lambda_ic > 0)
    assert model.target_dropout and model.fixed_target_inputs and model.oracle_noise and config["model"]["copy_layers"]
    assert (config["data"]["augment"], config["eval"]["controls"]) == (False, "test")


def test_the_layer_equals_torchs():
    ours = TransformerLayer(32, 4, 64, 0.0)
    theirs = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True, norm_first=True)
    names = {"self_attn.in_proj_": "qkv.", "self_attn.out_proj.": "attention_out.", "linear1.": "expand."}
    names |= {"linear2.": "contract.", "norm1.": "attention_norm.", "norm2.": "feed_forward_norm."}
    ours.load_state_dict(
        {new + kind: theirs.state_dict()[old + kind] for old, new in names.items() for kind in ("weight", "bias")}
    )
    cells = torch.randn(2, 81, 32)
    torch.testing.assert_close(ours(cells), theirs(cells))
    ours.dropout_rate = 1e-9  # takes the path that has dropout, and drops nothing
    torch.testing.assert_close(ours(cells), theirs(cells))


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = dropout(torch.ones(400_001), 0.1)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)


def test_hashed_masks_are_independent_across_places_and_calls():
    first, second = ((hashed_draws(400_000) < -0.8 * 2**31).float() for _ in range(2))
    assert first.mean() == pytest.approx(0.1, abs=0.003)
    correlations = torch.stack([first, second, *(first.roll(lag) for lag in (1, 2, 81, 256, 1024))]).corrcoef()
    assert correlations[0, 1:].abs().max() < 0.01


@pytest.mark.parametrize("prune", [True, False])
def test_the_closed_form_gradient_equals_autograds(prune):
    model = FactorModel(CLASSIC, prune=prune).double()
    evidence = model.observe(batch(3, "minimal")["puzzles"])
    scene, weights = model.scene(evidence._replace(features=evidence.features.double())), model.energy.step_weights()
    z = (2 * torch.randn(len(scene.context), model.latent, dtype=torch.double)).requires_grad_()
    (expected,) = torch.autograd.grad(model.energies(weights, z, scene).sum(), z)
    torch.testing.assert_close(lifted_gradient(weights, z, scene.context, scene.graph) @ weights.lift.T, expected)


def test_the_sums_handwritten_backward_passes_are_right():
    model = FactorModel(CLASSIC)
    graph = model.scene(model.observe(batch(1)["puzzles"])).graph
    values = torch.randn(len(graph.candidates), 1, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: sum_to_candidates(sum_to_constraints(x, graph).sin(), graph), values)


def test_relabelling_digits_leaves_the_energy_alone():
    model, puzzles = FactorModel(CLASSIC), batch(2)["puzzles"]
    latents = torch.randn(2, 81, 9, model.latent)

    def energies(puzzles, latents):
        scene = model.scene(model.observe(puzzles))
        return model.energies(model.energy.step_weights(), latents.flatten(0, 2)[scene.graph.candidates], scene)

    torch.testing.assert_close(
        energies(puzzles, latents), energies((10 - puzzles) % 10, latents.flip(2)), rtol=1e-4, atol=1e-3
    )


def test_more_steps_do_not_undo_an_answer_that_the_baseline_was_sure_of():
    model, boards = build_model({"name": "recursive", "halts": True, "episode": 2}).eval(), batch(2)["puzzles"]
    model.sureness = lambda _: torch.zeros(2)
    first, second = (Recursion(steps).solve(model, boards, 0).grids for steps in (1, 2))
    sureness = iter(torch.tensor([[4.0, 1.0], [9.0, 2.0], [9.0, 2.2]]))
    model.sureness = lambda _: next(sureness)
    assert (first != second).any(1).all()
    assert Recursion(3).solve(model, boards, 0).grids.tolist() == [first[0].tolist(), second[1].tolist()]
