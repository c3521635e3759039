"""A sampler turns a model's puzzles into answers. Its fields are its settings, and it never sees a solution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from torch import Tensor

from enso.errors import ConfigError, require
from enso.parts.registry import Registry
from enso.parts.validation import build
from enso.solvers.settings import Answers, FactorSettings
from enso.solvers.trace import Moment


class Controls(NamedTuple):
    """What a result is shown beside, so that a written-in energy's work is not taken for the model's."""

    no_model: Sequence["Sampler"] = ()  # settings of the control, of which validation rows choose one
    learned_energy: "Sampler | None" = None


@dataclass(frozen=True)
class Sampler:
    # Reported as the budget. A sampler that has a budget makes them fields.
    steps = 1
    chains = 1

    @staticmethod
    def _changed(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's `solver` section, with the keys that a user gave."""
        return {**saved, **given}

    def check(self, model: Any) -> None:
        """Raise `ConfigError` if these settings cannot run this model."""

    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Any:
        """`Answers` to `puzzles`: [B, C], or [B, C, 28, 28] for a model that reads images."""
        raise NotImplementedError

    def _answer(self, model: Any, batch: dict[str, Any], seed: int) -> Answers:
        """`batch` has no solutions."""
        return self.solve(model, batch["images" if model.reads_images else "puzzles"].clone(), seed)

    def _controls(self, model: Any) -> Controls:
        return Controls()

    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        """One chain. Moments may thin out after `2 * detail` steps. `internals` adds latents and gradients."""
        raise ConfigError("This model's sampler has no chain to watch.")

    @property
    def can_trace(self) -> bool:
        return type(self).trace is not Sampler.trace

    def fused(self, model: Any) -> Any:
        """The model as plain arrays, if the fused kernel can do all that this sampler does."""
        return None


SAMPLERS: Registry[type[Sampler]] = Registry("sampler", "enso.solvers.samplers", "enso.baselines")
_SHARED_KEYS = {field.name for field in fields(FactorSettings)}
_SHARED_KEYS |= {"step_size", "noise", "latent_energy", "start_scale", "tp_iterations", "decode"}


def sampler_keys(section: Mapping[str, Any], model: Any) -> set[str]:
    return {field.name for field in fields(SAMPLERS.find(section.get("name") or model.sampler, "solver.name"))}


def build_sampler(section: Mapping[str, Any], model: Any) -> Sampler:
    """`section` is the `solver` section of a config. A key of the first three samplers is never refused."""
    own = sampler_keys(section, model)
    require("stop" in own or "stop" not in section, "Only the general model has solver.stop. Try checkpoint=general.")
    values = {key: value for key, value in section.items() if key in own or key not in {"name", *_SHARED_KEYS}}
    return build(SAMPLERS[section.get("name") or model.sampler], values, "solver")


def _rebuild_sampler(saved: Mapping[str, Any], given: Mapping[str, Any], model: Any) -> Sampler:
    """Another sampler, if `given` names one, takes over the settings that it shares."""
    if "name" in given:
        saved = {key: value for key, value in saved.items() if key in sampler_keys(given, model)}
    kind = SAMPLERS.find(given.get("name") or saved.get("name") or model.sampler, "solver.name")
    return build_sampler(kind._changed(saved, given), model)


def as_sampler(model: Any, settings: Sampler | FactorSettings) -> Sampler:
    """Plain settings stand for the model's own sampler."""
    if isinstance(settings, Sampler):
        return settings
    own = sampler_keys({}, model)
    return SAMPLERS[model.sampler](**{key: value for key, value in asdict(settings).items() if key in own})
