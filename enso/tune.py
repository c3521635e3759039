"""`python -m enso.tune checkpoint=PATH out=FILE`: fit the general model's search, or the control's."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from enso.cli.hydra_app import logging_to, run_hydra, to_plain
from enso.system.registry import TUNERS


def run_job(composed: DictConfig) -> None:
    with logging_to(Path(HydraConfig.get().runtime.output_dir), "tune.log", True):
        TUNERS.find("general", "tuner")(to_plain(composed))


def main() -> None:
    run_hydra("tune", run_job)


if __name__ == "__main__":
    main()
