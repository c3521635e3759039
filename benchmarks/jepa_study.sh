#!/usr/bin/env bash
# The reference JEPA at 6 x 6: ablations, the sweep, and three models at equal compute.
#   benchmarks/jepa_study.sh FOLDER [ablations|solving|sweep|models]...
# Run again, it does only what is missing. `python benchmarks/jepa_tables.py FOLDER` then writes the tables.
set -euo pipefail
out=$1
shift
python=${PYTHON:-python}
short=(trainer.max_steps=300 trainer.val_check_interval=300 trainer.num_sanity_val_steps=0 trainer.threads=1)
cheap=(solver.chains=1 solver.steps=64 eval.batch_size=50)
jepa=(+experiment=mini6 "${short[@]}" "${cheap[@]}")

sweep() { "$python" -m enso.train -m "${@:2}" "hydra.sweep.dir=$out/$1"; }
ablate() { sweep "ablations/$1" "${jepa[@]}" eval.val_puzzles=8 eval.test_puzzles=150 seed=0,1,2 "${@:2}"; }
score() {
    [ -f "$out/solving/$1/2/metrics.json" ] || "$python" -m enso.eval -m eval.test_puzzles=150 eval.batch_size=50 trainer.threads=1 \
        "checkpoint=$out/ablations/run4/0,$out/ablations/run4/1,$out/ablations/run4/2" "${@:2}" "hydra.sweep.dir=$out/solving/$1"
}

[ $# -gt 0 ] || set -- ablations solving sweep models
for part in "$@"; do
    case $part in
    ablations)
        ablate run4
        # Run 2's noise is ten times run 4's, on a latent that is not normalised.
        ablate run2 model.normalise_latent=false model.latent_noise=0.5 loss.lambda_ic=0 solver.latent_energy=norm
        ablate no_vicreg loss.lambda_vicreg=0
        ablate no_ema optim.ema_start=0 optim.ema_end=0
        ablate untrained trainer.max_steps=1 optim.lr=1e-30
        ;;
    solving)
        score constraint_alone solver.consistency_weight=0
        score consistency_alone solver.constraint_weight=0 solver.consistency_weight=0.3
        score original_start solver.start_scale=1
        score three_chains solver.chains=3
        ;;
    sweep)
        sweep sweep "${jepa[@]}" eval.val_puzzles=150 eval.test_puzzles=1 loss.lambda_ic=0,0.1,0.3 data.batch_size=16,64
        ;;
    models)
        often=(trainer.threads=1 eval.val_puzzles=64 eval.test_puzzles=150)
        sweep models/factor +experiment=factor6 "${often[@]}" "${cheap[@]}" trainer.max_steps=300 trainer.val_check_interval=50
        sweep models/recursive +experiment=recursive6 "${often[@]}" trainer.max_steps=1200 trainer.val_check_interval=100
        sweep models/jepa "${jepa[@]}" "${often[@]}" trainer.val_check_interval=75
        ;;
    *) echo "There is no part $part." >&2 && exit 2 ;;
    esac
done
