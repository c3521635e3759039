"""`python -m enso.tune checkpoint=PATH out=FILE`: fit the general model's search, or the control's."""

from enso.cli.jobs._hydra_app import run_hydra
from enso.cli.jobs._tune import run_job


def main() -> None:
    run_hydra("tune", run_job)


if __name__ == "__main__":
    main()
