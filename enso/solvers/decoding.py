"""From logits to grids: at once, or by AS2's T_P refinement and greedy decoding. None ever backtracks."""

import numpy as np
import torch
from torch import Tensor

from enso.losses.constraints import log_unclaimed, normalised_entropy
from enso.solvers.settings import Answers
from enso.tasks.sudoku.rules import CLASSIC, Grids, Rules


def best_digits(logits: Tensor) -> Grids:  # [B, C, V] -> [B, C]
    return (logits.argmax(-1) + 1).cpu().numpy().astype(np.min_scalar_type(logits.shape[-1]))


def answers_from(logits: Tensor, steps: int = 1) -> Answers:  # [B, C, V]
    entropy = normalised_entropy(logits.detach().float()).cpu().numpy()
    return Answers(best_digits(logits), entropy, {"steps": np.full(len(logits), steps)})


def refine(logits: Tensor, iterations: int, rules: Rules = CLASSIC) -> Tensor:  # [B, C, V] -> [B, C, V]
    """Apply T_P, averaged over a cell's groups, and renormalise. Works on logarithms."""
    log_beliefs = logits.log_softmax(-1)
    for _ in range(iterations):
        log_beliefs = (log_beliefs + log_unclaimed(log_beliefs.exp(), rules).logsumexp(2)).log_softmax(-1)
    return log_beliefs


def decode_greedily(logits: Tensor, rules: Rules = CLASSIC) -> Tensor:  # [B, C, V] -> [B, C], digits from 1
    """Fix the most confident cell, remove its digit from its peers, and repeat."""
    device, peers, boards = logits.device, torch.as_tensor(rules.peers), torch.arange(len(logits))
    logits = logits.log_softmax(-1).clamp(min=-1e3).cpu().double()  # not every device has float64
    grids = torch.zeros(logits.shape[:2], dtype=torch.long)
    for _ in range(rules.cells):
        confidence, digits = logits.log_softmax(-1).max(-1)
        cell = confidence.masked_fill(grids > 0, -torch.inf).argmax(-1)
        digit = digits[boards, cell]
        grids[boards, cell] = digit + 1
        logits[boards[:, None], peers[cell], digit[:, None]] = -1e4
    return grids.to(device)
