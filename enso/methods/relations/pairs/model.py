"""`relations` with a question. Its buffers hold the rules, and `energy.py` writes a question's `Problem` from them.

A label may be any one of many right answers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.methods.relations.pairs.couplings import Couplings
from enso.methods.relations.pairs.energy import PairEnergy
from enso.methods.relations.pairs.network import Predictor, QuestionEncoder, both_ways
from enso.methods.relations.pairs.nogoods import LARGEST
from enso.methods.relations.pairs.parities import MOST_CELLS
from enso.methods.relations.pairs.sums import in_simplest_form
from enso.methods.relations.pairs.verdict import scores, verdict
from enso.methods.relations.pairs.windows import NO_WINDOWS
from enso.methods.relations.rows.model import Symbols
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, frozen_copy
from enso.system.settings import Count, Fraction, Whole
from enso.tasks.base import Task
from enso.tasks.factors import SoftCosts
from enso.tasks.problem import Array
from enso.wording import Verdict

MAX_COUPLINGS = 2**25  # in each of the tables of couplings
EPISODE = 4  # updates that a grid's state is carried for
_FROM_COUNTEREXAMPLES = ("bound_weights", "bound_limits", "nogoods", "parity_asked", "parity_nogoods", "covers")
_FAINTEST = 0.1  # of a soft coupling that is kept
_ENCODED_TOGETHER = 32
_TOLERANCE = 1e-3


@MODELS.register("pair_relations")
class PairJepa(JointEmbeddingModel):
    """`answer_symbols` are the task's numbers of the symbols that answers hold. Inside, they count from 0.

    With no heads, it has no couplings between cells. Training ends at once if the network has nothing to add, and
    after each `trial_updates` in which it gets no better. With 0 it trains to the end, and breaks no ties by a lean.
    With `unique`, each question has one answer.
    """

    rollout, sampler, is_dense = "pair_episodes", "learned_langevin", False
    predictor: Predictor
    symbols: Tensor  # [V], the task's number of each
    places: Tensor  # for each of the task's numbers, its place among `symbols`, or -1
    balance_weights: Tensor  # [K, W, V], of the equalities. `linear.py` says what W counts
    balance_predictor: Tensor  # [K, Q, S]
    bound_weights: Tensor  # [K, W, V]
    bound_limits: Tensor  # [K, Q, S]
    prices: Tensor  # [W, V], which add to the objective
    nogoods: Tensor  # [G, 4]
    parity_asked: Tensor  # [K, Q, S]
    parity_nogoods: Tensor  # [G, 2 + 8]
    covers: Tensor  # [G, Q * S + 1, C * V]
    loses_digits: Tensor  # whether an equality is past what floats hold
    window_kinds: Tensor  # [S, V]
    window_weights: Tensor  # [M, 9, M, 3]
    objective: Tensor  # [C, V], 1 for the symbols that are counted. It leans a little to one side, if ties go that way
    seen: Tensor  # [Q, S], what training had in each cell of the question
    unseen: Tensor  # [Q, S], what training never had in a cell of the question, where the rules would need it
    mislabelled: Tensor  # the training rows that the rules were fitted without
    has_network: Tensor  # whether its soft costs have a say
    pair_scale: Tensor  # of the soft couplings between cells
    fault_gain: Tensor  # a cell is at fault if changing it would lower the energy by more

    def __init__(
        self,
        question_cells: Count,
        cells: Count,
        alphabet: Count,
        answer_symbols: Sequence[Count],
        columns: Whole = 0,
        width: Count = 32,
        heads: Whole = 4,
        rounds: Count = 6,
        most_hidden: Fraction = 1.0,
        trial_updates: Whole = 0,
        contrast_rounds: Whole = 0,
        unique: bool = False,
    ) -> None:
        super().__init__()
        symbols = len(answer_symbols)
        candidates, features = cells * symbols, question_cells * (alphabet + 1)
        require(
            max(candidates * max(candidates, features), ((alphabet + 1) * symbols) ** 2) <= MAX_COUPLINGS,
            f"Answers of {cells:,} cells and {symbols:,} symbols, with questions of {question_cells:,} cells and "
            f"{alphabet:,} symbols in all, need more than the limit of {MAX_COUPLINGS:,} couplings.",
        )
        require(max(answer_symbols, default=math.inf) <= alphabet, "model.answer_symbols must be among the task's.")
        require(not cells % (columns or 1), f"Answers of {cells:,} cells do not fill rows of task.columns={columns}.")
        self.question_cells, self.cells, self.has_couplings = question_cells, cells, bool(heads)
        self.width, self.rounds, self.most_hidden = width, rounds if columns else 2, most_hidden
        self.trial_updates, self.contrast_rounds = trial_updates, contrast_rounds
        self.columns, self.unique = columns, unique
        self.episode = EPISODE * max(1, (columns + cells // columns) // 16) if columns else 1
        self.firm = Couplings(question_cells, alphabet + 1, cells, symbols)
        self.question_encoder = QuestionEncoder(question_cells, alphabet + 1, cells, columns, width)
        self.context_encoder = Symbols(symbols, width)
        self.target_encoder = frozen_copy(self.context_encoder)
        self.predictor = Predictor(cells, width, heads)
        self.register_buffer("symbols", torch.tensor(list(answer_symbols)), persistent=False)
        self.register_buffer("places", torch.full((alphabet + 1,), -1), persistent=False)
        self.places[self.symbols] = torch.arange(symbols)
        self.register_buffer("prices", torch.zeros(cells + len(self.firm.local) * (alphabet + 1), symbols))
        self.register_buffer("balance_weights", torch.zeros(0, *self.prices.shape))
        self.register_buffer("balance_predictor", torch.zeros(0, question_cells, alphabet + 1))
        self.register_buffer("bound_weights", torch.zeros(0, *self.prices.shape))
        self.register_buffer("bound_limits", torch.zeros(0, question_cells, alphabet + 1))
        self.register_buffer("nogoods", torch.zeros(0, LARGEST, dtype=torch.long))
        self.register_buffer("parity_asked", torch.zeros(0, question_cells, alphabet + 1, dtype=torch.bool))
        self.register_buffer("parity_nogoods", torch.zeros(0, 2 + MOST_CELLS, dtype=torch.long))
        self.register_buffer("covers", torch.zeros(0, features + 1, candidates, dtype=torch.bool))
        self.register_buffer("loses_digits", torch.tensor(False))
        self.register_buffer("window_kinds", torch.zeros(alphabet + 1, symbols, dtype=torch.long))
        self.register_buffer("window_weights", torch.tensor(NO_WINDOWS))
        self.register_buffer("objective", torch.zeros(cells, symbols))
        self.register_buffer("seen", torch.ones(question_cells, alphabet + 1, dtype=torch.bool))
        self.register_buffer("unseen", torch.zeros(question_cells, alphabet + 1, dtype=torch.bool))
        self.register_buffer("mislabelled", torch.tensor(0))
        self.register_buffer("has_network", torch.tensor(True))
        self.register_buffer("pair_scale", torch.tensor(0.0))
        self.register_buffer("fault_gain", torch.tensor(math.inf))

    @classmethod
    def check_task(cls, task: Task) -> None:
        require(getattr(task, "has_questions", False), "model.name=pair_relations needs task=table.")

    @classmethod
    def settings_for(cls, values: dict[str, Any], task: Any, open_rows: Callable[[], Any]) -> dict[str, Any]:
        """The sizes, the symbols that answers hold, and the grid: that of `task.columns`, or else a square one."""
        store, cells = open_rows(), task.answer_cells
        answers = store.gather(np.linspace(0, len(store) - 1, min(len(store), 2**16), dtype=np.int64))[1][:, :cells]
        square = math.isqrt(cells) if math.isqrt(cells) ** 2 == cells else 0
        return {
            "question_cells": task.question_cells,
            "cells": cells,
            "alphabet": len(task.symbols),
            "answer_symbols": np.unique(answers[answers > 0]).tolist(),
            "columns": task.columns or square,
            **values,
        }

    def callbacks(self) -> list[Any]:
        from enso.methods.relations.pairs.training import Calibration

        return [Calibration()]

    def _upgrade(self, state: Any, prefix: str) -> None:
        """Reads version 3, whose equalities were random mixes, which a candidate that no label held would break."""
        names, objective = (prefix + "balance_weights", prefix + "balance_predictor"), state[prefix + "objective"]
        weights, predictor = (state[name].cpu().numpy() for name in names)
        if (weights % 1).any():
            is_known = torch.tensor(weights[:, : self.cells].any(0), device=objective.device)
            state[prefix + "firm.bias"] = state[prefix + "firm.bias"] | (~is_known & is_known.any(1, True)).flatten()
        state.update(zip(names, map(objective.new_tensor, in_simplest_form(weights, predictor)), strict=True))
        is_seen = predictor.any(0) if (predictor % 1).any() else np.ones(self.seen.shape, bool)  # it was not recorded
        state[prefix + "seen"], state[prefix + "unseen"] = torch.tensor(is_seen), torch.zeros_like(self.seen)
        state[prefix + "has_network"] = (objective == objective[0]).all()

    def _load_from_state_dict(self, state: Any, prefix: str, *given: object, **named: Any) -> None:  # type: ignore[override]
        """Resizes the buffers first, since how many rules there are of each kind is learned."""
        if state.pop(prefix + "hyperparameters", None) is not None:
            self._upgrade(state, prefix)
        state.setdefault(prefix + "covers", self.covers[:0])  # earlier models have none
        for name in ("balance_weights", "balance_predictor", "window_weights", *_FROM_COUNTEREXAMPLES):
            setattr(self, name, getattr(self, name).new_zeros(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *given, **named)

    def forget_contrasts(self) -> None:
        for name in _FROM_COUNTEREXAMPLES:
            setattr(self, name, getattr(self, name)[:0])
        self.prices.zero_()

    def mark_unseen(self, questions: Tensor) -> None:  # [B, C]
        """Marks the symbols that a cell of the question never held, if that cell's symbol bears on the answer.

        A rule by planes covers a symbol that other cells held, but a sum that the cell adds to does not.
        """
        firm, seen = self.firm, torch.zeros_like(self.unseen)
        seen[torch.arange(self.question_cells), questions[:, : self.question_cells]] = True
        totals = torch.cat([self.balance_predictor, self.bound_limits, self.parity_asked.float()])
        spreads = totals.masked_fill(~seen, -math.inf).amax(2) - totals.masked_fill(~seen, math.inf).amin(2)
        is_coupled = firm.clue.view(self.question_cells, -1).any(1)
        is_coupled |= firm.tie.any(0).view(self.question_cells, -1).any(1)
        is_coupled |= self.covers[:, :-1].any(2).any(0).view(self.question_cells, -1).any(1)
        is_covered = torch.zeros_like(seen)
        for plane, local, alike in zip(is_covered.split(self.cells), firm.local, firm.alike, strict=False):
            plane[:] = local.any(1) | alike.view(len(local), -1).any(1)
        is_needed = (spreads > _TOLERANCE).any(0)[:, None] | (is_coupled[:, None] & ~is_covered) | ~seen.any(0)
        weights = torch.cat([self.balance_weights, self.bound_weights, self.prices[None]])[:, self.cells :]
        for at, own in enumerate(weights.split(len(self.places), 1)):
            plane = slice(at * self.cells, (at + 1) * self.cells)
            is_needed[plane] |= own.any() & ~seen[plane].any(0)
        self.seen, self.unseen = seen, ~seen & is_needed

    def held(self, labels: Tensor) -> tuple[Tensor, Tensor]:  # -> places from 1, [B, C]; and as flags, [B, C, V]
        places = self.places[labels[:, : self.cells]] + 1
        return places, F.one_hot(places, len(self.symbols) + 1)[..., 1:].float()

    def blank_state(self, count: int) -> Tensor:  # -> [B, C, H]
        return torch.zeros(count, self.cells, self.width, device=self.device)

    def predict(self, puzzles: Tensor, labels: Tensor, state: Tensor) -> Outputs:
        """Each cell from the question alone, and then with a random share of the other cells."""
        state = self.question_encoder(puzzles[:, : self.question_cells], state, self.rounds)
        own, gains, relations = self.predictor(state, self.context_encoder(), self.target_encoder())
        places, held = self.held(labels)
        shares = self.most_hidden * torch.rand(len(places), 1, device=places.device)
        is_shown = (torch.rand(places.shape, device=places.device) >= shares) & (places > 0)
        heard = self.predictor.heard((held - own.detach().softmax(-1)) * is_shown[..., None], gains, relations)
        return Outputs(own + heard, puzzles, places, [own], extras={"mixing": self.predictor.mixing, "state": state})

    def oracle(self, batch: Batch) -> None:
        return None

    def _soft_costs_of(self, own: Tensor, gains: Tensor, relations: Tensor) -> SoftCosts:
        if not self.pair_scale:
            return SoftCosts((own.amax(-1, keepdim=True) - own).flatten().cpu().double().numpy())
        (hears, speaks), mixing = gains.chunk(2), self.pair_scale * self.predictor.mixing
        gates, relations = both_ways(hears[..., None] * mixing * speaks[:, None]), both_ways(relations)
        reach = torch.einsum("kij,k->ij", gates.abs(), relations.abs().amax((1, 2)))
        cells, others = (torch.maximum(reach, reach.T) > _FAINTEST).nonzero().T
        tables = torch.einsum("ke,kuv->euv", gates[:, cells, others], relations)
        own = own.index_add(0, cells, (tables @ own.softmax(-1)[others, :, None])[..., 0], alpha=-1)
        pair, *held = (cells < others)[:, None, None].expand_as(tables).nonzero().T
        pairs = torch.stack([cells[pair], others[pair]], 1) * own.shape[1] + torch.stack(held, 1)
        own, costs = ((own.amax(-1, keepdim=True) - own).flatten(), -tables[pair, *held])
        return SoftCosts(own.cpu().double().numpy(), pairs.cpu().numpy(), costs.cpu().double().numpy())

    @torch.no_grad()
    def _soft_costs(self, questions: Array) -> Iterator[SoftCosts]:  # [B, Q]
        rounds = self.rounds * (2 * self.episode if self.episode > 1 else 1)
        for some in self.symbols.new_tensor(questions).split(_ENCODED_TOGETHER):
            state = self.question_encoder(some, self.blank_state(len(some)), rounds)
            own, gains, relations = self.predictor(state, self.context_encoder(), self.target_encoder())
            yield from (self._soft_costs_of(own[at], gains[..., at], relations) for at in range(len(some)))

    def learned_energy(self, **changes: Any) -> PairEnergy:
        """The energy as the buffers have it, or with `changes` in the place of some."""
        arrays: dict[str, Any] = {name.removeprefix("firm."): part.cpu().numpy() for name, part in self.named_buffers()}
        arrays |= {"has_couplings": self.has_couplings, **changes}
        return PairEnergy(arrays, self.task, self.columns, self._soft_costs if arrays["has_network"] else None)

    def as_places(self, rows: Array) -> Array:
        return self.places.cpu().numpy()[np.asarray(rows)[..., : self.cells]]

    def facts(self) -> dict[str, float]:
        return {}

    def scores(self, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:
        return scores(self.learned_energy(), answers, puzzles, labels)

    def verdict(self, figures: dict[str, float]) -> Verdict:
        return verdict(self, figures)
