"""What Hydra calls to tune a search."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from typing import Any, Literal

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from enso.cli.jobs._hydra_app import logging_to, to_plain
from enso.errors import ConfigError, require
from enso.parts.bounds import Count, Positive, Seed, Whole
from enso.parts.validation import build
from enso.system.atomic import write_json
from enso.system.machine import default_cache_folder, usable_cores

log = logging.getLogger(__name__)
_SHARES_OF_TRAPS = 2  # of the time, where each family has one


@dataclass(frozen=True)
class _Sections:
    search: Literal["model", "control", "gibbs"]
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


def _tune(asked: _Sections) -> None:
    import numpy as np
    import torch

    from enso.benchmarking._peers import control_tactics
    from enso.data.mixture import MixtureSource
    from enso.inference.trained import export_weights, load_trained
    from enso.inference.traps import mine_traps
    from enso.inference.tuned_searches import tune_gibbs, tune_model, tune_tactic
    from enso.inference.tuning import Budget
    from enso.models.general import GeneralModel
    from enso.problems.reduction import Reduced
    from enso.solvers.messages.search import Search, SearchSettings
    from enso.training.recipe import build_data

    suffix = ".safetensors" if asked.search == "model" else ".json"
    require(asked.out.suffix == suffix, f"With search={asked.search}, out= must end in {suffix}.")
    trained, (source, settings) = load_trained(asked.checkpoint), build_data(asked.data)
    model, sampler = trained.model, trained.sampler
    if not (
        isinstance(model, GeneralModel) and isinstance(sampler, SearchSettings) and isinstance(source, MixtureSource)
    ):
        raise ConfigError("Tuning needs the checkpoint of a general model, and a mixture of problems as data.")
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
        for names in asked.tactics or [[]]:
            require(names and set(names) <= set(pools), f"Each of tactics= lists some of: {', '.join(pools)}.")
        share = replace(budget, seconds=budget.seconds / len(asked.tactics))
        starts = zip(cycle(control_tactics()), asked.tactics)
        fitted = [tune_tactic(start, [families[name] for name in names], share, random) for start, names in starts]
        write_json(asked.out, list(map(asdict, fitted)))
    else:
        mine = partial(mine_traps, Search(model.plain_weights(), sampler), asked.trap_neighbours)
        with ThreadPoolExecutor(threads) as pool:
            traps = list(chain.from_iterable(pool.map(mine, ([asked.seed, at] for at in range(asked.traps)))))
        log.info("Mined %d traps", len(traps))
        tuned_on = [*families.values(), *[traps] * _SHARES_OF_TRAPS * bool(traps)]
        weights, regime = tune_model(model.plain_weights(), sampler, tuned_on, budget, random)
        model.replies.data = torch.tensor(weights.replies)
        solver = trained.config["solver"] | {"regime": asdict(regime)}
        export_weights(replace(trained, config=trained.config | {"solver": solver}), asked.out)


def run_job(composed: DictConfig) -> None:
    with logging_to(Path(HydraConfig.get().runtime.output_dir), "tune.log", True):
        config = to_plain(composed)
        require(config["out"], "Name the file to write with out=FILE.")
        _tune(build(_Sections, config, ""))
        log.info("Wrote %s", config["out"])
