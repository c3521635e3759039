"""Work that libraries repeat in each run, left out. It is a quarter of a short run, and none of it is Enso's.

The processes that the tests start cold still do it all.
"""

import copy
import gc
import hashlib
import os
import pickle
import tempfile
import threading
from dataclasses import replace
from functools import cache, partialmethod
from pathlib import Path
from types import SimpleNamespace

import yaml
from hydra._internal import config_loader_impl, config_repository, defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf.base import Metadata

gc.disable()  # until `take_shortcuts`: importing makes many objects, and no garbage
if "ENSO_TESTS_SHARE" not in os.environ:  # in the first process
    os.environ["ENSO_TESTS_SHARE"] = (_folder := tempfile.TemporaryDirectory(prefix="enso-tests-")).name
_SHARED = os.environ["ENSO_TESTS_SHARE"]
_SHIPPED = str(Path(__file__).parents[1] / "conf")


def once_for_all(key, work):
    """A copy of what `work` gave for this key, in whichever of the tests' processes came first."""
    path = Path(_SHARED, hashlib.sha256(key.encode()).hexdigest())
    if not path.exists():
        result, partial = work(), path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        try:
            partial.write_bytes(pickle.dumps(result))
        except pickle.PicklingError:  # in a submitted job, Hydra has loaded its plugins' classes twice
            return result
        partial.replace(path)
    return pickle.loads(path.read_bytes())


def _remember(owner, name, key_of):
    """A key of None is never kept."""
    work = getattr(owner, name)

    def remembered(*given, **named):
        key = key_of(*given, **named)
        return work(*given, **named) if key is None else once_for_all(name + key, lambda: work(*given, **named))

    setattr(owner, name, remembered)


def _with_sources(repository, key):
    """A test may rewrite its own configs, and the shipped ones never change."""
    sources = repository.get_sources()
    is_shipped = all(one.scheme() != "file" or one.path == _SHIPPED for one in sources)
    return repr([key, *(one.full_path() for one in sources)]) if is_shipped else None


def _read_and_merge_each_config_once():
    _remember(ConfigRepository, "load_config", lambda self, config_path: _with_sources(self, config_path))
    _remember(
        ConfigLoaderImpl, "_compose_config_from_defaults_list", lambda _, defaults, repo: _with_sources(repo, defaults)
    )
    _remember(defaults_list, "_create_interpolation_map", lambda own, *rest: repr([own.known_choices, rest]))
    config_repository.copy = SimpleNamespace(deepcopy=copy.copy)  # of the repository, whose sources are only replaced
    _remember(defaults_list, "create_defaults_list", lambda repo, **rest: _with_sources(repo, rest))

    def by_groups_alone(repo, overrides_list, **rest):
        values = defaults_list.Overrides(repo, overrides_list).config_overrides
        groups = [one for one in overrides_list if not any(one is value for value in values)]
        found = defaults_list.create_defaults_list(repo, overrides_list=groups, **rest)
        return replace(found, config_overrides=values)

    config_loader_impl.create_defaults_list = by_groups_alone


def _move_no_metric_to_where_it_is():
    from lightning.pytorch.trainer.connectors.logger_connector.result import _ResultMetric

    move = _ResultMetric.to

    def move_if_needed(self, *given, **named):
        is_there = str(self.value.device) == str(named.get("device", *given[:1]))
        return self if is_there else move(self, *given, **named)

    _ResultMetric.to = move_if_needed


def _copied(one):
    vars(twin := object.__new__(type(one))).update(vars(one))
    return twin


def _compress_pictures_lightly():
    from PIL import Image

    Image.Image.save = partialmethod(Image.Image.save, compress_level=1)


@cache
def take_shortcuts():
    Metadata.__copy__ = _copied  # Hydra copies each node of a config many times
    _compress_pictures_lightly()
    _read_and_merge_each_config_once()
    _move_no_metric_to_where_it_is()
    # Hydra would compose each config once more, only to see whether it asks for a sweep.
    Hydra.get_mode = lambda _, config_name, overrides: RunMode.MULTIRUN if "hydra.mode=MULTIRUN" in overrides else None
    yaml.SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    os.fsync = lambda _: None
    gc.freeze()  # torch's objects are many, and none is garbage
    gc.set_threshold(50_000)
    gc.enable()
