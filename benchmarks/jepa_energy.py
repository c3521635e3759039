"""Whether a JEPA's predictor and EMA target make a better energy for groups than the general model's table.

python benchmarks/jepa_energy.py

All learn from the same groups: those of known solutions, and those of the shipped model's chains after a few steps.
A JEPA's energy is the distance from its prediction for a group to the mean target of solved groups of that kind.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso.cli.compose import compose
from enso.engine import open_engine
from enso.methods.general.data import MixtureSource
from enso.models.base import frozen_copy
from enso.search.chains import Search, SearchSettings
from enso.search.layout import Reduced
from enso.search.weights import COUNTS
from enso.system.machine import default_cache_folder
from enso.training.recipe import build_data

MIX, PROBLEMS = "+experiment=general", 100
STATES, WIDTH, UPDATES, BATCH, SEEDS = 3 * COUNTS, 8, 400, 2048, 3


class Table(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.verdicts = nn.Parameter(0.1 * torch.randn(STATES))

    def forward(self, states: Tensor) -> Tensor:
        return self.verdicts[states]

    def loss(self, solved: Tensor, searched: Tensor) -> Tensor:
        return (F.softplus(self(solved)) + F.softplus(-self(searched))).mean()


class Jepa(nn.Module):
    def __init__(self, has_predictor: bool = True, momentum: float = 0.99, contrasts: bool = True) -> None:
        super().__init__()
        self.encoder, self.momentum, self.contrasts = nn.Embedding(STATES, WIDTH), momentum, contrasts
        self.target, self.goals = frozen_copy(self.encoder), torch.zeros(3, WIDTH)
        layers = nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        self.predictor = nn.Sequential(*layers) if has_predictor else nn.Identity()

    def forward(self, states: Tensor) -> Tensor:
        return (self.predictor(self.encoder(states)) - self.goals[states // COUNTS]).square().mean(-1)

    def loss(self, solved: Tensor, searched: Tensor) -> Tensor:
        self.target.weight.lerp_(self.encoder.weight.detach(), 1 - self.momentum)
        self.goals = torch.stack([self.target(solved[solved // COUNTS == kind]).mean(0) for kind in range(3)])
        return (self(solved) + 0.25 * self.contrasts * (1 - self(searched)).relu()).mean()


def groups(seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each group's state in a solution, its state in a chain, and whether that is broken, which is only for scoring."""
    source, _ = build_data(compose([MIX, f"data.seed={seed}", f"data.limit={PROBLEMS}"])["data"])
    assert isinstance(source, MixtureSource)
    search, parts = Search(open_engine("general").weights, SearchSettings(steps=3, chains=1)), []
    for pool in source.pools(default_cache_folder()).values():
        for row, solution in zip(pool.rows, pool.solutions, strict=True):
            problem, chosen = (reduced := Reduced.from_row(row)).problem, search.run(reduced, [seed]).answer
            states = (
                COUNTS * problem.kinds + problem.counts(flags).clip(max=COUNTS - 1) for flags in (solution, chosen)
            )
            parts.append([*states, problem.broken_groups(chosen)])
    return tuple(torch.tensor(np.concatenate(parts, 1)))


def main() -> None:
    (solved, searched, _), (_, tested, is_broken) = groups(3), groups(4)
    makers = {
        "The table, as shipped": Table,
        "Predictor and EMA target": Jepa,
        "The same, with a frozen target": lambda: Jepa(momentum=1),
        "The same, with no predictor": lambda: Jepa(has_predictor=False),
        "The same, trained on solutions alone": lambda: Jepa(contrasts=False),
    }
    right, wrong = (tested[is_broken == flag].bincount(minlength=STATES).double() for flag in (0, 1))
    print(f"How often a right group has less energy than a broken one, of {right.sum():,.0f} and {wrong.sum():,.0f}")
    for name, make in makers.items():
        shares = []
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            head = make()
            optimiser = torch.optim.Adam([one for one in head.parameters() if one.requires_grad], 0.01)
            for rows in torch.randint(len(solved), (UPDATES, BATCH)):
                optimiser.zero_grad()
                head.loss(solved[rows], searched[rows]).backward()
                optimiser.step()
            energies = head(torch.arange(STATES))
            shares.append(
                100 * float(right @ (energies[:, None] < energies).double() @ wrong / right.sum() / wrong.sum())
            )
        print(f"| {name} | {np.mean(shares):.1f} ± {np.std(shares, ddof=1):.1f} |")


if __name__ == "__main__":
    main()
