"""Whether `torch.compile` works here."""

import os
import shutil
import sysconfig
from functools import cache
from pathlib import Path

import torch


def compiler_works(device: str) -> bool:
    compiler = shutil.which(os.environ.get("CXX", "g++")) or ("CXX" not in os.environ and shutil.which("clang++"))
    if not compiler or not (Path(sysconfig.get_path("include")) / "Python.h").exists():
        return False
    try:
        torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
    except Exception:
        return False
    return True


@cache
def compiles_on_gpu(device: torch.device) -> bool:
    """Whether a solver should compile its step. On a CPU, the fused kernels are faster."""
    return device.type == "cuda" and compiler_works(str(device))
