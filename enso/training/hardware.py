"""Devices, precision, compilation, and how many boards fit."""

import inspect
import logging
import os
import subprocess
from datetime import timedelta
from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from enso.errors import ConfigError, require
from enso.models.base import Batch, ReasoningModel
from enso.models.compiler import compiler_works
from enso.system import slurm
from enso.system.machine import usable_cores
from enso.training.ranks import is_torchrun_worker
from enso.training.settings import HardwareSettings

_CPU_INSTEAD = "To use the CPU on purpose, pass trainer.accelerator=cpu."
_REINSTALL = "Run `pip uninstall torch`, then install {} as pytorch.org/get-started shows."
log = logging.getLogger(__name__)
_BATCH_FROM_GIGABYTES = ((40, 2048), (24, 1024), (12, 512), (0, 256))
_CPU_MICRO_BATCH = 16  # more is no faster on a CPU
_MEMORY_SHARE = 0.6  # for activations; the rest is left for weights, optimiser and workspace
_HAS_NEW_NAME = "forward_sync_buffers" in inspect.signature(torch.nn.parallel.DistributedDataParallel).parameters
_KEEP_OWN_BUFFERS: dict[str, Any] = {"forward_sync_buffers" if _HAS_NEW_NAME else "broadcast_buffers": False}


def _sign_of_a_gpu() -> str | None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    for name in ("SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"):
        if os.environ.get(name) and (name, os.environ[name]) != ("SLURM_GPUS_ON_NODE", "0"):
            return f"SLURM gave this job a GPU ({name}={os.environ[name]})"
    if visible is not None:
        return None if visible in ("", "-1", "NoDevFiles") else f"CUDA_VISIBLE_DEVICES={visible} names a GPU"
    if "SLURM_JOB_ID" in os.environ:  # the node's GPUs are other jobs'
        return None
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=20, check=False).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return "nvidia-smi lists a GPU" if listed.startswith("GPU ") else None


def usable_gpus() -> int:
    gpus, failure = torch.cuda.device_count(), "finds none"
    if gpus:
        local_rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
        try:
            (torch.ones(2, device=f"cuda:{local_rank % gpus}") + 1).sum().item()
            return gpus
        except (RuntimeError, AssertionError) as error:
            failure = f"fails on it ({str(error).strip().splitlines()[0]})"
    if not (sign := "There is a GPU" if gpus else _sign_of_a_gpu()):
        return 0
    if torch.version.cuda is None:
        cause = f"torch {torch.__version__} is built without CUDA. {_REINSTALL.format('a CUDA build')}"
    elif "out of memory" in failure or "busy" in failure:
        cause = f"torch {failure}. Free the GPU, or choose another with CUDA_VISIBLE_DEVICES."
    else:
        cause = f"torch, built for CUDA {torch.version.cuda}, {failure}. That build may be too new for the card or "
        cause += (
            f"the driver. {_REINSTALL.format('a build for the CUDA version that nvidia-smi prints, or an older one,')}"
        )
    raise ConfigError(f"{sign}, but {cause} {_CPU_INSTEAD}")


