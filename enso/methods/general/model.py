"""The model for any `Problem`: a small network for each kind of group, and nothing for a family or a size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from enso.errors import require
from enso.models.base import MODELS, Batch, Outputs, ReasoningModel
from enso.search import weights as net
from enso.search.layout import Reduced
from enso.search.replies import Modulation, ProblemGraph, reply, sweep
from enso.search.weights import MessageWeights
from enso.system.settings import Count
from enso.tasks.base import Task
from enso.tasks.problem import KINDS, Array

_LIMIT = 40.0  # of a message in training


@dataclass(kw_only=True)
class ProblemOutputs(Outputs):
    """`logits` are log-probabilities within each cell, [N]. `solutions` marks the true candidates, [N]."""

    graph: ProblemGraph
    chain_verdicts: Tensor  # [F], the energy's log-odds for each group as the chain left it
    solution_verdicts: Tensor  # [F]

    def reduce(self, values: Tensor, board: Tensor, reduction: str) -> Tensor:
        """A mean over the problems, of each one's sum or of its sum over its number of cells."""
        boards = len(self.puzzles)
        totals = values.new_zeros(boards).index_add(0, board, values)
        cells = self.graph.board_of_cell.bincount(minlength=boards).clamp(min=1)
        return (totals / cells if reduction == "mean" else totals).mean()


@dataclass(frozen=True)
class Mixed(Task):
    """Scores a mixture's batches: a row is a reduced problem, and an answer flags its candidates."""

    def describe(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        pairs = zip(questions, answers, strict=True)
        broken = np.array([Reduced.from_row(row).problem.broken_groups(flags).sum() for row, flags in pairs])
        chosen = [flags[: row[0]] for row, flags in zip(questions, answers, strict=True)]
        return {"solved": broken == 0, "broken_groups": broken, "chosen": chosen}

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        broken = self.describe(answers, questions, labels)["broken_groups"]
        found = (answers & labels[:, : answers.shape[1]]).sum(1) / labels.sum(1)
        groups_satisfied = 1 - broken / questions[:, 1]
        return {"puzzle_acc": broken == 0, "cell_acc": np.where(broken, found, 1), "groups_satisfied": groups_satisfied}


@MODELS.register("general")
class GeneralModel(ReasoningModel):
    rollout, sampler = "hinted_sweeps", "problem_search"
    takes_problems, is_dense = True, False

    def __init__(self, units: Count = 3) -> None:
        super().__init__()
        require(units <= net.MOST_UNITS, f"model.units is at most {net.MOST_UNITS}.")
        hidden = torch.randn(len(KINDS), units, net.UNIT) * torch.tensor([0.5, 0.15, 1.0, 0.1])
        self.replies = nn.Parameter(torch.cat([torch.zeros(len(KINDS), net.UNITS), hidden.flatten(1)], 1))
        self.verdicts = nn.Parameter(0.1 * torch.randn(len(KINDS), net.COUNTS))
        self._reply: Callable[..., Tensor] = reply

    def compile_hot_path(self) -> None:
        self._reply = torch.compile(reply, dynamic=True)

    def task_of(self, batch: Batch) -> Task:
        return Mixed() if "families" in batch else self.task

    def step(self, graph: ProblemGraph, beliefs: Tensor, messages: list[Tensor]) -> Tensor:  # [N, 1]
        """A sweep with no search in it."""
        manner = Modulation(*(beliefs.new_full((1,), value) for value in (1, 0, 1, _LIMIT)))
        push = beliefs.new_zeros(len(graph.kinds), 1)
        return sweep(self.replies[..., None], manner, graph, beliefs, messages, push, self._reply)

    def decode(self, beliefs: Tensor, graph: ProblemGraph) -> Tensor:  # [N, 1], in bits -> [N], log-probabilities
        logits = math.log(2) * (beliefs - graph.best_in_cell(beliefs.detach()))[:, 0]
        totals = logits.new_zeros(len(graph.board_of_cell)).index_add(0, graph.cell, logits.exp())
        return logits - totals.log().index_select(0, graph.cell)

    def judge(self, is_chosen: Tensor, graph: ProblemGraph) -> Tensor:  # [N] -> [F]
        counts = graph.standings(is_chosen).long().clamp(0, net.COUNTS - 1)
        return self.verdicts.flatten().index_select(0, graph.kinds * net.COUNTS + counts)

    def plain_weights(self) -> MessageWeights:
        return MessageWeights(*(part.detach().float().cpu().numpy().copy() for part in (self.replies, self.verdicts)))
