"""Lifted rules as a model of the one pipeline. They are found by a callback, and no gradient changes them."""

import hashlib
import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor, nn

from enso.data.splits import FEWEST_HELD_OUT
from enso.engine import Request
from enso.errors import DataError, require
from enso.files.records import depth_of
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction
from enso.methods.relations.answering import AnswerSettings
from enso.methods.relations.answers import breaches, cost_of, is_only_answer
from enso.methods.relations.learner import Learner
from enso.methods.relations.lifted.engine import LiftedEngine, engine_of, question_of
from enso.methods.relations.lifted.learned import LiftedRules, learn_rules
from enso.methods.relations.lifted.question import LiftedQuestion, Posed
from enso.methods.relations.lifted.storing import from_plain, to_plain
from enso.methods.relations.sampler import SEARCHES
from enso.methods.relations.verdict import answers_verdict, mislabelled_caution
from enso.models.base import MODELS, Batch, Outputs, ReasoningModel
from enso.samplers.answers import Answers
from enso.samplers.base import SAMPLERS, Sampler
from enso.system.settings import Count, Positive
from enso.tasks.base import Task
from enso.tasks.problem import Array
from enso.tasks.records import Records, as_block, as_json, packed, unpacked_rows
from enso.training.rollout import rows_of
from enso.wording import Verdict, listed

log = logging.getLogger(__name__)
_MOST_RECORDS, _FOLDS = 2000, 4
_ENOUGH, _FEW = 0.8, 0.025  # of the held-out questions, for trust; and of the records, as slips that need no warning


def _digest(value: Any) -> str:
    return hashlib.sha256(as_json(value).encode()).hexdigest()[:12]


