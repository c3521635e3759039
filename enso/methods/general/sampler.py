"""The general model's sampler, and its search in plain torch: the kernel's reference, and for GPUs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.methods.general import weights as at
from enso.methods.general import weights as net
from enso.methods.general.layout import Reduced, reduce_problem
from enso.methods.general.model import GeneralModel, Modulation, ProblemGraph, no_messages, pack_problems, reply, sweep
from enso.methods.general.search import Search, SearchSettings
from enso.methods.general.weights import changed_for_every_form, form_of
from enso.models.compiler import compiles_on_gpu
from enso.samplers.answers import Answers
from enso.samplers.base import SAMPLERS, STEPS_BETWEEN_LOOKS, Sampler
from enso.samplers.race import Attempt
from enso.tasks.grid import Puzzle
from enso.tasks.problem import ALLOWED_COUNTS, AT_LEAST_ONE, AT_MOST_ONE, KINDS


@cache
def _compiled_reply() -> Any:
    return torch.compile(reply, dynamic=True)


class Restart:
    """Chains from a fresh start. `params` is [P, R], and `start` [N, R]."""

    def __init__(self, graph: ProblemGraph, params: Tensor, start: Tensor, is_compiled: bool = False) -> None:
        self.graph, self.params, self.beliefs, self._bias = graph, params, start, start
        self._messages, self._penalty = no_messages(graph, start), start.new_zeros(len(graph.kinds), start.shape[1])
        self.weights: Tensor | None = None  # [F, R], the groups' lasting ones, if the regime has them
        self._reply = _compiled_reply() if is_compiled else reply

    def step(self, progress: float, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the choices that it began with, [N, R], and each group's count and energy under them, [F, R]."""
        graph, params = self.graph, self.params

        def ramp(row: int) -> Tensor:
            return params[row].lerp(params[row + 1], progress)

        chosen = graph.choose(self.beliefs)
        bias = ramp(at.NOISE) * noise + ramp(at.HOLD) * chosen
        counts = graph.standings(chosen).clamp(0, net.COUNTS - 1)
        energies = params[at.ENERGIES : at.REPLIES].gather(0, net.COUNTS * graph.kinds[:, None] + counts.long())
        direction = (counts < 1).float() - params[at.PRESS] * (counts > 1)
        kept = (1 - 1 / params[at.PENALTY_TIME]).relu()
        growth = params[at.PENALTY + graph.kinds] * energies * direction
        limit = params[at.LIMIT]
        standing = 0 * energies
        if self.weights is not None:
            self.weights = (1 - 1 / params[at.LASTING_TIME]).relu() * self.weights + energies * (counts != 1)
            to_limit, to_growth, to_push = params[at.LASTING : at.LASTING_TIME, None] * self.weights
            leans = (graph.kinds == AT_LEAST_ONE).float() - (graph.kinds == AT_MOST_ONE).float()
            growth, limit, standing = growth * (1 + to_growth), limit * (1 + to_limit), leans[:, None] * to_push
        self._penalty = kept * self._penalty + growth
        push = self._penalty + standing
        gain = ramp(at.GAIN) * (1 + params[at.BOOST] * push.clamp(0, at.MOST_BOOSTING))
        modulation = Modulation(gain, ramp(at.RECOIL), ramp(at.FOCUS), limit)
        weights, beliefs = params[at.REPLIES :].unflatten(0, (len(KINDS), -1)), self.beliefs + bias - self._bias
        self.beliefs = sweep(weights, modulation, graph, beliefs, self._messages, push, self._reply)
        self._bias = bias
        return chosen, counts, energies


@torch.no_grad()
def search_in_torch(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Attempt]:
    """Problems that share their hyperparameters run together."""
    found: dict[int, Attempt] = {}
    forms = [form_of(one.problem) if search.settings.specialists else None for one in problems]
    for form in dict.fromkeys(forms):
        places = [place for place, own in enumerate(forms) if own == form]
        some = _search_together(search.of_form(form), [problems[place] for place in places], seed, device, is_compiled)
        found |= dict(zip(places, some, strict=True))
    return [found[place] for place in range(len(problems))]


