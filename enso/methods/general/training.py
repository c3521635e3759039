"""The general model's training: from a noisy hint of a known solution, a few steps that should recover it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction
from enso.methods.general.model import GeneralModel, ProblemOutputs
from enso.models.base import Batch, Outputs
from enso.search.layout import Reduced
from enso.search.replies import no_messages, pack_problems
from enso.tasks.problem import ALLOWED_COUNTS
from enso.training.rollout import ROLLOUTS, Rollout
from enso.training.settings import EpisodeSettings


@ROLLOUTS.register("hinted_sweeps")
class HintedSweeps(Rollout):
    model: GeneralModel

    def __init__(self, model: GeneralModel, settings: EpisodeSettings) -> None:
        super().__init__(model)
        self.settings = settings

    def __call__(self, batch: Batch, rows: slice) -> ProblemOutputs:
        model, settings = self.model, self.settings
        puzzles, solutions = batch["puzzles"][rows], batch["solutions"][rows]
        graph = pack_problems([Reduced.from_row(row) for row in puzzles.cpu().numpy()], model.device)
        is_true = solutions[torch.arange(solutions.shape[1], device=model.device) < puzzles[:, :1]].float()
        # Each candidate sees `pull * is_true` under unit noise, and starts from the odds which that gives, in bits.
        least, most = sorted((settings.pull_start, settings.pull_end))
        pull = torch.empty(len(puzzles), device=model.device).uniform_(least, most)
        beliefs = (pull[graph.board] * (pull[graph.board] * (is_true - 0.5) + torch.randn_like(is_true)))[:, None]
        beliefs, messages, logits = beliefs / math.log(2), no_messages(graph, beliefs), []
        for left in reversed(range(int(torch.randint(settings.min_steps, settings.max_steps + 1, ())))):
            with torch.set_grad_enabled(left < settings.unroll):
                beliefs = model.step(graph, beliefs, messages)
                if left < settings.unroll:
                    logits.append(model.decode(beliefs, graph))
        of_chain, of_solution = (model.judge(one, graph) for one in (graph.choose(beliefs.detach())[:, 0], is_true))
        verdicts: Any = {"chain_verdicts": of_chain, "solution_verdicts": of_solution}
        return ProblemOutputs(logits[-1], puzzles, is_true, logits[:-1], graph=graph, **verdicts)


@LOSS_TERMS.register("choice")
def choice_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Cross-entropy of each cell's choice in a problem of any shape, averaged over the supervised steps."""
    if not isinstance(outputs, ProblemOutputs):
        return None
    losses = -torch.stack([*outputs.earlier_logits, outputs.logits]).mean(0) * outputs.solutions
    return outputs.reduce(losses, outputs.graph.board, reduction)


@LOSS_TERMS.register("contrast")
def contrast_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Teaches the general model's energy to tell a chain's groups from a solution's. No rule is consulted."""
    if not isinstance(outputs, ProblemOutputs):
        return None
    losses = F.softplus(-outputs.chain_verdicts) + F.softplus(outputs.solution_verdicts)
    return outputs.reduce(losses, outputs.graph.board_of_group, reduction)


@LOSS_TERMS.register("group_count")
def group_count_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """`group_sum` for problems of any shape: each group's expected count should be one that its kind allows."""
    if not isinstance(outputs, ProblemOutputs):
        return None
    graph, counts = outputs.graph, outputs.graph.standings(outputs.logits.exp())
    least, most = torch.as_tensor(ALLOWED_COUNTS).to(counts)[graph.kinds].T
    least = torch.where(least > 0, least, -torch.inf)  # a count may lie far below its quota
    return outputs.reduce((counts - counts.clamp(least, most)).square(), graph.board_of_group, reduction)
