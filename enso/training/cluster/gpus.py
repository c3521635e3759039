"""A GPU that is there and that torch cannot use stops the run, which would otherwise crawl on CPUs."""

import os
import subprocess

import torch

from enso.errors import ConfigError

_CPU_INSTEAD = "To use the CPU on purpose, pass trainer.accelerator=cpu."
_REINSTALL = "Run `pip uninstall torch`, then install {} as pytorch.org/get-started shows."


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
