"""What `python -m enso.tune` does with its config."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np
import torch

from enso.errors import ConfigError, require
from enso.methods.general.data import MixtureSource
from enso.methods.general.layout import Reduced, reduce_problem
from enso.methods.general.local_search import Tactic
from enso.methods.general.model import GeneralModel
from enso.methods.general.peers import control_tactics
from enso.methods.general.search import Search, SearchSettings
from enso.methods.general.simplify import simplify
from enso.methods.general.specialists import Form, Specialist, specialist_for
from enso.methods.general.tuning import Budget, as_belief_propagation, mine_traps, tune_gibbs, tune_model, tune_tactic
from enso.runs.folder import files_of_model
from enso.runs.trained import export_weights, load_trained
from enso.system.machine import default_cache_folder, usable_cores
from enso.system.registry import TUNERS
from enso.system.settings import Count, Positive, Seed, Weight, Whole, build
from enso.system.writing import refuse_to_overwrite, write_json
from enso.training.recipe import build_data

log = logging.getLogger(__name__)
_SHARES_OF_TRAPS = 2  # of the time, where each family has one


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
    """Before any problem is made, so that a slip costs no time."""
    suffix = ".safetensors" if asked.search in ("model", "propagation", "repair") else ".json"
    require(asked.out.suffix == suffix, f"With search={asked.search}, out= must end in {suffix}.")
    refuse_to_overwrite([asked.out], files_of_model(asked.checkpoint))
    if asked.search == "repair":
        require(asked.specialist, f"search=repair needs specialist= one of: {', '.join(get_args(Form))}.")
        require(not _given(asked, "lasting", "boost"), "lasting= and boost= are the search's, not the repair's.")
    own = _of_specialist(asked)
    require(asked.specialist or not own, f"{'= and '.join(sorted(own))}= can only be given with specialist=.")


def _first_specialist(asked: _Sections, sampler: Any) -> Any:
    """The checkpoint's, or else one that follows the usual numbers, with the settings that were asked for."""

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
    log.info(
        "Tuning for about %.3g minutes on %d thread(s), once the problems are made", asked.minutes / threads, threads
    )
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


def _tune_messages(asked: _Sections, trained: Any, families: list[Any], budget: Any, random: Any) -> None:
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
