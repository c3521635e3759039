"""`python -m enso.tune`: an evolution strategy that fits a search to generated problems, by the time that it takes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from itertools import chain, count, cycle
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
import torch

from enso.errors import ConfigError, require
from enso.methods.factor.peers import GibbsChain
from enso.methods.general.data import MixtureSource
from enso.methods.general.model import GeneralModel
from enso.methods.general.peers import control_tactics
from enso.runs.folder import files_of_model
from enso.runs.trained import export_weights, load_trained
from enso.samplers.race import race
from enso.search import weights as net
from enso.search.chains import ChainBatch, Search, SearchSettings, restart_length
from enso.search.kernel import CHAINS
from enso.search.layout import Layout, Reduced, lay_out, reduce_problem
from enso.search.local_search import LocalSearch, Tactic
from enso.search.simplify import simplify
from enso.search.weights import (
    REPLIES,
    Form,
    Hyperparameters,
    MessageWeights,
    Specialist,
    from_vector,
    shifted,
    specialist_for,
    spreads_of,
    to_vector,
)
from enso.system.machine import default_cache_folder, usable_cores
from enso.system.registry import TUNERS
from enso.system.settings import Count, Positive, Seed, Weight, Whole, build
from enso.system.writing import refuse_to_overwrite, write_json
from enso.tasks.grid import Puzzle
from enso.tasks.problem import Array
from enso.tasks.sudoku.exact import NO_LIMIT, tables_of
from enso.tasks.sudoku.generator import harden, mine
from enso.tasks.sudoku.rules import CLASSIC, Grids, moved_cells
from enso.training.recipe import build_data

FINISHERS = CHAINS // 2  # a trial ends when this many have a solution
_LAST_RATE = 0.05  # of the first
_TRUST_IN_NEAR_MISSES = 0.25  # few broken groups also reward a search that only gets stuck
Pools = Sequence[Sequence[Reduced]]
_STEPS_IN_A_TURN, _MOVES_IN_A_TURN = 32, 4096
_TACTIC_SPREAD = 0.3  # of each number's logarithm
_TEMPERATURES = np.geomspace(0.22, 0.66, 16)
_GIBBS_STEPS, _GIBBS_CHAINS = 2**16, 2
_VIEWS, _FIRST_ROUNDS, _ROUNDS_TO_A_NEIGHBOUR = 4, 8000, 40
_KEPT, _FINISHERS, _ENOUGH_STEPS = 8, 2, 512
log = logging.getLogger(__name__)
_SHARES_OF_TRAPS = 2  # of the time, where each family has one


class Trial(NamedTuple):
    """How eight settings did on one problem."""

    finished_at: Array  # [8], in any unit of time; infinite without a solution
    fewest_broken: Array  # [8]
    share_used: float  # of the trial's budget

    def scores(self) -> Array:  # [8]
        """Ranks around 0. A long trial counts for more, as it does in the total time."""
        keys = list(zip(self.finished_at.tolist(), self.fewest_broken.tolist(), strict=True))
        wins = np.array([sum((one < other) - (one > other) for other in keys) for one in keys])
        trust = 1 if np.isfinite(self.finished_at).any() else _TRUST_IN_NEAR_MISSES
        return np.asarray(wins / CHAINS * trust * self.share_used**0.75)


RunTrial = Callable[[Array, Any, int], Trial]  # from eight shifts, [8, P], a problem and a seed


@dataclass(frozen=True)
class Budget:
    seconds: float  # of processor time, over all threads
    threads: int
    heat: float  # the seconds that a setting may take on one problem
    rate: float


def fit(
    run_trial: RunTrial, spreads: Array, families: Sequence[Sequence[Any]], budget: Budget, random: np.random.Generator
) -> Array:
    """The shift of the hyperparameters that did best. Each family gets the same time.

    A trial runs four random shifts and their mirror images, and the centre moves towards those that finish first.
    """
    centre, spent = np.zeros(len(spreads)), np.zeros(len(families))
    run_trial(np.zeros((CHAINS, len(spreads))), families[0][0], 0)  # compiles
    lock, stop = threading.Lock(), threading.Event()

    def work() -> None:
        nonlocal centre
        while (left := 1 - spent.sum() / budget.seconds) > 0 and not stop.is_set():
            with lock:
                family, seed = int(spent.argmin()), int(random.integers(2**32))
                problem = families[family][int(random.integers(len(families[family])))]
                shifts = spreads * random.standard_normal((CHAINS // 2, len(spreads)))
            shifts, began = np.concatenate([shifts, -shifts]), time.thread_time()
            scores = run_trial(centre + shifts, problem, seed).scores()
            with lock:
                centre = centre + budget.rate * max(left, _LAST_RATE) * scores @ shifts
                spent[family] += time.thread_time() - began

    with ThreadPoolExecutor(budget.threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(budget.threads)]:
                worker.result()
        finally:
            stop.set()
    return centre


def tune_model(
    weights: MessageWeights,
    settings: SearchSettings,
    families: Pools,
    budget: Budget,
    random: np.random.Generator,
    keeps_replies: bool = False,
) -> tuple[MessageWeights, Hyperparameters]:
    """Tunes the regime and the replies together. The eight settings of a trial are the lanes of one batch."""
    search, start = Search(weights, replace(settings, stop="rules")), to_vector(weights, settings.regime)

    def run_trial(shifts: Array, layout: Layout, seed: int) -> Trial:
        params, began = shifted(start, shifts), time.thread_time()
        shortest = search.shortest_restart(len(layout.members))
        restarts = ((shortest * restart_length(restart, search.growth_for(shortest)), params) for restart in count(1))
        batch = ChainBatch(search, layout, [seed], enough=FINISHERS, restarts=restarts)
        while not batch.is_done and (not batch.steps or time.thread_time() - began < budget.heat):
            batch.advance(_STEPS_IN_A_TURN)
        finished_at = np.where(batch.state.solved_at, batch.state.solved_at, np.inf)
        return Trial(finished_at, batch.fewest_faults, min(1, (time.thread_time() - began) / budget.heat))

    layouts, spreads = [list(map(lay_out, family)) for family in families], spreads_of(weights)
    spreads[REPLIES:] *= not keeps_replies
    return from_vector(shifted(start, fit(run_trial, spreads, layouts, budget, random)), weights)


def as_belief_propagation(like: MessageWeights) -> MessageWeights:
    """Its three replies, -rival, -softplus(rival) and softplus(-rival), each from straight pieces."""
    replies = np.zeros((len(like.replies), net.UNITS + 2 * net.UNIT), np.float32)
    replies[0, net.RIVAL] = -1
    replies[1, net.UNITS :] = [1, 0, 2, -0.5, 1, 0, -2, -0.5]
    replies[2, net.UNITS :] = [-1, 0, 2, 0.5, -1, 0, -2, 0.5]
    return replace(like, replies=replies)


def tune_tactic(start: Tactic, families: Pools, budget: Budget, random: np.random.Generator) -> Tactic:
    def moved(shift: Array) -> Tactic:
        return Tactic(*(float(f"{value:.3g}") for value in astuple(start) * np.exp(shift)))

    def run_trial(shifts: Array, reduced: Reduced, seed: int) -> Trial:
        chains = [LocalSearch(reduced, (moved(shift),), [seed, place]) for place, shift in enumerate(shifts)]
        used, is_done = np.zeros(CHAINS), np.zeros(CHAINS, bool)
        while is_done.sum() < FINISHERS and used[place := np.where(is_done, np.inf, used).argmin()] < budget.heat:
            began = time.thread_time()
            chains[place].advance(_MOVES_IN_A_TURN)
            used[place], is_done[place] = used[place] + time.thread_time() - began, chains[place].is_done
        fewest = np.array([chain.fewest_broken for chain in chains])
        return Trial(np.where(is_done, used, np.inf), fewest, min(1, used.max() / budget.heat))

    return moved(fit(run_trial, np.full(len(astuple(start)), _TACTIC_SPREAD), families, budget, random))


def tune_gibbs(puzzles: Sequence[Grids], budget: Budget, random: np.random.Generator) -> float:
    """The temperature with the least total time, by successive halving. One number needs no evolution."""

    def seconds(puzzle: Grids, seed: int, temperature: float) -> float:
        began = time.thread_time()
        race([GibbsChain(puzzle, [seed, chain], temperature) for chain in range(_GIBBS_CHAINS)], _GIBBS_STEPS, 1, 256)
        return time.thread_time() - began

    seconds(puzzles[0], 0, 0.4)  # compiles
    temperatures, rounds = _TEMPERATURES, int(np.log2(len(_TEMPERATURES)))
    totals: Any = np.zeros(len(temperatures))
    with ThreadPoolExecutor(budget.threads) as pool:
        for _ in range(rounds):
            end = totals.sum() + budget.seconds / rounds
            while totals.sum() < end:
                trial = partial(seconds, puzzles[int(random.integers(len(puzzles)))], int(random.integers(2**32)))
                totals += list(pool.map(trial, temperatures))
            kept = totals.argsort()[: len(totals) // 2]
            temperatures, totals = temperatures[kept], totals[kept]
    return round(float(temperatures[0]), 3)


class _Trap(NamedTuple):
    steps: int
    puzzle: Grids
    solution: Grids
    reduced: Reduced


def mine_traps(search: Search, neighbours: int, seed: list[int]) -> list[Reduced]:
    """One lineage: it keeps the puzzles on which a batch takes longest, and tries their neighbours."""
    random, tables = np.random.default_rng(seed), tables_of(CLASSIC)
    views = moved_cells(_VIEWS, 3, 3, random) % CLASSIC.cells

    def tried(puzzle: Grids, solution: Grids, to_match: int) -> _Trap:
        """Times a puzzle. A second run keeps one unlucky batch from passing for a hard one."""
        reduced, steps = reduce_problem(Puzzle.of(puzzle, CLASSIC).problem()), _ENOUGH_STEPS
        for _ in range(2):
            if steps >= to_match:
                batch = ChainBatch(search, lay_out(reduced), [int(random.integers(2**32))], CHAINS, _FINISHERS)
                batch.advance(steps)
                steps = batch.steps
        return _Trap(steps, puzzle, solution, reduced)

    blank = np.zeros(CLASSIC.cells, np.uint8)
    puzzle, solution, _ = mine(tables, NO_LIMIT, blank, int(random.integers(2**32)), 0, 0, 0)
    harden(tables, puzzle, solution, views, _FIRST_ROUNDS)
    kept = [tried(puzzle, solution, 0)]
    for _ in range(neighbours):
        parent = kept[int(len(kept) * random.random() ** 2)]
        puzzle, solution = parent.puzzle.copy(), parent.solution.copy()
        harden(tables, puzzle, solution, views, _ROUNDS_TO_A_NEIGHBOUR)
        if not any((puzzle == one.puzzle).all() for one in kept):
            kept = sorted([tried(puzzle, solution, kept[-1].steps), *kept], key=lambda one: -one.steps)[:_KEPT]
        if len(kept) == _KEPT and kept[-1].steps == _ENOUGH_STEPS:
            break
    return [one.reduced for one in kept if one.steps >= _ENOUGH_STEPS // 8] or [kept[0].reduced]


@dataclass(frozen=True)
class _Sections:
    search: Literal["model", "propagation", "repair", "control", "gibbs"]
    checkpoint: str
    out: Path
    seed: Seed
    minutes: Positive
    threads: Count | None
    heat: Positive
    rate: Positive
    traps: Whole
    trap_neighbours: Whole
    tactics: list[list[str]]
    data: dict[str, Any]
    plugins: list[str]
    specialist: Form | None = None
    exploration: Weight | None = None
    repair: dict[str, Positive] | None = None
    lasting: tuple[Weight, Weight, Weight] | None = None
    boost: Weight | None = None
    stretch: Count | None = None
    growth: Count | None = None


def _given(asked: _Sections, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(asked, name)) is not None}


def _of_specialist(asked: _Sections) -> dict[str, Any]:
    changes = _given(asked, "exploration", "stretch")
    if asked.repair:
        changes["repair"] = build(Tactic, asked.repair, "repair")
    return changes


def _check(asked: _Sections) -> None:
    """Refuses wrong settings before any problem is made, so that a slip costs no time."""
    suffix = ".safetensors" if asked.search in ("model", "propagation", "repair") else ".json"
    require(asked.out.suffix == suffix, f"With search={asked.search}, out= must end in {suffix}.")
    refuse_to_overwrite([asked.out], files_of_model(asked.checkpoint))
    if asked.search == "repair":
        require(asked.specialist, f"search=repair needs specialist= one of: {', '.join(get_args(Form))}.")
        require(not _given(asked, "lasting", "boost"), "lasting= and boost= are the search's, not the repair's.")
    own = _of_specialist(asked)
    require(asked.specialist or not own, f"{'= and '.join(sorted(own))}= can only be given with specialist=.")


def _first_specialist(asked: _Sections, sampler: SearchSettings) -> Specialist:
    """The checkpoint's, or else one that follows the usual hyperparameters, with the settings that were asked for."""
    form = cast(Form, asked.specialist)
    found = specialist_for(form, sampler.specialists) or Specialist(form, repair=sampler.repair, growth=None)
    return replace(found, form=form, **_of_specialist(asked), **_given(asked, "growth"))


