#!/usr/bin/env bash
# The tables of docs/jepa.md on solving by the learned energy. Run again, it does only what is missing.
#   benchmarks/free_study.sh FOLDER DATA [steps|longer|free9|control|fall]...
set -euo pipefail
out=$1 kaggle=(data=file "data.path=$2/kaggle9m_10k.csv")
shift 2
python=${PYTHON:-python}

sweep() { "$python" -m enso.train -m trainer.threads=1 "${@:2}" "hydra.sweep.dir=$out/$1" && "$python" -m enso report "$out/$1"; }
score() { [ -f "$out/$1/metrics.json" ] || "$python" -m enso.eval trainer.threads=1 "${kaggle[@]}" data.offset=9000 "${@:2}" "hydra.run.dir=$out/$1"; }

[ $# -gt 0 ] || set -- steps longer free9 control fall
for part in "$@"; do
    case $part in
    steps)
        steps=$(cd "$(dirname "$0")/../conf/experiment" && printf '%s,' steps6/*.yaml)
        sweep steps "+experiment=${steps//.yaml/}free6" seed=0,1,2 eval.val_puzzles=32 eval.test_puzzles=300 \
            trainer.val_check_interval=600 trainer.num_sanity_val_steps=0
        ;;
    longer) sweep longer +experiment=free6 trainer.max_epochs=4,16 trainer.val_check_interval=2400 seed=0,1,2 ;;
    free9)
        sweep free9 +experiment=free9 "${kaggle[@]}" data.limit=9000 eval.val_puzzles=100 eval.test_puzzles=100 trainer.val_check_interval=2000
        score free9_8_chains "checkpoint=$out/free9/0"
        score free9_1_chain "checkpoint=$out/free9/0" solver.chains=1
        ;;
    control) # it uses no weights, so one update of any reference JEPA will do
        sweep untrained model=jepa_tiny "${kaggle[@]}" data.limit=9000 trainer.max_steps=1 eval.val_puzzles=1 eval.test_puzzles=1 eval.controls=false
        head -n 257 "${kaggle[1]#*=}" > "$out/first_rows.csv"
        score control "checkpoint=$out/untrained/0" "data.val_path=$out/first_rows.csv"
        ;;
    fall)
        sweep mini6 +experiment=mini6 trainer.steps_per_epoch=500 trainer.val_check_interval=500 trainer.keep_best=5 \
            eval.val_puzzles=64 eval.test_puzzles=32
        for update in 500 1000 1500 2000; do
            at=(trainer.threads=1 eval.test_puzzles=100 eval.batch_size=50 "checkpoint=$out/mini6/0/checkpoints/step-$update.ckpt")
            "$python" -m enso.eval "${at[@]}" solver.start_scale=0.3 solver.longest_step=0 eval.controls=false "hydra.run.dir=$out/fall/$update"
            "$python" -m enso.eval "${at[@]}" solver.start_scale=0.02 solver.longest_step=0.15 "hydra.run.dir=$out/cured/$update"
        done
        ;;
    *) echo "There is no part $part." >&2 && exit 2 ;;
    esac
done
