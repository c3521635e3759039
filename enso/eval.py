"""`python -m enso.eval checkpoint=PATH [data=file data.path=FILE] [solver.steps=N]`: score a checkpoint."""

from enso.cli.jobs._eval import run_job
from enso.cli.jobs._hydra_app import run_hydra


def main() -> None:
    run_hydra("eval", run_job)


if __name__ == "__main__":
    main()
