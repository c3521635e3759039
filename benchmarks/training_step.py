"""The run4 training step against a plain version, on a GPU if there is one. It checks the fast path, then times it.

python benchmarks/training_step.py [--batch N] [--profile]

The plain version is `nn.TransformerEncoder` in float32, eager, with AdamW as torch sets it up.
Ours is what training uses on this device: our layers, compiled, fused AdamW, and bf16 on a GPU that has it.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from enso.cli.compose import compose
from enso.methods.factor.model import FactorModel
from enso.models.base import Batch, ReasoningModel
from enso.models.layers import CellTransformer, TransformerLayer
from enso.runs.folder import SHIPPED_WEIGHTS
from enso.runs.trained import load_trained
from enso.tasks.sudoku.generator import DIFFICULTIES, generate
from enso.tasks.sudoku.rules import CLASSIC
from enso.training.hardware import Hardware, compile_if_possible
from enso.training.optimisers import make_optimisers
from enso.training.recipe import Recipe, build_recipe

TORCH_NAMES = {
    "qkv.": "self_attn.in_proj_",
    "attention_out.": "self_attn.out_proj.",
    "expand.": "linear1.",
    "contract.": "linear2.",
    "attention_norm.": "norm1.",
    "feed_forward_norm.": "norm2.",
}


def torch_layer(ours: TransformerLayer) -> nn.TransformerEncoderLayer:
    sizes = ours.expand.in_features, ours.heads, ours.expand.out_features
    layer = nn.TransformerEncoderLayer(*sizes, ours.dropout_rate, "gelu", batch_first=True, norm_first=True)
    state = ours.state_dict()
    layer.load_state_dict(
        {new + kind: state[old + kind] for old, new in TORCH_NAMES.items() for kind in ("weight", "bias")}
    )
    return layer.requires_grad_(ours.expand.weight.requires_grad)


def plain_copy(model: ReasoningModel) -> ReasoningModel:
    plain = copy.deepcopy(model)
    for module in list(plain.modules()):
        if isinstance(module, CellTransformer):
            layers = nn.ModuleList(map(torch_layer, module.layers))
            module.layers = nn.TransformerEncoder(layers[0], len(layers), enable_nested_tensor=False)
            module.layers.layers = layers
    return plain


def make_step(
    model: ReasoningModel, optimiser: torch.optim.Optimizer, recipe: Recipe, batch: Batch, bf16: bool
) -> Callable[[], Tensor]:
    def step() -> Tensor:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
            outputs = model({name: part.to(model.device, non_blocking=True) for name, part in batch.items()})
            loss = recipe.objective(replace(outputs, rules=model.rules), 0)[0]
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), recipe.optim.clip_norm)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            for online, target in model.ema_pairs():
                torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), 0.004)
        return loss.detach()

    return step


def check_factor_solver(batch: Batch, device: str) -> None:
    shipped = load_trained(SHIPPED_WEIGHTS)
    assert isinstance(shipped.model, FactorModel)
    grids = shipped.sampler.solve(shipped.model.to(device), batch["puzzles"].to(device), 0).grids
    right = (grids == batch["solutions"].numpy()).all(1)
    print(f"Check: the shipped model solves {right.sum()} of {len(right)} easy puzzles on this device")
    assert right.all()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batch", type=int, help="default: 16 on a CPU, as in a micro-batch, and 256 on a GPU")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("overrides", nargs="*", help="of run4")
    options = parser.parse_args()
    config = compose(["+experiment=run4", "model.oracle_noise=false", *options.overrides])
    del config["resume"]
    recipe = build_recipe(config)
    hardware = Hardware(recipe.trainer)
    hardware.set_threads()
    device, size = ("cuda", options.batch or 256) if hardware.on_gpu else ("cpu", options.batch or 16)
    puzzles, solutions, _ = map(np.stack, zip(*generate(size, DIFFICULTIES["easy"], 0, CLASSIC), strict=True))
    batch = {"puzzles": torch.tensor(puzzles).long(), "solutions": torch.tensor(solutions).long()}
    if hardware.on_gpu:
        batch = {name: part.pin_memory() for name, part in batch.items()}
    plain, ours = plain_copy(recipe.model).to(device), recipe.model.to(device)
    precision = hardware.precision(ours)
    name = torch.cuda.get_device_name() if hardware.on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"{name}, {precision}, batch {size}")
    check_factor_solver(batch, device)
    compile_if_possible(ours)

    steps = {
        "plain": make_step(
            plain, torch.optim.AdamW([p for p in plain.parameters() if p.requires_grad], 3e-4), recipe, batch, False
        ),
        "ours": make_step(ours, make_optimisers(ours, recipe.optim)[0], recipe, batch, precision == "bf16-mixed"),
    }
    plain.eval(), ours.eval()  # without dropout or latent noise, the two must agree
    for _ in range(2):
        losses = [float(step()) for step in steps.values()]
        print("Check: loss {:.3f} plain, {:.3f} ours".format(*losses))
        assert abs(losses[1] / losses[0] - 1) < (0.05 if precision == "bf16-mixed" else 0.005)
    plain.train(), ours.train()

    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(options.rounds + 2):
        for name, step in steps.items():
            start = time.perf_counter()
            float(step())  # waits for the device
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times[2:]) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {1000 * median:,.0f} ms a step, {size / median:,.1f} puzzles/s")
    print(f"Ours is {medians['plain'] / medians['ours']:.2f} times as fast.")
    for name, step in steps.items() if options.profile else ():
        with torch.profiler.profile() as profile:
            float(step())
        key = "self_device_time_total" if hardware.on_gpu else "self_cpu_time_total"
        events = sorted(profile.key_averages(), key=lambda event: -getattr(event, key))
        print(f"{name}:", ", ".join(f"{event.key[:40]} {getattr(event, key) / 1000:.0f} ms" for event in events[:10]))


if __name__ == "__main__":
    main()