def _tune(asked: _Sections) -> None:
    trained, (source, settings) = load_trained(asked.checkpoint), build_data(asked.data)
    model, sampler = trained.model, trained.sampler
    if not (
        isinstance(model, GeneralModel) and isinstance(sampler, SearchSettings) and isinstance(source, MixtureSource)
    ):
        raise ConfigError("Tuning needs the checkpoint of a general model, and a mixture of problems as data.")
    if asked.search == "control":
        known = [name for name, family in source.mix.items() if family]
        for names in asked.tactics or [[]]:
            require(names and set(names) <= set(known), f"Each of tactics= lists some of: {', '.join(known)}.")
    threads, random = asked.threads or usable_cores(), np.random.default_rng(asked.seed)
    budget = Budget(60 * asked.minutes, threads, asked.heat, asked.rate)
    minutes = asked.minutes / threads
    log.info("Tuning for about %.3g minutes on %d thread(s), once the problems are made", minutes, threads)
    if asked.search == "gibbs":
        write_json(asked.out, {"temperature": tune_gibbs(source.classic_puzzles(), budget, random)})
        return

    pools = source.pools(settings.cache_dir or default_cache_folder())
    families = {name: list(map(Reduced.from_row, pool.rows)) for name, pool in pools.items()}
    if asked.search == "control":
        share = replace(budget, seconds=budget.seconds / len(asked.tactics))
        starts = zip(cycle(control_tactics()), asked.tactics)
        fitted = [tune_tactic(start, [families[name] for name in names], share, random) for start, names in starts]
        write_json(asked.out, list(map(asdict, fitted)))
    else:
        _tune_messages(asked, trained, list(families.values()), budget, random)


