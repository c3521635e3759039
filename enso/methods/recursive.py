"""A small recursive model in the manner of TRM (Jolicoeur-Martineau, arXiv 2510.04871).

One network refines a scratchpad from the puzzle and the answer, and then the answer from the scratchpad. Both are
carried from update to update. It has no halting head and no average of its weights: an episode ends when it is right.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from enso import plugins
from enso.models.base import Batch, Outputs
from enso.samplers.answers import Answers, Moment
from enso.system.settings import Count
from enso.tasks.sudoku.rules import Rules


class _Gated(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * hidden, bias=False), nn.Linear(hidden, width, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        gate, value = self.up(values).chunk(2, -1)
        return F.rms_norm(values + self.down(F.silu(gate) * value), values.shape[-1:])


@plugins.model("recursive")
class Recursive(plugins.ReasoningModel):
    """Each layer mixes along the cells, and then along the features."""

    rollout, sampler = "deep_supervision", "recursion"

    def __init__(
        self,
        rules: Rules,
        width: Count = 32,
        layers: Count = 1,
        thoughts: Count = 2,
        episode: Count = 8,
        ends_when_right: bool = True,
    ) -> None:
        super().__init__()
        self.rules, self.width, self.thoughts = rules, width, thoughts
        self.episode, self.ends_when_right = episode, ends_when_right
        self.embed, self.out = nn.Embedding(rules.digits + 1, width), nn.Linear(width, rules.digits)
        self.across = nn.ModuleList(_Gated(rules.cells, 2 * rules.cells) for _ in range(layers))
        self.within = nn.ModuleList(_Gated(width, 2 * width) for _ in range(layers))

    def _network(self, cells: Tensor) -> Tensor:  # [B, C, H] -> [B, C, H]
        for across, within in zip(self.across, self.within, strict=True):
            cells = within(across(cells.mT).mT)
        return cells

    def blank_state(self, puzzles: Tensor) -> Tensor:  # [B, C] -> [B, 2, C, H], the answer and the scratchpad
        return torch.zeros(len(puzzles), 2, puzzles.shape[1], self.width, device=puzzles.device)

    def recur(self, puzzles: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The next state, and its logits."""
        question, (answer, scratchpad) = self.embed(puzzles), state.unbind(1)
        for _ in range(self.thoughts):
            scratchpad = self._network(scratchpad + answer + question)
        answer = self._network(answer + scratchpad)
        return torch.stack([answer, scratchpad], 1), plugins.force_clues(self.out(answer).float(), puzzles, self.rules)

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
        is_right = ((logits.argmax(-1) + 1 == labels) | (labels == 0)).all(-1) & self.model.ends_when_right
        carried["state"].copy_(state.detach())
        carried["age"].copy_(torch.where(is_right, carried["length"], carried["age"] + 1))
        return Outputs(logits, carried["puzzles"], carried["solutions"])


@plugins.sampler("recursion")
@dataclass(frozen=True)
class Recursion(plugins.Sampler):
    steps: Count = 16

    @torch.no_grad()
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        state, earlier = model.blank_state(puzzles), {}
        for step in range(1, self.steps + 1):
            state, logits = model.recur(puzzles, state)
            earlier[step] = plugins.answers_from(logits).grids
        answers = plugins.answers_from(logits, self.steps)
        answers.earlier = {
            step: grids for step, grids in earlier.items() if step.bit_count() == 1 and step.bit_length() % 2
        }
        return answers

    @torch.no_grad()
    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        """It has no energy. In its place stands how far each step moves the answer's latents."""
        state = model.blank_state(puzzle[None])
        for step in range(1, self.steps + 1):
            before, (state, logits) = state, model.recur(puzzle[None], state)
            change, latents = float((state - before)[0, 0].square().mean()), state[0, 0].float().cpu().numpy()
            yield Moment(step, logits[0].cpu().numpy(), change, {"change": change}, latents if internals else None)
