#!/usr/bin/env bash
# The tables of docs/jepa.md on solving by the learned energy. Run again, it does only what is missing.
#   benchmarks/free_study.sh FOLDER DATA [steps|longer|free9|control|fall|mini6]...
set -euo pipefail
out=$1 kaggle=(data=file "data.path=$2/kaggle9m_10k.csv")
shift 2
python=${PYTHON:-python}

sweep() { "$python" -m enso.train -m trainer.threads=1 "${@:2}" "hydra.sweep.dir=$out/$1" && "$python" -m enso report "$out/$1"; }
score() { [ -f "$out/$1/metrics.json" ] || "$python" -m enso.eval trainer.threads=1 "${kaggle[@]}" data.offset=9000 "${@:2}" "hydra.run.dir=$out/$1"; }

no_epsilon=+loss.terms.vicreg.file=vicreg_without_epsilon

# Trains for 2,000 updates, whose validations give the oracle's figures, and tests the model after 500 and after 2,000.
fall() {
    [ -f "$out/fall/$1/metrics.json" ] || "$python" -m enso.train +experiment=mini6 trainer.threads=1 trainer.steps_per_epoch=500 \
        trainer.val_check_interval=500 trainer.keep_best=5 trainer.num_sanity_val_steps=0 eval.val_puzzles=64 eval.oracle_puzzles=500 \
        eval.batch_size=64 eval.test_puzzles=1 eval.controls=false solver.start_scale=0.3 solver.longest_step=0 \
        "${ours[@]}" "${@:2}" "hydra.run.dir=$out/fall/$1"
    for update in 500 2000; do
        [ -f "$out/fall/$1_$update/metrics.json" ] || "$python" -m enso.eval trainer.threads=1 eval.test_puzzles=200 eval.batch_size=50 \
            eval.controls=false "checkpoint=$out/fall/$1/checkpoints/step-$update.ckpt" "hydra.run.dir=$out/fall/$1_$update"
    done
}

[ $# -gt 0 ] || set -- steps longer free9 control fall mini6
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
        # mini6 with run 4's depth, dropout and augmentation, every departure on, and a search with no limit on its steps.
        ours=(model.layers=2 model.decoder_layers=2 model.dropout=0.1 data.augment=true)
        original=(data.augment=false model.target_dropout=true model.copy_layers=true model.fixed_target_inputs=true "$no_epsilon")
        fall departures
        fall no_augmentation data.augment=false
        fall copied_layers model.copy_layers=true
        fall no_epsilon "$no_epsilon"
        fall bf16 trainer.precision=bf16-mixed
        fall fixed_inputs model.fixed_target_inputs=true
        fall target_dropout model.target_dropout=true
        fall noisy_latent model.latent_noise=0.3
        fall original "${original[@]}"
        for seed in 0 1 2; do fall "original_bf16_$seed" "${original[@]}" trainer.precision=bf16-mixed "seed=$seed"; done
        ;;
    mini6) sweep mini6 +experiment=mini6 trainer.steps_per_epoch=150,500 trainer.val_check_interval=500 eval.test_puzzles=300 seed=0,1,2 ;;
    *) echo "There is no part $part." >&2 && exit 2 ;;
    esac
done
