#!/usr/bin/env bash
# Trains and scores the 9 x 9 JEPAs on one GPU. Run again, it does only what is missing.
#   benchmarks/gpu_study.sh FOLDER DATA [run4_curve|run4|run4_solver|free9|free9_solver]...
# run4_curve runs only if named, for under ten minutes at a time. $CURVE holds further arguments of run4_curve.py.
set -euo pipefail
out=$1 data=$2 kaggle=(data=file "data.path=$2/kaggle9m_10k.csv")
shift 2
python=${PYTHON:-python}
mkdir -p "$out"
head -n 257 "$data/kaggle9m_10k.csv" > "$out/first_rows.csv" # they tune the control
last_rows=("${kaggle[@]}" data.offset=9000 "data.val_path=$out/first_rows.csv")

train() {
    [ -f "$out/$1/metrics.json" ] && return
    again=() && [ -f "$out/$1/checkpoints/last.ckpt" ] && again=("resume=$out/$1")
    "$python" -m enso.train "${again[@]}" "${kaggle[@]}" data.limit=9000 eval.controls=false "${@:2}" "hydra.run.dir=$out/$1"
}
score() { [ -f "$out/$1/metrics.json" ] || "$python" -m enso.eval "${@:2}" "hydra.run.dir=$out/$1"; }

# Prints the overrides of the sweep's best job.
tune() {
    if [ ! -f "$out/$1/finished" ]; then
        "$python" -m enso.eval -m eval.controls=false "${@:2}" "hydra.sweep.dir=$out/$1" >&2 || return
        touch "$out/$1/finished"
    fi
    "$python" - "$out/$1" <<'PYTHON'
import json, pathlib, sys, yaml
def accuracy(file):
    return [json.loads(file.read_text())[f"test/{unit}_acc"] for unit in ("puzzle", "cell")]
best = max(sorted(pathlib.Path(sys.argv[1]).glob("*/metrics.json")), key=accuracy)
solver = yaml.safe_load(best.with_name("config.yaml").read_text())["solver"]
tuned = ("start_scale", "longest_step", "noise", "sharpening", "consistency_weight")
print(*(f"solver.{name}={solver[name]}" for name in tuned if name in solver))
PYTHON
}

[ $# -gt 0 ] || set -- run4 run4_solver free9 free9_solver
for part in "$@"; do
    case $part in
    run4_curve) "$python" "$(dirname "$0")/run4_curve.py" "$out" "$data" ${CURVE:-} ;;
    run4)
        updates=${UPDATES:-12000}
        train run4 +experiment=run4 data.augment=true "trainer.max_steps=$updates" "trainer.val_check_interval=$((updates / 4))" \
            "trainer.steps_per_epoch=$(((updates + 19) / 20))" trainer.checkpoint_every_n_steps=1000 trainer.num_sanity_val_steps=0 \
            eval.val_puzzles=64 eval.oracle_puzzles=500 eval.batch_size=64 eval.test_puzzles=1
        ;;
    run4_solver)
        last=("checkpoint=$out/run4/checkpoints/last.ckpt" eval.batch_size=125)
        tested=("${last[@]}" "${last_rows[@]}")
        best=$(tune run4_tuning "${last[@]}" split=val eval.test_puzzles=125 solver.chains=2 \
            solver.start_scale=0.1,1 solver.longest_step=0,0.15 solver.consistency_weight=0.1,1)
        score run4_tuned "${tested[@]}" $best &
        score run4_as_published "${tested[@]}"
        wait $!
        ;;
    free9)
        train free9 +experiment=free9 data.batch_size=512 optim.reference_batch_size=512 trainer.max_steps=4000 \
            trainer.val_check_interval=4000 eval.test_puzzles=1
        ;;
    free9_solver)
        [ -f "$out/hard.csv" ] || "$python" -m enso generate --count 200 --difficulty hard --seed 1 --out "$out/hard.csv"
        long=("checkpoint=$out/free9" data=file solver.steps=1000 eval.batch_size=1000)
        score free9_kaggle "checkpoint=$out/free9" "${last_rows[@]}" eval.batch_size=1000
        best=$(tune free9_tuning "${long[@]}" "data.path=$out/hard.csv" solver.noise=0.02,0.1 solver.sharpening=0.005,0.015,0.04,0.15)
        score free9_extreme "${long[@]}" $best solver.chains=32 "data.path=$data/extreme_1k.csv" data.offset=200 "data.val_path=$out/hard.csv"
        ;;
    *) echo "There is no part $part." >&2 && exit 2 ;;
    esac
done
