"""Answers questions by the energy that a model learned. The search sees that energy, and nothing else."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from enso.engine import NO_STEP_LIMIT, open_engine
from enso.methods.relations.answers import as_answer, as_flags, blame, energy_of, is_only_answer
from enso.samplers.answers import RULED_OUT, Moment
from enso.search.chains import Search
from enso.search.driver import Outcome, Plan, compile_search, solve
from enso.search.kernel import CHAINS
from enso.search.watching import watch
from enso.system.settings import Count, Weight, Whole
from enso.tasks.problem import Array, Problem

Find = Callable[[Problem], Outcome]
_STEPS_FOR_A_NEAR_MISS = 64  # once it is proved that nothing fits
_STEPS_WATCHED, _MOST_SECONDS = 256, 10.0


class Found(NamedTuple):
    answer: Array  # [C], from 0, with -1 for a cell that stays empty
    outcome: Outcome
    energy: float


class Energy(Protocol):
    """What every learner gives. A question is a row of the task's numbers."""

    numbers: Array  # [V], the task's number for each symbol of an answer

    def problems(self, questions: Array) -> Iterator[Problem]: ...  # [B, Q]

    def places(self, rows: Array) -> Array:
        """The task's numbers as answers."""

    def answered(self, question: Array, outcome: Outcome, find: Find, seed: list[int]) -> Found:
        """What to answer, given how the search of the question's problem ended."""


def as_row(energy: Energy, answer: Array) -> Array:  # [C] -> the task's numbers, with 0 for an empty cell
    return np.append(energy.numbers, 0)[answer]


def as_found(outcome: Outcome) -> Found:
    problem: Any = outcome.problem
    answer = as_answer(problem, np.zeros(len(problem.names), bool) if outcome.is_chosen is None else outcome.is_chosen)
    return Found(answer, outcome, energy_of(problem, answer))


@lru_cache(16)
def _chains(**settings: Any) -> Search:
    """The search with these settings. Its weights are the general model's, which know no family and no rule."""
    return Search((general := open_engine("general")).weights, replace(general.settings, **settings))


@dataclass(frozen=True)
class AnswerSettings:
    steps: Count = 4096
    chains: Count = CHAINS
    patience: Count = 128  # steps with no cheaper answer that end a search, where there are costs
    repair: Whole = 1  # 0 turns the local search off
    fallback: Literal["exact", "none"] = "exact"
    noise_scale: Weight = 1.0

    def search(self, most_steps: int = NO_STEP_LIMIT) -> Search:
        return _chains(steps=min(self.steps, most_steps), chains=self.chains, noise_scale=self.noise_scale)

    def finder(self, seed: list[int], seconds: float | None = None, **changes: Any) -> Find:
        """Makes a search, with `changes` to its `Plan`. Where nothing fits, it still gives a near miss."""
        exact: Any = "beside" if self.fallback == "exact" else "none"
        plan = Plan(self.search(), True, exact, bool(self.repair), self.patience)._replace(**changes)

        def find(problem: Problem) -> Outcome:
            compile_search(self.search().weights.units, True, problem.has_factors)
            outcome = solve(problem, plan, seed, seconds)
            if outcome.is_impossible:
                near = Plan(self.search(_STEPS_FOR_A_NEAR_MISS), False, "none", plan.repairs, 1)
                outcome = replace(outcome, is_chosen=solve(problem, near, seed, seconds).is_chosen)
            return replace(outcome, problem=problem)

        return find

    def answer(self, energy: Energy, questions: Array, seed: int, *budget: Any, **changes: Any) -> Iterator[Found]:
        for place, (question, problem) in enumerate(zip(questions, energy.problems(questions), strict=True)):
            find = self.finder([seed, place], *budget, **changes)
            yield energy.answered(question, find(problem), find, [seed, place])

    def watch(self, energy: Energy, question: Array, symbols: int, seed: int, *how: Any) -> Iterator[Moment]:
        """One chain, over the task's `symbols`, for as long as the whole search took. Then comes that one's answer."""
        (found,) = self.answer(energy, question[None], seed, _MOST_SECONDS)
        problem = next(energy.problems(question[None]))
        shape, steps, parts = (-1, len(energy.numbers)), max(1, found.outcome.steps), dict[str, Any]()

        def moment_of(step: int, answer: Array, own: Array, by: str | None = None) -> Moment:
            logits = np.full((len(answer), symbols), RULED_OUT, np.float32)
            logits[:, energy.numbers - 1] = own
            terms, shares = problem.terms(*as_flags(problem, answer)), blame(problem, answer).astype(np.float32)
            return Moment(step, logits, sum(terms.values()), terms, cell_energies=shares, by=by, **parts)

        for one in watch(problem, self.search(min(steps, _STEPS_WATCHED)), shape, seed, *how):
            cells, places = np.divmod(np.asarray(one.candidates), len(energy.numbers))
            parts |= {"latents": one.latents, "candidates": cells * symbols + energy.numbers[places] - 1}
            parts["group_energies"] = one.group_energies
            if one.step < steps:
                yield moment_of(one.step, one.grid - np.int64(1), one.logits)
        own = np.where(as_flags(problem, found.answer)[0].reshape(shape), 0, RULED_OUT)
        yield moment_of(steps, found.answer, own, found.outcome.by)


def ties_of(problem: Problem, cell: int) -> Array:  # -> [C]
    """How strongly each cell is coupled to this one, from 0 to 1: by 1 in a hard factor, or else by its soft costs."""
    ties, symbols = np.zeros(len(problem.names) // problem.sizes[0]), problem.sizes[0]
    if problem.soft:
        ends = problem.soft.pairs // symbols
        np.maximum.at(ties, ends[:, ::-1][ends == cell], 0.1 * abs(problem.soft.of_pairs).repeat((ends == cell).sum(1)))
    own = problem.group_of_member[problem.members // symbols == cell]
    factors: Sequence[int] = [*np.unique(own), *range(len(problem.kinds), problem.factors)]
    for cells in (np.array(problem.members_of(at), int) // symbols for at in factors):
        ties[cells] = 1 if cell in cells else ties[cells]
    return ties.clip(0, 1) * (np.arange(len(ties)) != cell)


def label_scores(problems: Sequence[Problem], answers: Array, labels: Array) -> dict[str, list[bool]]:  # [B, C] twice
    """Whether each answer is its label, and whether the label is then the only one that fits."""
    is_exact = ((answers == labels) | (labels < 0)).all(1).tolist()
    cases = zip(is_exact, problems, answers, strict=True)
    return {"exact": is_exact, "only_answer": [is_same and is_only_answer(*case) for is_same, *case in cases]}
