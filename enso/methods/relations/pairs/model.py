"""`relations` with a question. It learns E(question, answer) in five parts:

    firm couplings   which right answers never pay for
    balances         sums that the question fixes (`sums.py`)
    windows          sums that hold around each kind of cell in a grid
    an objective     a symbol that the labels use as little, or as much, as the rules allow
    soft couplings   the JEPA's prediction error, which ranks the answers that the rest allow

A label may be any one of many right answers.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from enso.errors import require
from enso.methods.relations.model import Symbols
from enso.methods.relations.pairs.couplings import FirmCouplings, Predictor, QuestionEncoder, both_ways
from enso.methods.relations.pairs.landscape import TOLERANCE, Couplings, Landscape, padded_together
from enso.methods.relations.pairs.linear import weights_for
from enso.methods.relations.pairs.nogoods import LARGEST, Forbidden, candidates_for
from enso.methods.relations.pairs.parities import MOST_CELLS, nogoods_for
from enso.methods.relations.pairs.search import draw_hyperparameters
from enso.methods.relations.pairs.sums import NO_WINDOWS, Windows, cells_around
from enso.models.base import MODELS, Batch, JointEmbeddingModel, Outputs, frozen_copy
from enso.samplers.simd import LANES
from enso.system.settings import Count, Fraction, Whole, build
from enso.tasks.base import Task
from enso.tasks.problem import Array
from enso.wording import Verdict, counted

MAX_COUPLINGS = 2**25  # in each of the firm tables
EPISODE = 4  # updates that a grid's state is carried for
_FROM_RIVALS = ("bound_weights", "bound_limits", "nogoods", "parity_asked", "parity_nogoods")
_FAINTEST = 0.1  # of a soft coupling that is kept
_ENCODED_TOGETHER = 32
_ENOUGH, _FEWEST_PAIRS = 0.9, 20


def _as_couplings(own: Tensor, cells: Tensor, others: Tensor, tables: Tensor) -> Couplings:
    return Couplings(*(part.cpu().numpy() for part in (own.float(), cells, others, tables.float())))


@MODELS.register("pair_relations")
class PairJepa(JointEmbeddingModel):
    """`answer_symbols` are the task's numbers of the symbols that answers hold. Inside, they count from 0.

    With no heads, it has no couplings between cells. Training ends after `trial_updates` if the soft couplings have
    nothing to add, and at once if the objective leans. With 0 it never leans, and trains to the end.
    """

    rollout, sampler, is_dense = "pair_episodes", "pair_langevin", False
    predictor: Predictor
    symbols: Tensor  # [V], the task's number of each
    places: Tensor  # for each of the task's numbers, its place among `symbols`, or -1
    balance_weights: Tensor  # [K, W, V], as `weights_for` reads them
    balance_predictor: Tensor  # [K, Q, S]
    bound_weights: Tensor  # [K, W, V]
    bound_limits: Tensor  # [K, Q, S]
    prices: Tensor  # [W, V], which add to the objective
    nogoods: Tensor  # [G, 4]
    parity_asked: Tensor  # [K, Q, S]
    parity_nogoods: Tensor  # [G, 2 + 8]
    loses_digits: Tensor  # whether a balance is past what floats hold
    window_kinds: Tensor  # [S, V]
    window_weights: Tensor  # [M, 9, M, 3]
    objective: Tensor  # [C, V], 1 for the symbols that are counted. It leans a little to one side, if ties go that way
    unseen: Tensor  # [Q, S], what training never had in a cell of the question, where the rules would need it
    mislabelled: Tensor  # the training rows that the rules were fitted without
    hyperparameters: Tensor  # [P, R], of the search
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
        self.trial_updates, self.around = trial_updates, cells_around(cells, columns) if columns else None
        self.contrast_rounds = contrast_rounds
        self.episode = EPISODE * max(1, (columns + cells // columns) // 16) if columns else 1
        self.firm = FirmCouplings(question_cells, alphabet + 1, cells, symbols)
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
        self.register_buffer("loses_digits", torch.tensor(False))
        self.register_buffer("window_kinds", torch.zeros(alphabet + 1, symbols, dtype=torch.long))
        self.register_buffer("window_weights", torch.tensor(NO_WINDOWS))
        self.register_buffer("objective", torch.zeros(cells, symbols))
        self.register_buffer("unseen", torch.zeros(question_cells, alphabet + 1, dtype=torch.bool))
        self.register_buffer("mislabelled", torch.tensor(0))
        self.register_buffer("hyperparameters", torch.tensor(draw_hyperparameters(LANES, np.random.default_rng(0))))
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

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], rules: Any) -> "PairJepa":
        model = build(cls, values, "model")
        model.rules = rules
        return model

    def callbacks(self) -> list[Any]:
        from enso.methods.relations.pairs.training import Calibration

        return [Calibration()]

    def _load_from_state_dict(self, state: Any, prefix: str, *given: object, **named: Any) -> None:  # type: ignore[override]
        """How many rules there are of each kind is learned."""
        for name in ("balance_weights", "balance_predictor", "window_weights", *_FROM_RIVALS):
            setattr(self, name, getattr(self, name).new_zeros(state[prefix + name].shape))
        state.setdefault(prefix + "unseen", torch.zeros_like(self.unseen))  # version 3 did not record it
        super()._load_from_state_dict(state, prefix, *given, **named)

    def forget_contrasts(self) -> None:
        for name in _FROM_RIVALS:
            setattr(self, name, getattr(self, name)[:0])
        self.prices.zero_()

    @property
    def leans(self) -> bool:
        """Whether the objective breaks its own ties. The soft couplings are then left out."""
        return bool((self.objective != self.objective[0]).any())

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
        is_covered = torch.zeros_like(seen)
        for plane, local, alike in zip(is_covered.split(self.cells), firm.local, firm.alike, strict=False):
            plane[:] = local.any(1) | alike.view(len(local), -1).any(1)
        is_needed = (spreads > TOLERANCE).any(0)[:, None] | (is_coupled[:, None] & ~is_covered) | ~seen.any(0)
        self.unseen = ~seen & is_needed

    def unseen_cells(self, question: Array) -> Array:  # [C] -> cells
        return np.flatnonzero(
            self.unseen.cpu().numpy()[np.arange(self.question_cells), question[: self.question_cells]]
        )

    def held(self, labels: Tensor) -> tuple[Tensor, Tensor]:  # -> places from 1, [B, C]; and as flags, [B, C, V]
        places = self.places[labels[:, : self.cells]] + 1
        return places, F.one_hot(places, len(self.symbols) + 1)[..., 1:].float()

    def plane(self, questions: Array) -> Array:  # [..., Q] -> [..., C]
        """What windows see of a question: its first cells, if it has as many as the answer."""
        is_long = self.question_cells >= self.cells
        return questions[..., : self.cells] if is_long else np.zeros((*questions.shape[:-1], self.cells), int)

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

    def _soft_couplings(self, own: Tensor, gains: Tensor, relations: Tensor) -> Couplings:
        if not self.pair_scale:
            return Couplings.alone((own.amax(-1, keepdim=True) - own).float().cpu().numpy())
        (hears, speaks), mixing = gains.chunk(2), self.pair_scale * self.predictor.mixing
        gates, relations = both_ways(hears[..., None] * mixing * speaks[:, None]), both_ways(relations)
        reach = torch.einsum("kij,k->ij", gates.abs(), relations.abs().amax((1, 2)))
        cells, others = (torch.maximum(reach, reach.T) > _FAINTEST).nonzero().T
        tables = torch.einsum("ke,kuv->euv", gates[:, cells, others], relations)
        own = own.index_add(0, cells, (tables @ own.softmax(-1)[others, :, None])[..., 0], alpha=-1)
        return _as_couplings(own.amax(-1, keepdim=True) - own, cells, others, -tables)

    def _soft_parts(self, questions: Tensor, with_soft: bool) -> Iterable[Couplings]:  # [B, Q]
        if not with_soft or self.leans:
            return [Couplings.alone(np.zeros(self.objective.shape, np.float32))] * len(questions)
        rounds = self.rounds * (2 * self.episode if self.episode > 1 else 1)
        state = self.question_encoder(questions, self.blank_state(len(questions)), rounds)
        own, gains, relations = self.predictor(state, self.context_encoder(), self.target_encoder())
        return (self._soft_couplings(own[at], gains[..., at], relations) for at in range(len(questions)))

    def _landscape(self, question: Tensor, soft: Couplings) -> Landscape:
        firm, asked = _as_couplings(*self.firm.given(question, self.has_couplings)), question.cpu().numpy()
        given = partial(weights_for, question=question, cells=self.cells, alphabet=len(self.places))
        sums = (
            given(torch.cat([self.balance_weights, self.bound_weights])),
            torch.cat(
                [part[:, np.arange(len(asked)), question] for part in (self.balance_predictor, self.bound_limits)]
            ).sum(1),
            self.objective + given(self.prices),
        )
        windows = forbidden = None
        if self.around is not None and len(self.window_weights):
            kinds = self.window_kinds.cpu().numpy()[self.plane(asked)]
            windows = Windows(kinds, self.around, self.window_weights.cpu().numpy())
        if len(self.nogoods) or len(self.parity_nogoods):
            sets, *parities = (part.cpu().numpy() for part in (self.nogoods, self.parity_asked, self.parity_nogoods))
            members = candidates_for(sets, asked, len(self.places)), nogoods_for(parities[0], parities[1], asked)
            forbidden = Forbidden(padded_together(members), len(self.symbols))
        weights, wanted, objective = (part.cpu().numpy() for part in sums)
        return Landscape(firm, soft, weights, wanted, objective, windows, forbidden, len(self.bound_weights))

    @torch.no_grad()
    def landscapes(self, puzzles: Tensor, with_soft: bool = True) -> Iterator[Landscape]:  # [B, C]
        for questions in puzzles[:, : self.question_cells].split(_ENCODED_TOGETHER):
            for question, soft in zip(questions, self._soft_parts(questions, with_soft), strict=True):
                yield self._landscape(question, soft)

    def as_row(self, answer: Array) -> Array:  # [C], from 0 -> the task's numbers, padded as its rows are
        return np.pad(self.symbols.cpu().numpy()[answer], (0, self.rules.cells - self.cells), constant_values=1)

    def as_places(self, rows: Array) -> Array:
        return self.places.cpu().numpy()[np.asarray(rows)[..., : self.cells]]

    def is_beaten(self, landscape: Landscape, answer: Array, rival: Array) -> bool:  # [C], [C]
        """Whether the rival pays nothing firm, and is lower in the objective by more than a lean."""
        level = replace(landscape, objective=landscape.objective // 1) if self.leans else landscape
        is_lower = level.count(rival) < level.count(answer) - TOLERANCE
        return bool(is_lower and (answer >= 0).all() and not landscape.firm_energy(rival))

    def scores(self, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:
        """What the energy says of each answer and its label."""
        landscapes = self.landscapes(torch.tensor(puzzles.astype(np.int64), device=self.device))
        scores, labels, gain = defaultdict[str, list[bool]](list), self.as_places(labels), float(self.fault_gain)
        for at, (landscape, answer, label) in enumerate(zip(landscapes, self.as_places(answers), labels, strict=True)):
            answer = np.where(label < 0, -1, answer)
            excess = landscape.energy(answer) - landscape.energy(label)
            scores["as_low_as_label"].append(excess <= TOLERANCE)
            scores["below_label"].append(excess < -TOLERANCE)
            scores["answer_fits"].append(not landscape.firm_energy(answer))
            is_refused = [
                len(landscape.at_fault(one, gain)) > 0 or self.is_beaten(landscape, one, answer)
                for one in (label, labels[at - 1])
            ]
            scores["accepted"].append(not is_refused[0])
            if (labels[at - 1] != label).any():
                scores["mismatch_caught"].append(is_refused[1])
        return dict(scores)

    def verdict(self, figures: dict[str, float]) -> Verdict:
        task: Any = self.task
        is_checked = getattr(task, "check", None) is not None
        count, right = round(figures["test/puzzles"]), figures["test/puzzle_acc"]
        steps = round(figures["test/step_budget"])
        shares = {name: figures.get(f"test/{name}", 0.0) for name in ("answer_fits", "accepted", "mismatch_caught")}

        def of_all(name: str) -> str:
            return f"{round(count * figures[f'test/{name}']):,}"

        right_answer = "an answer that the checker accepts" if is_checked else "exactly their label"
        lines = [
            f"Of {count:,} held-out questions,",
            f"  {of_all('puzzle_acc')} got {right_answer},",
            f"  {of_all('below_label')} ended below their label's energy, and",
            f"  {of_all('answer_fits')} got an answer that pays for no firm coupling.",
            f"It accepts {of_all('accepted')} of their labels, and rejects {shares['mismatch_caught']:.0%} of the "
            "answers to other questions.",
        ]
        if costly := task.words(self.symbols[self.objective[0] > 0].tolist()):
            lines.append(f"Like the labels, it seeks the fewest cells with {' or '.join(costly)} that its rules allow.")
        if self.prices.any():
            lines.append(
                "Like the labels, it seeks the cheapest answer that its rules allow, by prices that it learned."
            )
        if self.leans:
            lines.append("Between equally good answers it leans to one side, as they do.")
        if right < _ENOUGH and not is_checked:
            lines.append("Either a question has several right answers, or a rule is missing. Only a checker can tell.")
        reasons = {
            f"only {count} pairs were held out": count < _FEWEST_PAIRS,
            "the energy refuses held-out labels": shares["accepted"] < _ENOUGH,
            f"in {steps:,} steps its search ends on answers that it refuses": shares["answer_fits"] < _ENOUGH,
            "it does not tell an answer from another question's": right < _ENOUGH and shares["mismatch_caught"] < 0.5,
            "a sum has more digits than it can hold": bool(self.loses_digits) and len(self.balance_weights) > 0,
            "the checker rejects its answers": is_checked and right < _ENOUGH,
        }
        ignored = (
            f"Its rules ignore {counted(int(self.mislabelled), 'training row')} that look mislabelled. If those follow "
            "an exception, questions like them get wrong answers."
        )
        doubts = [reason for reason, holds in reasons.items() if holds]
        return Verdict("\n".join(lines), doubts, [ignored] * bool(self.mislabelled))
