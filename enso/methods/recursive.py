"""A small recursive model in the manner of TRM (Jolicoeur-Martineau, arXiv 2510.04871).

One network refines a scratchpad from the puzzle and the answer, and then the answer from the scratchpad. Both are
carried from update to update. TRM's other parts are settings: attention, nested cycles, halting, stablemax, and an
average of the weights.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso import plugins
from enso.errors import require
from enso.models.base import Batch, Outputs
from enso.samplers.answers import Answers, Moment
from enso.system.settings import Count, Whole
from enso.tasks.sudoku.rules import Rules

_KEPT_GOING = 0.5  # the chance to go on when it would halt, so that it learns to keep a right answer
_SURE = 3.0  # the logit, about 95%, at which an answer stands
_DISTRUST = 0.5  # taken off that logit for each doubling of the steps past an episode, where the head was not trained


class _Gated(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * hidden, bias=False), nn.Linear(hidden, width, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        gate, value = self.up(values).chunk(2, -1)
        return F.rms_norm(values + self.down(F.silu(gate) * value), values.shape[-1:])


class _Attention(nn.Module):
    def __init__(self, cells: int, width: int, heads: int) -> None:
        super().__init__()
        require(not width % heads, "model.width must be a multiple of model.attention_heads.")
        self.heads, self.position = heads, nn.Parameter(torch.randn(1, cells, width))
        self.project, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, cells: Tensor) -> Tensor:  # [B, H, C] -> [B, H, C], as the mixing that it replaces
        parts = self.project(cells.mT + self.position).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = cells.mT + self.out(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
        return F.rms_norm(mixed, mixed.shape[-1:]).mT


@plugins.model("recursive")
class Recursive(plugins.ReasoningModel):
    """Each layer mixes along the cells, by an MLP or by attention, and then along the features."""

    rollout, sampler = "deep_supervision", "recursion"

    def __init__(
        self,
        rules: Rules,
        width: Count = 32,
        layers: Count = 1,
        thoughts: Count = 2,
        episode: Count = 8,
        ends_when_right: bool = True,
        attention_heads: Whole = 0,
        expansion: Count = 2,
        cycles: Count = 1,
        halts: bool = False,
        stablemax: bool = False,
        averages_weights: bool = False,
    ) -> None:
        super().__init__()
        self.rules, self.width, self.thoughts, self.cycles = rules, width, thoughts, cycles
        self.episode, self.ends_when_right, self.stablemax = episode, ends_when_right, stablemax
        self.embed, self.out = nn.Embedding(rules.digits + 1, width), nn.Linear(width, rules.digits)
        self.across = nn.ModuleList(
            _Attention(rules.cells, width, attention_heads)
            if attention_heads
            else _Gated(rules.cells, expansion * rules.cells)
            for _ in range(layers)
        )
        self.within = nn.ModuleList(_Gated(width, expansion * width) for _ in range(layers))
        self.halting = nn.Linear(width, 1) if halts else None
        self.averaged = plugins.frozen_copy(self) if averages_weights else None

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return list(zip(self.children(), self.averaged.children(), strict=False)) if self.averaged else []

    def _network(self, cells: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        for across, within in zip(self.across, self.within, strict=True):
            cells = within(across(cells.mT).mT)
        return cells

    def sureness(self, state: Tensor) -> Tensor:  # -> [B], the logit that the answer is right
        return self.halting(state[:, 0].mean(1))[:, 0].float() if self.halting else state.new_zeros(len(state))

    def blank_state(self, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, 2, C, H], the answer and the scratchpad
        return torch.zeros(len(puzzles), 2, puzzles.shape[1], self.width, device=puzzles.device)

    def recur(self, puzzles: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The next state, and its logits. Only the last cycle has gradients."""
        question, (answer, scratchpad) = self.embed(puzzles), state.unbind(1)
        for cycle in range(1, self.cycles + 1):
            with torch.set_grad_enabled(torch.is_grad_enabled() and cycle == self.cycles):
                for _ in range(self.thoughts):
                    scratchpad = self._network(scratchpad + answer + question)
                answer = self._network(answer + scratchpad)
        logits = self.out(answer).float()
        if self.stablemax:  # the softmax of these is stablemax (Prieto et al. 2025)
            logits = logits.sign() * logits.abs().log1p()
        return torch.stack([answer, scratchpad], 1), plugins.force_clues(logits, puzzles, self.rules)

    def read_out(self, puzzles: Tensor) -> Tensor:
        return self.recur(puzzles, self.blank_state(puzzles))[1]


@plugins.rollout("deep_supervision")
class DeepSupervision(plugins.CarryingRollout):
    model: Recursive

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        puzzles = batch["puzzles"][rows]
        age = torch.zeros_like(puzzles[:, 0])
        fresh = {"puzzles": puzzles, "solutions": batch["solutions"][rows], "state": self.model.blank_state(puzzles)}
        carried, _ = self.carry_on(
            fresh | {"age": age, "length": age + self.model.episode}, rows, len(batch["puzzles"])
        )
        state, logits = self.model.recur(carried["puzzles"], carried["state"])
        labels = carried["solutions"]
        is_right, extras = ((logits.argmax(-1) + 1 == labels) | (labels == 0)).all(-1), {}
        ends = is_right & self.model.ends_when_right
        if self.model.halting:
            extras = {"sureness": self.model.sureness(state), "is_right": is_right.float()}
            ends = (extras["sureness"] > 0) & (torch.rand_like(extras["sureness"]) > _KEPT_GOING)
        carried["state"].copy_(state.detach())
        carried["age"].copy_(torch.where(ends, carried["length"], carried["age"] + 1))
        return Outputs(logits, carried["puzzles"], carried["solutions"], extras=extras)


@plugins.loss_term("halting")
def halting_loss(outputs: Outputs, reduction: plugins.Reduction) -> Tensor | None:
    """Cross-entropy of the halting head, on whether the whole answer is right."""
    if "sureness" not in outputs.extras:
        return outputs.logits.new_zeros(())
    return F.binary_cross_entropy_with_logits(outputs.extras["sureness"], outputs.extras["is_right"])


@plugins.sampler("recursion")
@dataclass(frozen=True)
class Recursion(plugins.Sampler):
    steps: Count = 16

    @torch.no_grad()
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        """With a halting head, the answer is the first that it is sure of, or else the one that it was surest of."""
        model = model.averaged or model
        state, earlier, best, surest = model.blank_state(puzzles), {}, torch.zeros(()), torch.tensor(-torch.inf)
        for step in range(1, self.steps + 1):
            state, logits = model.recur(puzzles, state)
            lateness = max(0.0, math.log2(step / model.episode)) if model.halting else 0.0
            sureness = model.sureness(state)[:, None, None] - _DISTRUST * lateness
            best = torch.where((sureness >= surest) & (surest < _SURE), logits, best)
            surest = sureness.maximum(surest)
            earlier[step] = plugins.answers_from(best).grids
        answers = plugins.answers_from(best, self.steps)
        answers.earlier = {
            step: grids for step, grids in earlier.items() if step.bit_count() == 1 and step.bit_length() % 2
        }
        return answers

    @torch.no_grad()
    def trace(
        self, model: Recursive, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        """It has no energy. In its place stands how far each step moves the answer's latents."""
        model = model.averaged or model
        state = model.blank_state(puzzle[None])
        for step in range(1, self.steps + 1):
            before, (state, logits) = state, model.recur(puzzle[None], state)
            change, latents = float((state - before)[0, 0].square().mean()), state[0, 0].float().cpu().numpy()
            yield Moment(step, logits[0].cpu().numpy(), change, {"change": change}, latents if internals else None)
