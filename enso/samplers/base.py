"""A sampler turns a model's puzzles into answers. Its fields are its settings, and it never sees a solution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from enso.errors import ConfigError, require
from enso.losses.constraints import normalised_entropy
from enso.models.base import ReasoningModel, force_clues
from enso.samplers.answers import Answers, Chains, Moment
from enso.system.registry import Registry
from enso.system.settings import build
from enso.system.versions import without_ignored_keys
from enso.tasks.sudoku.rules import Grids

Choices = NDArray[np.intp]  # [B], a chain of each board
STEPS_BETWEEN_LOOKS = 16  # of a search in torch: a look at its results makes a GPU wait
NEEDS_SELECTOR = (
    "solver.select=learned needs a selector's checkpoint. Train one with +experiment=selector checkpoint=PATH."
)


class Controls(NamedTuple):
    """What a result is shown beside, so that a written-in energy's work is not taken for the model's."""

    no_model: Sequence["Sampler"] = ()  # settings of the control, of which validation rows choose one
    learned_energy: "Sampler | None" = None


@dataclass(frozen=True)
class Sampler:
    # Reported as the budget. A sampler that has a budget makes them fields.
    steps = 1
    chains = 1
    engine = "torch"  # the one that runs a loaded model, unless `fused` names another

    @staticmethod
    def with_changes(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's `solver` section, with the keys that a user gave."""
        return {**saved, **given}

    def check(self, model: Any) -> None:
        """Raise `ConfigError` if these settings cannot run this model."""

    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Any:
        """`Answers` to `puzzles`: [B, C], or [B, C, 28, 28] for a model that reads images."""
        raise NotImplementedError

    def answer_batch(self, model: Any, batch: dict[str, Any], seed: int) -> Answers:
        """`batch` has no solutions."""
        return self.solve(model, batch["images" if model.reads_images else "puzzles"].clone(), seed)

    def controls(self, model: Any) -> Controls:
        return Controls()

    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        """One chain. Moments may thin out after `2 * detail` steps. `internals` adds latents and gradients."""
        raise ConfigError("This model's sampler has no chain to watch.")

    @property
    def can_trace(self) -> bool:
        return type(self).trace is not Sampler.trace

    def fused(self, model: Any) -> tuple[str, dict[str, Any]] | None:
        """An engine's name and the model as its plain arrays, if its kernel can do all that this sampler does."""
        return None


SAMPLERS: Registry[type[Sampler]] = Registry("sampler")


def sampler_keys(section: Mapping[str, Any], model: ReasoningModel) -> set[str]:
    return {field.name for field in fields(SAMPLERS.find(section.get("name") or model.sampler, "solver.name"))}


def build_sampler(section: Mapping[str, Any], model: ReasoningModel, is_stored: bool = False) -> Sampler:
    """From the `solver` section of a config. A key that the sampler lacks is refused, but for the budget.

    A sampler that `solver.name` chooses also passes over the keys that came with the model's own.
    """
    own, values = sampler_keys(section, model), dict(section)
    require("stop" in own or "stop" not in section, "Only the general model has solver.stop. Try checkpoint=general.")
    values = without_ignored_keys(values, own) if is_stored else values
    passed_over = {"name", "steps", "chains", *sampler_keys({}, model)} - own
    values = {key: value for key, value in values.items() if key not in passed_over}
    return build(SAMPLERS[section.get("name") or model.sampler], values, "solver")


def rebuild_sampler(saved: Mapping[str, Any], given: Mapping[str, Any], model: ReasoningModel) -> Sampler:
    """Another sampler, if `given` names one, takes over the settings that it shares."""
    if "name" in given:
        saved = {key: value for key, value in saved.items() if key in sampler_keys(given, model)}
    saved = without_ignored_keys(dict(saved), sampler_keys(saved, model))
    kind = SAMPLERS.find(given.get("name") or saved.get("name") or model.sampler, "solver.name")
    return build_sampler(kind.with_changes(saved, given), model)


def best_digits(logits: Tensor) -> Grids:  # [B, C, V] -> [B, C]
    return (logits.argmax(-1) + 1).cpu().numpy().astype(np.min_scalar_type(logits.shape[-1]))


def answers_from(logits: Tensor, steps: int = 1) -> Answers:  # [B, C, V]
    entropy = normalised_entropy(logits.detach().float()).cpu().numpy()
    return Answers(best_digits(logits), entropy, {"steps": np.full(len(logits), steps)})


@SAMPLERS.register("direct")
@dataclass(frozen=True)
class Direct(Sampler):
    @torch.no_grad()
    def solve(self, model: ReasoningModel, puzzles: Tensor, seed: int) -> Answers:
        logits = model.read_out(puzzles)
        return answers_from(logits if model.reads_images else force_clues(logits, puzzles, model.rules))


def same_grids(chains: Chains) -> NDArray[np.bool_]:  # [B, R, R]
    return np.asarray((chains.grids[:, :, None] == chains.grids[:, None]).all(-1))


def breaks_rules(chains: Chains, counts: bool = True) -> NDArray[np.bool_]:  # [B, R]
    if not counts:
        return np.zeros(chains.energies.shape, bool)
    return np.asarray(~chains.rules.satisfied_groups(chains.grids).all(-1))


def by_energy(chains: Chains, valid_first: bool = True) -> Choices:
    return np.lexsort((chains.energies, breaks_rules(chains, valid_first)))[:, 0]


def by_vote(chains: Chains, valid_first: bool = True) -> Choices:
    """The grid that most chains reached. Ties go to the one that shares most cells with the others."""
    shared_cells = (chains.grids[:, :, None] == chains.grids[:, None]).sum((2, 3))
    return np.lexsort((-shared_cells, -same_grids(chains).sum(-1), breaks_rules(chains, valid_first)))[:, 0]


def chosen_answers(chains: Chains, choices: dict[str, Choices], select: str) -> Answers:
    boards, grids = np.arange(len(chains.logits)), chains.grids
    chosen = boards, choices[select]
    figures = {"steps": chains.steps, "solver_energy": chains.energies, "latent_variance": chains.latent_variance}
    entropy = normalised_entropy(torch.from_numpy(chains.logits[chosen])).numpy()
    answers = Answers(grids[chosen], entropy, {name: cast(Any, of)[chosen] for name, of in figures.items()})
    if grids.shape[1] > 1:
        answers.options, answers.alternatives = grids, {name: grids[boards, at] for name, at in choices.items()}
    return replace(answers, earlier=chains.earlier)