def _tune_messages(
    asked: _Sections, trained: Any, families: Pools, budget: Budget, random: np.random.Generator
) -> None:
    """The model's search, or the same search with belief propagation's replies, which stay as they are."""
    weights, sampler, is_peer = trained.model.plain_weights(), trained.sampler, asked.search == "propagation"
    sampler = sampler if asked.specialist else replace(sampler, **_given(asked, "growth"))
    if is_peer and (written := as_belief_propagation(weights)).replies.tolist() != weights.replies.tolist():
        weights, sampler = written, replace(sampler, specialists=())
    others = [one for one in sampler.specialists if one.form != asked.specialist]
    own = _first_specialist(asked, sampler) if asked.specialist else None
    start = Search(weights, replace(sampler, specialists=(own,)) if own else sampler).of_form(asked.specialist)
    settings = start.settings
    if own:  # it meets problems that have been simplified
        simpler = ([reduce_problem(simplify(one.problem).problem) for one in family] for family in families)
        families = [left for family in simpler if (left := [one for one in family if one.cells > 1])]
        require(families, "Simplification alone solves these problems, so there is nothing to tune on.")
    settings = replace(settings, regime=replace(settings.regime, **_given(asked, "lasting", "boost")))
    with ThreadPoolExecutor(budget.threads) as pool:
        mine = partial(mine_traps, start, asked.trap_neighbours)
        traps = list(chain.from_iterable(pool.map(mine, ([asked.seed, at] for at in range(asked.traps)))))
    log.info("Mined %d traps", len(traps))
    tuned_on = [*families, *[traps] * _SHARES_OF_TRAPS * bool(traps)]
    if own and asked.search == "repair":
        own = replace(own, repair=tune_tactic(own.repair or Tactic(), families, budget, random))
    else:
        tuned, regime = tune_model(start.weights, settings, tuned_on, budget, random, keeps_replies=is_peer)
        if own:
            own = replace(own, regime=regime, replies=tuple(round(one, 4) for one in tuned.replies.ravel().tolist()))
    if own:
        others, tuned, regime = [*others, own], weights, sampler.regime
    model = GeneralModel(tuned.units)
    model.replies.data, model.verdicts.data = torch.tensor(tuned.replies), torch.tensor(tuned.verdicts)
    solver = trained.config["solver"] | {"regime": asdict(regime), "specialists": list(map(asdict, others))}
    solver["growth"] = sampler.growth
    config = trained.config | {"solver": solver, "model": trained.config["model"] | {"units": tuned.units}}
    export_weights(replace(trained, model=model, config=config), asked.out)


@TUNERS.register("general")
def tune(config: dict[str, Any]) -> None:
    require(config["out"], "Name the file to write with out=FILE.")
    _check(asked := build(_Sections, config, ""))
    _tune(asked)
    log.info("Wrote %s", config["out"])
