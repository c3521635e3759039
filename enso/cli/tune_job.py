"""What Hydra calls to tune a search."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from enso.cli.hydra_app import logging_to, to_plain
from enso.errors import ConfigError, require
from enso.parts.bounds import Count, Positive, Seed
from enso.parts.validation import build
from enso.system.atomic import write_json
from enso.system.machine import default_cache_folder, usable_cores

log = logging.getLogger(__name__)
_STRIDES = {"model": 64, "control": 4096}  # steps between looks at the clock


@dataclass(frozen=True)
class _Sections:
    search: Literal["model", "control"]
    checkpoint: str
    out: Path
    seed: Seed
    generations: Count
    seconds: Positive
    threads: Count | None
    regimes: list[list[str]]
    data: dict[str, Any]
    plugins: list[str]


def _tune(asked: _Sections) -> None:
    import numpy as np

    from enso.data.mixture import MixtureSource
    from enso.inference.problem_benchmark import control_tactics
    from enso.inference.trained import export_weights, fused_form, load_trained
    from enso.inference.tuning import fit
    from enso.problems.reduction import Reduced
    from enso.solvers.fused.search import Search, SearchSettings
    from enso.solvers.local_search import LocalSearchChain
    from enso.training.recipe import build_data

    suffix = {"model": ".safetensors", "control": ".json"}[asked.search]
    require(asked.out.suffix == suffix, f"With search={asked.search}, out= must end in {suffix}.")
    trained = load_trained(asked.checkpoint)
    (source, settings), sampler, weights = build_data(asked.data), trained.sampler, fused_form(trained)
    if not (isinstance(sampler, SearchSettings) and weights and isinstance(source, MixtureSource)):
        raise ConfigError("Tuning needs the checkpoint of a general model, and a mixture of problems as data.")
    pools = source.pools(settings.cache_dir or default_cache_folder())
    for names in asked.regimes or [[]]:
        require(names and set(names) <= set(pools), f"Each of regimes= lists some of: {', '.join(pools)}.")

    search: SearchSettings = sampler

    def start_chain(numbers: Any, reduced: Reduced, seed: int) -> Any:
        if asked.search == "control":
            return LocalSearchChain(reduced, (numbers,), [seed])
        return Search(weights, replace(search, regimes=(numbers,), check_every=4)).chains(reduced, 1, [seed])[0]

    starts: tuple[Any, ...] = control_tactics() if asked.search == "control" else sampler.regimes
    random, fitted = np.random.default_rng(asked.seed), []
    with ThreadPoolExecutor(asked.threads or usable_cores()) as pool:
        for place, names in enumerate(asked.regimes):
            families = [list(map(Reduced.from_row, pools[name].rows)) for name in names]
            start, stride = starts[place % len(starts)], _STRIDES[asked.search]
            numbers, cost = fit(start, start_chain, stride, families, asked.generations, asked.seconds, random, pool)
            log.info("For %s, at a cost of %.2f: %s", ", ".join(names), cost, numbers)
            fitted.append(asdict(numbers))
    if asked.search == "control":
        write_json(asked.out, fitted)
    else:
        solver = trained.config["solver"] | {"regimes": fitted, "check_every": 4}
        export_weights(replace(trained, config=trained.config | {"solver": solver}), asked.out)
    log.info("Wrote %s", asked.out)


def run_job(composed: DictConfig) -> None:
    with logging_to(Path(HydraConfig.get().runtime.output_dir), "tune.log", True):
        config = to_plain(composed)
        require(config["out"], "Name the file to write with out=FILE.")
        _tune(build(_Sections, config, ""))
