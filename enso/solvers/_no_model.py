"""The control: the written-in constraint energy on free logits. Of the model, it uses only the task's rules."""

from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from enso.losses.constraints import group_sum_errors
from enso.solvers._descent import Descent, Energy

_SHARPENING_SHARES = (0.25, 0.5, 1.0)  # of the rate


@dataclass(frozen=True)
class NoModel(Descent):
    def _energy(self, model: Any) -> Energy:
        """Plain steps get the reference's annealing, which makes up for their fading."""
        growth = 2 * (self.gradient == "plain")
        return lambda beliefs, temperature: (1 + growth * (1 - temperature)) * group_sum_errors(beliefs, model.rules)


def as_the_reference(sampler: Any) -> list[Descent]:
    """The settings to tune among, for a sampler that takes plain steps."""
    shared = {name: getattr(sampler, name) for name in ("steps", "chains", "noise_scale")}
    shared["select"] = "vote" if sampler.select == "learned" else sampler.select
    plain: dict[str, Any] = {"gradient": "plain", "momentum": 0, "sharpening": 0, "noise": 0.005}
    return [NoModel(**shared, **plain, step_size=rate) for rate in (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)]


def with_the_steps_of(sampler: Descent) -> list[Descent]:
    """The settings to tune among. The energies differ in scale, and the best sharpening with them."""
    shared = {name: value for name, value in asdict(sampler).items() if name in NoModel.__dataclass_fields__}
    rates = (0.1, 0.2, 0.4) if sampler.gradient == "natural" else (0.25, 0.75, 1.5)
    pairs = list(product(rates, _SHARPENING_SHARES))
    own = sampler.sharpening / (sampler.step_size or 1)
    if not min(_SHARPENING_SHARES) <= own <= max(_SHARPENING_SHARES):  # or only the model would have such steps
        pairs += [(2 * rate, own) for rate in rates]
    return [replace(NoModel(**shared), step_size=rate, sharpening=share * rate) for rate, share in pairs]