def _search_together(
    search: Search, problems: Sequence[Reduced], seed: int, device: torch.device, is_compiled: bool
) -> list[Attempt]:
    settings, graph, random = search.settings, pack_problems(problems, device), np.random.default_rng(seed)
    generator, shape = torch.Generator(device).manual_seed(seed), (len(graph.cell), settings.chains)
    fewest = torch.full((len(problems),), torch.inf, device=device)
    steps, best = torch.zeros_like(fewest, dtype=torch.long), torch.zeros(len(graph.cell), device=device)
    restarts, end = search.restarts(len(graph.members) // len(problems), settings.chains, random), 0
    lately = fewest[:, None].repeat(1, settings.chains)
    weights = lately.new_zeros(len(graph.kinds), settings.chains) if search.has_lasting_weights else None
    for step in range(settings.steps):
        if step == end:
            # The problems share hyperparameters, so all unsolved ones have a say in where exploring goes.
            length, drawn = restarts.send(lately[fewest > 0].log().mean(0).cpu().numpy()) if step else next(restarts)
            start, end, lately = step, step + length, torch.full_like(lately, torch.inf)
            params = torch.as_tensor(drawn.T.copy(), device=device)
            restart = Restart(graph, params, torch.rand(shape, generator=generator, device=device), is_compiled)
            restart.weights = weights
        noise = torch.randn(shape, generator=generator, device=device)
        chosen, counts, faults = restart.step((step - start + 0.5) / (end - start), noise)
        weights = restart.weights
        if settings.stop == "rules":
            allowed = torch.as_tensor(ALLOWED_COUNTS, device=device)[graph.kinds]
            faults = ((counts < allowed[:, :1]) | (counts > allowed[:, 1:])).float()
        faults = torch.zeros_like(lately).index_add(0, graph.board_of_group, faults)
        (totals, leader), lately = faults.min(1), lately.minimum(faults)
        best = torch.where((totals < fewest)[graph.board], chosen.gather(1, leader[graph.board, None])[:, 0], best)
        steps, fewest = steps + (fewest > 0), fewest.minimum(totals)
        if step % STEPS_BETWEEN_LOOKS == 0 and not fewest.any():
            break
    parts = best.cpu().split([len(one.origin) for one in problems])
    found = zip(problems, parts, steps.tolist(), strict=True)
    return [Attempt(one.expand(np.flatnonzero(part.numpy())), used) for one, part, used in found]


@SAMPLERS.register("problem_search")
@dataclass(frozen=True)
class ProblemSearch(SearchSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    with_changes = staticmethod(changed_for_every_form)

    def check(self, model: GeneralModel) -> None:
        require(model.takes_problems, "solver.name=problem_search needs model=general.")
        require(model.rules or not model.rules.digits, "model=general needs rules, and this task has none.")

    def _search(self, model: GeneralModel, problems: Sequence[Reduced], seed: int) -> list[Attempt]:
        search = Search(model.plain_weights(), self)
        if self.backend == "torch":
            return search_in_torch(search, problems, seed, model.device, compiles_on_gpu(model.device))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(lambda at: search.run(problems[at], [seed, at]), range(len(problems))))

    def solve(self, model: GeneralModel, puzzles: Tensor, seed: int) -> list[Attempt]:
        """Each row of `puzzles` is a reduced problem."""
        return self._search(model, [Reduced.from_row(row) for row in puzzles.cpu().numpy()], seed)

    def solve_boards(self, model: GeneralModel, puzzles: Tensor, seed: int) -> Answers:  # [B, C]
        boards = [Puzzle.of(clues, model.rules) for clues in puzzles.byte().cpu().numpy()]
        problems, weights = [board.problem() for board in boards], model.plain_weights()
        found = self._search(model, list(map(reduce_problem, problems)), seed)
        grids = np.array([board.answer(one.answer) for board, one in zip(boards, found, strict=True)], np.uint8)
        energies = [weights.group_energies(whole, one.answer).sum() for whole, one in zip(problems, found, strict=True)]
        figures = {"steps": np.array([one.steps for one in found]), "solver_energy": np.array(energies)}
        return Answers(grids, np.zeros(grids.shape, np.float32), figures, has_beliefs=False)

    def answer_batch(self, model: GeneralModel, batch: dict[str, Any], seed: int) -> Answers:
        """For reduced problems, `grids` flags each one's chosen candidates."""
        if "families" not in batch:
            return self.solve_boards(model, batch["puzzles"], seed)
        found = self.solve(model, batch["puzzles"], seed)
        width = max(len(one.answer) for one in found)
        flags: Any = np.stack([np.pad(one.answer, (0, width - len(one.answer))) for one in found])
        return Answers(flags, np.zeros(flags.shape, np.float32), {"steps": np.array([one.steps for one in found])})

    def fused(self, model: GeneralModel) -> tuple[str, dict[str, Any]]:
        return "general", asdict(model.plain_weights())
