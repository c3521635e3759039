"""Installs torch for the Makefile. A plain `pip install torch` would fetch gigabytes of CUDA for a laptop."""

import importlib.util
import shutil
import subprocess
import sys

TESTED = "torch==2.13.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str, quietly: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    return subprocess.run(command, capture_output=quietly, check=False).returncode == 0


def main(requested: list[str]) -> bool:
    if importlib.util.find_spec("torch"):
        return True
    if requested:
        return pip_install(*requested)
    # A cluster's login node has no GPU, and its jobs do.
    if sys.platform == "linux" and not any(map(shutil.which, ("nvidia-smi", "sbatch", "qsub", "bsub"))):
        # A wheel that pip's own settings find on disk comes first, then PyTorch's CPU build.
        for source in (["--no-index"], ["--index-url", CPU_INDEX, "--retries", "1"]):
            if pip_install("--no-deps", *source, TESTED, quietly=True):
                return True
    return pip_install(TESTED) or pip_install("torch")


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
