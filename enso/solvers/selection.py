"""Choosing one of the grids that a board's chains ended on."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from enso.losses.constraints import normalised_entropy
from enso.models.chain_selector import ChainSelector, Proposals
from enso.models.factor import Evidence
from enso.models.selector import COLLAPSES
from enso.solvers.settings import Answers, Chains

Choices = NDArray[np.intp]  # [B], a chain of each board
NEEDS_SELECTOR = (
    "solver.select=learned needs a selector's checkpoint. Train one with +experiment=selector checkpoint=PATH."
)


def _agreement(chains: Chains) -> NDArray[np.bool_]:  # [B, R, R]
    return np.asarray((chains.grids[:, :, None] == chains.grids[:, None]).all(-1))


def _is_broken(chains: Chains, counts: bool = True) -> NDArray[np.bool_]:  # [B, R]
    if not counts:
        return np.zeros(chains.energies.shape, bool)
    return np.asarray(~chains.rules.satisfied_groups(chains.grids).all(-1))


def by_energy(chains: Chains, valid_first: bool = True) -> Choices:
    return np.lexsort((chains.energies, _is_broken(chains, valid_first)))[:, 0]


def by_vote(chains: Chains, valid_first: bool = True) -> Choices:
    """The grid that most chains reached. Ties go to the one that shares most cells with the others."""
    shared_cells = (chains.grids[:, :, None] == chains.grids[:, None]).sum((2, 3))
    return np.lexsort((-shared_cells, -_agreement(chains).sum(-1), _is_broken(chains, valid_first)))[:, 0]


def propose(chains: Chains, evidence: Evidence) -> Proposals:
    device = evidence.features.device
    same = torch.as_tensor(_agreement(chains), device=device).float()
    pooling = same / same.sum(-1, keepdim=True)
    parts = chains.logits, chains.cell_latents, chains.energies, chains.steps
    logits, latents, energies, steps = (torch.as_tensor(part, device=device).float() for part in parts)
    chosen, beliefs = F.one_hot(logits.argmax(-1), logits.shape[-1]).float(), logits.softmax(-1)
    blank, read, misread, doubt = (chosen[..., None] * evidence.features[:, None]).sum(3).unbind(-1)
    votes, mean_belief = ((chosen * view.mean(1, keepdim=True)).sum(-1) for view in (chosen, beliefs))
    rivals = (chosen * (torch.as_tensor(chains.rules.is_peer, device=device).float() @ chosen)).sum(-1)
    is_broken = rivals.amax(-1, keepdim=True).clamp(max=1).expand_as(rivals)
    relative_energy = (energies - energies.mean(1, keepdim=True)) / (energies.std(1, correction=0, keepdim=True) + 1e-3)
    backing = [same.mean(-1), relative_energy, (steps / steps.amax(1, keepdim=True)).log()]
    return Proposals(
        context=evidence.features.mean(2),
        cells=torch.stack([1 - votes, 1 - mean_belief, 1 - beliefs.amax(-1), rivals, misread, doubt], -1),
        latents=torch.einsum("bmr,brcd->bmcd", pooling, latents),
        backing=pooling @ torch.stack(backing, -1),
        faults=torch.stack([rivals * blank, rivals * read, is_broken / 9, 3 * misread, 9 * doubt], -1),
        has_option=same.tril(-1).sum(-1) == 0,
    )


@torch.no_grad()
def by_selectors(model: ChainSelector, chains: Chains, evidence: Evidence) -> dict[str, Choices]:
    scores = model(propose(chains, evidence)).cpu().numpy()
    broken = np.broadcast_to(_is_broken(chains), scores.shape)
    return dict(zip(COLLAPSES, np.lexsort((-scores, broken))[..., 0], strict=True))


def chosen_answers(chains: Chains, choices: dict[str, Choices], select: str) -> Answers:
    boards, grids = np.arange(len(chains.logits)), chains.grids
    chosen = boards, choices[select]
    figures = {"steps": chains.steps, "solver_energy": chains.energies, "latent_variance": chains.latent_variance}
    entropy = normalised_entropy(torch.from_numpy(chains.logits[chosen])).numpy()
    answers = Answers(grids[chosen], entropy, {name: cast(Any, of)[chosen] for name, of in figures.items()})
    if grids.shape[1] > 1:
        answers.options, answers.alternatives = grids, {name: grids[boards, at] for name, at in choices.items()}
    return replace(answers, earlier=chains.earlier)