@MODELS.register("lifted")
class LiftedModel(ReasoningModel):
    """`folds` are rules learned without some held-out records, with the digests of those and their questions."""

    sampler, is_dense = "record_search", False
    task: Records

    def __init__(self, unique: bool = False) -> None:
        super().__init__()
        self.unique, self.idle = unique, nn.Parameter(torch.zeros(()))  # an optimiser needs a parameter
        self.learned: LiftedRules | None = None
        self.folds: list[tuple[list[str], LiftedRules]] = []

    @classmethod
    def check_task(cls, task: Task) -> None:
        require(isinstance(task, Records), "This model needs task=records.")

    def start_from(self, trained: ReasoningModel) -> None:
        """Rules are learned anew."""

    def callbacks(self) -> list[Any]:
        return [RuleLearning()]

    def get_extra_state(self) -> Tensor:
        folds = [(digests, to_plain(learned)) for digests, learned in self.folds]
        return torch.from_numpy(packed([as_json([self.learned and to_plain(self.learned), folds]).encode()])[0])

    def set_extra_state(self, state: Tensor) -> None:
        ((learned, folds),) = unpacked_rows(state.cpu().numpy()[None])
        self.learned, self.folds = (
            learned and from_plain(learned),
            [(digests, from_plain(one)) for digests, one in folds],
        )

    def engine_for(self, held_out: Any, settings: AnswerSettings | None = None) -> LiftedEngine:
        """By rules that never saw this question or record, if there are any."""
        digest = _digest(held_out)
        learned = next((rules for digests, rules in self.folds if digest in digests), self.learned)
        require(learned, "The model has learned no rules yet.")
        return engine_of(learned, self.task, settings)  # type: ignore[arg-type]

    def forward(self, batch: Batch) -> Outputs:
        records = zip(*(unpacked_rows(batch[name].cpu().numpy()) for name in ("puzzles", "solutions")), strict=True)
        engine = engine_of(self.learned, self.task) if self.learned else None
        refused = [
            not engine or not _scores(question_of(engine, question), None, label, False)["accepted"]
            for question, label in records
        ]
        extras = {"refused": 0 * self.idle + float(np.mean(refused))}
        return Outputs(self.idle.new_zeros(0), batch["puzzles"], batch["solutions"], extras=extras)

    def scores(self, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:
        found = defaultdict(list)
        for answer, question, label in zip(*map(unpacked_rows, (answers, puzzles, labels)), strict=True):
            for name, value in _scores(
                question_of(self.engine_for([question, label]), question), answer, label
            ).items():
                found[name].append(value)
        return dict(found)

    def verdict(self, figures: dict[str, float]) -> Verdict:
        learned: Any = self.learned
        unused = [name or "the question" for name in self.task.fields if name not in learned.used_fields()]
        remarks = [f"No rule reads the {listed(unused, 'field')}."] * bool(unused)
        is_few, cautions = (
            learned.mislabelled < _FEW * learned.examples,
            mislabelled_caution(learned.mislabelled, "record"),
        )
        doubts = {"it found no rule": not (learned.rules or learned.objective)}
        summary = answers_verdict(
            figures,
            bool(self.task.judge),
            self.unique,
            _ENOUGH,
            "the labels once their cells are shuffled",
            remarks + cautions * is_few,
            doubts,
            bool(self.folds),
        )
        return summary._replace(cautions=cautions * (not is_few))


def _scores(question: LiftedQuestion | None, answer: Any, label: Any, is_tested: bool = True) -> dict[str, bool]:
    """What the rules say of a label, and of the search's answer."""
    scores = dict.fromkeys(("accepted", "answer_fits", "exact", "only_answer"), False)
    try:
        if not question or question.why_unseen:
            return scores
        problem, whole = (posed := Posed(question)).problem, posed.writer.whole
        ours = None if answer is None else whole(question.places(answer)[0])
        scores["answer_fits"] = ours is not None and not breaches(problem, ours)
        theirs = whole(places := question.places(label)[0])
    except DataError:
        return scores
    is_beaten = ours is not None and scores["answer_fits"] and cost_of(problem, ours) < cost_of(problem, theirs)
    scores["accepted"] = bool(places.min() >= 0 and not breaches(problem, theirs) and not is_beaten)
    scores["exact"] = ours is not None and np.array_equal(ours, theirs)
    scores["only_answer"] = scores["exact"] and is_only_answer(problem, theirs)
    if is_tested and not np.array_equal(mixed := whole(np.random.default_rng(0).permutation(places)), theirs):
        scores["mismatch_caught"] = bool(breaches(problem, mixed) or cost_of(problem, mixed) > cost_of(problem, theirs))
    return scores


@LOSS_TERMS.register("refused")
def refused_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """The share of the labels that the rules refuse. It has no gradient."""
    return outputs.extras.get("refused")


class RuleLearning(Learner):
    """Learns the rules before the one update. Held-out records that training has too are cross-validated."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        def records_in(rows: Any) -> list[Any]:
            return list(map(list, zip(*map(unpacked_rows, rows), strict=True)))

        def fit(model: LiftedModel, training: Any, held_out: Any, seed: int) -> None:
            records, has_test = (
                records_in(training)[:_MOST_RECORDS],
                hasattr(getattr(trainer, "datamodule", None), "split"),
            )
            tested = records_in(rows_of(trainer, "test", 4 * FEWEST_HELD_OUT)) if has_test else []
            log.info("Finding the rules")
            model.learned, digests = learn_rules(model.task, records, seed, model.unique), list(map(_digest, records))
            seen = {_digest(one): one for one in tested + records_in(held_out) if _digest(one) in digests}
            folds = -(-len(seen) // (len(records) // _FOLDS + 2)) if has_test else 0
            model.folds = []
            for left_out in (list(seen)[fold::folds] for fold in range(folds)):
                rest = [one for one, digest in zip(records, digests, strict=True) if digest not in left_out]
                questions = [_digest(seen[digest][0]) for digest in left_out]
                model.folds.append((left_out + questions, learn_rules(model.task, rest, seed, model.unique)))

        self.on_first_rank(trainer, pl_module, fit)

    def example(self, model: Any, question: Array, answer: Any, label: Array) -> dict[str, Any] | None:
        (asked, label), answer = (
            unpacked_rows(packed([part.astype(np.uint8).tobytes() for part in (question, label)])),
            json.loads(answer),
        )
        if not (one := question_of(model.engine_for([asked, label]), asked)):
            return None
        scores, fields = _scores(one, answer, label, False), one.fields.items()
        shown = "\n".join(
            f"{name}:\n" * bool(name)
            + (
                as_block(value)
                if isinstance(value, list) and len(value) == one.shape[0] > 1 and depth_of(value) > 1
                else as_json(value).replace('"', "")
            )
            for name, value in fields
        )
        texts = {
            "question": shown,
            "answer": "None was found." if answer is None else one.text(answer),
            "label": one.text(label),
        }
        return texts | {
            "answer_fits": None if answer is None else scores["answer_fits"],
            "label_fits": scores["accepted"],
        }

    def finish(self, trainer: Trainer, module: Any) -> None:
        """There is no network to catch up with."""

    def on_test_batch_start(self, *_: object, **__: object) -> None:
        """The folds are learned already."""


@SAMPLERS.register("record_search")
@dataclass(frozen=True)
class RecordSearch(AnswerSettings, Sampler):
    steps: Count = 2**20
    seconds: Positive = 1.0  # for each question

    def check(self, model: Any) -> None:
        require(isinstance(model, LiftedModel), "solver.name=record_search needs task=records.")

    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        results: list[Any] = []
        for value in unpacked_rows(puzzles.cpu().numpy()):
            question = question_of(engine := model.engine_for(value, self), value)
            results += engine.solve([question], Request(self, seed, self.seconds)) if question else [None]
        answers = packed([as_json(one.answer if one and one.solved_by else None).encode() for one in results])
        figures = {f"by_{name}": [bool(one) and one.solved_by == name for one in results] for name in SEARCHES}
        figures |= {
            "steps": [one.steps if one else 0 for one in results],
            "unique": [bool(one and one.unique) for one in results],
        }
        arrays = {name: np.array(values, float) for name, values in figures.items()}
        return Answers(answers, np.zeros(answers.shape, np.float32), arrays, has_beliefs=False)

    def fused(self, model: Any) -> tuple[str, dict[str, Any]] | None:
        return "lifted", {"text": packed([json.dumps(to_plain(model.learned)).encode()])[0]}
