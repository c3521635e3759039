#!/usr/bin/env bash
# The sweep of the loss weights, then the ablations of training: the default model for a fifth of its updates.
#   benchmarks/loss_sweep.sh FOLDER
set -euo pipefail
folder=${1:-outputs/loss_sweep}

sweep() {
    "${PYTHON:-python}" -m enso.train -m "${@:2}" seed=0,1,2 trainer.steps_per_epoch=100 trainer.val_check_interval=800 \
        data.val_fraction=0.25 eval.val_puzzles=1000 solver.steps=256 solver.chains=1 "hydra.sweep.dir=$folder/$1"
}

sweep weights loss.lambda_energy=1 loss.lambda_ic=0.3,0,1 loss.lambda_uniq=0.1,0
baseline=(loss.lambda_ic=0.3 loss.lambda_uniq=0.1)
sweep no_pull "${baseline[@]}" loss.lambda_energy=1 episode.pull_end=0
sweep no_energy "${baseline[@]}" loss.lambda_energy=0
sweep vicreg "${baseline[@]}" loss.lambda_energy=1 loss.lambda_vicreg=1
