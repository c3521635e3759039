"""The sampler of `pair_relations`, and its dynamics in plain torch: the kernel's reference."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.methods.relations.pairs import kernel as at
from enso.methods.relations.pairs.landscape import (
    FIRM_WEIGHT,
    LEAST_FIRM,
    OBJECTIVE_WEIGHT,
    ROUNDING,
    TOLERANCE,
    Edges,
    Graph,
    Landscape,
)
from enso.methods.relations.pairs.model import PairJepa
from enso.methods.relations.pairs.search import Chains, SearchSettings, for_a_restart, run_chains, search
from enso.samplers.answers import RULED_OUT, Answers, Moment, smaller_budgets
from enso.samplers.base import SAMPLERS, STEPS_BETWEEN_LOOKS, Sampler
from enso.samplers.race import Attempt, Deadline, luby, share_out
from enso.samplers.simd import LANES
from enso.tasks.problem import Array

_MOST_DENSE_COUPLINGS = 2**26  # of the questions that run together


def _rough_exp2(values: Tensor) -> Tensor:
    return values.floor().exp2() * (1 + values - values.floor())


def _all_hold(members: Tensor, beliefs: Tensor) -> Tensor:  # [G, 9], [B, C, V, R] -> [G, R]
    return beliefs.flatten(0, 2)[members].masked_fill(members[..., None] < 0, 1).prod(1)


class TorchChains:
    """The chains of a batch of questions. Candidates are laid out as [B, C, V], and the chains come last."""

    def __init__(self, graphs: Sequence[Graph], symbols: int, device: torch.device) -> None:
        cells = len(graphs[0].first_of_cell) - 1
        places = [one.cell_of * symbols + one.symbols for one in graphs]

        def spread_out(parts: Iterable[Any]) -> Tensor:  # each [N, ...] -> [B, C, V, ...]
            rows = []
            for place, part in zip(places, parts, strict=True):
                rows.append(np.zeros((cells * symbols, *part.shape[1:]), np.float32))
                rows[-1][place] = part
            return torch.tensor(np.stack(rows), device=device).unflatten(1, (cells, symbols))

        def dense(edges: Edges, place: Array) -> Array:  # -> [N, C * V]
            table = np.zeros((len(place), cells * symbols), np.float32)
            table[edges.heads, place[edges.neighbours]] = edges.weights
            return table

        self._is_open = spread_out(np.ones(len(place)) for place in places)[..., None] > 0
        self._own, self._pairs = [], []
        for edges in ([one.firm for one in graphs], [one.soft for one in graphs]):
            self._own.append(spread_out(one.own for one in edges)[..., None])
            self._pairs.append(spread_out(map(dense, edges, places)))
        self._objective = spread_out(one.objective for one in graphs)[..., None]
        self._weights = spread_out(one.balance_weights for one in graphs)
        self._targets = torch.tensor(np.stack([one.balance_targets for one in graphs]), device=device)[..., None]
        self._objective_paces = torch.tensor(graphs[0].objective_paces, device=device)
        self._exact = self._targets.shape[1] - graphs[0].bounds  # the balances that are no bounds
        self._paces = torch.tensor(np.stack([one.balance_paces for one in graphs]), device=device)[:, None]
        members = [
            np.where(one.nogoods.members < 0, -1, (row * cells * symbols + place)[one.nogoods.members])
            for row, (one, place) in enumerate(zip(graphs, places, strict=True))
        ]
        self._nogoods = torch.tensor(np.concatenate(members), device=device)  # [G, 9], among the batch's candidates
        self._nogoods_of_cell = []
        for cell in range(cells if len(self._nogoods) else 0):
            is_here = (self._nogoods >= 0) & (self._nogoods // symbols % cells == cell)
            here, others = self._nogoods[is_here], self._nogoods.masked_fill(is_here, -1)[is_here.any(1)]
            self._nogoods_of_cell.append((here // (cells * symbols) * symbols + here % symbols, others))

    def restart(self, params: Tensor) -> None:  # [P, R]
        self.params = params
        self._balance_gains = params[at.BALANCE_GAIN] * self._paces.tile(params.shape[1] // LANES)
        self._objective_gains = params[at.OBJECTIVE_GAIN] * self._objective_paces.tile(params.shape[1] // LANES)
        self.beliefs = (self._is_open / self._is_open.sum(2, keepdim=True)).repeat(1, 1, 1, params.shape[1])
        self.logits, self._tiredness = torch.zeros_like(self.beliefs), torch.zeros_like(self.beliefs)
        self._multipliers = torch.zeros_like(self._errors(self.beliefs))

    def _errors(self, beliefs: Tensor) -> Tensor:  # -> [B, K, R]
        return self._weights.flatten(1, 2).mT @ beliefs.flatten(1, 2) - self._targets

    def _one_sided(self, values: Tensor) -> Tensor:  # [B, K, R] -> [B, K, R]
        return torch.cat([values[:, : self._exact], values[:, self._exact :].relu()], 1)

    def step(self, noise: Tensor) -> tuple[Tensor, Tensor]:  # [B, C, V, R] -> choices, [B, C, R]; energies, [2, B, R]
        params, errors = self.params, self._errors(self.beliefs)
        for cell in range(self.beliefs.shape[1]):
            old, weights, tiredness = self.beliefs[:, cell], self._weights[:, cell], self._tiredness[:, cell]
            firm, soft = (
                own[:, cell] + pairs[:, cell] @ self.beliefs.flatten(1, 2)
                for own, pairs in zip(self._own, self._pairs, strict=True)
            )
            for candidates, others in self._nogoods_of_cell[cell : cell + 1]:
                firm.flatten(0, 1).index_add_(0, candidates, _all_hold(others, self.beliefs))
            errors = errors - weights.mT @ old
            exact, bounded = weights.tensor_split([self._exact], -1)
            pulls, loads = (errors + self._multipliers / 2).tensor_split([self._exact], 1)
            imbalance = 2 * exact @ pulls + exact.square().sum(-1, keepdim=True)
            slope = params[at.GAIN] * firm + self._balance_gains * imbalance
            if bounded.numel():
                excess = (loads[:, None] + bounded[..., None]).relu().square().sum(2)
                slope = slope + params[at.BALANCE_GAIN] * (excess - loads.relu().square().sum(1, keepdim=True))
            slope = slope + params[at.SOFT_GAIN] * soft + self._objective_gains * self._objective[:, cell]
            drive = params[at.NOISE] * noise[:, cell] + params[at.HOLD] * old - tiredness - slope
            self.logits[:, cell] = self.logits[:, cell].lerp(drive, params[at.RATE])
            wear = old * (params[at.FATIGUE] + params[at.BLAME] * firm.clamp(max=1))
            self._tiredness[:, cell] = tiredness.lerp(wear, params[at.FATIGUE_RATE])
            logits = self.logits[:, cell].masked_fill(~self._is_open[:, cell], -torch.inf)
            mass = _rough_exp2((logits - logits.amax(1, keepdim=True)).clamp(min=at.LOWEST_LOGIT))
            mass = mass * self._is_open[:, cell]
            self.beliefs[:, cell] = mass / mass.sum(1, keepdim=True)
            errors = errors + weights.mT @ self.beliefs[:, cell]
        self._multipliers = self._one_sided(self._multipliers + params[at.MULTIPLIER_RATE] * errors)
        choices = self.beliefs.argmax(2, keepdim=True)
        chosen = torch.zeros_like(self.beliefs).scatter(2, choices, 1.0)
        firm, soft = (
            ((own + (pairs.flatten(1, 2) @ chosen.flatten(1, 2)).view(chosen.shape) / 2) * chosen).sum((1, 2))
            for own, pairs in zip(self._own, self._pairs, strict=True)
        )
        firm = firm.index_add(0, self._nogoods[:, 0] // chosen[0, ..., 0].numel(), _all_hold(self._nogoods, chosen))
        firm = firm + self._one_sided(self._errors(chosen)).square().sum(1)
        soft = soft + OBJECTIVE_WEIGHT * (self._objective * chosen).sum((1, 2))
        return choices[:, :, 0], torch.stack([(firm + LEAST_FIRM) * (firm > ROUNDING), soft])


def search_in_torch(graphs: Sequence[Graph], model: PairJepa, settings: SearchSettings, seed: int) -> list[Attempt]:
    """As `search`, for each of `graphs`, but with no repair."""
    device, random, fitted = model.device, np.random.default_rng(seed), model.hyperparameters.cpu().numpy()
    chains, generator = TorchChains(graphs, len(model.symbols), device), torch.Generator(device).manual_seed(seed)
    rows, best = torch.arange(len(graphs), device=device), torch.zeros(len(graphs), model.cells, device=device).long()
    lowest, lowest_at, fits = torch.full((len(graphs),), torch.inf, device=device), 0 * rows, rows < 0
    restarts, end, patience = 0, 0, max(map(replace(settings, repair=0).patience_on, graphs))
    for step in range(settings.steps):
        if step == end:
            restarts += 1
            end += settings.restart * luby(restarts)
            params = [for_a_restart(fitted, settings, random) for _ in range(settings.vectors)]
            chains.restart(torch.tensor(np.hstack(params), device=device))
        choices, (firm, soft) = chains.step(torch.randn(chains.beliefs.shape, generator=generator, device=device))
        energy, leader = (FIRM_WEIGHT * firm + soft).min(1)
        is_lower = energy < lowest - TOLERANCE
        best, fits = torch.where(is_lower[:, None], choices[rows, :, leader], best), fits | (firm == 0).any(1)
        lowest, lowest_at = torch.where(is_lower, energy, lowest), torch.where(is_lower, step + 1, lowest_at)
        if step % STEPS_BETWEEN_LOOKS == 0 and (fits & (lowest_at + patience <= step)).all():
            break
    return list(map(Attempt, best.cpu().numpy(), lowest_at.tolist(), lowest.tolist()))


@SAMPLERS.register("pair_langevin")
@dataclass(frozen=True)
class PairLangevin(SearchSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    engine = "pairs"

    def check(self, model: Any) -> None:
        require(isinstance(model, PairJepa), "solver.name=pair_langevin needs model=relations with task=table.")
        require(not self.chains % LANES, f"solver.chains must be a multiple of {LANES}.")

    def attempts(
        self, model: PairJepa, puzzles: Tensor, seed: int, threads: int, seconds: float | None = None
    ) -> Iterator[Attempt]:
        """By the kernel, with a question on each thread. `seconds` is for each."""
        fitted = model.hyperparameters.cpu().numpy()

        def run(item: tuple[int, Landscape], cancelled: threading.Event) -> Attempt:
            stop = Deadline(seconds, cancelled)
            found = search(item[1].graph(), fitted, self, [seed, item[0]], stop)
            return found._replace(energy=sum((terms := item[1].terms(found.answer)).values()), fits=not terms["firm"])

        return share_out(run, enumerate(model.landscapes(puzzles)), threads, in_flight=16 * threads)

    def solve(self, model: PairJepa, puzzles: Tensor, seed: int) -> Answers:
        if self.backend != "torch":
            found = list(self.attempts(model, puzzles, seed, torch.get_num_threads()))
        else:
            graphs, found = (one.graph() for one in model.landscapes(puzzles)), []
            while some := list(islice(graphs, 1 + _MOST_DENSE_COUPLINGS // (model.cells * len(model.symbols)) ** 2)):
                found += search_in_torch(some, model, self, seed)
        grids = np.stack([model.as_row(one.answer) for one in found])
        figures = {
            "steps": np.array([one.steps for one in found]),
            "solver_energy": np.array([one.energy for one in found]),
        }
        answers = Answers(grids, np.zeros(grids.shape, np.float32), figures, has_beliefs=False)
        for budget in smaller_budgets(self.steps)[:-1] if found[0].earlier else ():
            answers.earlier[budget] = np.stack([model.as_row(one.earlier.get(budget, one.answer)) for one in found])
        return answers

    def trace(
        self, model: PairJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        """The search of `enso solve`. Each moment holds the lowest answer that its chains have met."""
        (landscape,), random = model.landscapes(puzzle[None]), np.random.default_rng([seed, 0, 0])
        chains, shown = Chains(landscape.graph(), random), 0
        for _ in run_chains(chains, model.hyperparameters.cpu().numpy(), self, random, min(detail, 64)):
            if not chains.state.lowest[0, chains.leader] and chains.state.lowest_at[chains.leader] <= shown:
                continue  # only the wait for a lower energy
            shown = chains.steps
            answer, logits = chains.answer(chains.leader), np.full((model.cells, model.rules.digits), RULED_OUT, "f")
            logits[np.arange(model.cells), model.as_row(answer)[: model.cells] - 1] = 0
            terms, paid = landscape.terms(answer), landscape.paid(answer).astype(np.float32)
            yield Moment(chains.steps, logits, sum(terms.values()), terms, cell_energies=paid)
