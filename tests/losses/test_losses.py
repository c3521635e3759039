import math

import pytest
import torch
from torch.nn import functional as F

from enso.errors import ConfigError
from enso.losses.objective import Curriculum, Objective, Term, find_term
from enso.models.base import Outputs, Perception
from enso.tasks.sudoku.rules import CLASSIC
from tests.samples import batch

PUZZLES, SOLUTIONS = batch(2).values()
UNIFORM = torch.zeros(2, 81, 9)


def certain(grids):
    return 100.0 * F.one_hot(grids - 1, 9)


def term(name, logits=UNIFORM, reduction="sum", puzzles=PUZZLES, **more):
    return float(find_term(name)(Outputs(logits, puzzles, SOLUTIONS, rules=CLASSIC, **more), reduction))


def test_constraint_terms_have_the_published_values():
    one_wrong = SOLUTIONS.clone()
    one_wrong[:, 0] = one_wrong[:, 0] % 9 + 1
    assert term("tp", certain(SOLUTIONS)) == pytest.approx(0, abs=1e-6)
    assert term("group_sum", certain(SOLUTIONS)) == pytest.approx(0, abs=1e-6)
    assert term("group_sum") == pytest.approx(0, abs=1e-6)
    assert term("group_sum", certain(one_wrong)) == pytest.approx(6)
    assert term("tp") == pytest.approx(10.06, abs=0.005)
    assert term("tp", reduction="mean") == pytest.approx(10.06 / 81, abs=1e-4)
    assert term("tp", certain(one_wrong)) == pytest.approx(6, abs=0.005)


def test_uniqueness_runs_from_one_to_zero():
    assert term("uniqueness", reduction="mean") == pytest.approx(1)
    assert term("uniqueness", certain(SOLUTIONS), "mean") == pytest.approx(0, abs=1e-6)


def test_cross_entropies_see_only_their_own_cells():
    right_on_clues = certain(SOLUTIONS) * (PUZZLES > 0)[..., None]
    seen = Perception(torch.zeros(5, 9), torch.ones(5, dtype=torch.long))
    assert term("blank", right_on_clues, "mean") == pytest.approx(math.log(9))
    assert term("clue", right_on_clues, "mean", perception=seen) == pytest.approx(0, abs=1e-6)
    assert term("perception", reduction="mean", perception=seen) == pytest.approx(math.log(9))


def test_no_blanks_or_no_clues_give_zero():
    nothing = Perception(torch.zeros(0, 9), torch.zeros(0, dtype=torch.long))
    for name in ("blank", "uniqueness"):
        assert term(name, reduction="mean", puzzles=SOLUTIONS) == 0
    for name in ("clue", "perception"):
        assert term(name, reduction="mean", puzzles=0 * PUZZLES, perception=nothing) == 0


def test_energy_sums_over_features_and_averages_over_the_batch():
    assert term("energy", z_pred=torch.full((2, 5), 2.0), z_target=torch.zeros(2, 5)) == 20


def test_vicreg_matches_its_definition():
    z = 0.5 * torch.randn(32, 6, generator=torch.Generator().manual_seed(0)).cumsum(1)
    covariance = z.T.cov()
    expected = torch.relu(1 - z.std(0)).mean() + 0.01 * (covariance - covariance.diag().diag()).square().sum() / 6
    assert term("vicreg", reduction="mean", z_context=z) == pytest.approx(float(expected), abs=1e-3)


@pytest.mark.parametrize(("epoch", "decay", "ramp"), [(0, 1, 0), (2, 0.82, 0.5), (50, 0.1, 1)])
def test_curricula(epoch, decay, ramp):
    assert Curriculum(10, 4).scales(epoch) == pytest.approx({"decay": decay, "ramp": ramp})
    assert Curriculum(0, 0).scales(epoch) == {"decay": 1, "ramp": 1}


def test_the_objective_weighs_scales_and_logs():
    terms = {"uniqueness": Term(3, "mean", "ramp"), "blank": Term(0, "mean"), "energy": Term(0, "sum")}
    total, logged = Objective(terms, Curriculum(0, 4))(Outputs(UNIFORM, PUZZLES, SOLUTIONS), epoch=1)
    assert total == logged["loss_weighted/uniqueness"] == pytest.approx(0.75)
    assert logged["loss_raw/blank"] == pytest.approx(math.log(9))


def test_a_weighted_term_that_cannot_apply_is_an_error():
    with pytest.raises(ConfigError, match="does not apply"):
        Objective({"perception": Term(1, "mean")}, Curriculum())(Outputs(UNIFORM, PUZZLES, SOLUTIONS), 0)
