#!/usr/bin/env bash
# The general model's table in docs/results.md.
#   [SAMPLE=N] benchmarks/any_problem.sh DATA [flags of `enso benchmark`]
# SAMPLE takes the first N problems of each set. The whole sets take hours.
set -euo pipefail
python=${PYTHON:-python}
out=$PWD/benchmarks/any_problem.json
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$(realpath "$1")" "$work/DATA"
cd "$work"

"$python" - > sudoku25.txt <<'MAKE'
import numpy as np

from enso.tasks.sudoku.rules import to_text
from enso.tasks.sudoku_boards import Sudoku

random = np.random.default_rng(2025)  # a seed that neither training nor tuning uses
for _ in range(20):
    print(to_text(Sudoku(5, 5).generate(random, 0, 0.45)[0].clues))
MAKE

p=DATA/problems
few=${SAMPLE:+:rows=1-$SAMPLE}
"$python" -m enso benchmark --checkpoint general --seconds 10 --out "$out" "${@:2}" -- \
    "DATA/extreme_1k.csv:rows=201-$((200 + ${SAMPLE:-800}))" "$p/sudoku16/top44$few" "sudoku25.txt$few" "$p/qwh30$few" \
    "$p/satlib/uf100-430$few" "$p/satlib/uf250-1065$few" "$p/color$few" "$p/killer/killer.jsonl$few" $p/dlx
