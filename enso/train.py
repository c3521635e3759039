"""`python -m enso.train [+experiment=NAME] [overrides]`: train, then test the best checkpoint."""

from enso.system.signals import WARNINGS, StopRequest


def main() -> None:
    with StopRequest() as early:
        early.listen(WARNINGS)  # before the slow imports: with no handler, a cluster's warning kills
        from enso.cli.hydra_app import run_hydra
        from enso.cli.sweep import finish_sweep
        from enso.cli.train_job import run_job

        run_hydra("train", run_job, afterwards=finish_sweep)


if __name__ == "__main__":
    main()
