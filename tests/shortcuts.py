"""Work that libraries repeat in each run, left out. It is a third of a short run, and none of it is Enso's.

The processes that the tests start cold still do it all.
"""

import gc
import os
from pathlib import Path

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.hydra import Hydra
from hydra.types import RunMode

_CONF = str(Path(__file__).parents[1] / "conf")


def _read_each_config_once():
    """Unless a test brings config folders of its own."""
    load, loaded = ConfigRepository.load_config, {}

    def load_once(self, config_path):
        if any(source.scheme() == "file" and source.path != _CONF for source in self.get_sources()):
            return load(self, config_path)
        if (key := (config_path, len(self.get_sources()))) not in loaded:
            loaded[key] = load(self, config_path)
        return loaded[key]

    ConfigRepository.load_config = load_once


def _move_no_metric_to_where_it_is():
    from lightning.pytorch.trainer.connectors.logger_connector.result import _ResultMetric

    move = _ResultMetric.to

    def move_if_needed(self, *given, **named):
        return (
            self
            if str(self.value.device) == "cpu" == str(named.get("device", *given[:1]))
            else move(self, *given, **named)
        )

    _ResultMetric.to = move_if_needed


def take_shortcuts():
    _read_each_config_once()
    _move_no_metric_to_where_it_is()
    # Hydra would compose each config once more, only to see whether it asks for a sweep.
    Hydra.get_mode = lambda _, config_name, overrides: RunMode.MULTIRUN if "hydra.mode=MULTIRUN" in overrides else None
    yaml.SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    os.fsync = lambda _: None
    gc.freeze()  # torch's objects are many, and none is garbage
    gc.set_threshold(50_000)
