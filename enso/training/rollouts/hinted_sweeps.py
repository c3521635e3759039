"""The general model's training: from a noisy hint of a known solution, a few steps that should recover it."""

import math
from typing import Any

import torch

from enso.models.base import Batch
from enso.models.general import GeneralModel, ProblemOutputs, no_messages
from enso.models.problem_graph import pack_problems
from enso.problems.reduction import Reduced
from enso.training.rollouts.forward import ROLLOUTS, Rollout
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
        pull = torch.empty(len(puzzles), device=model.device).uniform_(
            *sorted((settings.pull_start, settings.pull_end))
        )
        beliefs = (pull[graph.board] * (pull[graph.board] * (is_true - 0.5) + torch.randn_like(is_true)))[:, None]
        beliefs, messages, logits = beliefs / math.log(2), no_messages(graph, beliefs), []
        for left in reversed(range(int(torch.randint(settings.min_steps, settings.max_steps + 1, ())))):
            with torch.set_grad_enabled(left < settings.unroll), torch.autocast(model.device.type, enabled=False):
                beliefs = model.step(graph, beliefs, messages)
                if left < settings.unroll:
                    logits.append(model.decode(beliefs, graph))
        of_chain, of_solution = (model.judge(one, graph) for one in (graph.choose(beliefs.detach())[:, 0], is_true))
        verdicts: Any = {"chain_verdicts": of_chain, "solution_verdicts": of_solution}
        return ProblemOutputs(logits[-1], puzzles, is_true, logits[:-1], graph=graph, **verdicts)
