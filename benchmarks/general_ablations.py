"""What each part of the general model is worth, on generated problems that neither training nor tuning saw.

python benchmarks/general_ablations.py [--untuned RUN]

No variant is tuned again. Each runs one swarm on one core, and they take turns on each problem.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

from enso.cli.compose import compose
from enso.engine import open_engine
from enso.methods.general.data import MixtureSource
from enso.methods.general.model import GeneralModel
from enso.methods.general.tuning import as_belief_propagation
from enso.samplers.race import Deadline
from enso.search import weights as at
from enso.search.chains import Search
from enso.search.layout import Reduced
from enso.system.machine import default_cache_folder
from enso.training.recipe import build_data

SEEDS = 3


def variants(untuned: str | None) -> dict[str, Search]:
    engine = open_engine("general")
    weights, settings = engine.weights, replace(engine.settings, chains=8, specialists=())
    regime, first = settings.regime, replace(settings, regime=at.Hyperparameters())
    changed = {
        "As shipped": settings,
        "stop=energy": replace(settings, stop="energy"),
        "No strain, so no energy": replace(settings, regime=replace(regime, strain=(0, 0, 0))),
        "No hold": replace(settings, regime=replace(regime, hold=(0, 0))),
        "No noise": replace(settings, noise_scale=0),
        "No exploring": replace(settings, exploration=0),
    }
    others = {"Belief propagation, first regime": as_belief_propagation(weights)}
    others |= {"Trained, first regime": open_engine(untuned).weights} if untuned else {}
    others |= {"Untrained": GeneralModel().plain_weights()}
    return {name: Search(weights, one) for name, one in changed.items()} | {
        name: Search(one, first) for name, one in others.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--untuned", metavar="RUN", help="of +experiment=general")
    parser.add_argument("--seconds", type=float, default=0.25)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--data", default="tuning", help="a mix in conf/data")
    options = parser.parse_args()
    torch.manual_seed(0)
    source, _ = build_data(compose([f"data={options.data}", "data.seed=2", f"data.limit={options.count}"])["data"])
    assert isinstance(source, MixtureSource)
    problems = [Reduced.from_row(row) for pool in source.pools(default_cache_folder()).values() for row in pool.rows]
    searches = variants(options.untuned)
    solved, seconds = np.zeros((2, len(searches), SEEDS))
    for place, search in enumerate(searches.values()):
        Search(search.weights, replace(search.settings, steps=1)).run(problems[0], [place])  # compiles
    for seed, number, place in np.ndindex(SEEDS, len(problems), len(searches)):
        reduced, start = problems[number], time.perf_counter()
        found = list(searches.values())[place].run(reduced, [seed, number], cancelled=Deadline(options.seconds))
        seconds[place, seed] += time.perf_counter() - start
        solved[place, seed] += 100 * (not reduced.problem.broken_groups(found.answer).any()) / len(problems)
    print(f"{len(problems)} problems, {options.seconds} s each. Mean ± deviation of {SEEDS} seeds of the search.")
    for name, right, ratio in zip(searches, solved, seconds / seconds[0], strict=True):
        print(
            f"| {name} | {right.mean():.1f} ± {right.std(ddof=1):.1f} | {ratio.mean():.2f} ± {ratio.std(ddof=1):.2f} |"
        )


if __name__ == "__main__":
    main()
