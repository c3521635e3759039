"""Work that libraries repeat in each run, left out. It is a quarter of a short run, and none of it is Enso's.

The processes that the tests start cold still do it all.
"""

import gc
import os

import yaml
from hydra._internal.hydra import Hydra
from hydra.types import RunMode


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
    _move_no_metric_to_where_it_is()
    # Hydra would compose each config once more, only to see whether it asks for a sweep.
    Hydra.get_mode = lambda _, config_name, overrides: RunMode.MULTIRUN if "hydra.mode=MULTIRUN" in overrides else None
    yaml.SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    os.fsync = lambda _: None
    gc.freeze()  # torch's objects are many, and none is garbage
    gc.set_threshold(50_000)
