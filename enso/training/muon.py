"""torch's Muon, whose bfloat16 products crawl on most CPUs, in float32 there."""

from collections.abc import Callable

import torch


class Muon(torch.optim.Muon):
    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        if self.param_groups[0]["params"][0].device.type != "cpu":
            return super().step(closure)
        loss = closure() if closure else None
        for group in self.param_groups:
            (a, b, c), momentum = group["ns_coefficients"], group["momentum"]
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                update = matrix.grad.lerp(average.lerp_(matrix.grad, 1 - momentum), momentum)
                is_tall = matrix.shape[0] > matrix.shape[1]
                with torch.autocast("cpu", enabled=False):
                    wide = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
                    for _ in range(group["ns_steps"]):
                        gram = wide @ wide.T
                        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(wide.T if is_tall else wide, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)
        return loss
