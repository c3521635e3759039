"""What an engine's chains run on: one of the three kernels, or the model's sampler in torch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np

from enso.errors import require
from enso.inference._settling import Settled, settle
from enso.models.message_weights import COUNTS, UNIT, UNITS, MessageWeights
from enso.problems._counts import Counts
from enso.problems._simplifying._passes import simplify
from enso.problems.layout import lay_out
from enso.problems.problem import Flags, Problem
from enso.problems.reduction import reduce_problem
from enso.solvers.counts._search import LangevinSettings, complete, watch
from enso.solvers.fused.chain import Board
from enso.solvers.fused.simd import LANES
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.messages.kernel import CHAINS
from enso.solvers.messages.search import ChainBatch, Search, SearchSettings
from enso.solvers.race import Attempt, Deadline
from enso.solvers.settings import FactorSettings, Floats
from enso.solvers.trace import Moment, thinning_steps, trace_fused
from enso.system.machine import usable_cores
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import TableTask

DEFAULT_STEPS, DEFAULT_SECONDS, NO_STEP_LIMIT = 2**18, 10.0, 2**61
_TORCH_BATCH = 16
_RULED_OUT = -1e4


@dataclass
class Backend:
    """Each has `attempt` and `trace`, as `_Engine` does. `for_solving` makes a run's settings a user's."""

    weights: Any
    task: TableTask


class InTorch(Backend):
    def for_solving(self, settings: Any) -> Any:
        import torch

        self.weights.to("cuda" if torch.cuda.is_available() else "cpu")
        return settings

    def _sampler(self, settings: Any) -> Any:
        from enso.solvers.sampler import as_sampler

        return as_sampler(self.weights, settings)

    def _tensor(self, cells: Any) -> Any:
        import torch

        return torch.tensor(np.asarray(cells, np.int64), device=self.weights.device)

    def attempt(self, puzzles: Sequence[Grids], settings: Any, seed: int, seconds: float | None) -> Iterator[Attempt]:
        require(seconds is None, "This model's budget is counted in steps, not in seconds.")
        for start in range(0, len(puzzles), _TORCH_BATCH):
            batch = self._tensor(puzzles[start : start + _TORCH_BATCH])
            answers = self._sampler(settings).solve(self.weights, batch, seed + start)
            yield from map(Attempt, answers.grids, answers.figures.get("steps", np.ones(len(batch), int)).tolist())

    def trace(self, puzzle: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return self._sampler(settings).trace(self.weights, self._tensor(puzzle), seed, detail, internals)


class FactorKernel(Backend):
    settings_type = FactorSettings

    def for_solving(self, settings: Any) -> Any:
        return replace(settings, steps=DEFAULT_STEPS, chains=1)

    def attempt(self, puzzles: Sequence[Grids], settings: Any, seed: int, seconds: float | None) -> Iterator[Attempt]:
        solver, is_alone = FusedSolver(self.weights, settings), len(puzzles) == 1
        race = solver.race_on_all_cores if is_alone else solver.race_on_this_core

        def run(index: int, cancelled: threading.Event) -> Attempt:
            board = Board.from_puzzle(self.weights, puzzles[index], self.task.rules)
            chains = solver.chains(board, solver.threads if is_alone else settings.chains, [seed, index])
            if seconds:
                solver.chains(board, 1, [0])[0].advance(1, 1)  # compiling is not on the clock
            winner = race(chains, settings.steps, Deadline(seconds, cancelled))
            return Attempt(winner.grid, winner.steps)

        return iter([run(0, threading.Event())]) if is_alone else solver.share_out(run, range(len(puzzles)))

    def trace(self, puzzle: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        board, steps = Board.from_puzzle(self.weights, puzzle, self.task.rules), thinning_steps(settings.steps, detail)
        return trace_fused(FusedSolver(self.weights, settings), board, seed, steps, internals)


def _shares(problem: Problem, energies: Floats, is_chosen: Flags, is_open: Flags) -> Floats:  # [F], [N], [N] -> [N]
    groups, members = problem.group_of_member, problem.members
    bears = np.where(problem.counts(is_chosen)[groups], is_chosen[members], is_open[members])
    each = energies / np.bincount(groups, bears, len(energies)).clip(1)
    return np.bincount(members, bears * each[groups], len(is_chosen)).astype(np.float32)


@cache
def _compile_for(units: int) -> None:
    blank = MessageWeights(np.zeros((3, UNITS + UNIT * units), np.float32), np.zeros((3, COUNTS), np.float32))
    Search(blank, SearchSettings(steps=1)).run(reduced := reduce_problem(Problem([[0, 1]])), [0])
    LocalSearchChain(reduced, (Tactic(),), [0]).advance(1)


@cache
def compile_simplifying() -> None:
    simplify(Problem([[0, 1], [2, 3]], at_least_one=[[0, 2], [1, 3, 4]])).expand(np.zeros(0, bool))


class MessageKernel(Backend):
    """It takes a `Problem` in place of a grid too, and then gives flags."""

    settings_type = SearchSettings

    def for_solving(self, settings: Any) -> Any:
        return replace(settings, steps=NO_STEP_LIMIT, chains=CHAINS * usable_cores())

    def attempt_one(self, asked: Any, settings: Any, seed: list[int], seconds: float | None = None) -> Attempt:
        """Chains on each core. With neither a step budget nor `seconds`, it takes `DEFAULT_SECONDS`."""
        if not isinstance(asked, Problem):
            flags, steps = self.attempt_one((puzzle := self.task.instance(asked)).problem(), settings, seed, seconds)
            return Attempt(np.array(puzzle.answer(flags), np.uint8), steps)
        _compile_for(self.weights.units)  # so that no budget pays for that
        deadline = Deadline(seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None))
        return Attempt._make(Search(self.weights, settings).run(reduce_problem(asked), seed, True, deadline))

    def settle(
        self,
        pose: Callable[[], Problem],
        settings: Any,
        seed: list[int],
        seconds: float | None,
        simplifies: bool,
        exact: Any = None,
    ) -> Settled:
        """An exact solver takes one of the cores, and is never left without a deadline."""
        _compile_for(self.weights.units)
        if simplifies:
            compile_simplifying()
        seconds = seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT or exact else None)
        if exact and settings.chains > CHAINS:
            settings = replace(settings, chains=settings.chains - CHAINS)
        return settle(pose, Search(self.weights, settings), seed, seconds, simplifies, exact)

    def attempt(self, puzzles: Sequence[Any], settings: Any, seed: int, seconds: float | None) -> Iterator[Attempt]:
        return (self.attempt_one(asked, settings, [seed, index], seconds) for index, asked in enumerate(puzzles))

    def trace(self, puzzle: Any, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        shape = (-1,) if isinstance(puzzle, Problem) else (len(puzzle), -1)
        problem = puzzle if isinstance(puzzle, Problem) else self.task.instance(puzzle).problem()
        reduced = reduce_problem(problem)
        chain, is_own = (
            ChainBatch(Search(self.weights, settings)._suited_to(reduced), lay_out(reduced), [seed, 0], 1),
            reduced.origin >= 0,
        )
        for step in thinning_steps(settings.steps, detail):
            chain.advance(step - chain.steps)
            is_chosen, logits = reduced.expand(chain.choices()), np.where(reduced.is_clue, 0, _RULED_OUT)
            logits[reduced.origin[is_own]] = np.log(2) * chain.beliefs[is_own, 0].astype(float)
            energies = self.weights.group_energies(problem, is_chosen)
            shares = _shares(problem, energies, is_chosen, logits > _RULED_OUT)
            yield Moment(
                chain.steps,
                logits.astype(np.float32).reshape(shape),
                float(energies.sum()),
                latents=chain.beliefs.copy() if internals else None,
                cell_energies=shares.reshape(shape).sum(1) if len(shape) > 1 else None,
                group_energies=energies,
                candidates=reduced.origin,
                is_chosen=is_chosen,
                broken_groups=int(problem.broken_groups(is_chosen).sum()),
                shares=shares,
            )
            if chain.is_clash_free:
                return


class CountKernel(Backend):
    """Its weights are the learned rules, and its task knows them."""

    settings_type = LangevinSettings

    def for_solving(self, settings: Any) -> Any:
        self.task = cast(Any, self.task)._knowing(self.weights)
        return replace(settings, steps=NO_STEP_LIMIT, chains=2 * LANES)

    def attempt(self, puzzles: Sequence[Grids], settings: Any, seed: int, seconds: float | None) -> Iterator[Attempt]:
        """With neither a step budget nor `seconds`, a row gets `DEFAULT_SECONDS`. The cores do not change an answer."""
        seconds = seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None)
        with ThreadPoolExecutor(1) if usable_cores() > 1 else nullcontext() as pool:
            for index, row in enumerate(puzzles):
                yield Attempt(*complete(self.weights, row, settings, [seed, index], pool, seconds)[:2])

    def trace(self, puzzle: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return watch(self.weights, puzzle, settings, seed, detail, internals)


KERNELS: dict[type, Any] = {FusedWeights: FactorKernel, MessageWeights: MessageKernel, Counts: CountKernel}
