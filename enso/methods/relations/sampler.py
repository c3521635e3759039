"""The learned model's sampler, and its dynamics in plain torch: the kernel's reference, and for GPUs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.methods.relations import kernel as at
from enso.methods.relations.model import RelationJepa
from enso.methods.relations.rules import Counts
from enso.methods.relations.search import LangevinSettings, complete, complete_row, open_graph, watch
from enso.samplers.answers import Answers, Moment
from enso.samplers.base import SAMPLERS, STEPS_BETWEEN_LOOKS, Sampler
from enso.samplers.race import luby


class Run:
    """Chains from a fresh start. Here B counts the rows times the chains, and `params` is [PARAMS, B, 1]."""

    def __init__(self, rules: Counts, rows: Tensor, is_open: Tensor, params: Tensor) -> None:  # [B, C], [B, C, V]
        self.params, self._is_open, self._is_hidden, device = params, is_open, rows == 0, rows.device
        self._low, self._high = torch.tensor(np.array([rules.low, rules.high], np.float32), device=device)
        self._rules_of_cell: list[tuple[Tensor, Tensor]] = []  # their numbers, and which symbols they count
        for cell in range(rules.cells):
            own = rules.members // rules.symbols == cell
            touched, places = np.unique(rules.rule_of_member[own], return_inverse=True)
            counted = np.zeros((rules.symbols, len(touched)), np.float32)
            counted[rules.members[own] % rules.symbols, places] = 1
            self._rules_of_cell.append(
                (torch.tensor(touched.astype(np.int64), device=device), torch.tensor(counted, device=device))
            )
        self.beliefs = F.one_hot(rows, rules.symbols + 1)[..., 1:].float()
        self.logits, self._tiredness = torch.zeros_like(self.beliefs), torch.zeros_like(self.beliefs)
        self._soft = self._counts(self.beliefs)
        self._penalty = torch.zeros_like(self._soft)

    def _counts(self, beliefs: Tensor) -> Tensor:  # [B, C, V] -> [B, F]
        counts = beliefs.new_zeros(len(beliefs), len(self._low))
        for cell, (touched, counted) in enumerate(self._rules_of_cell):
            counts.index_add_(1, touched, beliefs[:, cell] @ counted)
        return counts

    def step(self, noise: Tensor) -> tuple[Tensor, Tensor]:  # [B, C, V] -> the choices, [B, C], and their energy, [B]
        params = self.params
        room_floor, need_top = params[at.ROOM_FLOOR], 1 + params[at.NEED_FLOOR]
        for cell, (touched, counted) in enumerate(self._rules_of_cell):
            old, tiredness = self.beliefs[:, cell], self._tiredness[:, cell]
            others = self._soft[:, touched] - old @ counted
            room, need = (self._high[touched] - others).clamp(0, 1), (self._low[touched] - others).clamp(0, 1)
            slopes = (
                params[at.PUSH] * ((room + room_floor) / (1 + room_floor)).log2()
                - params[at.PULL] * (1 - need / need_top).log2()
            )
            field = (slopes + self._penalty[:, touched]) @ counted.T + params[at.NOISE] * noise[:, cell]
            field = field + params[at.HOLD] * old - params[at.FATIGUE] * tiredness
            self.logits[:, cell] = self.logits[:, cell].lerp(field, params[at.RATE].clamp(max=at.FASTEST))
            new = (np.log(2) * self.logits[:, cell]).masked_fill(~self._is_open[:, cell], -1e30).softmax(-1)
            self.beliefs[:, cell] = new = torch.where(self._is_hidden[:, cell, None], new, old)
            self._tiredness[:, cell] = tiredness.lerp(new, params[at.FATIGUE_RATE].clamp(max=1))
            self._soft[:, touched] = others + new @ counted
        choices = self.beliefs.argmax(-1)
        counts = self._counts(F.one_hot(choices, self.beliefs.shape[-1]).float())
        lack, excess = (self._low - counts).relu(), (counts - self._high).relu()
        self._penalty = (
            (1 - params[at.PENALTY_RATE]).relu() * self._penalty + params[at.LIFT] * lack - params[at.PRESS] * excess
        )
        return choices + 1, (lack + excess).sum(1)


def open_candidates(rules: Counts, rows: Tensor) -> Tensor:  # [B, C] -> [B, C, V]
    is_open = np.zeros((len(rows), rules.cells * rules.symbols), bool)
    for flags, row in zip(is_open, rows.cpu().numpy(), strict=True):
        flags[open_graph(rules, row).candidates] = True
    return torch.tensor(is_open, device=rows.device).unflatten(1, (rules.cells, -1))


@torch.no_grad()
def complete_in_torch(
    rules: Counts, rows: Tensor, settings: LangevinSettings, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """As `complete`, for each of `rows`, [B, C]."""
    chains, device, random = settings.chains, rows.device, np.random.default_rng(seed)
    generator = torch.Generator(device).manual_seed(seed)
    is_open = open_candidates(rules, rows).repeat_interleave(chains, 0)
    best, lowest, steps = rows, torch.full((len(rows),), torch.inf, device=device), torch.zeros_like(rows[:, 0])
    runs = end = 0
    for step in range(settings.steps):
        if step == end:
            runs, params = runs + 1, torch.tensor(settings.draw_params(chains, random), device=device)
            end += settings.restart * luby(runs)
            run = Run(rules, rows.repeat_interleave(chains, 0), is_open, params.repeat(1, len(rows))[..., None])
        choices, energies = run.step(torch.randn(is_open.shape, generator=generator, device=device))
        energy, leader = energies.view(-1, chains).min(1)
        best = torch.where(
            (energy < lowest)[:, None], choices[chains * torch.arange(len(rows), device=device) + leader], best
        )
        steps, lowest = steps + (lowest > 0), lowest.minimum(energy)
        if step % STEPS_BETWEEN_LOOKS == 0 and not lowest.any():
            break
    return best, steps, lowest


@SAMPLERS.register("learned_langevin")
@dataclass(frozen=True)
class LearnedLangevin(LangevinSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    def check(self, model: Any) -> None:
        require(isinstance(model, RelationJepa), "solver.name=learned_langevin needs model=relations.")

    def solve(self, model: RelationJepa, puzzles: Tensor, seed: int) -> Answers:
        if self.backend == "torch":
            grids, steps, energies = (
                part.cpu().numpy() for part in complete_in_torch(model.learned, puzzles, self, seed)
            )
        else:
            rows = puzzles.cpu().numpy()
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                found = pool.map(lambda at: complete(model.learned, rows[at], self, [seed, at]), range(len(rows)))
                grids, steps, energies = map(np.array, zip(*found, strict=True))
        task, asked = model.task, puzzles.cpu().numpy()
        for row in np.flatnonzero(energies == 0).tolist():
            grids[row] = task.habits.likeliest(task.learned, asked[row], grids[row], np.random.default_rng([seed, row]))
        for row in np.flatnonzero((energies > 0) & (task.habits.is_optional & (asked == 0)).any(1)).tolist():
            search = asked[row], self, [seed, row]
            grids[row], steps[row], energies[row] = complete_row(task.learned, task.habits, *search)
        facts = {
            name: np.full(len(grids), value)
            for name, value in (("rules", len(model.learned)), *model.trust._asdict().items())
        }
        return Answers(
            grids,
            np.zeros(grids.shape, np.float32),
            {"steps": steps, "solver_energy": energies} | facts,
            has_beliefs=False,
        )

    def trace(
        self, model: RelationJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        return watch(model.learned, puzzle.cpu().numpy(), self, seed, detail, internals)

    def fused(self, model: RelationJepa) -> tuple[str, dict[str, Any]]:
        return "rules", asdict(model.learned) | (model.habits().arrays() if model.counted else {})
