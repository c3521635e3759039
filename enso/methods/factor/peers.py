"""The controls of `enso benchmark` on 9 x 9 boards, among them CRAM's Gibbs solver (arXiv 2611.17309)."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from enso.cli.benchmark import PEERS, Conditions, Contender, Peer
from enso.methods.factor.engine import Board, FusedSolver
from enso.runs.folder import SHIPPED_WEIGHTS
from enso.samplers.race import Attempt, race
from enso.system.compiled import compiled
from enso.tasks.problem import Array
from enso.tasks.sudoku.exact import NO_LIMIT, fill_singles, search_board, tables_of
from enso.tasks.sudoku.rules import CLASSIC, Grids

TEMPERATURE = 0.35  # the paper's. The benchmark uses the one in `weights/gibbs.json`
_PEERS = CLASSIC.peers.astype(np.uint8)
_DIGITS = CLASSIC.digits
_LOOK_EVERY = 64  # steps between a chain's looks at its rivals


@compiled
def _resample(
    grid: Grids, free: Grids, holders: Array, chances: Array, random_state: Array, moves: int
) -> tuple[int, bool]:
    """`holders[cell, digit]` counts the cell's peers that hold the digit, and `chances` goes by that count."""
    state = random_state[0]
    clashing = np.empty(len(free) + 1, np.uint8)
    cumulative = np.empty(_DIGITS + 1)
    count, changed = 0, True
    for move in range(moves):
        if changed:
            count = 0
            for cell in free:
                clashing[count] = cell
                count += holders[cell, grid[cell]] > 0
        if count == 0:
            return move, True
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        cell = clashing[((state >> np.uint64(44)) * np.uint64(count)) >> np.uint64(20)]
        total = 0.0
        for digit in range(1, _DIGITS + 1):
            total += chances[holders[cell, digit]]
            cumulative[digit] = total
        threshold = total * ((state >> np.uint64(20)) & np.uint64(2**24 - 1)) / 2**24
        new = 1
        for digit in range(1, _DIGITS):
            new += cumulative[digit] <= threshold
        old, grid[cell] = grid[cell], new
        changed = new != old
        if changed:
            for slot in range(_PEERS.shape[1]):
                holders[_PEERS[cell, slot], old] -= 1
                holders[_PEERS[cell, slot], new] += 1
    random_state[0] = state
    return moves, False


class GibbsChain:
    """A step is one sweep's worth of moves: as many as the board has cells."""

    def __init__(self, puzzle: Grids, seed: list[int], temperature: float = TEMPERATURE) -> None:
        self._chances = np.exp(-np.arange(_PEERS.shape[1] + 1) / temperature)
        random = np.random.default_rng(seed)
        self.grid = np.where(puzzle > 0, puzzle, random.integers(1, _DIGITS + 1, len(puzzle))).astype(np.uint8)
        self._free = np.flatnonzero(puzzle == 0).astype(np.uint8)
        self._holders = (self.grid[CLASSIC.peers][..., None] == np.arange(_DIGITS + 1)).sum(1, dtype=np.int16)
        self._random_state = random.integers(2**63, size=1, dtype=np.uint64)
        self.steps = 0
        self.is_done = False

    def advance(self, steps: int, check_every: int) -> None:
        moves, self.is_done = _resample(
            self.grid, self._free, self._holders, self._chances, self._random_state, steps * CLASSIC.cells
        )
        self.steps += -(-moves // CLASSIC.cells)


def _untrained(trial: Conditions) -> Any:
    import torch

    from enso.methods.factor.model import FactorModel
    from enso.methods.factor.sampler import fuse
    from enso.methods.general.model import GeneralModel

    torch.manual_seed(trial.seed)
    like = trial.engine.weights
    if trial.engine.takes_problems:
        return GeneralModel(like.units).plain_weights()
    return fuse(FactorModel(CLASSIC, len(like.readout), *like.factor_in.shape[1:]))


def _ours(trial: Conditions, is_trained: bool = True, **changes: float) -> Contender:
    weights = trial.engine.weights if is_trained else _untrained(trial)
    settings = replace(trial.engine.settings, steps=trial.steps, **changes)
    if trial.engine.takes_problems:
        engine: Any = type(trial.engine)(weights, settings, trial.engine.task)
        return lambda puzzle, seed: engine.search_board(puzzle, settings, seed)
    solver, every = FusedSolver(weights, settings), settings.check_every

    def attempt(puzzle: Grids, seed: list[int]) -> Attempt:
        chains = solver.chains(Board.from_puzzle(weights, puzzle, CLASSIC), trial.cores, seed)
        winner = race(chains, trial.steps, every, -(-_LOOK_EVERY // every), trial.pool)
        return Attempt(winner.grid, winner.steps)

    return attempt


def _gibbs(trial: Conditions, temperature: float, puzzle: Grids, seed: list[int]) -> Attempt:
    chains = [GibbsChain(puzzle, [*seed, core], temperature) for core in range(trial.cores)]
    winner = race(chains, trial.steps, 1, 4 * _LOOK_EVERY, trial.pool)
    return Attempt(winner.grid, winner.steps)


def _backtracker(puzzle: Grids, _: list[int]) -> Attempt:
    search_board(tables_of(CLASSIC), puzzle, grid := np.zeros_like(puzzle), 1, 0, 0, NO_LIMIT)
    return Attempt(grid)


@PEERS.register("boards")
def peers_on_boards() -> dict[str, Peer]:
    temperature = json.loads(SHIPPED_WEIGHTS.with_name("gibbs.json").read_bytes())["temperature"]
    return {
        "enso": Peer(_ours, counts_steps=True),
        "no-noise": Peer(partial(_ours, noise_scale=0.0), counts_steps=True, is_weak=True),
        "no-feedback": Peer(partial(_ours, feedback_scale=0.0), counts_steps=True, is_weak=True),
        "untrained": Peer(partial(_ours, is_trained=False), counts_steps=True, is_weak=True),
        "singles": Peer(lambda _: lambda puzzle, _: Attempt(fill_singles(puzzle, CLASSIC))),
        "gibbs": Peer(lambda trial: partial(_gibbs, trial, temperature), counts_steps=True),
        "exact": Peer(lambda _: _backtracker),
    }
