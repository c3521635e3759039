"""Reads the rules out of a model and its examples, before each validation and when training ends."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer

from enso.errors import optional
from enso.methods.relations.learner import Learner
from enso.methods.relations.rows.audit import TOLD_APART, shuffled, told_apart, with_unseen_pairs, without_false_rules
from enso.methods.relations.rows.clashes import find_clashes, gather
from enso.methods.relations.rows.count_search import CountSearch, own_rows
from enso.methods.relations.rows.evidence import Evidence, tolerated
from enso.methods.relations.rows.rules import MOST_CANDIDATES_FOR_COUNTS, Count, Counts, Rows, Trust
from enso.methods.relations.rows.surprise import STORED, fit_surprise
from enso.runs.folder import RunFolder
from enso.system.writing import write_json

_STRAY_GAP, _SAMPLED_CANDIDATES = 8, 2**20
_COMPARED, _SEVERAL = 4096, 3
log = logging.getLogger(__name__)


def _absent(examples: Evidence, noise: float) -> list[Count]:
    """Symbols that a cell never holds. Where many others are rare, these may be only rarer.

    A few stray cells, far below all of the column's other symbols, are slips and no such tail.
    """
    seen, symbols = examples.seen, examples.symbols
    usual = (seen**2).sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    is_absent = (seen <= tolerated(noise * seen.sum(1, keepdims=True) / max(1, symbols - 1))) & (seen < 0.2 * usual)
    is_rare = ~is_absent & (seen < np.log(seen.size) + 4)
    rarest_usual = np.where(is_absent | is_rare, np.inf, seen).min(1, keepdims=True)
    strays = (seen * is_rare).sum(1, keepdims=True)
    is_rare &= (_STRAY_GAP * strays > rarest_usual) | np.isinf(rarest_usual)
    # A column of few values, each seen several times, has no tail. Good and Turing expect a new value after lone ones.
    is_rare &= ((seen > 0).sum(1) > symbols / 2)[:, None] | ((seen > 0) & (seen < _SEVERAL)).any(1, keepdims=True)
    is_absent &= ~is_rare.any(1, keepdims=True) & (2 * is_rare.sum() < is_absent.sum())
    is_held = seen > 0
    is_absent |= ~(is_held @ is_held.T @ is_held) & is_held.any(1, keepdims=True)  # only unlike columns hold these
    members = (tuple((cell * symbols + np.flatnonzero(some)).tolist()) for cell, some in enumerate(is_absent))
    return [Count(some, 0, 0) for some in members if some]


def _clean_part(examples: Evidence, cliques: list[Count]) -> Evidence | None:
    """The examples that the surest sets accept, if that leaves no wrong one."""
    size = examples.cells, examples.symbols
    exact = [rule for rule in examples.tightened(cliques, examples.noise_under(Counts.of(*size, cliques))) if rule.low]
    sure = Counts.of(*size, exact or cliques[: 1 + len(cliques) // 4])
    is_clean = sure.accepts(examples.rows)
    sees_all = exact and len(set(sure.members)) > 0.9 * np.count_nonzero(examples.seen)
    is_enough = cliques and is_clean.mean() >= 1 - 0.05 * bool(sees_all)
    return Evidence(examples.rows[is_clean], examples.symbols) if is_enough else None


def read_rules(rows: Rows, symbols: int, couplings: tuple[Any, Any], seed: int) -> tuple[Counts, Trust, dict[str, Any]]:
    """The rules, what speaks for or against them, and the examples' part of `Habits`."""
    examples, random = Evidence(rows.astype(np.int32), symbols), np.random.default_rng(seed)
    cliques, doubtful = gather(find_clashes(examples, couplings, random), symbols)
    if clean := _clean_part(examples, cliques):  # there, a pair that was seen is only rare
        cliques, doubtful = gather(find_clashes(clean, couplings, random, is_clean=True), symbols)
    noise = examples.noise_under(Counts.of(examples.cells, symbols, cliques))
    rules = examples.tightened(cliques, noise) + _absent(examples, noise)
    is_past_limit = examples.seen.size > MOST_CANDIDATES_FOR_COUNTS
    if symbols > 1 and examples.cells > 1 and not is_past_limit:
        search = CountSearch(Evidence(examples.rows[:_COMPARED], symbols), rules, noise, random)
        table = -np.einsum("hij,hab->iajb", *couplings).reshape(examples.seen.size, -1) if search.is_small else None
        rules = search.run(table)
    others = shuffled(examples, random)
    sampled = min(len(rows), _SAMPLED_CANDIDATES // examples.seen.size, 2048)
    for is_wary in (False, True):  # where rules and noise do not explain the examples, the noise may be tendencies
        kept, noise = without_false_rules(examples, rules, others, is_wary)
        kept = kept if noise else with_unseen_pairs(examples, kept, others)
        learned = Counts.of(examples.cells, symbols, sorted(set(kept)))
        samples = own_rows(learned, sampled, random, (examples, noise))
        apart = told_apart(examples, samples, seed) if samples else 0.5
        if not noise or apart < TOLD_APART:
            break
    plenty = len(examples.rows) * float(examples.is_known.mean()) ** 2 / max(40, 8 * symbols)
    trust = Trust(noise, doubtful / (10 + doubtful + len(kept)), plenty, apart, float(is_past_limit))
    counted = {"seen": examples.seen, **_backing(examples, others, learned)}
    if apart > 0.5 and (surprise := fit_surprise(examples.rows, examples.seen > 0, random)):
        counted |= zip(STORED, vars(surprise).values(), strict=True)
    return learned, trust, counted


def _backing(examples: Evidence, others: Evidence, rules: Counts) -> dict[str, Any]:
    cells, support = np.array([len(rule.cells(rules.symbols)) for rule in rules]), 0
    for block in np.array_split(examples.rows, 1 + len(examples.rows) * len(rules) // 2**23):
        held, hidden = rules.held_and_hidden(block)
        support += (((held == rules.high) & (held < cells)) | ((held + hidden == rules.low) & (rules.low > 0))).sum(0)
    return {"strength": others.breaches(rules)[0].sum(0) / len(others.rows), "support": support}


class RuleReading(Learner):
    """Reads the rules out. For the report, it keeps the middle cell's couplings each time the updates double."""

    def __init__(self) -> None:
        super().__init__(bearings={})

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: object, **__: object) -> None:
        step, model = trainer.global_step, pl_module.model
        if (step >= 8 and step.bit_count() == 1) or step == pl_module.schedule.total_steps:
            couplings = model.strongest_couplings(model.rules.cells // 2)
            self.state["bearings"][step] = couplings.astype(float).round(3).tolist()

    def finish(self, trainer: Trainer, module: Any) -> None:
        log.info("Reading the rules out")
        self.on_first_rank(trainer, module, self.refit)

    def refit(self, model: Any, training: Sequence[Rows], held_out: Sequence[Rows], seed: int) -> None:
        model.learned, model.trust, model.counted = read_rules(training[1], model.rules.digits, model.couplings(), seed)

    def after_run(self, trainer: Trainer, module: Any) -> None:
        task, path = module.model.task, RunFolder(Path(trainer.default_root_dir)).couplings
        with optional(f"write {path}"):
            cell = task.rules.cells // 2
            columns = task.instance(blank := np.zeros(task.rules.cells, int)).sketch(blank).columns
            write_json(path, {"cell": cell, "columns": columns, "by_update": self.state["bearings"]})
