"""The same loss on two devices, to catch a GPU or a build that computes wrongly."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.overrides import TorchFunctionMode

from enso.models.base import Batch
from enso.training.recipe import Recipe
from enso.training.rollouts.forward import make_rollout

_SHAPED_DRAWS = (torch.rand_like, torch.randn_like, torch.randint_like)
_DRAWS = (torch.rand, torch.randn, torch.randint, torch.randperm)
_DRAWS_IN_PLACE = ("uniform_", "normal_", "exponential_", "bernoulli_", "random_")
_FEW_STEPS = 2  # a long chain would magnify rounding, and end on another grid


class _DrawsOnTheCpu(TorchFunctionMode):
    """Each device has a generator of its own, so a seed alone would not give both the same noise."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _SHAPED_DRAWS:
            return function(torch.empty_like(args[0], device="cpu"), *args[1:], **kwargs).to(args[0].device)
        if function.__name__ in _DRAWS_IN_PLACE:
            return args[0].copy_(function(torch.empty_like(args[0], device="cpu"), *args[1:], **kwargs))
        if function in _DRAWS and kwargs.get("device"):
            return function(*args, **kwargs | {"device": "cpu", "generator": None}).to(kwargs["device"])
        return function(*args, **kwargs)


def loss_on(device: str, recipe: Recipe, sample: Batch) -> float:
    """Of a copy of the model, in float32, with no dropout and no misreading."""
    model = copy.deepcopy(recipe.model).to(device).eval()
    solver: Any = recipe.solver
    if hasattr(solver, "backend"):  # the selector trains on chains, and the CPU's kernel has noise of its own
        solver = replace(solver, backend="torch", steps=_FEW_STEPS)
    rollout = make_rollout(model, replace(recipe.episode, misread_rate=0.0), solver)
    with torch.random.fork_rng([]), _DrawsOnTheCpu():
        torch.default_generator.manual_seed(recipe.seed)
        outputs = rollout(move_data_to_device(sample, torch.device(device)), slice(None))
    outputs.rules = model.rules
    return float(recipe.objective(outputs, 0)[0].detach())