class Hardware:
    def __init__(self, settings: HardwareSettings, launches: bool = True) -> None:
        """Without `launches`, someone else's Trainer starts the ranks, so the launcher is not checked."""
        gpus = 0 if settings.accelerator == "cpu" else usable_gpus()
        require(
            gpus or settings.accelerator in ("auto", "cpu"), "trainer.accelerator asks for a GPU, and torch sees none."
        )
        self.settings, self.on_gpu = settings, gpus > 0
        self.devices = max(gpus, 1) if settings.devices == "auto" else settings.devices
        self.nodes = settings.num_nodes
        if launches and is_torchrun_worker():  # its flags are the truth, and need not be repeated
            launched = int(os.environ["LOCAL_WORLD_SIZE"])
            if settings.devices not in (1, "auto", launched):
                raise ConfigError(f"trainer.devices={self.devices}, but torchrun started {launched}.")
            self.devices, self.nodes = launched, int(os.environ["WORLD_SIZE"]) // launched
        elif launches and slurm.is_task():
            tasks, nodes = (int(os.environ.get(name, "1")) for name in ("SLURM_NTASKS", "SLURM_NNODES"))
            if settings.devices == "auto":
                self.devices, self.nodes = max(1, tasks // nodes), nodes
            require(
                (tasks, nodes) == (self.ranks, self.nodes),
                f"SLURM started {tasks} tasks on {nodes} nodes, but trainer.devices={self.devices} and "
                f"trainer.num_nodes={self.nodes}. The tasks per node must equal trainer.devices.",
            )
        require(not gpus or self.devices <= gpus, f"trainer.devices={self.devices}, but torch sees {gpus} GPUs.")

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes

    @property
    def device(self) -> str:
        """This rank's."""
        local_rank = int(
            os.environ.get("LOCAL_RANK") or (os.environ.get("SLURM_LOCALID") if slurm.is_task() else 0) or 0
        )
        return f"cuda:{local_rank}" if self.on_gpu else "cpu"

    @property
    def gpu_bytes(self) -> int:
        return torch.cuda.get_device_properties(0).total_memory if self.on_gpu else 0

    def set_threads(self) -> None:
        shared_by = 1 if slurm.is_task() else self.devices
        asked = self.settings.threads
        if asked == "auto":
            asked = int(os.environ.get("OMP_NUM_THREADS") or max(1, usable_cores() // shared_by))
        os.environ.setdefault("OMP_NUM_THREADS", str(asked))  # or Lightning chooses again under DDP
        torch.set_num_threads(asked)

    def precision(self, model: ReasoningModel) -> str:
        if self.settings.precision != "auto":
            require(
                model.is_dense or self.settings.precision == "32-true", "This model needs trainer.precision=32-true."
            )
            return self.settings.precision
        has_bf16 = self.on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if has_bf16 and model.is_dense else "32-true"

    def trainer_arguments(self, model: ReasoningModel, *plugins: Any) -> dict[str, Any]:
        environment: Any = LightningEnvironment()
        if is_torchrun_worker():
            environment = TorchElasticEnvironment()
        elif slurm.is_task():
            environment = SLURMEnvironment(auto_requeue=False)  # `enso.system.signals` owns the signals
        # Terms with weight 0 leave parameters unused. A validation can keep a rank waiting for long.
        ddp = DDPStrategy(find_unused_parameters=True, **_KEEP_OWN_BUFFERS, timeout=timedelta(hours=2))
        return {
            "accelerator": "cuda" if self.on_gpu else "cpu",
            "devices": self.devices,
            "num_nodes": self.nodes,
            "strategy": ddp if self.ranks > 1 or self.settings.strategy == "ddp" else "auto",
            "precision": self.precision(model),
            "plugins": [environment, *plugins],
            "inference_mode": False,  # the solvers need gradients
            "use_distributed_sampler": False,  # its padding would count some puzzles twice
            "enable_checkpointing": False,
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
        }

    def micro_batch_size(self, model: ReasoningModel, share: int, sample: Batch) -> int:
        if not model.is_dense:
            return share
        if not self.on_gpu:
            return min(share, _CPU_MICRO_BATCH)
        per_board = activation_bytes(model, sample) / (2 if self.precision(model) == "bf16-mixed" else 1)
        return even_share(share, int(_MEMORY_SHARE * self.gpu_bytes / max(1, per_board)))


def automatic_batch_size(gpu_bytes: int) -> int:
    return next(size for gigabytes, size in _BATCH_FROM_GIGABYTES if gpu_bytes >= gigabytes * 10**9)


def even_share(total: int, most: int) -> int:
    parts = -(-total // max(1, most))
    return -(-total // parts)


def activation_bytes(model: ReasoningModel, sample: Batch) -> float:
    """What one board's forward pass keeps for the backward pass, in float32."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    kept: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(sample)
    return sum(size for address, size in kept.items() if address not in weights) / len(sample["puzzles"])


def compile_if_possible(model: ReasoningModel, device: str = "cpu") -> None:
    if not compiler_works(device):
        needs = "C++ compiler with Python's headers" + ("" if device == "cpu" else ", with Triton for this GPU,")
        log.warning("No working %s was found, so training runs eagerly, which is slower.", needs)
        return
    log.info("Compiling the training step")
    torch._dynamo.config.optimize_ddp = False
    # One layer's code serves the encoder, its target and the decoder, at up to two sizes of micro-batch.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 16)
    model.compile_hot_path()
